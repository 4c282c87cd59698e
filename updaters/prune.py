"""The `prune` updater."""

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import kernel
from graftboost.core.contracts.placement import shardwise
from graftboost.core.contracts.updater import FittedTree, TreeRequest, TreeUpdater
from graftboost.core.model.topology import UNREACHABLE, checked_parents
from graftboost.core.model.tree import LEAF, LinearLeaves, Tree
from graftboost.updaters.checks import checked_leaves
from graftboost.updaters.tree_parameters import SizeParameters


@attrs.frozen(kw_only=True)
class Prune(TreeUpdater):
    """Removes, from the leaves up, the splits that gain less than `gamma` or lie too deep."""

    grows = False

    size: SizeParameters = attrs.Factory(SizeParameters)

    @shardwise
    def update(self, earlier: FittedTree | None, request: TreeRequest) -> FittedTree:
        assert earlier is not None
        tree, parents = earlier.tree, checked_parents(earlier.tree)
        depths, numbers = np.empty((2, tree.num_nodes), np.int64)
        stays_split = tree.left != LEAF
        max_depth = self.size.max_depth or tree.num_nodes
        kept = _prune(parents, tree.gain, self.size.gamma, max_depth, depths, stays_split, numbers)
        if kept == tree.num_nodes:
            return earlier
        is_kept = (parents != UNREACHABLE) & stays_split[parents]
        is_kept[0] = True
        leaves = checked_leaves(earlier, request.data.num_rows)
        return attrs.evolve(
            earlier,
            tree=_compacted(tree, is_kept, stays_split, numbers),
            leaf_of_row=None if leaves is None else numbers.astype(np.int32).take(leaves),
        ).at_rate(earlier.rate)


@kernel
def _prune(
    parents: Array,
    gains: Array,
    gamma: float,
    max_depth: int,
    depths: Array,
    is_split: Array,
    numbers: Array,
) -> int:
    """Clear `is_split` for the splits that go, and return the number of nodes that stay.

    `numbers` gets each node's new number or, if it goes, that of the leaf that takes its rows.
    `depths` is scratch. All arrays are (nodes,).
    """
    depths[0] = 0
    for node in range(len(parents)):
        if node > 0:
            parent = parents[node]
            depths[node] = max_depth if parent == UNREACHABLE else depths[parent] + 1
        is_split[node] &= (depths[node] < max_depth) & (gains[node] >= gamma)
    # A weak split stays for the sake of a strong one below it.
    for node in range(len(parents) - 1, 0, -1):
        if is_split[node]:
            is_split[parents[node]] = True
    numbers[0], kept = 0, 1
    for node in range(1, len(parents)):
        if parents[node] == UNREACHABLE:
            numbers[node] = UNREACHABLE
        elif is_split[parents[node]]:
            numbers[node] = kept
            kept += 1
        else:
            numbers[node] = numbers[parents[node]]
    return kept


def _compacted(tree: Tree, is_kept: Array, stays_split: Array, numbers: Array) -> Tree:
    """Return the tree of the kept nodes, renumbered by `numbers`."""

    def of_splits(values: Array) -> Array:
        return np.where(stays_split, values, 0)[is_kept]

    def children(links: Array) -> Array:
        return np.where(stays_split, numbers[links * stays_split], LEAF)[is_kept]

    word_counts = np.diff(tree.category_starts)
    return Tree(
        left=children(tree.left),
        right=children(tree.right),
        feature=of_splits(tree.feature),
        threshold=of_splits(tree.threshold),
        wide_threshold=np.where(stays_split, tree.wide_threshold, np.nan)[is_kept],
        default_left=of_splits(tree.default_left),
        value=tree.value[is_kept],
        gain=of_splits(tree.gain),
        cover=tree.cover[is_kept],
        category_words=tree.category_words[np.repeat(stays_split, word_counts)],
        category_starts=np.concatenate([[0], np.cumsum(of_splits(word_counts))]),
        zero_is_missing=of_splits(tree.zero_is_missing),
        linear=_surviving_models(tree, is_kept),
    )


def _surviving_models(tree: Tree, is_kept: Array) -> LinearLeaves | None:
    """Leaves that stay keep their models. A split that becomes a leaf has its plain value."""
    linear, was_leaf = tree.linear, tree.left == LEAF
    if linear is None:
        return None
    counts = np.diff(linear.starts)
    terms = np.repeat(is_kept & was_leaf, counts)
    return LinearLeaves(
        starts=np.append(0, np.cumsum((counts * was_leaf)[is_kept])),
        features=linear.features[terms],
        coefficients=linear.coefficients[terms],
        intercepts=np.where(was_leaf[:, None], linear.intercepts, tree.value)[is_kept],
        centres=linear.centres[terms] if linear.has_centres else linear.centres,
    )
