"""A forest's sum on one data set, from which trees can be taken out again without a trace.

Floats added and subtracted round after round would drift, and a resumed run would differ from a
straight one. So tree values are rounded to a fine grid, on which float64 sums are exact. So is
what a linear leaf adds to each row.
"""

import math
from collections.abc import Sequence

import numpy as np

from graftboost.boosters.packing import joined_models, joined_values, pack
from graftboost.boosters.prediction import add_trees
from graftboost.core.arrays import Array
from graftboost.core.contracts.booster import Round
from graftboost.core.tree import Forest, Member

# Of float64's 53 bits, this leaves 16 for sums to outgrow the first round's largest value.
_GRID_BITS = 37


class ExactSum:
    """`values` is the float64 (rows, outputs) sum of the trees of `forest`."""

    def __init__(self, forest: Forest, step: Round) -> None:
        self.forest, self._margin = forest, step.margin
        self._features, self._threads = step.data.features, step.context.threads
        first_round = forest.members(range(min(1, forest.num_rounds)))
        largest = max((np.abs(member.tree.value).max() for member in first_round), default=0)
        self._grid = math.ldexp(1.0, math.frexp(largest)[1] - _GRID_BITS)
        (self.values,) = self.of(forest.members(range(forest.num_rounds)))

    def of(self, *weightings: Sequence[Member]) -> list[Array]:
        """Return a sum for each weighting of one list of trees, which are walked only once."""
        count, forest = len(weightings), self.forest
        shape = (self._features.num_rows, forest.num_outputs * count)
        sums = np.zeros(shape, like=self._margin)  # On the margin's device.
        if weightings[0]:
            trees = pack(weightings[0], forest.num_features, forest.num_outputs)
            values = _interleaved([joined_values(members) for members in weightings])
            on_grid = np.rint(values.astype(np.float64) / self._grid) * self._grid
            trees = trees._replace(
                values=on_grid,
                first_outputs=trees.first_outputs * count,
                output_counts=trees.output_counts * count,
            )
            if trees.terms is not None:
                models = zip(*map(joined_models, weightings), strict=True)
                coefficients, intercepts = map(_interleaved, models)
                terms = trees.terms._replace(
                    coefficients=coefficients, intercepts=intercepts, grid=self._grid
                )
                trees = trees._replace(terms=terms)
            add_trees(trees, self._features, sums, self._threads)
        return [sums[:, place::count] for place in range(count)]


def _interleaved(parts: Sequence[Array]) -> Array:
    """Join (items, outputs) arrays, with each output's columns side by side."""
    items, outputs = parts[0].shape
    return np.stack(parts, axis=-1).reshape(items, outputs * len(parts))
