"""Target statistics (target encoding) of a category, or of a combination of categories.

A statistic is the mean pseudo-residual (negative gradient) of the category's rows before any round,
shrunk towards zero. So it suits any objective, and allows for weights and base margins.
"""

import math

import attrs
import numpy as np

from graftboost.auto.splitting import draws, query_indices
from graftboost.core.base.arrays import Array
from graftboost.core.base.keys import derive_key
from graftboost.core.data.schema import Schema
from graftboost.core.data.targets import Targets

_PRIOR_ROWS = 2.0  # Shrinkage: each category counts this many more rows, of residual zero.
_FOLDS = 5
_MOST_OUTPUTS = 8


@attrs.frozen(eq=False)
class PseudoResiduals:
    """The negative gradients at the starting margin, which the statistics average."""

    weighted: Array  # float64 (rows, outputs): scaled to unit variance, times the row's weight
    weights: Array  # (rows,), with a mean of 1
    folds: Array  # (rows,): each row's fold for out-of-fold encoding. A query is in one fold.

    @classmethod
    def of(cls, gradient: Array, targets: Targets, seed: int) -> "PseudoResiduals":
        """Take unweighted gradients, and keep the outputs that vary most."""
        weights = np.ones(targets.num_rows)
        if targets.weight is not None:
            weights = targets.weight / targets.weight.mean(dtype=np.float64)
        residuals = -gradient.reshape(targets.num_rows, -1).astype(np.float64)
        spread = residuals.std(axis=0)
        kept = np.sort(np.argsort(-spread, kind="stable")[:_MOST_OUTPUTS])
        residuals = residuals[:, kept] / np.where(spread > 0, spread, 1)[kept]
        queries = query_indices(targets)
        folds = draws(derive_key(seed, "statistics"), int(queries[-1]) + 1)[queries] * _FOLDS
        return cls(residuals * weights[:, None], weights, folds.astype(np.intp))

    def take(self, rows: Array) -> "PseudoResiduals":
        return PseudoResiduals(self.weighted[rows], self.weights[rows], self.folds[rows])


@attrs.frozen(eq=False)
class TargetStatistic:
    """A lookup table from the categories of some columns to their count and mean residuals."""

    columns: tuple[int, ...]
    keys: Array  # Sorted int64, as `keys_of` numbers the categories
    values: Array  # float32 (keys, 1 + outputs): the count, then a mean for each output

    @classmethod
    def learn(
        cls, columns: tuple[int, ...], keys: Array, residuals: PseudoResiduals
    ) -> tuple["TargetStatistic", Array]:
        """Return the table, and out-of-fold values to train on: no row sees its own label."""
        distinct, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
        sums = np.column_stack([np.bincount(groups, output) for output in residuals.weighted.T])
        means = sums / (np.bincount(groups, residuals.weights) + _PRIOR_ROWS)[:, None]
        table = cls(columns, distinct, np.column_stack([counts, means]).astype(np.float32))
        weights = _out_of_fold(residuals.weights, groups, residuals.folds) + _PRIOR_ROWS
        held_out = [
            _out_of_fold(output, groups, residuals.folds) / weights
            for output in residuals.weighted.T
        ]
        # Counts leave out the row itself, as they will for a row at prediction.
        return table, np.column_stack([counts[groups] - 1, *held_out]).astype(np.float32)

    def look_up(self, keys: Array) -> Array:
        """Return (rows, 1 + outputs) values. An unseen key gets zeros."""
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where((self.keys[places] == keys)[:, None], self.values[places], np.float32(0))


def _out_of_fold(values: Array, groups: Array, folds: Array) -> Array:
    """Return each row's sum over the rows of its group in the other folds."""
    cells = groups * _FOLDS + folds
    return np.asarray(np.bincount(groups, values)[groups] - np.bincount(cells, values)[cells])


def keys_of(cells: Array, columns: tuple[int, ...], schema: Schema) -> Array:
    """Number each row's combination of categories. Missing counts as a category."""
    keys = np.zeros(len(cells), np.int64)
    for column in columns:
        codes = np.nan_to_num(cells[:, column], nan=-1).astype(np.int64) + 1
        keys = keys * (schema.levels[column].count + 1) + codes
    return keys


def has_keys(columns: tuple[int, ...], schema: Schema) -> bool:
    """Whether the columns' combinations can be numbered in 63 bits."""
    return math.prod(schema.levels[column].count + 1 for column in columns) < 2**63
