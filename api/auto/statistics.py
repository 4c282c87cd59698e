"""Target statistics (target encoding) of a category, or of a combination of categories.

A statistic is the mean pseudo-residual (negative gradient) of the category's rows before any round,
shrunk towards zero. So it suits any objective, and allows for weights and base margins.
"""

import math
from collections.abc import Sequence

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.data.schema import Schema
from graftboost.core.data.targets import Targets
from graftboost.core.dataset import Dataset
from graftboost.core.learner.splitting import Split

# Rare categories together are a sample of unseen ones, if they have this many rows.
MANY_ROWS = 50

_LEAST_GROUPS = 5
_PRIOR_ROWS = 2.0  # Shrinkage: each category counts this many more rows, of residual zero.


@attrs.frozen(eq=False)
class PseudoResiduals:
    """The negative gradients at the starting margin, which the statistics average."""

    values: Array  # float64 (rows, outputs), with a mean of 0 and a variance of 1
    weights: Array  # (rows,), with a mean of 1

    @classmethod
    def of(cls, gradient: Array, targets: Targets) -> "PseudoResiduals":
        """Take unweighted gradients."""
        weights = np.ones(targets.num_rows)
        if targets.weight is not None:
            weights = targets.weight / targets.weight.mean(dtype=np.float64)
        residuals = -gradient.reshape(targets.num_rows, -1).astype(np.float64)
        residuals -= np.average(residuals, axis=0, weights=weights)
        spread = residuals.std(axis=0)
        return cls(residuals / np.where(spread > 0, spread, 1), weights)

    def means(self, places: Array, count: int, rows: Array | slice = slice(None)) -> Array:
        """Return (count, outputs) shrunk means over `rows`, by each row's place below `count`."""
        places, weights = places[rows], self.weights[rows]
        sums = [np.bincount(places, output[rows] * weights, count) for output in self.values.T]
        totals = np.bincount(places, weights, count) + _PRIOR_ROWS
        return np.asarray(np.column_stack(sums) / totals[:, None])

    def out_of_fold(self, places: Array, count: int, splits: Sequence[Split]) -> Array:
        """Give each split's `valid` rows the means of its `train` rows, and other rows zeros."""
        means = np.zeros_like(self.values)
        for split in splits:
            means[split.valid] = self.means(places, count, split.train)[places[split.valid]]
        return means

    def of_outputs(self, outputs: Sequence[int]) -> "PseudoResiduals":
        return PseudoResiduals(self.values[:, list(outputs)], self.weights)


@attrs.frozen(eq=False)
class TargetStatistic:
    """A lookup table from the common categories of some columns to their count and mean residuals.

    Any other category gets `unseen_count`, and means of zero.
    """

    columns: tuple[int, ...]
    keys: Array  # Sorted int64, as `keys_of` numbers the categories
    values: Array  # float32 (keys, 1 + outputs): the count, then a mean for each of `outputs`
    outputs: tuple[int, ...]
    unseen_count: float

    @classmethod
    def learn(
        cls, columns: tuple[int, ...], data: Dataset, residuals: PseudoResiduals, groups: Array
    ) -> "TargetStatistic":
        """Learn the table for all outputs. `groups` numbers the rows that belong together."""
        keys, places, counts = np.unique(
            keys_of(data, columns, data.schema), return_inverse=True, return_counts=True
        )
        is_kept = are_common(places, len(keys), groups)
        for column in columns:  # The spare code is not one category.
            levels = data.schema.levels[column]
            is_kept[places[codes_in(data, column) == levels.count - levels.has_spare]] = False
        values = np.column_stack([counts, residuals.means(places, len(keys))])[is_kept]
        # Without rare categories to learn from, an unseen one passes for one of the usual size.
        has_rare = counts[~is_kept].sum() >= MANY_ROWS or not is_kept.any()
        unseen_count = 0.0 if has_rare else float(np.median(counts[is_kept]))
        outputs = tuple(range(residuals.values.shape[1]))
        return cls(columns, keys[is_kept], values.astype(np.float32), outputs, unseen_count)

    def of_outputs(self, outputs: Array) -> "TargetStatistic":
        """Keep some outputs of a table that has all."""
        values = self.values[:, [0, *(outputs + 1)]]
        return attrs.evolve(self, values=values, outputs=tuple(outputs.tolist()))

    def look_up(self, data: Dataset, schema: Schema) -> Array:
        """Return (rows, 1 + outputs) values for new rows, which have the codes of `schema`."""
        return self._values_at(self._places(data, schema))

    def out_of_fold(
        self, data: Dataset, schema: Schema, residuals: PseudoResiduals, splits: Sequence[Split]
    ) -> Array:
        """Return values for rows to train or validate on, in which no row sees its own label."""
        places, unseen = self._places(data, schema), len(self.keys)
        values = self._values_at(places)
        values[:, 1:] = residuals.of_outputs(self.outputs).out_of_fold(places, unseen + 1, splits)
        values[places == unseen, 1:] = 0
        return values

    def _places(self, data: Dataset, schema: Schema) -> Array:
        """Return each row's index in `keys`, or the number of keys if it has none."""
        keys = keys_of(data, self.columns, schema)
        places = np.searchsorted(self.keys, keys)
        return np.where(np.append(self.keys, -1)[places] == keys, places, len(self.keys))

    def _values_at(self, places: Array) -> Array:
        values = np.zeros((len(places), self.values.shape[1]), np.float32)
        values[:, 0] = self.unseen_count
        is_known = places < len(self.keys)
        values[is_known] = self.values[places[is_known]]
        return values


def are_common(places: Array, count: int, groups: Array) -> Array:
    """Return which of `count` categories a model may hold, given each row's category and group.

    Any other describes so few people or things that the model file would give them away.
    """
    rows = spanned = np.bincount(places, minlength=count)
    if (num_groups := int(groups.max()) + 1) < len(groups):
        pairs = np.unique(places.astype(np.int64) * num_groups + groups)
        spanned = np.bincount(pairs // num_groups, minlength=count)
    return np.asarray((spanned >= _LEAST_GROUPS) | ((spanned > 1) & (rows >= MANY_ROWS)))


def codes_in(data: Dataset, column: int) -> Array:
    """Return a categorical column as int64, with -1 for missing."""
    cells = data.features.read(slice(None), np.array([column]))[:, 0]
    return np.where(np.isnan(cells), -1, cells).astype(np.int64)


def keys_of(data: Dataset, columns: tuple[int, ...], schema: Schema) -> Array:
    """Number each row's combination of categories. Missing counts as a category."""
    keys = np.zeros(data.num_rows, np.int64)
    for column in columns:
        keys = keys * (schema.levels[column].count + 1) + codes_in(data, column) + 1
    return keys


def has_keys(columns: tuple[int, ...], schema: Schema) -> bool:
    """Whether the columns' combinations can be numbered in 63 bits."""
    return math.prod(schema.levels[column].count + 1 for column in columns) < 2**63


def share_explained(values: Array, guess: Array) -> Array:
    """Return the squared correlation of each column with its guess; 0 if it is negative."""
    sizes = np.square(values).sum(axis=0) * np.square(guess).sum(axis=0)
    return np.asarray((values * guess).sum(axis=0).clip(0) ** 2 / sizes.clip(1e-12))


def is_significant(share: Array | float, rows: int) -> Array:
    """Whether a share of variance is worth a column, and four standard errors above zero."""
    return np.asarray(np.greater(share, max(0.005, 4**2 / rows)))
