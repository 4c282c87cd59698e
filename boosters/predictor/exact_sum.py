"""A forest's sum on one data set, from which DART can subtract trees without rounding error.

Floats that are added and subtracted round after round would drift, and a resumed run would differ
from a straight one. So each tree's output for a row is rounded to a multiple of a small power of
two, the *grid*, which makes float64 sums exact.
"""

import math
from collections.abc import Sequence

import numpy as np

from graftboost.boosters.predictor.packing import joined_models, joined_values, pack
from graftboost.boosters.predictor.prediction import add_trees
from graftboost.core.base.arrays import Array
from graftboost.core.data.features import Features
from graftboost.core.model.tree import Forest, Member, Tree

# Of float64's 53 bits, this leaves 16 for sums to outgrow the first round's largest value.
_GRID_BITS = 37


def fine_grid(forest: Forest) -> float:
    """Return the finest spacing of values at which the forest's sums are sure to be exact."""
    first_round = forest.members(range(min(1, forest.num_rounds)))
    largest = max((np.abs(member.tree.value).max() for member in first_round), default=0)
    return math.ldexp(1.0, math.frexp(largest)[1] - _GRID_BITS)


class ExactSum:
    """`values` is the float64 (rows, outputs) sum of `forest`, on the device of `margin`."""

    def __init__(
        self, forest: Forest, grid: float, features: Features, margin: Array, threads: int
    ) -> None:
        self.forest, self.grid, self.threads = forest, grid, threads
        self._features, self.values = features, margin
        (self.values,) = self.of(forest.members(range(forest.num_rounds)))

    def catch_up(self, forest: Forest) -> bool:
        """Update the sum to a forest that reweights these trees and adds more, or return False."""
        if forest is self.forest:
            return True
        known, changed = self.forest.num_rounds, forest.rounds_unlike(self.forest)
        old, new = self.forest.members(changed), forest.members(changed)
        if forest.num_rounds < known or _trees(old) != _trees(new):
            return False
        pairs = [(was, now) for was, now in zip(old, new, strict=True) if was.weight != now.weight]
        if pairs:
            before, after = self.of(*zip(*pairs, strict=True))
            self.values -= before
            self.values += after
        self.values += self.of(forest.members(range(known, forest.num_rounds)))[0]
        self.forest = forest
        return True

    def of(self, *weightings: Sequence[Member]) -> list[Array]:
        """Return a sum for each weighting of one list of trees, which are walked only once."""
        count, forest = len(weightings), self.forest
        shape = (self._features.num_rows, forest.num_outputs * count)
        sums = np.zeros(shape, like=self.values)  # On the margin's device.
        if weightings[0]:
            trees = pack(weightings[0], forest.num_features, forest.num_outputs)
            values = _interleaved([joined_values(members) for members in weightings])
            on_grid = np.rint(values.astype(np.float64) / self.grid) * self.grid
            trees = trees._replace(
                values=on_grid,
                first_outputs=trees.first_outputs * count,
                output_counts=trees.output_counts * count,
            )
            if trees.terms is not None:
                models = zip(*map(joined_models, weightings), strict=True)
                coefficients, intercepts = map(_interleaved, models)
                terms = trees.terms._replace(
                    coefficients=coefficients, intercepts=intercepts, grid=self.grid
                )
                trees = trees._replace(terms=terms)
            add_trees(trees, self._features, sums, self.threads)
        return [sums[:, index::count] for index in range(count)]


def _trees(members: Sequence[Member]) -> list[tuple[Tree, int]]:
    return [(member.tree, member.first_output) for member in members]


def _interleaved(parts: Sequence[Array]) -> Array:
    """Join (items, outputs) arrays, with each output's columns side by side."""
    items, outputs = parts[0].shape
    return np.stack(parts, axis=-1).reshape(items, outputs * len(parts))
