"""Packing trees into flat arrays for prediction, after checking them: kernels check no bounds.

How a missing value finds its side: each split has a default direction, `Tree.default_left`, which
training chose. The walk never tests for NaN. Instead, `walking.encode` turns each float32 value
into an int32 that sorts in the same order, and turns NaN into MISSING_GOES_LEFT, the lowest int32,
or MISSING_GOES_RIGHT, the highest. A step down the tree is then one integer comparison.

Splits on one feature may have different default directions, so a feature is encoded once for each
way in which it is used. Such a *variant* is a feature, a default direction, and whether zero counts
as missing. `_pack` gives each split its variant. Linear leaves decode their values from variants
too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graftboost.boosters.predictor.wide_splits import in_buckets
from graftboost.core.base.arrays import Array
from graftboost.core.data.buckets import Buckets, as_wide_thresholds
from graftboost.core.data.features import Features
from graftboost.core.data.joining import join_features
from graftboost.core.model.topology import Topology
from graftboost.core.model.tree import LEAF, Forest, Member
from graftboost.plugins.errors import PluginError

# A row goes to children[1] if its encoded value of the variant is above last_left, or is a
# category that the split lists.
NODE = np.dtype([("variant", "u4"), ("last_left", "i4"), ("children", "u4", (2,))], align=True)
# How a missing value is encoded: below or above every threshold, even an infinite one.
MISSING_GOES_LEFT, MISSING_GOES_RIGHT = -(2**31), 2**31 - 1
MAGNITUDE_BITS = 2**31 - 1  # All of a float32 but its sign
_SPARE_WORD = np.zeros(1, np.uint32)


class PackedTerms(NamedTuple):
    """The linear leaves of all trees, with the trees' weights applied."""

    is_linear: Array  # (trees,)
    starts: Array  # (nodes + 1,)
    variants: Array  # (terms,) in which zero stays zero, and NaN is MISSING_GOES_RIGHT
    coefficients: Array  # (terms, outputs of a tree) float64
    intercepts: Array  # (nodes, outputs of a tree) float64
    grid: float  # Unless this is 0, what a model adds is rounded to a multiple of it.


class PackedTrees(NamedTuple):
    """All trees' nodes, concatenated. Both children of a leaf are the leaf itself."""

    nodes: Array  # NODE
    values: Array  # (nodes, outputs of a tree) float32, with the tree's weight applied
    roots: Array  # (trees,)
    depths: Array  # (trees,) the most steps from the root to a leaf
    first_outputs: Array  # (trees,)
    output_counts: Array  # (trees,)
    variant_features: Array  # (variants,)
    variant_missing: Array  # (variants,) the encoding of NaN: MISSING_GOES_LEFT or _RIGHT
    variant_zero: Array  # (variants,) the encoding of zero: 0, or that of NaN
    category_starts: Array  # (nodes + 1,)
    category_words: Array  # A bit for each listed code, and a spare word, which may be read
    has_categories: Array  # (trees,)
    terms: PackedTerms | None  # None if no tree has linear leaves
    wide: "WideSplits | None" = None  # None if no split is wide. Kernels are never given one.


class WideSplits(NamedTuple):
    """The nodes to use on float64 data. They split on bucket numbers; see core/data/buckets.py."""

    nodes: Array
    buckets: Buckets


def packed(forest: Forest, rounds: range) -> PackedTrees:
    """Return some rounds of a forest, which keeps them for the next call."""
    shape = (forest.num_features, forest.num_outputs)
    return forest.derived("packed", rounds, lambda: pack(forest.members(rounds), *shape))


def pack(members: Sequence[Member], num_features: int, num_outputs: int) -> PackedTrees:
    """Check and pack one or more trees."""
    trees = _pack(members, num_features, num_outputs)
    if not any(member.tree.is_wide for member in members):
        return trees
    members, buckets = in_buckets(members)
    return trees._replace(wide=WideSplits(_pack(members, num_features, num_outputs).nodes, buckets))


