"""Renumbering and mirroring nodes, between XGBoost's rules for trees and ours."""

import attrs
import numpy as np

from graftboost.extend import LEAF, Array, Schema, Topology, Tree

_PER_NODE = (
    *("feature", "threshold", "wide_threshold", "default_left", "zero_is_missing"),
    *("value", "gain", "cover"),
)


def renumbered(topology: Topology, nodes: Array) -> tuple[Topology, Array]:
    """Renumber the trees that hold those nodes in level order, and drop unreachable nodes.

    Also returns each node's former index.
    """
    levels = topology.levels()
    is_cyclic = topology.left != LEAF
    for splits, _ in levels:
        is_cyclic[splits] = False
    topology.refuse(np.flatnonzero(is_cyclic), "is in a cycle that the root does not lead to")
    reached = np.concatenate([topology.bounds[:-1], *(below.ravel() for _, below in levels)])
    trees = topology.tree_of(reached)
    sort_by = np.where(np.isin(trees, topology.tree_of(nodes)), np.arange(len(reached)), reached)
    order = np.lexsort((sort_by, trees))
    former, trees = reached[order], trees[order]
    bounds = np.searchsorted(trees, np.arange(len(topology.bounds)))
    number = np.zeros(len(topology.left), np.int32)
    number[former] = np.arange(len(former)) - bounds[trees]
    left, right = np.full((2, len(topology.left)), LEAF, np.int32)
    left[topology.splits] = number[topology.left_child]
    right[topology.splits] = number[topology.right_child]
    return Topology.of(bounds, left[former], right[former], topology.error), former


def reordered(tree: Tree, former: Array, left: Array, right: Array) -> Tree:
    """Return a tree with those children, whose nodes are the ones that had the `former` numbers."""
    parts = {name: getattr(tree, name)[former] for name in _PER_NODE}
    parts["category_starts"], kept = _regrouped(tree.category_starts, former)
    parts["category_words"] = tree.category_words[kept]
    if (linear := tree.linear) is not None:
        starts, kept = _regrouped(linear.starts, former)
        parts["linear"] = attrs.evolve(
            linear,
            starts=starts,
            features=linear.features[kept],
            coefficients=linear.coefficients[kept],
            centres=linear.centres[kept] if linear.has_centres else linear.centres,
            intercepts=linear.intercepts[former],
        )
    return attrs.evolve(tree, left=left, right=right, **parts)


def splits_to_mirror(tree: Tree, schema: Schema) -> Array:
    """Return for each node its feature's number of codes if it must be mirrored, and else 0.

    XGBoost sends an unseen category code left, and we send it with the missing values, or with the
    spare code. So a split that sends those right is written as its mirror image.
    """
    counts = np.zeros(tree.num_nodes, np.int32)
    for node in np.flatnonzero(tree.is_categorical & (tree.left >= 0)):
        if (levels := schema.levels.get(int(tree.feature[node]))) is None:
            continue
        goes_right = not tree.default_left[node]
        if levels.has_spare:
            goes_right = levels.count - 1 in tree.right_categories(int(node))
        counts[node] = levels.count if goes_right else 0
    return counts


def mirrored(tree: Tree, counts: Array) -> tuple[Tree, Array]:
    """Swap the children of the splits that have a count, and send their codes the other way.

    Those children must be side by side. Returns the counts in the nodes' new order too, with which
    a second call undoes the first.
    """
    if not (is_mirrored := counts > 0).any():
        return tree, counts
    starts = tree.category_starts
    owners = np.repeat(np.arange(tree.num_nodes), np.diff(starts))
    bits = np.clip(counts[owners] - 32 * (np.arange(len(owners)) - starts[owners]), 0, 32)
    flipped = attrs.evolve(
        tree,
        category_words=tree.category_words ^ ((1 << bits) - 1),
        default_left=tree.default_left ^ is_mirrored,
    )
    former, left, right = np.arange(tree.num_nodes), tree.left[is_mirrored], tree.right[is_mirrored]
    former[left], former[right] = right, left
    return reordered(flipped, former, tree.left[former], tree.right[former]), counts[former]


def _regrouped(starts: Array, former: Array) -> tuple[Array, Array]:
    """Reorder runs of items by node. Returns the new starts, and each item's former place."""
    sizes = np.diff(starts)[former]
    moved = np.append(0, np.cumsum(sizes))
    return moved, np.arange(moved[-1]) + np.repeat(starts[former] - moved[:-1], sizes)
