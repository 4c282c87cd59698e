"""The parent-child links of trees, and the one check that they form trees.

Kernels check no bounds, so every tree from a file, a plugin or a user is checked here first. The
checks are NumPy passes over all trees at once, so that loading a model compiles nothing.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.data.buckets import ceil_to_float32
from graftboost.core.model.tree import LEAF, Tree, no_wide_splits
from graftboost.plugins.errors import PluginError

UNREACHABLE = -1


@attrs.frozen(eq=False)
class Topology:
    """The nodes of several trees, concatenated.

    `left` and `right` hold node numbers within each tree, as a Tree does. All other arrays hold
    indices into the concatenated nodes.

    Tree `i` has the nodes from `bounds[i]` to `bounds[i + 1]`. `error` is the class of what is
    raised for a fault.
    """

    bounds: Array  # (trees + 1,) where each tree starts
    left: Array  # (nodes,)
    right: Array  # (nodes,)
    splits: Array  # (splits,) the nodes that have children
    left_child: Array  # (splits,)
    right_child: Array  # (splits,)
    error: type[Exception]  # What `refuse` raises

    @classmethod
    def of(
        cls, bounds: Array, left: Array, right: Array, error: type[Exception] = PluginError
    ) -> "Topology":
        """Index the links, and raise if a child is outside its tree."""
        splits = (left != LEAF).nonzero()[0]
        first_splits = splits.searchsorted(bounds)
        per_tree = first_splits[1:] - first_splits[:-1]
        # Few arrays are made, since fresh memory costs more than the arithmetic.
        lefts, rights = left[splits], right[splits]
        left_child = bounds[:-1].repeat(per_tree)
        topology = cls(bounds, left, right, splits, left_child, left_child + rights, error)
        left_child += lefts
        is_outside = (lefts < 0) | (rights < 0)
        sizes = (bounds[1:] - bounds[:-1]).astype(lefts.dtype).repeat(per_tree)
        is_outside |= np.maximum(lefts, rights, out=lefts) >= sizes
        topology.refuse(splits[is_outside], "has a child out of range")
        return topology

    @classmethod
    def checked(cls, bounds: Array, left: Array, right: Array) -> "Topology":
        """Index the links, and raise unless each child has one parent and comes after it."""
        topology = cls.of(bounds, left, right)
        topology.refuse(topology.backward_splits(), "has a child that is not after its parent")
        topology.orphans()
        return topology

    def refuse(self, nodes: Array, complaint: str) -> None:
        """Raise an error with the `complaint` for the first of these `nodes`, if there is any."""
        if len(nodes):
            tree = self.tree_of(nodes[:1])[0]
            raise self.error(f"Node {nodes[0] - self.bounds[tree]} of tree {tree} {complaint}.")

    def tree_of(self, nodes: Array) -> Array:
        """Return the index of the tree that each of the `nodes` is in."""
        return np.searchsorted(self.bounds, nodes, "right") - 1

    def backward_splits(self) -> Array:
        """Return the splits with a child numbered no higher than they are."""
        is_backward = (self.left_child <= self.splits) | (self.right_child <= self.splits)
        return np.asarray(self.splits[is_backward])

    def orphans(self) -> Array:
        """Return the nodes that are neither a root nor a child. Raise if any is reached twice."""
        is_orphan = np.ones(len(self.left), np.bool_)
        reached = (self.bounds[:-1], self.left_child, self.right_child)
        for nodes in reached:
            is_orphan[nodes] = False
        orphans = is_orphan.nonzero()[0]
        if len(orphans) + sum(map(len, reached)) != len(self.left):
            repeated = np.flatnonzero(np.bincount(np.concatenate(reached)) > 1)
            self.refuse(repeated, "is reached twice: by a cycle, or from two parents")
        return orphans

    def levels(self) -> list[tuple[Array, Array]]:
        """Return the splits at each depth, and their (splits, 2) children.

        Call `orphans` first: it refuses the cycles on which this would never end.
        """
        children = np.full((len(self.left), 2), LEAF)
        children[self.splits, 0], children[self.splits, 1] = self.left_child, self.right_child
        levels, nodes = [], self.bounds[:-1]
        while len(splits := nodes[self.left[nodes] != LEAF]):
            below = children[splits]
            levels.append((splits, below))
            nodes = below.ravel()
        return levels

    def trees(self, nodes: Mapping[str, Array], widths: Sequence[int]) -> list[Tree]:
        """Cut arrays of all nodes into trees of views, which is quicker than building each.

        `nodes` has a Tree's arrays but `left`, in a Tree's types. `value` is as wide as the
        greatest of `widths`, the trees' numbers of outputs. `category_starts` runs on across the
        trees, and may be empty if `category_words` is. `wide_threshold` may be left out.
        """
        nodes = {key: read_only(array) for key, array in {**nodes, "left": self.left}.items()}
        words, word_starts = nodes.pop("category_words"), nodes.pop("category_starts")
        if (wide := nodes.get("wide_threshold")) is not None:
            with np.errstate(invalid="ignore"):  # A damaged file may hold a signalling NaN.
                disagrees = ~np.isnan(wide) & (ceil_to_float32(wide) != nodes["threshold"])
            self.refuse(np.flatnonzero(disagrees), "has two thresholds that disagree")
        bounds, sizes = self.bounds.tolist(), np.diff(self.bounds).tolist()
        spans = list(map(slice, bounds, bounds[1:]))
        columns: dict[str, list[Any]] = {
            key: [array[span] for span in spans] for key, array in nodes.items()
        }
        if len(set(widths)) > 1:
            narrowed = zip(columns["value"], widths, strict=True)
            columns["value"] = [read_only(value[:, :width].copy()) for value, width in narrowed]
        if len(words):
            starts = [word_starts[span.start : span.stop + 1] for span in spans]
            columns["category_words"] = [words[own[0] : own[-1]] for own in starts]
            columns["category_starts"] = [read_only(own - own[0]) for own in starts]
        else:
            zeros = read_only(np.zeros(max(sizes, default=0) + 1, np.int64))
            columns["category_words"] = [words] * len(spans)
            columns["category_starts"] = [zeros[: size + 1] for size in sizes]
        columns["linear"] = [None] * len(spans)
        if wide is None:
            columns["wide_threshold"] = list(map(no_wide_splits, sizes))
        trees = [object.__new__(Tree) for _ in spans]
        for field in attrs.fields(Tree):
            assign = getattr(Tree, field.name).__set__
            for tree, value in zip(trees, columns[field.name], strict=True):
                assign(tree, value)
        return trees


def checked_parents(tree: Tree) -> Array:
    """Check a tree's links, and return each node's parent.

    The root is its own parent. Nodes with no path from the root have UNREACHABLE.
    """
    links = Topology.checked(np.array([0, tree.num_nodes]), tree.left, tree.right)
    parents = np.full(tree.num_nodes, UNREACHABLE)
    parents[0] = 0
    parents[links.left_child] = parents[links.right_child] = links.splits
    if 2 * len(links.splits) + 1 < tree.num_nodes:  # There are orphans: mark their subtrees too.
        for node in links.splits:
            if parents[node] == UNREACHABLE:
                parents[tree.left[node]] = parents[tree.right[node]] = UNREACHABLE
    return parents
