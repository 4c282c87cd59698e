"""Bin mappers: each feature's map from values to bin indices.

A value's *bin index* is 0 if it is missing, else 1 plus the number of its feature's edges at or
below it. A category's bin index is 1 plus its code.
"""

from collections.abc import Mapping

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.data.buckets import Buckets, as_wide_thresholds
from graftboost.core.data.numbers import as_float32

MISSING_BIN = 0


@attrs.frozen(eq=False, kw_only=True)
class BinMappers:
    """The bin edges of all features, end to end.

    `limits[starts[feature] + bin_index]` is the exclusive upper limit of a bin, so a feature's
    limits are -inf, its edges, and inf.

    A feature's *default value* is its most frequent one in the sample, and its *default bin* is the
    bin of that value. `default_shares` is the share of the rows that have it.

    Limits and default values are float32. For a *wide* feature, one that needs float64 edges, they
    are the numbers of its `buckets`.
    """

    parameters: BinParameters
    starts: Array
    limits: Array
    is_categorical: Array
    default_values: Array
    default_shares: Array
    buckets: Buckets = attrs.Factory(Buckets)

    @property
    def sizes(self) -> Array:
        """Each feature's number of bins, with the one for missing values."""
        return np.diff(self.starts)

    @property
    def is_constant(self) -> Array:
        return np.asarray((self.default_shares == 1) & (self.sizes == 2))

    def edges(self, feature: int) -> Array:
        """Return the values at which a feature's bins begin: float64 if it is wide."""
        edges = self.limits[self.starts[feature] + 1 : self.starts[feature + 1] - 1]
        return self.buckets.least_values(feature, edges) if feature in self.buckets.edges else edges

    def wide_limits(self) -> Array:
        """Return `limits` with values in place of bucket numbers: float64 if there are any."""
        return (
            self._with_wide_edges(self.limits.astype(np.float64)) if self.buckets else self.limits
        )

    def wide_thresholds(self) -> Array:
        """Return each limit as a threshold for unrounded values."""
        return self._with_wide_edges(as_wide_thresholds(self.limits))

    def _with_wide_edges(self, limits: Array) -> Array:
        for feature in self.buckets.edges:
            limits[self.starts[feature] + 1 : self.starts[feature + 1] - 1] = self.edges(feature)
        return limits

    def representatives(self) -> Array:
        """Return one value from each bin, indexed as `limits` is."""
        limits, firsts = self.wide_limits(), self.starts[:-1] + 1
        lowest = np.roll(limits, 1)
        below_first_edge = np.nextafter(as_float32(limits[firsts]), np.float32("-inf"))
        lowest[firsts] = np.where(self.is_categorical | (self.sizes == 2), 0, below_first_edge)
        lowest[self.starts[:-1]] = np.nan
        return lowest

    def joined_with(self, other: "BinMappers") -> "BinMappers":
        """Return mappers for these features followed by another's."""
        per_feature = ("limits", "is_categorical", "default_values", "default_shares")
        moved = {len(self.sizes) + at: edges for at, edges in other.buckets.edges.items()}
        return BinMappers(
            parameters=self.parameters,
            starts=np.append(self.starts[:-1], self.starts[-1] + other.starts),
            buckets=Buckets({**self.buckets.edges, **moved}),
            **{name: np.append(getattr(self, name), getattr(other, name)) for name in per_feature},
        )


def limits_around(
    edges: Array, counts: Array, replaced: Mapping[int, Array]
) -> tuple[Array, Array]:
    """Return `starts` and `limits` for features' edges laid end to end, with some replaced."""
    ends, counts = np.cumsum(counts), counts.copy()
    pieces: list[Array] = []
    taken = 0
    for feature in sorted(replaced):
        pieces += [edges[taken : ends[feature] - counts[feature]], replaced[feature]]
        taken, counts[feature] = ends[feature], len(replaced[feature])
    starts = np.append(0, np.cumsum(counts + 2))
    limits = np.zeros(starts[-1], np.float32)
    limits[starts[:-1]], limits[starts[1:] - 1] = -np.inf, np.inf
    limits[limits == 0] = np.concatenate([*pieces, edges[taken:]])
    return starts, limits
