"""Packing trees for the vector predictor, which vector_prediction.py explains.

Each feature's thresholds become the edges of bins, so that a split is a test of a bin index. The
listed categories become bins likewise. Indices are then cut into *byte columns*:

- A numeric one covers 255 consecutive thresholds, for one default direction. Its byte is the number
  of those that the value reaches, less 128. A missing value gets the lowest or the highest byte.
- A categorical one covers 7 consecutive bins, with a bit for each. The sign bit stays clear.

Either way, a row goes right if `byte & mask > last_left`. A categorical split has one such test for
each byte column that holds any of its categories.
"""

from typing import NamedTuple

import numpy as np

from graftboost.boosters.predictor.packing import (
    MISSING_GOES_RIGHT,
    PackedTrees,
    decode_thresholds,
)
from graftboost.core.base.arrays import Array, read_only
from graftboost.core.bins.lookup import PLAIN, ZERO_IS_MISSING, BinLookup
from graftboost.core.bins.mappers import MISSING_BIN
from graftboost.core.compute.jit import kernel

VECTOR_ROWS = 256
THRESHOLDS_PER_BYTE, BINS_PER_BYTE = 255, 7
CATEGORICAL, MISSING_LEFT, MISSING_RIGHT = range(3)  # The kinds of byte column

# `offset` is where the byte column starts. `jump` is the number of leaves under the left child.
# `advance` is how far the next test's first leaf is from this one's, modulo 256.
TEST = np.dtype(
    [("offset", "u4"), *((name, "i1") for name in ("mask", "last_left", "jump", "advance"))]
)
_MOST_LEAVES = 256
# Beyond this many tests for each step of a walk, walking is faster. Listing so many categories
# would also take long, and much memory.
_MOST_TESTS_PER_STEP = 400


class VectorTrees(NamedTuple):
    """An *input* is a feature as numbers, as numbers with zero missing, or as categories."""

    input_features: Array  # (inputs,)
    lookup: BinLookup  # By input
    column_starts: Array  # (inputs + 1,) into the next two
    column_kinds: Array  # (byte columns,)
    column_first_bins: Array  # (byte columns,)
    test_starts: Array  # (trees + 1,)
    tests: Array  # TEST, ordered by their splits' first leaves
    has_categories: Array  # (trees,)
    leaf_starts: Array  # (trees,)
    leaf_values: Array  # (outputs of a tree, leaves), each tree's from left to right
    first_outputs: Array  # (trees,)
    output_counts: Array  # (trees,)


def pack_vectors(trees: PackedTrees) -> VectorTrees | None:
    """Return the trees for the vector predictor, or None if they do not suit it."""
    nodes, count = trees.nodes, len(trees.nodes)
    leaves_under, first_leaves = np.ones(count, np.int64), np.full(count, -1)
    first_leaves[trees.roots] = 0
    _number_leaves(nodes, leaves_under, first_leaves)
    listed = int(np.bitwise_count(trees.category_words).sum())
    if (
        trees.terms is not None
        or leaves_under[trees.roots].max() > _MOST_LEAVES
        or listed > _MOST_TESTS_PER_STEP * BINS_PER_BYTE * trees.depths.sum()
    ):
        return None
    tree_of = np.repeat(np.arange(len(trees.roots)), np.diff(trees.roots, append=count))
    is_reached, is_leaf = first_leaves >= 0, leaves_under == 1
    leaf_starts = np.append(0, np.cumsum(leaves_under[trees.roots]))
    places = leaf_starts[tree_of] + first_leaves  # Of each node's first leaf, among all trees'
    leaf_values = np.empty((trees.values.shape[1], leaf_starts[-1]), trees.values.dtype)
    leaf_values[:, places[is_reached & is_leaf]] = trees.values[is_reached & is_leaf].T

    inputs, lookup, columns, node_of, tests = _tests_of(trees, is_reached & ~is_leaf)
    order = np.argsort(places[node_of], kind="stable")
    node_of, tests = node_of[order], tests[order]
    tests["jump"] = leaves_under[nodes["children"][node_of, 0]]
    # A tree's first test is at leaf 0, so the last advance of the tree before returns to that.
    tests["advance"] = np.diff(first_leaves[node_of], append=0)
    return VectorTrees(
        input_features=inputs,
        lookup=lookup,
        column_starts=np.searchsorted(columns[0], np.arange(len(inputs) + 1)),
        column_kinds=columns[1],
        column_first_bins=columns[2],
        test_starts=np.searchsorted(tree_of[node_of], np.arange(len(trees.roots) + 1)),
        tests=tests,
        has_categories=trees.has_categories,
        leaf_starts=leaf_starts[:-1],
        leaf_values=leaf_values,
        first_outputs=trees.first_outputs,
        output_counts=trees.output_counts,
    )


