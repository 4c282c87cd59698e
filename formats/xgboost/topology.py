"""Checking and renumbering the nodes of many trees at once."""

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ModelFileError
from graftboost.core.model.tree import LEAF


@attrs.frozen(eq=False)
class Topology:
    """Trees laid end to end. `left` and `right` count from each tree's own root."""

    bounds: Array  # (trees + 1,) where each tree starts
    left: Array
    right: Array
    splits: Array  # The places of the nodes that have children,
    first_child: Array  # and those of their children.
    second_child: Array

    @classmethod
    def of(cls, bounds: Array, left: Array, right: Array) -> "Topology":
        """Raise if a child is outside its tree."""
        splits = np.flatnonzero(left != LEAF)
        per_tree = np.diff(np.searchsorted(splits, bounds))
        starts, sizes = np.repeat(bounds[:-1], per_tree), np.repeat(np.diff(bounds), per_tree)
        first, second = left[splits], right[splits]
        topology = cls(bounds, left, right, splits, first + starts, second + starts)
        is_bad = (np.minimum(first, second) < 0) | (np.maximum(first, second) >= sizes)
        topology.refuse(splits[is_bad], "has a child out of range")
        return topology

    def refuse(self, nodes: Array, complaint: str) -> None:
        """Raise about the first of these nodes, if there is any."""
        if len(nodes):
            tree = self.tree_of(nodes[:1])[0]
            raise ModelFileError(f"Node {nodes[0] - self.bounds[tree]} of tree {tree} {complaint}.")

    def tree_of(self, nodes: Array) -> Array:
        return np.searchsorted(self.bounds, nodes, "right") - 1

    def orphans(self) -> Array:
        """Return the nodes that nothing leads to. Raise if two ways lead to any."""
        is_reached = np.zeros(len(self.left), np.bool_)
        ways = (self.bounds[:-1], self.first_child, self.second_child)
        for nodes in ways:
            is_reached[nodes] = True
        if np.count_nonzero(is_reached) != sum(map(len, ways)):
            repeated = np.flatnonzero(np.bincount(np.concatenate(ways)) > 1)
            self.refuse(repeated, "is reached twice: by a cycle, or from two parents")
        return np.flatnonzero(~is_reached)

    def levels(self) -> list[tuple[Array, Array]]:
        """Return the splits at each depth and their (splits, 2) children. Call `orphans` first."""
        children = np.full((len(self.left), 2), LEAF)
        children[self.splits, 0], children[self.splits, 1] = self.first_child, self.second_child
        levels, nodes = [], self.bounds[:-1]
        while len(splits := nodes[self.left[nodes] != LEAF]):
            below = children[splits]
            levels.append((splits, below))
            nodes = below.ravel()
        return levels

    def renumbered(self, disorderly: Array) -> tuple["Topology", Array]:
        """Put the trees that hold those nodes in level order, without what no root leads to.

        Also returns each node's former place.
        """
        levels = self.levels()
        is_cyclic = self.left != LEAF
        for splits, _ in levels:
            is_cyclic[splits] = False
        self.refuse(np.flatnonzero(is_cyclic), "is in a cycle that the root does not lead to")
        reached = np.concatenate([self.bounds[:-1], *(below.ravel() for _, below in levels)])
        trees = self.tree_of(reached)
        rank = np.where(np.isin(trees, self.tree_of(disorderly)), np.arange(len(reached)), reached)
        order = np.lexsort((rank, trees))
        former, trees = reached[order], trees[order]
        bounds = np.searchsorted(trees, np.arange(len(self.bounds)))
        number = np.zeros(len(self.left), np.int32)
        number[former] = np.arange(len(former)) - bounds[trees]
        left, right = np.full((2, len(self.left)), LEAF, np.int32)
        left[self.splits], right[self.splits] = number[self.first_child], number[self.second_child]
        return Topology.of(bounds, left[former], right[former]), former
