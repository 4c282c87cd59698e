"""The sample of rows from which bins are made, with each column sorted."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.keys import derive_key
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.bins.transposing import StoredColumns
from graftboost.core.cluster.draws import draw_rows
from graftboost.core.compute.pool import map_ranges, map_tasks
from graftboost.core.data.features import DenseFeatures, Features, SparseFeatures
from graftboost.core.data.schema import Schema
from graftboost.core.data.targets import Targets

Result = TypeVar("Result")

_SAMPLE_ROWS = 120_000
_SAMPLE_ROWS_PER_BIN = 16
_CELLS_AT_ONCE, _CELLS_PER_READ = 1 << 19, 1 << 16
# A table of many columns is read at least this many at a time: one cache line of each row.
_COLUMNS_PER_LINE = 16
_CELLS_WORTH_A_CALL = 100  # Shorter sparse columns are sorted together, in one call.
_NO_ORDER = np.empty(0, np.int32)


class SortedColumns(NamedTuple):
    """The sampled values of some neighbouring features, each sorted with NaN last."""

    first_feature: int
    starts: Array  # (features + 1,) places in `values`
    values: Array
    order: Array  # Each value's place in the sample; empty if not asked for
    absent: Array  # (features,) the value of the sampled rows that are not listed


class Sample:
    """Rows chosen by a hash of their number, so that bins depend on the data and not on the seed.

    - `source` is the given features, and `local_rows` are the chosen rows among them.
    - `features` holds the whole sample, at `rows`. On one machine these are `source` and
      `local_rows`. On a cluster they are a copy of all workers' chosen rows, which only the first
      worker has.
    - `total_rows` counts all workers' rows of weight above zero.
    """

    def __init__(
        self,
        features: Features,
        schema: Schema,
        targets: Targets,
        parameters: BinParameters,
        threads: int,
    ) -> None:
        self.schema, self.parameters, self.threads = schema, parameters, threads
        wanted = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_BIN * parameters.bins_by_feature(schema).max())
        weight, shard = targets.weight, targets.shard
        self.source, self.targets, self.total_rows = features, targets, targets.rows_with_weight()
        self.is_partial = bool(wanted < self.total_rows)
        self.has_wide_values = bool(shard.maximum(features.has_wide_values))
        chosen = draw_rows(derive_key("bin edges"), shard, wanted / self.total_rows, threads)
        self.rows = self.local_rows = np.flatnonzero(
            chosen if weight is None else chosen & (weight > 0)
        )
        self.shard = shard.narrowed(self.rows)
        if not shard.is_whole:
            features = self._collected(features)
            self.rows = np.arange(features.num_rows)
        self.features = features
        self.is_numeric = np.ones(schema.num_features, np.bool_)
        self.is_numeric[list(schema.levels)] = False
        self._by_column = None
        if isinstance(features, SparseFeatures):
            self._by_column = StoredColumns(features.matrix, self.rows, threads)

    def map_sorted(self, use: Callable[[SortedColumns], Result], with_order: bool) -> list[Result]:
        """Sort a few columns at a time and `use` them, so that the sample is never held whole."""
        sort: Callable[[int, int, bool], SortedColumns] = self._sort_dense
        if (stored := self._by_column) is not None:
            places = stored.places() if with_order else _NO_ORDER
            sort = partial(self._sort_sparse, stored.starts, stored.values(), places)
        return self._map_batches(lambda start, stop: use(sort(start, stop, with_order)))

    def sorted_wide(self, features: Array) -> list[SortedColumns]:
        """Sort each of some features by its unrounded values."""
        source, columns = self.features, []
        if isinstance(source, SparseFeatures):
            matrix = source.wide_matrix[:, features][self.rows].tocsc()
            for start, stop in itertools.pairwise(matrix.indptr):
                columns.append((matrix.data[start:stop].astype("f8"), matrix.indices[start:stop]))
            absent = self.absent_values()[features]
        else:
            places = np.arange(len(self.rows))
            columns = [(source.read_wide(self.rows, at)[:, 0], places) for at in features[:, None]]
            absent = np.zeros(len(features), np.float32)

        def sort(index: int) -> SortedColumns:
            feature, (values, places) = features[index], columns[index]
            values = self._as_binned(values, feature)
            order, starts = np.argsort(values, kind="stable"), np.array([0, len(values)])
            places = places[order].astype(np.int32)
            return SortedColumns(int(feature), starts, values[order], places, absent[[index]])

        return map_tasks(self.threads, sort, len(features))

    def rows_other_than(self, features: Array, default: Array) -> tuple[Array, Array]:
        """Find the sampled rows in which each of some rising `features` lacks its `default` value.

        Return (spans, places): the rows of feature `i` are `places[spans[i, 0]:spans[i, 1]]`.
        """
        if self._by_column is not None:
            starts, places = self._by_column.starts, self._by_column.places()
            return np.column_stack([starts[features], starts[features + 1]]), places

        def find(start: int, stop: int) -> list[Array]:
            first, end = np.searchsorted(features, (start, stop))
            if first == end:
                return []
            some = features[first:end]
            columns = self._dense_columns(some[0], some[-1] + 1)
            return [
                _places_other_than(columns[feature - some[0]], value)
                for feature, value in zip(some, default[first:end], strict=True)
            ]

        found = [places for batch in self._map_batches(find) for places in batch]
        starts = np.cumsum([0, *map(len, found)])
        return np.column_stack([starts[:-1], starts[1:]]), np.concatenate(found)

    def absent_values(self) -> Array:
        """Return what a cell that a sparse matrix does not store counts as, for each feature."""
        assert isinstance(self.features, SparseFeatures)
        values = np.full(len(self.is_numeric), self.features.absent, np.float32)
        return self._as_binned(values, np.arange(len(values)))

    def _collected(self, features: Features) -> Features:
        if isinstance(features, SparseFeatures):
            matrix = self.shard.collect(features.wide_matrix[self.local_rows])
            return SparseFeatures(
                features.matrix[:0] if matrix is None else matrix, features.absent
            )
        read = features.read_wide if self.has_wide_values else features.read
        values = self.shard.collect(read(self.local_rows))
        return DenseFeatures(features.read(slice(0, 0)) if values is None else values)

    def _map_batches(self, task: Callable[[int, int], Result]) -> list[Result]:
        columns = self.features.num_columns
        sparse = self._by_column
        cells = len(self.rows) * columns if sparse is None else 4 * int(sparse.starts[-1])
        at_once = max(1, _CELLS_AT_ONCE * columns // max(1, cells))
        at_once = max(at_once, min(_COLUMNS_PER_LINE, columns // (8 * self.threads)))
        return map_ranges(self.threads, task, columns, 1 + at_once // 8, at_once)

    def _dense_columns(self, start: int, stop: int) -> Array:
        """Return the (features, rows) values of some neighbouring features."""
        values = np.empty((stop - start, len(self.rows)), np.float32)
        step = _CELLS_PER_READ // len(values) + 1
        is_whole = len(self.rows) == self.features.num_rows
        may_slice = is_whole and isinstance(self.features, DenseFeatures)
        for first in range(0, len(self.rows), step):
            places = slice(first, first + step)
            rows = places if may_slice else self.rows[places]
            values[:, places] = self.features.read(rows, slice(start, stop)).T
        return self._as_binned(values, np.arange(start, stop)[:, None])

    def _sort_dense(self, start: int, stop: int, with_order: bool) -> SortedColumns:
        values = self._dense_columns(start, stop)
        order: Array = _NO_ORDER
        if with_order:
            # Stable, so that the weights of equal values add up in the same order on every machine.
            order = np.argsort(values, kind="stable").astype(np.int32)
            values = np.take_along_axis(values, order, axis=1)
        else:
            values.sort()
        starts = np.arange(stop - start + 1) * len(self.rows)
        return SortedColumns(
            start, starts, values.ravel(), order.ravel(), np.zeros(stop - start, "f4")
        )

    def _sort_sparse(
        self, starts: Array, values: Array, places: Array, start: int, stop: int, with_order: bool
    ) -> SortedColumns:
        starts = starts[start : stop + 1]
        stored, starts = slice(starts[0], starts[-1]), starts - starts[0]
        features = np.repeat(np.arange(start, stop, dtype=np.int32), np.diff(starts))
        values = self._as_binned(values[stored], features)
        absent = self.absent_values()[start:stop]
        if not with_order and len(values) >= _CELLS_WORTH_A_CALL * (stop - start):
            values = values.copy()
            for first, end in itertools.pairwise(starts):
                values[first:end].sort()
            return SortedColumns(start, starts, values, _NO_ORDER, absent)
        bits = np.where(np.isnan(values), np.float32("nan"), values).view(np.int32)
        keys = (features.astype(np.int64) << 32) + np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)
        order = np.argsort(keys, kind="stable")
        places = places[stored][order] if with_order else _NO_ORDER
        return SortedColumns(start, starts, values[order], places, absent)

    def _as_binned(self, values: Array, features: Array) -> Array:
        """Apply `zero_as_missing` and `use_missing`, which leave categorical features alone."""
        if self.parameters.zero_as_missing:
            return np.where(self.is_numeric[features] & (values == 0), np.float32("nan"), values)
        if not self.parameters.use_missing:
            return np.where(self.is_numeric[features] & np.isnan(values), np.float32(0), values)
        return values


def _places_other_than(values: Array, default: float) -> Array:
    return np.flatnonzero(~np.isnan(values) if np.isnan(default) else values != default).astype(
        "i4"
    )
