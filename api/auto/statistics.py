"""Target statistics: what the rows of a category, or of several at once, say of the label.

A statistic is the value that a leaf holding just that category would get, shrunk towards zero.
So it suits any objective, and allows for weights and base margins.
"""

import math

import attrs
import numpy as np

from graftboost.auto.splitting import draws, units_of
from graftboost.core.arrays import Array
from graftboost.core.data.schema import Schema
from graftboost.core.data.targets import Targets
from graftboost.core.keys import derive_key

PRIOR_ROWS = 2.0
_MOST_OUTPUTS = 8


@attrs.frozen(eq=False)
class Evidence:
    """Each row's float64 (rows, outputs) pull on the margin, and its (rows,) weight of mean 1."""

    pulls: Array
    weights: Array
    units: Array

    @classmethod
    def of(cls, gradient: Array, targets: Targets) -> "Evidence":
        """Take unweighted gradients at the starting margin, and keep the liveliest outputs."""
        weights = np.ones(targets.num_rows)
        if targets.weight is not None:
            weights = targets.weight / targets.weight.mean(dtype=np.float64)
        pulls = -gradient.reshape(targets.num_rows, -1).astype(np.float64)
        spread = pulls.std(axis=0)
        kept = np.sort(np.argsort(-spread, kind="stable")[:_MOST_OUTPUTS])
        pulls = pulls[:, kept] / np.where(spread > 0, spread, 1)[kept]
        return cls(pulls * weights[:, None], weights, units_of(targets))

    def take(self, rows: Array) -> "Evidence":
        return Evidence(self.pulls[rows], self.weights[rows], self.units[rows])


@attrs.frozen(eq=False)
class Statistic:
    """For each of the rising `keys` of some `columns`, its count and its mean for each output."""

    columns: tuple[int, ...]
    keys: Array
    values: Array  # float32 (keys, 1 + outputs)

    @classmethod
    def learn(
        cls, columns: tuple[int, ...], keys: Array, evidence: Evidence, seed: int
    ) -> tuple["Statistic", Array]:
        """Return the table, and the values to train on, in which no row sees its own label."""
        distinct, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
        sums = np.column_stack([np.bincount(groups, pull) for pull in evidence.pulls.T])
        means = sums / (np.bincount(groups, evidence.weights) + PRIOR_ROWS)[:, None]
        table = cls(columns, distinct, np.column_stack([counts, means]).astype(np.float32))
        earlier = ordered_means(groups, evidence, derive_key(seed, "order", *columns))
        # A new row is not among the counted either.
        return table, np.column_stack([counts[groups] - 1, earlier]).astype(np.float32)

    def look_up(self, keys: Array) -> Array:
        """An unseen key has a count of zero, and the prior."""
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where((self.keys[places] == keys)[:, None], self.values[places], np.float32(0))


def ordered_means(groups: Array, evidence: Evidence, key: int) -> Array:
    """Return each row's mean over the rows of its group that a shuffle puts before its unit."""
    times = draws(key, int(evidence.units[-1]) + 1)[evidence.units]
    order = np.argsort(groups + times / 2, kind="stable")
    totals = np.zeros((len(order) + 1, evidence.pulls.shape[1] + 1))
    np.cumsum(np.column_stack([evidence.weights, evidence.pulls])[order], axis=0, out=totals[1:])
    opens_group = np.diff(groups[order], prepend=-1) != 0
    opens_unit = opens_group | (np.diff(evidence.units[order], prepend=-1) != 0)
    earlier = totals[_latest(opens_unit)] - totals[_latest(opens_group)]
    means = np.empty_like(evidence.pulls)
    means[order] = earlier[:, 1:] / (earlier[:, :1] + PRIOR_ROWS)
    return means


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


def _latest(flags: Array) -> Array:
    """Return the place of the last set flag at or before each place."""
    return np.asarray(np.maximum.accumulate(np.where(flags, np.arange(len(flags)), 0)))
