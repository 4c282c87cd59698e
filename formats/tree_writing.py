"""Laying our trees out as XGBoost's files have them."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.tree import LEAF, Member, Tree
from graftboost.formats import fields, notes
from graftboost.formats.topology import Topology

_FLOAT32_MAX = np.finfo(np.float32).max
_VECTOR_FILLER = np.float32(1e-45)
_NO_CATEGORIES = {
    "categories": np.empty(0, ">i4"),
    "categories_nodes": np.empty(0, ">i4"),
    "categories_segments": np.empty(0, ">i8"),
    "categories_sizes": np.empty(0, ">i8"),
}


@attrs.frozen(eq=False, kw_only=True)
class WrittenTrees:
    """`own` holds our notes on the trees; `telling_arrays` are as a Table will find them."""

    sections: list[dict[str, Any]]
    own: dict[str, Any]
    telling_arrays: list[Array]

    @property
    def fit_xgboost(self) -> bool:
        """Whether XGBoost would predict from them as we do."""
        return "linear" not in self.own and "zero_is_missing" not in self.own


def write_trees(members: Sequence[Member], num_features: int, shift: Array) -> WrittenTrees:
    """`shift` is added to the leaves that XGBoost reads, in the first tree of each output.

    We read values from `base_weights` instead, which XGBoost does not predict from.
    """
    trees = [member.tree for member in members]
    topology = _topology(trees)
    # XGBoost finds a right child by adding one to the left.
    apart = topology.splits[topology.second_child != topology.first_child + 1]
    if len(disorderly := np.append(apart, topology.orphans())):
        for index in np.unique(topology.tree_of(disorderly)).tolist():
            trees[index] = _in_level_order(trees[index])
        topology = _topology(trees)

    is_split, bounds = topology.left != LEAF, topology.bounds.tolist()
    parents = np.full(len(is_split), fields.LARGEST_INDEX, ">i4")
    numbers = topology.splits - (topology.first_child - topology.left[topology.splits])
    parents[topology.first_child] = parents[topology.second_child] = numbers
    first_values = np.concatenate([tree.value[:, 0] for tree in trees] or [np.empty(0, "f4")])
    conditions = np.where(is_split, _joined(trees, "threshold", np.float32), first_values)
    gain, cover = _joined(trees, "gain", np.float64), _joined(trees, "cover", np.float64)
    short_gain, short_cover = _shortened(gain), _shortened(cover)
    own: dict[str, Any] = {
        "gain": notes.lost_bits(gain, short_gain),
        "cover": notes.lost_bits(cover, short_cover),
    }
    if (marks := _joined(trees, "zero_is_missing", np.uint8)).any():
        own["zero_is_missing"] = marks

    split_type, shift = np.zeros(len(is_split), np.uint8), shift.copy()
    sections, word_counts, needs_shift = [], [np.empty(0, np.int32)], shift.any()
    for index, (member, tree) in enumerate(zip(members, trees, strict=True)):
        rows, leaves = slice(bounds[index], bounds[index + 1]), tree.value
        section: dict[str, Any] = dict(_NO_CATEGORIES, id=index)
        if needs_shift and member.weight > 1e-6 and shift[member.outputs].any():
            leaves = (leaves + shift[member.outputs] / member.weight).astype(np.float32)
            np.copyto(conditions[rows], leaves[:, 0], where=~is_split[rows])
            shift[member.outputs] = 0
        if tree.num_outputs > 1:
            is_leaf = ~is_split[rows]
            section["leaf_weights"] = leaves[is_leaf].ravel()
            topology.right[rows][is_leaf] = np.arange(np.count_nonzero(is_leaf))
            conditions[rows][is_leaf], parents[rows.start] = _VECTOR_FILLER, LEAF
        if len(tree.category_words):
            nodes = np.flatnonzero(tree.is_categorical & is_split[rows])
            section.update(_category_lists(tree, nodes))
            split_type[rows][nodes], conditions[rows][nodes] = 1, 0
            word_counts.append(np.diff(tree.category_starts)[nodes].astype(np.int32))
        if tree.linear is not None:
            linear = {
                key: notes.pack_array(array) for key, array in attrs.asdict(tree.linear).items()
            }
            own.setdefault("linear", {})[str(index)] = linear
        section["base_weights"] = tree.value.ravel()
        section["tree_param"] = {
            "num_deleted": "0",
            "num_feature": str(num_features),
            "num_nodes": str(tree.num_nodes),
            "size_leaf_vector": str(tree.num_outputs),
        }
        sections.append(section)
    own["words"] = np.concatenate(word_counts)

    for key, column in {
        "default_left": _joined(trees, "default_left", np.uint8),
        "left_children": topology.left.astype(">i4"),
        "loss_changes": short_gain.astype(">f4"),
        "parents": parents,
        "right_children": topology.right.astype(">i4"),
        "split_conditions": conditions.astype(">f4"),
        "split_indices": (_joined(trees, "feature", np.int32) * is_split).astype(">i4"),
        "split_type": split_type,
        "sum_hessian": short_cover.astype(">f4"),
    }.items():
        for section, start, stop in zip(sections, bounds, bounds[1:], strict=False):
            section[key] = column[start:stop]
    return WrittenTrees(sections=sections, own=own, telling_arrays=[conditions, short_cover])


def _joined(trees: Sequence[Tree], name: str, dtype: type) -> Array:
    return np.concatenate(
        [getattr(tree, name) for tree in trees] or [np.empty(0, dtype)], dtype=dtype
    )


def _shortened(values: Array) -> Array:
    return np.asarray(np.clip(values, -_FLOAT32_MAX, _FLOAT32_MAX, np.empty(len(values), "f4")))


def _topology(trees: Sequence[Tree]) -> Topology:
    bounds = np.cumsum([0, *(tree.num_nodes for tree in trees)])
    return Topology.of(bounds, _joined(trees, "left", np.int32), _joined(trees, "right", np.int32))


def _in_level_order(tree: Tree) -> Tree:
    topology, former = _topology([tree]).renumbered(np.array([0]))
    per_node = ("feature", "threshold", "default_left", "value", "gain", "cover", "zero_is_missing")
    parts = {name: getattr(tree, name)[former] for name in per_node}
    parts["category_starts"], kept = _regrouped(tree.category_starts, former)
    parts["category_words"] = tree.category_words[kept]
    if (linear := tree.linear) is not None:
        starts, kept = _regrouped(linear.starts, former)
        parts["linear"] = attrs.evolve(
            linear,
            starts=starts,
            features=linear.features[kept],
            coefficients=linear.coefficients[kept],
            centres=linear.centres[kept] if linear.has_centres else (),
            intercepts=linear.intercepts[former],
        )
    return attrs.evolve(tree, left=topology.left, right=topology.right, **parts)


def _regrouped(starts: Array, former: Array) -> tuple[Array, Array]:
    """Reorder runs of items by node. Returns the new starts, and each item's former place."""
    sizes = np.diff(starts)[former]
    moved = np.append(0, np.cumsum(sizes))
    return moved, np.arange(moved[-1]) + np.repeat(starts[former] - moved[:-1], sizes)


def _category_lists(tree: Tree, nodes: Array) -> dict[str, Array]:
    # XGBoost refuses an empty list, so that gets the first code beyond the node's words.
    beyond = 32 * np.diff(tree.category_starts)
    lists = [
        codes if len(codes := tree.right_categories(node)) else beyond[node : node + 1]
        for node in nodes.tolist()
    ]
    sizes = np.array([len(codes) for codes in lists], np.int64)
    return {
        "categories": np.concatenate([beyond[:0], *lists]).astype(np.int32),
        "categories_nodes": nodes.astype(np.int32),
        "categories_segments": np.cumsum(sizes) - sizes,
        "categories_sizes": sizes,
    }