def prepared_for(trees: PackedTrees, features: Features) -> tuple[PackedTrees, Features]:
    """Return the trees and the table in a form in which comparing float32 values is enough."""
    features = features.comparable_with(lambda: numeric_splits(trees))
    if trees.wide is None:
        return trees, features
    if not features.has_wide_values:
        return trees._replace(wide=None), features
    table = trees.wide.buckets.applied_to(features)
    trees = trees._replace(nodes=trees.wide.nodes, wide=None)
    if trees.terms is None:
        return trees, table
    # Linear leaves need the values themselves, so they read a second copy of the columns.
    variants, count = trees.variant_features, len(trees.variant_features)
    return trees._replace(
        variant_features=np.append(variants, variants + features.num_columns),
        variant_missing=np.tile(trees.variant_missing, 2),
        variant_zero=np.tile(trees.variant_zero, 2),
        terms=trees.terms._replace(variants=trees.terms.variants + count),
    ), join_features(table, features)


def _pack(members: Sequence[Member], num_features: int, num_outputs: int) -> PackedTrees:
    trees = [member.tree for member in members]
    bounds = np.array([0, *(tree.num_nodes for tree in trees)]).cumsum()
    roots, index = bounds[:-1], np.arange(bounds[-1])

    def joined(field: str) -> Array:
        return np.concatenate([getattr(tree, field) for tree in trees])

    links = Topology.checked(bounds, joined("left"), joined("right"))
    is_split, feature = links.left != LEAF, joined("feature").astype(np.int64)
    is_outside = is_split & ((feature < 0) | (feature >= num_features))
    links.refuse(index[is_outside], "splits on a feature out of range")
    first_outputs = np.array([member.first_output for member in members])
    output_counts = np.array([tree.num_outputs for tree in trees])
    starts = [tree.category_starts for tree in trees]
    word_counts = np.concatenate([own[1:] - own[:-1] for own in starts])
    threshold = np.where(is_split & (word_counts == 0), joined("threshold"), 0)
    links.refuse(index[np.isnan(threshold)], "has a threshold of NaN")
    if first_outputs.min() < 0 or (first_outputs + output_counts).max() > num_outputs:
        raise PluginError(f"A tree adds to an output beyond the model's {num_outputs}.")

    zero_is_missing = joined("zero_is_missing") & (word_counts == 0)
    # Identify each split's variant by three fields: feature, zero_is_missing, default_left.
    uses = np.where(is_split, 4 * feature + 2 * zero_is_missing + joined("default_left"), 0)
    term_features = [tree.linear.features for tree in trees if tree.linear is not None]
    if term_features:
        of_terms = np.concatenate(term_features, dtype=np.int64)
        if ((of_terms < 0) | (of_terms >= num_features)).any():
            raise PluginError("A linear leaf has a feature out of range.")
        uses = np.append(uses, 4 * of_terms)
    variants, variant_of_use = np.unique(uses, return_inverse=True)
    missing = np.where(variants % 2, MISSING_GOES_LEFT, MISSING_GOES_RIGHT).astype(np.int32)
    nodes = np.empty(len(index), NODE)
    nodes["variant"] = variant_of_use[: len(index)]
    nodes["last_left"] = encode_numbers(threshold) - 1
    nodes["last_left"][word_counts > 0] = MISSING_GOES_RIGHT - 1
    left, right = nodes["children"].T
    left[:] = right[:] = index
    left[links.splits], right[links.splits] = links.left_child, links.right_child
    return PackedTrees(
        nodes=nodes,
        values=joined_values(members),
        roots=roots,
        depths=_depths(nodes["children"], is_split, roots),
        first_outputs=first_outputs,
        output_counts=output_counts,
        variant_features=variants // 4,
        variant_missing=missing,
        variant_zero=missing * (variants & 2 != 0),
        category_starts=np.concatenate([[0], word_counts]).cumsum(),
        category_words=np.concatenate([tree.category_words for tree in trees] + [_SPARE_WORD]),
        has_categories=np.array([len(tree.category_words) > 0 for tree in trees]),
        terms=_packed_terms(members, variant_of_use[len(index) :]) if term_features else None,
    )


