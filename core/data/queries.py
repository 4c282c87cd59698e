"""What ranking objectives and metrics share: a data set's queries, their gains and their order."""

import functools
from collections.abc import Callable

import numpy as np

from graftboost.core.base.arrays import Array, as_floats, read_only
from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.compute.ordering import LONGEST_LIST, order_lists
from graftboost.core.compute.pool import map_ranges
from graftboost.core.data.numbers import require
from graftboost.core.data.targets import Targets

# True for 2^label - 1, False for the label, or else the gain of each of the labels 0, 1, 2, ...
Gain = bool | tuple[float, ...]

_HIGHEST_GRADE = 31

# A task's work, in about nanoseconds: enough to repay waking a thread, and little enough that
# Ctrl-C is answered promptly.
_LEAST_WORK, _MOST_WORK = 1 << 18, 1 << 26
_WORK_TO_SORT_A_ROW = 16


class Queries:
    """The queries of some targets, with all that follows from the labels alone computed once.

    Query `i` is rows `starts[i]` to `starts[i + 1]`. A row's position is its index in its query as
    given, and its rank is its index when sorted by score; both count from 0.

    Get those of some `targets` with `Queries.of`. A `gain` is True for 2^label - 1, False for the
    label itself, or a tuple by label.
    """

    def __init__(self, targets: Targets) -> None:
        if targets.label.shape != (targets.num_rows,):
            raise DataError(f"Ranking takes one label for each row, not {targets.num_columns}.")
        starts, weights = targets.queries()
        self.label = read_only(as_floats(targets.label))
        self.starts = read_only(np.ascontiguousarray(starts, np.int64))
        self.weights = read_only(weights)
        self.sizes = np.diff(self.starts)
        if starts[0] != 0 or starts[-1] != targets.num_rows or (self.sizes < 1).any():
            raise DataError("The queries must cover the rows, and none may be empty.")
        self._rows, self._queries = targets.shard, targets.shard.narrowed(starts[:-1])
        self.longest = int(self._rows.maximum(self.sizes.max()))
        if self.longest > LONGEST_LIST:
            raise DataError(f"A query has {self.longest} rows; the most is {LONGEST_LIST}.")
        self._relative_weights: Array | None = None
        self._gains: dict[Gain, Array] = {}
        self._ideal_gains: dict[tuple[Gain, int], Array] = {}

    @classmethod
    def of(cls, targets: Targets) -> "Queries":
        """Return the one instance for these targets, which lasts as long as they do."""
        return targets.derived("queries", None, lambda: cls(targets))

    def mean(self, values: Array, weights: Array | None = None) -> float:
        """Return the mean of `values` by `weights` over all queries, other workers' too."""
        return float(self._queries.mean(values, weights))

    @property
    def relative_weights(self) -> Array:
        """The queries' weights, scaled to a mean of 1."""
        # Not a cached_property: in Python 3.11 its lock would stop the other workers of a process.
        if self._relative_weights is None:
            self._relative_weights = read_only(self.weights / self.mean(self.weights))
        return self._relative_weights

    @functools.cached_property
    def row_numbers(self) -> Array:
        """Each row's number in the whole data set."""
        return read_only(self._rows.numbers())

    @functools.cached_property
    def positions(self) -> Array:
        """Each row's position."""
        return read_only(np.arange(len(self.label)) - np.repeat(self.starts[:-1], self.sizes))

    @functools.cached_property
    def ideal_order(self) -> Array:
        """Each query's positions from the highest label down, ties in their given order."""
        return self.map_ranked(self.label, 1, lambda *_: None)

    @functools.cached_property
    def discounts(self) -> Array:
        """The DCG discount of each rank."""
        return read_only(1 / np.log2(np.arange(self.longest) + 2.0))

    @functools.cached_property
    def relevance(self) -> Array:
        """The labels as float64; raises unless each is 0 or 1."""
        require((self.label == 0) | (self.label == 1), self.label, "Labels must be 0 or 1")
        return read_only(self.label.astype(np.float64))

    def gains(self, gain: Gain) -> Array:
        """Return each row's float64 gain for NDCG, or raise for a label that has none."""
        if gain not in self._gains:
            label = self.label.astype(np.float64)
            require(label >= 0, self.label, "Labels must not be negative")
            if isinstance(gain, tuple):
                if list(gain) != sorted(gain):
                    raise ParameterError(f"Parameter 'label_gain' must not fall; got {gain!r}.")
                rule = f"Labels must be whole numbers from 0 to {len(gain) - 1} (see label_gain)"
                require((label < len(gain)) & (label == np.floor(label)), self.label, rule)
                label = np.array(gain, np.float64)[label.astype(np.intp)]
            elif gain:
                require(
                    (label <= _HIGHEST_GRADE) & (label == np.floor(label)),
                    self.label,
                    f"Labels must be whole numbers from 0 to {_HIGHEST_GRADE}, "
                    "unless ndcg_exp_gain is false",
                )
                label = np.ldexp(1.0, label.astype(np.int32)) - 1
            self._gains[gain] = read_only(label)
        return self._gains[gain]

    def ideal_gains(self, gain: Gain, cutoff: int) -> Array:
        """Return each query's highest possible discounted gain in its first `cutoff` ranks."""
        if (gain, cutoff) not in self._ideal_gains:
            ranks = self.positions
            rows = np.arange(len(ranks)) - ranks + self.ideal_order
            terms = self.gains(gain)[rows] * self.discounts[ranks] * (ranks < cutoff)
            sums = np.add.reduceat(terms, self.starts[:-1])
            self._ideal_gains[gain, cutoff] = read_only(sums)
        return self._ideal_gains[gain, cutoff]

    def scores(self, prediction: Array) -> Array:
        """Return `prediction` as `map_ranked` takes it, or raise if it cannot be ranked."""
        if prediction.shape != self.label.shape:
            raise DataError(
                f"Ranking takes one score for each of the {len(self.label)} rows, "
                f"but the predictions have shape {prediction.shape}."
            )
        require(~np.isnan(prediction), prediction, "Predictions must not be NaN")
        return read_only(as_floats(prediction))

    def map_ranked(
        self,
        score: Array,
        threads: int,
        task: Callable[[slice, Array, Array], None],
        work_per_row: int = 0,
    ) -> Array:
        """Rank each query's rows, and call `task(which, starts, order)` on runs of queries.

        `which` slices the run out of the queries, and `starts` holds its bounds. `order`, which is
        also returned, has an entry for every row: each query's positions from the best score down.
        The runs depend on `threads`, so floats must not be summed across queries.

        `score` is what `scores` returned. `work_per_row` is the task's cost, which sets how few
        rows a thread gets.
        """
        order = np.empty(len(score), np.int64)

        def run(start: int, stop: int) -> None:
            first, last = np.searchsorted(self.starts, (start, stop)).tolist()
            if first < last:
                which, starts = slice(first, last), self.starts[first : last + 1]
                self._order_run(score, which, starts, order)
                task(which, starts, read_only(order))

        work = _WORK_TO_SORT_A_ROW + work_per_row
        map_ranges(threads, run, len(score), _LEAST_WORK // work, _MOST_WORK // work)
        return read_only(order)

    def _order_run(self, score: Array, which: slice, starts: Array, order: Array) -> None:
        sizes = self.sizes[which]
        if score.dtype == np.float32:
            order_lists(score, starts, order, np.empty(sizes.max(), np.int64))
            return
        # The kernel packs a score and its position into 64 bits, which leaves no room for float64.
        rows, query = slice(starts[0], starts[-1]), np.repeat(starts[:-1] - starts[0], sizes)
        order[rows] = np.lexsort((-score[rows], query)) - query
