"""Trees flattened in depth-first order, so that SHAP and dumps need no recursion."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graftboost.boosters.predictor.packing import pack
from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import inlined, kernel
from graftboost.core.model.tree import LEAF, Member


class Outline(NamedTuple):
    """The reachable nodes, tree after tree, in preorder: a left child follows its parent."""

    starts: Array  # (trees + 1,)
    number: Array  # (nodes,) within the Tree
    depth: Array  # (nodes,)
    right: Array  # (nodes,) the right child's index here, or LEAF
    feature: Array  # (nodes,)
    threshold: Array  # (nodes,)
    default_left: Array  # (nodes,)
    zero_is_missing: Array  # (nodes,) which is False unless the split is numeric
    first_word: Array  # (nodes,)
    word_count: Array  # (nodes,) which is 0 unless the split is categorical
    category_words: Array
    gain: Array  # (nodes,)
    cover: Array  # (nodes,)


def outline_of(members: Sequence[Member], num_features: int, num_outputs: int) -> Outline:
    """Check and lay out at least one tree."""
    pack(members, num_features, num_outputs)  # For its checks, on which the kernels here rely.
    trees = [member.tree for member in members]
    sizes = np.array([tree.num_nodes for tree in trees])
    roots = np.cumsum(sizes) - sizes

    def joined(field: str) -> Array:
        return np.concatenate([getattr(tree, field) for tree in trees])

    tree_start = np.repeat(roots, sizes)
    is_split = joined("left") != LEAF
    left, right = (
        np.where(is_split, joined(side) + tree_start, LEAF) for side in ("left", "right")
    )
    index, depth = np.full(len(left), LEAF), np.zeros(len(left), np.int64)
    order, stack = np.empty_like(index), np.empty(sizes.max() + 1, np.int64)
    count = _visit(roots, left, right, stack, order, index, depth)
    order = order[:count]

    word_count = np.concatenate([np.diff(tree.category_starts) for tree in trees])
    threshold = joined("threshold")
    return Outline(
        starts=np.append(index[roots], count),
        number=order - tree_start[order],
        depth=depth[order],
        right=np.where(is_split, index[right], LEAF)[order],
        feature=joined("feature")[order],
        threshold=threshold[order],
        default_left=joined("default_left")[order],
        zero_is_missing=(joined("zero_is_missing") & (word_count == 0))[order],
        first_word=(np.cumsum(word_count) - word_count)[order],
        word_count=word_count[order],
        category_words=joined("category_words"),
        gain=joined("gain")[order],
        cover=joined("cover")[order],
    )


@inlined
def goes_right(outline: Outline, node: int, value: float) -> bool:
    """Whether a value goes right at a split. A missing one takes the default direction."""
    if np.isnan(value) or (outline.zero_is_missing[node] and value == 0):
        return not outline.default_left[node]
    if outline.word_count[node] == 0:
        return bool(value >= outline.threshold[node])
    if not 0 <= value < 32 * outline.word_count[node]:
        return False
    code = int(value)
    return bool(outline.category_words[outline.first_word[node] + (code >> 5)] >> (code & 31) & 1)


@kernel
def _visit(
    roots: Array,
    left: Array,
    right: Array,
    stack: Array,
    order: Array,
    index: Array,
    depth: Array,
) -> int:
    """Fill `order`, its inverse `index`, and `depth`; all are (nodes,). `stack` is scratch.

    Returns how many nodes were reached.
    """
    count = 0
    for root in roots:
        stack[0], height = root, 1
        while height:
            height -= 1
            node = stack[height]
            order[count], index[node] = node, count
            count += 1
            if left[node] != LEAF:
                stack[height], stack[height + 1] = right[node], left[node]
                depth[left[node]] = depth[right[node]] = depth[node] + 1
                height += 2
    return count
