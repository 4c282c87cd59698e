"""Laying our trees out as XGBoost's files have them."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from graftboost import ModelFileError
from graftboost.extend import LEAF, Array, Member, Schema, Topology, Tree
from graftboost.formats.lightgbm.trees import EDGES_OF_ZERO
from graftboost.formats.xgboost import fields, notes, rearranging

_VECTOR_FILLER = np.float32(1e-45)
_NO_CATEGORIES = {
    "categories": np.empty(0, ">i4"),
    "categories_nodes": np.empty(0, ">i4"),
    "categories_segments": np.empty(0, ">i8"),
    "categories_sizes": np.empty(0, ">i8"),
}


@attrs.frozen(eq=False, kw_only=True)
class WrittenTrees:
    """`own` holds our notes on the trees; `fingerprint_arrays` are as the reader will find them.

    `weights` are those that XGBoost must apply.
    """

    sections: list[dict[str, Any]]
    weights: list[float]
    own: dict[str, Any]
    fingerprint_arrays: list[Array]

    @property
    def suit_float32(self) -> bool:
        """Whether wide thresholds are all LightGBM's for data that float32 holds, such as counts.

        It splits at the edges of what it takes for zero, or one float64 step above the middle of
        two training values. So our threshold is two steps above a middle that float32 holds too.
        """
        wide = self.own.get("wide_thresholds", np.empty(0))
        wide = wide[~np.isnan(wide)]
        middle = np.nextafter(np.nextafter(wide, -np.inf), -np.inf)
        with np.errstate(over="ignore"):
            is_short = (middle.astype(np.float32) == middle) & (np.abs(middle) < 2**23)
        return bool((is_short | np.isin(wide, EDGES_OF_ZERO)).all())


def write_trees(members: Sequence[Member], schema: Schema, shift: Array) -> WrittenTrees:
    """`shift` is added to the leaves that XGBoost reads, in the first tree of each output.

    We read values from `base_weights` instead, which XGBoost does not predict from.
    """
    trees = [member.tree for member in members]
    topology = _topology(trees)
    # XGBoost finds a right child by adding one to the left.
    apart = topology.splits[topology.right_child != topology.left_child + 1]
    if len(misplaced := np.append(apart, topology.orphans())):
        for index in np.unique(topology.tree_of(misplaced)).tolist():
            trees[index] = _in_level_order(trees[index])
        topology = _topology(trees)
    mirrored = {}  # For each node of a tree with categorical splits, as `splits_to_mirror` has it
    for index, tree in enumerate(trees):
        if len(tree.category_words):
            counts = rearranging.splits_to_mirror(tree, schema)
            trees[index], mirrored[index] = rearranging.mirrored(tree, counts)
    if has_mirrored := any(counts.any() for counts in mirrored.values()):
        topology = _topology(trees)

    is_split, bounds = topology.left != LEAF, topology.bounds.tolist()
    parents = np.full(len(is_split), fields.LARGEST_INDEX, ">i4")
    numbers = topology.splits - (topology.left_child - topology.left[topology.splits])
    parents[topology.left_child] = parents[topology.right_child] = numbers
    conditions = np.concatenate(
        [tree.value[:, 0] for tree in trees] or [np.empty(0, np.float32)], dtype=">f4"
    )
    conditions[topology.splits] = _joined(trees, "threshold", np.float32)[topology.splits]
    own: dict[str, Any] = {}
    short_gain, own["gain"] = notes.shortened([tree.gain for tree in trees])
    short_cover, own["cover"] = notes.shortened([tree.cover for tree in trees])
    features = _joined(trees, "feature", ">i4")
    features *= is_split
    if (marks := _joined(trees, "zero_is_missing", np.uint8)).any():
        own["zero_is_missing"] = marks
    wide = _joined(trees, "wide_threshold", np.float64)[topology.splits]
    if not np.isnan(wide).all():
        own["wide_thresholds"] = wide

    split_type, shift = np.zeros(len(is_split), np.uint8), shift.copy()
    sections, word_counts, needs_shift = [], [np.empty(0, np.int32)], shift.any()
    mirrored_splits = []
    for index, (member, tree) in enumerate(zip(members, trees, strict=True)):
        rows, leaves = slice(bounds[index], bounds[index + 1]), tree.value
        section: dict[str, Any] = dict(_NO_CATEGORIES, id=index)
        if needs_shift and member.weight > 1e-6 and shift[member.outputs].any():
            leaves = (leaves + shift[member.outputs] / member.weight).astype(np.float32)
            np.copyto(conditions[rows], leaves[:, 0], where=~is_split[rows])
            shift[member.outputs] = 0
        if tree.num_outputs > 1:
            is_leaf = ~is_split[rows]
            # Before 3.4, XGBoost ignores the weight of such a tree, so the leaves include it.
            section["leaf_weights"] = leaves[is_leaf].ravel() * np.float32(member.weight)
            topology.right[rows][is_leaf] = np.arange(np.count_nonzero(is_leaf))
            conditions[rows][is_leaf], parents[rows.start] = _VECTOR_FILLER, LEAF
        if len(tree.category_words):
            nodes = np.flatnonzero(tree.is_categorical & is_split[rows])
            section.update(_category_lists(tree, nodes, mirrored[index]))
            split_type[rows][nodes], conditions[rows][nodes] = 1, 0
            mirrored_splits.append(mirrored[index][nodes])
            word_counts.append(np.diff(tree.category_starts)[nodes].astype(np.int32))
        if tree.linear is not None:
            own.setdefault("linear", {})[str(index)] = notes.pack_arrays(attrs.asdict(tree.linear))
        section["base_weights"] = tree.value.ravel()
        section["tree_param"] = {
            "num_deleted": "0",
            "num_feature": str(schema.num_features),
            "num_nodes": str(tree.num_nodes),
            "size_leaf_vector": str(tree.num_outputs),
        }
        sections.append(section)
    own["words"] = np.concatenate(word_counts)
    if has_mirrored:
        own["mirrored"] = np.concatenate(mirrored_splits)

    for key, column in {
        "default_left": _joined(trees, "default_left", np.uint8),
        "left_children": _big_endian(topology.left),
        "loss_changes": short_gain,
        "parents": parents,
        "right_children": _big_endian(topology.right),
        "split_conditions": conditions,
        "split_indices": features,
        "split_type": split_type,
        "sum_hessian": short_cover,
    }.items():
        for section, start, stop in zip(sections, bounds, bounds[1:], strict=False):
            section[key] = column[start:stop]
    return WrittenTrees(
        sections=sections,
        weights=[
            1.0 if member.tree.num_outputs > 1 else float(member.weight) for member in members
        ],
        own=own,
        fingerprint_arrays=[conditions, short_cover],
    )


def _joined(trees: Sequence[Tree], name: str, dtype: Any) -> Array:
    return np.concatenate(
        [getattr(tree, name) for tree in trees] or [np.empty(0, dtype)], dtype=dtype
    )


def _big_endian(array: Array) -> Array:
    """Convert in place."""
    stored = array.dtype.newbyteorder(">")
    return array if array.dtype == stored else array.byteswap(inplace=True).view(stored)


def _topology(trees: Sequence[Tree]) -> Topology:
    bounds = np.cumsum([0, *(tree.num_nodes for tree in trees)])
    left, right = _joined(trees, "left", np.int32), _joined(trees, "right", np.int32)
    return Topology.of(bounds, left, right, ModelFileError)


def _in_level_order(tree: Tree) -> Tree:
    topology, former = rearranging.renumbered(_topology([tree]), np.array([0]))
    return rearranging.reordered(tree, former, topology.left, topology.right)


def _category_lists(tree: Tree, nodes: Array, mirrored: Array) -> dict[str, Array]:
    lists, beyond = [], 32 * np.diff(tree.category_starts)
    for node in nodes.tolist():
        codes = tree.right_categories(node)
        if mirrored[node] > beyond[node]:  # The codes beyond its words have changed sides too.
            codes = np.append(codes, np.arange(beyond[node], mirrored[node]))
        # XGBoost refuses an empty list, so that gets the first code beyond the node's words.
        lists.append(codes if len(codes) else beyond[node : node + 1])
    sizes = np.array([len(codes) for codes in lists], np.int64)
    return {
        "categories": np.concatenate([beyond[:0], *lists]).astype(np.int32),
        "categories_nodes": nodes.astype(np.int32),
        "categories_segments": np.cumsum(sizes) - sizes,
        "categories_sizes": sizes,
    }