@kernel
def _number_leaves(nodes: Array, leaves_under: Array, first_leaves: Array) -> None:
    """Count each node's leaves from 1s, and number each tree's leaves from left to right.

    `first_leaves` comes as 0 for roots and -1 for the rest, which a node stays if it is cut off.
    """
    for node in range(len(nodes) - 1, -1, -1):
        left, right = nodes[node].children[0], nodes[node].children[1]
        if left != node:
            leaves_under[node] = leaves_under[left] + leaves_under[right]
    for node in range(len(nodes)):
        left, right = nodes[node].children[0], nodes[node].children[1]
        if left != node and first_leaves[node] >= 0:
            first_leaves[left] = first_leaves[node]
            first_leaves[right] = first_leaves[node] + leaves_under[left]


def _tests_of(
    trees: PackedTrees, is_split: Array
) -> tuple[Array, BinLookup, tuple[Array, ...], Array, Array]:
    """Return the inputs' features and bins, the byte columns, and the tests with their nodes.

    The byte columns are three arrays: their inputs, kinds and first bins.
    """
    variant, is_categorical = trees.nodes["variant"], np.diff(trees.category_starts) > 0
    goes_right = trees.variant_missing[variant] == MISSING_GOES_RIGHT
    numeric, categorical = (
        np.flatnonzero(is_split & it) for it in (~is_categorical, is_categorical)
    )
    reading = np.where(is_categorical, 2, trees.variant_zero[variant] != 0)
    input_keys = 3 * trees.variant_features[variant] + reading
    inputs = np.unique(input_keys[is_split])
    input_of = np.searchsorted(inputs, input_keys)

    listing, codes = _listed_codes(trees, is_split)
    edges = [decode_thresholds(trees.nodes["last_left"][numeric]), codes, codes + 1]
    owners = input_of[np.concatenate([numeric, listing, listing])]
    lookup, bins = _bins_at(owners, np.concatenate(edges, dtype=np.float32), inputs)

    # A numeric split sends the bins from its threshold's on to the right. Bin 1 is below all edges.
    group, last_left = np.divmod(bins[: len(numeric)] - 2, THRESHOLDS_PER_BYTE)
    of_numbers = (
        numeric,
        np.where(goes_right[numeric], MISSING_RIGHT, MISSING_LEFT),
        1 + group * THRESHOLDS_PER_BYTE,
        np.full(len(numeric), -1),
        last_left - 128,
    )
    # The missing bin counts as one more category. Listing it always, though perhaps without its
    # bit, gives each split a test.
    listing = np.append(listing, categorical)
    bins = np.append(bins[len(numeric) :][: len(codes)], np.full(len(categorical), MISSING_BIN))
    group, bit = np.divmod(bins, BINS_PER_BYTE)
    pairs, pair_of = np.unique(listing << 32 | group, return_inverse=True)
    masks = np.bincount(pair_of, ((bins != MISSING_BIN) | goes_right[listing]) << bit)
    of_categories = (
        pairs >> 32,
        np.full(len(pairs), CATEGORICAL),
        (pairs & 0xFFFFFFFF) * BINS_PER_BYTE,
        masks,
        np.zeros(len(pairs)),
    )
    node_of, kinds, first_bins, masks, last_left = (
        np.append(*parts).astype(np.int64) for parts in zip(of_numbers, of_categories, strict=True)
    )
    keys, column_of = np.unique(
        input_of[node_of] << 34 | kinds << 32 | first_bins, return_inverse=True
    )
    tests = np.zeros(len(node_of), TEST)
    tests["offset"], tests["mask"], tests["last_left"] = column_of * VECTOR_ROWS, masks, last_left
    return inputs // 3, lookup, (keys >> 34, keys >> 32 & 3, keys & 0xFFFFFFFF), node_of, tests


def _listed_codes(trees: PackedTrees, is_split: Array) -> tuple[Array, Array]:
    """Return each category that a split sends right, as the split's node and the code."""
    words = np.flatnonzero(trees.category_words)
    nodes = np.searchsorted(trees.category_starts, words, side="right") - 1
    words, nodes = words[is_split[nodes]], nodes[is_split[nodes]]
    place, bit = np.nonzero(trees.category_words[words, None] >> np.arange(32, dtype="u1") & 1)
    return nodes[place], 32 * (words - trees.category_starts[nodes])[place] + bit


def _bins_at(owners: Array, edges: Array, inputs: Array) -> tuple[BinLookup, Array]:
    """Return the inputs' bins, given each edge's input, and the bin that each edge begins."""
    values, ranks = np.unique(edges, return_inverse=True)
    keys, key_of = np.unique(owners << 32 | ranks, return_inverse=True)
    firsts = np.searchsorted(keys >> 32, np.arange(len(inputs) + 1))
    # Each input's edges stand between a lowest and a highest limit, which are never read.
    limits = np.zeros(len(keys) + 2 * len(inputs), np.float32)
    limits[np.arange(len(keys)) + 2 * (keys >> 32) + 1] = values[keys & 0xFFFFFFFF]
    starts = firsts + 2 * np.arange(len(firsts))
    policies = np.where(inputs % 3 == 1, ZERO_IS_MISSING, PLAIN)
    return BinLookup(read_only(starts), read_only(limits), policies), key_of - firsts[owners] + 2