def numeric_splits(trees: PackedTrees) -> tuple[Array, Array] | None:
    """Return the numeric splits' features and float64 thresholds.

    Return None if comparing with those is not enough: under linear leaves, or zero as missing.
    """
    if trees.terms is not None or trees.variant_zero.any():
        return None
    is_split = trees.nodes["children"][:, 0] != np.arange(len(trees.nodes))
    is_numeric = is_split & (np.diff(trees.category_starts) == 0)

    def thresholds(nodes: Array) -> Array:
        return decode_thresholds(nodes["last_left"][is_numeric])

    features = trees.variant_features[trees.nodes["variant"][is_numeric]]
    result = as_wide_thresholds(thresholds(trees.nodes))
    if trees.wide is not None:
        numbers = thresholds(trees.wide.nodes)
        for feature in trees.wide.buckets.edges:
            own = features == feature
            result[own] = trees.wide.buckets.least_values(feature, numbers[own])
    return features, result


def joined_values(members: Sequence[Member]) -> Array:
    """Return all nodes' weighted values, padded to the outputs of the widest tree."""
    return stacked([member.values for member in members])


def joined_models(members: Sequence[Member]) -> tuple[Array, Array]:
    """Return all linear leaves' coefficients and intercepts, weighted and padded likewise."""
    coefficients, intercepts = [], []
    for member in members:
        linear, weight = member.tree.linear, np.float32(member.weight)
        blank = np.zeros(member.tree.value.shape)
        coefficients.append(blank[:0] if linear is None else linear.coefficients * weight)
        intercepts.append(blank if linear is None else linear.intercepts * weight)
    return stacked(coefficients), stacked(intercepts)


def stacked(parts: Sequence[Array]) -> Array:
    """Put (items, outputs) arrays end to end, padded with zeros to the widest."""
    if len({part.shape[1] for part in parts}) == 1:
        return np.concatenate(parts, dtype=parts[0].dtype)
    values = np.zeros((sum(map(len, parts)), max(part.shape[1] for part in parts)), parts[0].dtype)
    start = 0
    for part in parts:
        values[start : start + len(part), : part.shape[1]] = part
        start += len(part)
    return values


def _packed_terms(members: Sequence[Member], variants: Array) -> PackedTerms:
    trees = [member.tree for member in members]
    counts = [
        np.zeros(tree.num_nodes, np.int64) if tree.linear is None else np.diff(tree.linear.starts)
        for tree in trees
    ]
    is_linear = np.array([tree.linear is not None for tree in trees])
    starts = np.append(0, np.cumsum(np.concatenate(counts)))
    return PackedTerms(is_linear, starts, variants, *joined_models(members), grid=0.0)


def _depths(children: Array, is_split: Array, roots: Array) -> Array:
    """Return the most steps from each root to a leaf, going down all trees a level at a time."""
    depths, level, depth = np.zeros(len(children), np.int32), roots, 0
    while len(level := level[is_split.take(level)]):
        level, depth = children[level].astype(np.intp).ravel(), depth + 1
        depths[level] = depth
    return np.maximum.reduceat(depths, roots)


def encode_numbers(values: Array) -> Array:
    """Do what `walking.encode` does, for an array without NaN."""
    bits = values.view(np.int32)
    return np.where(bits < 0, -(bits & MAGNITUDE_BITS), bits)


def decode_thresholds(last_left: Array) -> Array:
    """Return the float32 thresholds of numeric splits."""
    encoded = last_left + 1
    return np.asarray(np.copysign(np.abs(encoded).view(np.float32), encoded, dtype="f4"))
