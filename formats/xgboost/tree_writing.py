"""Laying our trees out as XGBoost's files have them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import attrs
import numpy as np

from graftboost import ModelFileError
from graftboost.extend import LEAF, Array, Member, Schema, Topology, Tree
from graftboost.formats.lightgbm.trees import EDGES_OF_ZERO
from graftboost.formats.xgboost import fields, notes, rearranging

_NODES_AT_ONCE = 16_384
# Our notes with an entry for each node or for each split, and the entry that says nothing
_NOTED = {
    "gain": np.int32(0),
    "cover": np.int32(0),
    "zero_is_missing": np.uint8(0),
    "wide_thresholds": np.float64("nan"),
}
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


@attrs.frozen(eq=False)
class _Batch:
    """Some trees as they are written. `own` has those of `_NOTED` that these trees need."""

    sections: list[dict[str, Any]]
    is_split: Array
    conditions: Array
    cover: Array
    own: dict[str, Array]
    words: Array
    mirrored: Array
    linear: dict[str, Any]


def write_trees(members: Sequence[Member], schema: Schema, shift: Array) -> WrittenTrees:
    """`shift` is added to the leaves that XGBoost reads, in the first tree of each output.

    We read values from `base_weights` instead, which XGBoost does not predict from.
    """
    # In batches that stay in the cache, since fresh memory costs more than the arithmetic.
    ends = np.cumsum([member.tree.num_nodes for member in members], dtype=int)
    starts = [0, *(np.flatnonzero(np.diff(ends // _NODES_AT_ONCE)) + 1).tolist(), len(members)]
    shift = shift.copy()
    batches = [_batch(members[a:b], a, schema, shift) for a, b in pairwise(starts)]
    needed = [key for key in _NOTED if any(key in it.own for it in batches)]
    own: dict[str, Any] = {key: _merged(batches, key) for key in needed}
    own["words"] = np.concatenate([it.words for it in batches])
    if (mirrored := np.concatenate([it.mirrored for it in batches])).any():
        own["mirrored"] = mirrored
    if linear := {key: arrays for it in batches for key, arrays in it.linear.items()}:
        own["linear"] = linear
    return WrittenTrees(
        sections=[section for it in batches for section in it.sections],
        weights=[1.0 if it.tree.num_outputs > 1 else float(it.weight) for it in members],
        own=own,
        fingerprint_arrays=[*(it.conditions for it in batches), *(it.cover for it in batches)],
    )


def _merged(batches: Sequence[_Batch], key: str) -> Array:
    """Concatenate one of the notes, filling it in for the batches that have no need of it."""
    filler, parts = _NOTED[key], [it.own.get(key) for it in batches]
    noted = zip(batches, parts, strict=True)
    is_by_node = any(len(part) == len(it.is_split) for it, part in noted if part is not None)
    merged = []
    for batch, part in zip(batches, parts, strict=True):
        is_split = batch.is_split
        if part is None or (is_by_node and len(part) < len(is_split)):
            whole = np.full(len(is_split) if is_by_node else np.count_nonzero(is_split), filler)
            if part is not None:
                whole = whole.astype(part.dtype)
                whole[is_split] = part
            part = whole
        merged.append(part)
    return np.concatenate(merged)


def _batch(members: Sequence[Member], first_id: int, schema: Schema, shift: Array) -> _Batch:
    """Lay some trees out, and take out of `shift` what their leaves now hold."""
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
    if any(counts.any() for counts in mirrored.values()):
        topology = _topology(trees)

    is_split, bounds = topology.left != LEAF, topology.bounds.tolist()
    parents = np.full(len(is_split), fields.LARGEST_INDEX, np.int32)
    numbers = topology.splits - (topology.left_child - topology.left[topology.splits])
    parents[topology.left_child] = parents[topology.right_child] = numbers
    values = _joined(trees, "value", np.float32)
    conditions = values.copy()
    if len(values) > len(is_split):
        conditions = np.concatenate([tree.value[:, 0] for tree in trees])
    conditions[topology.splits] = _joined(trees, "threshold", np.float32)[topology.splits]
    own: dict[str, Array] = {}
    short = {}
    for name in ("gain", "cover"):
        short[name], lost = notes.shortened(_joined(trees, name, np.float64))
        if count := np.count_nonzero(lost):
            of_splits = lost[topology.splits]
            own[name] = notes.compact_bits(
                of_splits if np.count_nonzero(of_splits) == count else lost
            )
    if (marks := _joined(trees, "zero_is_missing", np.uint8)).any():
        own["zero_is_missing"] = marks
    if any(tree.is_wide for tree in trees):
        wide = _joined(trees, "wide_threshold", np.float64)[topology.splits]
        own |= {} if np.isnan(wide).all() else {"wide_thresholds": wide}

    split_type, linear = np.zeros(len(is_split), np.uint8), {}
    sections, word_counts, needs_shift = [], [np.empty(0, np.int32)], shift.any()
    mirrored_splits = [np.empty(0, np.int32)]
    for index, (member, tree) in enumerate(zip(members, trees, strict=True)):
        rows, leaves = slice(bounds[index], bounds[index + 1]), tree.value
        section: dict[str, Any] = dict(_NO_CATEGORIES, id=first_id + index)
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
            linear[str(first_id + index)] = notes.pack_arrays(attrs.asdict(tree.linear))
        section["tree_param"] = {
            "num_deleted": "0",
            "num_feature": str(schema.num_features),
            "num_nodes": str(tree.num_nodes),
            "size_leaf_vector": str(tree.num_outputs),
        }
        sections.append(section)

    value_bounds = np.cumsum([0, *(tree.value.size for tree in trees)]).tolist()
    columns = {
        "base_weights": values,
        "default_left": _joined(trees, "default_left", np.uint8),
        "left_children": topology.left,
        "loss_changes": short["gain"],
        "parents": parents,
        "right_children": topology.right,
        "split_conditions": conditions,
        "split_indices": _joined(trees, "feature", np.int32) * is_split,
        "split_type": split_type,
        "sum_hessian": short["cover"],
    }
    node_spans, value_spans = (list(map(slice, it, it[1:])) for it in (bounds, value_bounds))
    for key, column in columns.items():
        # Slices of a memoryview are quicker than an array's, both to make and to write.
        stored = columns[key] = column.astype(column.dtype.newbyteorder(">"), copy=False)
        spans = value_spans if key == "base_weights" else node_spans
        for section, part in zip(sections, map(stored.data.__getitem__, spans), strict=True):
            section[key] = part
    words, mirrors = np.concatenate(word_counts), np.concatenate(mirrored_splits)
    fingerprinted = columns["split_conditions"], columns["sum_hessian"]
    return _Batch(sections, is_split, *fingerprinted, own, words, mirrors, linear)


def _joined(trees: Sequence[Tree], name: str, dtype: Any) -> Array:
    """Concatenate an array of each tree, flattened."""
    parts = [getattr(tree, name) for tree in trees] or [np.empty(0, dtype)]
    return np.concatenate(parts, axis=None if name == "value" else 0, dtype=dtype)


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
