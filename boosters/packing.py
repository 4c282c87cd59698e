"""Laying trees out for prediction, and checking them first, since kernels check no bounds.

Values are compared as int32 keys that sort as the floats do. A feature gets one *slot* of keys
for each direction that its missing values take, in which they are the lowest or the highest key,
so that a step down a tree is a single comparison.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.tree import LEAF, Member
from graftboost.plugins.errors import PluginError

NODE = np.dtype([("slot", "u4"), ("last_left_key", "i4"), ("children", "u4", (2,))], align=True)
LOWEST_KEY, HIGHEST_KEY = -(2**31), 2**31 - 1


class PackedTrees(NamedTuple):
    """All trees' nodes, end to end. Both children of a leaf are the leaf itself."""

    nodes: Array  # NODE
    values: Array  # (nodes, outputs of a tree) float32, with the tree's weight applied
    roots: Array  # (trees,)
    first_outputs: Array  # (trees,)
    output_counts: Array  # (trees,)
    slot_features: Array  # (slots,)
    slot_missing_keys: Array  # (slots,)
    category_starts: Array  # (nodes + 1,)
    category_words: Array
    has_categories: Array  # (trees,)


def pack(members: Sequence[Member], num_features: int, num_outputs: int) -> PackedTrees:
    """Pack at least one tree."""
    trees = [member.tree for member in members]
    sizes = np.array([tree.num_nodes for tree in trees])
    roots = np.cumsum(sizes) - sizes

    def joined(field: str) -> Array:
        return np.concatenate([getattr(tree, field) for tree in trees])

    tree_start, index = np.repeat(roots, sizes), np.arange(sizes.sum())
    is_split = joined("left") != LEAF
    children = np.stack([joined("left"), joined("right")]) + tree_start
    feature = joined("feature").astype(np.int64)
    first_outputs = np.array([member.first_output for member in members])
    output_counts = np.array([tree.num_outputs for tree in trees])

    in_tree = (children > index) & (children < tree_start + np.repeat(sizes, sizes))
    is_sound = in_tree.all(axis=0) & (feature >= 0) & (feature < num_features)
    if not is_sound[is_split].all():
        raise PluginError("A tree has a feature out of range, or a child not after its parent.")
    if first_outputs.min() < 0 or (first_outputs + output_counts).max() > num_outputs:
        raise PluginError(f"A tree adds to an output beyond the model's {num_outputs}.")

    uses = np.where(is_split, 2 * feature + joined("default_left"), 0)
    slots, slot_of_node = np.unique(uses, return_inverse=True)
    nodes = np.empty(len(index), NODE)
    nodes["slot"] = slot_of_node
    nodes["last_left_key"] = _keys(np.where(is_split, joined("threshold"), 0)) - 1
    nodes["children"] = np.where(is_split, children, index).T
    word_counts = np.concatenate([np.diff(tree.category_starts) for tree in trees])
    return PackedTrees(
        nodes=nodes,
        values=joined_values(members),
        roots=roots,
        first_outputs=first_outputs,
        output_counts=output_counts,
        slot_features=slots // 2,
        slot_missing_keys=np.where(slots % 2, LOWEST_KEY, HIGHEST_KEY).astype(np.int32),
        category_starts=np.append(0, np.cumsum(word_counts)),
        category_words=joined("category_words"),
        has_categories=np.array([len(tree.category_words) > 0 for tree in trees]),
    )


def joined_values(members: Sequence[Member]) -> Array:
    """Return all nodes' weighted values, padded to the outputs of the widest tree."""
    parts = [member.values for member in members]
    values = np.zeros((sum(map(len, parts)), max(part.shape[1] for part in parts)), np.float32)
    start = 0
    for part in parts:
        values[start : start + len(part), : part.shape[1]] = part
        start += len(part)
    return values


def _keys(values: Array) -> Array:
    bits = values.view(np.int32)
    return np.where(bits < 0, -(bits & HIGHEST_KEY), bits)
