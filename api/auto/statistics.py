"""Target statistics: what the rows of a category, or of several at once, say of the label.

A statistic is the mean gradient of those rows before any round, negated and shrunk towards zero.
So it suits any objective, and allows for weights and base margins.
"""

import math

import attrs
import numpy as np

from graftboost.auto.splitting import draws, units_of
from graftboost.core.base.arrays import Array
from graftboost.core.base.keys import derive_key
from graftboost.core.data.schema import Schema
from graftboost.core.data.targets import Targets

_PRIOR_ROWS = 2.0
_FOLDS = 5
_MOST_OUTPUTS = 8


@attrs.frozen(eq=False)
class Evidence:
    """Each row's float64 (rows, outputs) weighted pull on the margin, its weight and its fold."""

    pulls: Array
    weights: Array
    folds: Array

    @classmethod
    def of(cls, gradient: Array, targets: Targets, seed: int) -> "Evidence":
        """Take unweighted gradients at the starting margin, and keep the liveliest outputs."""
        weights = np.ones(targets.num_rows)
        if targets.weight is not None:
            weights = targets.weight / targets.weight.mean(dtype=np.float64)
        pulls = -gradient.reshape(targets.num_rows, -1).astype(np.float64)
        spread = pulls.std(axis=0)
        kept = np.sort(np.argsort(-spread, kind="stable")[:_MOST_OUTPUTS])
        pulls = pulls[:, kept] / np.where(spread > 0, spread, 1)[kept]
        units = units_of(targets)
        folds = draws(derive_key(seed, "statistics"), int(units[-1]) + 1)[units] * _FOLDS
        return cls(pulls * weights[:, None], weights, folds.astype(np.intp))

    def take(self, rows: Array) -> "Evidence":
        return Evidence(self.pulls[rows], self.weights[rows], self.folds[rows])


@attrs.frozen(eq=False)
class Statistic:
    """For each of the rising `keys` of some `columns`, its count and its mean for each output."""

    columns: tuple[int, ...]
    keys: Array
    values: Array  # float32 (keys, 1 + outputs)

    @classmethod
    def learn(
        cls, columns: tuple[int, ...], keys: Array, evidence: Evidence
    ) -> tuple["Statistic", Array]:
        """Return the table, and the values to train on, in which no row sees its own label."""
        distinct, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
        sums = np.column_stack([np.bincount(groups, pull) for pull in evidence.pulls.T])
        means = sums / (np.bincount(groups, evidence.weights) + _PRIOR_ROWS)[:, None]
        table = cls(columns, distinct, np.column_stack([counts, means]).astype(np.float32))
        weights = _out_of_fold(evidence.weights, groups, evidence.folds) + _PRIOR_ROWS
        unseen = [_out_of_fold(pull, groups, evidence.folds) / weights for pull in evidence.pulls.T]
        # A new row is not among the counted either.
        return table, np.column_stack([counts[groups] - 1, *unseen]).astype(np.float32)

    def look_up(self, keys: Array) -> Array:
        """An unseen key has a count of zero, and the prior."""
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where((self.keys[places] == keys)[:, None], self.values[places], np.float32(0))


def _out_of_fold(values: Array, groups: Array, folds: Array) -> Array:
    """Return each row's sum over the rows of its group in the other folds."""
    cells = groups * _FOLDS + folds
    return np.asarray(np.bincount(groups, values)[groups] - np.bincount(cells, values)[cells])


def keys_of(cells: Array, columns: tuple[int, ...], schema: Schema) -> Array:
    """Number each row's combination of categories. A gap is a category too."""
    keys = np.zeros(len(cells), np.int64)
    for column in columns:
        codes = np.nan_to_num(cells[:, column], nan=-1).astype(np.int64) + 1
        keys = keys * (schema.levels[column].count + 1) + codes
    return keys


def has_keys(columns: tuple[int, ...], schema: Schema) -> bool:
    """Whether the columns' combinations can be numbered in 63 bits."""
    return math.prod(schema.levels[column].count + 1 for column in columns) < 2**63
