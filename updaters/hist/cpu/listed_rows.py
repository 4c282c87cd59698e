"""Histograms and partitions of any list of rows, by the engine's inner loops.

This serves the public `Bins`, which validates the arguments first.
"""

import threading
from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.intrinsics import bits_of_float32, prefetch
from graftboost.core.compute.jit import kernel, signed, unsigned
from graftboost.core.compute.pool import map_ranges, map_tasks
from graftboost.core.compute.references import Pinned
from graftboost.core.matrix.binned import BinnedData
from graftboost.core.matrix.layout import ALL_STORED, NO_GROUP
from graftboost.updaters.checks import gradients_not_finite
from graftboost.updaters.hist.cpu.histogram import add_pairs, gather_gradients
from graftboost.updaters.hist.cpu.sparse_histogram import add_sparse_bins, set_cursors
from graftboost.updaters.hist.cpu.split_test import bin_of_row
from graftboost.updaters.hist.cpu.state import CURSOR, PAIR, PREFETCH_DISTANCE
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN, SUMS

_ROWS_PER_THREAD, _CHUNK_ROWS, _MOST_BITS = 20_000, 2048, 50


class _Matrix(NamedTuple):
    words: Array
    groups: Array
    tiles: Array
    sparse_starts: Array
    sparse_bins: Array
    sparse_rows: Array  # Empty; see `Rows`.


class _Buffers(NamedTuple):
    """The fields of `Buffers` that the inner loops read."""

    rows: Array
    gradients: Array
    pairs: Array
    packed: Array
    cursors: Array


class ListedRows:
    """The work on one binned matrix. Lists of rows are read-only int64, and within range."""

    def __init__(self, bins: BinnedData) -> None:
        self._bins, layout = bins, bins.layout
        arrays = (bins.words, layout.groups, layout.tiles, bins.sparse_starts, bins.sparse_bins)
        self._matrix = Pinned(_Matrix._make([*map(read_only, arrays), np.empty(0, np.int64)]))
        self._of_thread = threading.local()
        # Each feature's column, or -1 if it is constant.
        self.column_of = np.full(len(bins.mappers.sizes), -1)
        self.column_of[layout.columns["feature"]] = np.arange(len(layout.columns))

    def histogram(self, pairs: Array, rows: Array, columns: Array, threads: int) -> Any:
        """Return the sums in all global bins, filled for those columns, and those of all rows."""
        layout, shard = self._bins.layout, self._bins.shard
        gradients = read_only(np.ndarray(len(pairs), PAIR, pairs))
        maxima = map_ranges(
            threads,
            lambda *span: _largest(gradients, rows[slice(*span)]),
            len(rows),
            _ROWS_PER_THREAD,
        )
        largest = np.asarray(shard.maximum(np.max(maxima, axis=0)), np.int32).view(np.float32)
        if not np.isfinite(largest).all():
            raise gradients_not_finite()
        # As in quantisation.py: integer sums do not depend on how the rows are divided.
        bits = min(_MOST_BITS, 62 - int(shard.add(np.int64(len(rows)))).bit_length())
        scales = np.ldexp(1.0, bits - np.frexp(largest)[1])
        wanted = np.zeros(len(layout.groups), np.bool_)
        wanted[columns["group"][columns["group"] != NO_GROUP]] = True
        has_sparse = bool(columns["has_sparse"].any())
        parts = max(1, min(threads, len(rows) // _ROWS_PER_THREAD))

        def build(part: int) -> Array:
            own = rows[len(rows) * part // parts : len(rows) * (part + 1) // parts]
            sums = np.zeros(layout.bins + 1, SUMS)
            _add_rows(
                self._matrix, gradients, scales, own, wanted, has_sparse, self._buffers(), sums
            )
            return sums.view(np.int64).reshape(-1, 2)

        sums = np.asarray(shard.add(sum(map_tasks(threads, build, parts))))
        _recover_default_bins(columns, sums)
        return sums[:-1] / scales, sums[-1] / scales

    def fill_column(self, column: int, target: Array, threads: int) -> None:
        record = self._bins.layout.columns[column : column + 1]
        map_ranges(
            threads,
            lambda start, stop: _read_column(self._matrix, record, start, target[start:stop]),
            len(target),
            _ROWS_PER_THREAD,
        )

    def _buffers(self) -> Pinned[_Buffers]:
        if not hasattr(self._of_thread, "buffers"):
            rows = np.zeros(_CHUNK_ROWS + PREFETCH_DISTANCE, np.uint32)
            others = (np.empty(_CHUNK_ROWS, kind) for kind in (PAIR, SUMS, np.int64, CURSOR))
            self._of_thread.buffers = Pinned(_Buffers(rows, *others))
        return self._of_thread.buffers  # type: ignore[no-any-return]


@kernel
def are_rising_rows(rows: Array, count: int) -> bool:
    """Whether `rows` are different rows of `count`, in order."""
    faults = len(rows) > 0 and (rows[0] < 0 or rows[len(rows) - 1] >= count)
    for place in range(len(rows) - 1):
        faults |= rows[place] >= rows[place + 1]
    return not faults


@kernel
def partition(bins: Array, goes_left: Array, rows: Array, left: Array, right: Array) -> int:
    """Write each row to one side, in order, and return how many go left."""
    lefts = rights = unsigned(0)
    for row in rows:  # Written to both sides, of which one keeps it. That needs no branch.
        left[lefts] = right[rights] = row
        side = unsigned(goes_left[bins[unsigned(row)]] != 0)
        lefts, rights = lefts + side, rights + (side ^ unsigned(1))
    return int(signed(lefts))


@kernel
def _largest(gradients: Array, rows: Array) -> tuple[int, int]:
    """Return the float32 bits of the largest magnitudes, among which NaN is the highest."""
    gradient = hessian = 0
    for place in range(len(rows)):
        prefetch(gradients, rows[min(place + PREFETCH_DISTANCE, len(rows) - 1)])
        pair = gradients[unsigned(rows[place])]
        gradient = max(gradient, bits_of_float32(pair.gradient) & 0x7FFFFFFF)
        hessian = max(hessian, bits_of_float32(pair.hessian) & 0x7FFFFFFF)
    return gradient, hessian


@kernel
def _add_rows(
    matrix: Any,
    gradients: Array,
    scales: Array,
    rows: Array,
    wanted: Array,
    has_sparse: bool,
    buffers: Any,
    histogram: Array,
) -> None:
    """Add rows to the `wanted` feature groups. The histogram's last item gets their total."""
    total = histogram[len(histogram) - 1]
    for first in range(0, len(rows), _CHUNK_ROWS):
        count = min(_CHUNK_ROWS, len(rows) - first)
        for place in range(min(len(buffers.rows), len(rows) - first)):
            buffers.rows[place] = rows[first + place]
        gather_gradients(gradients, scales, 0, count, False, buffers)
        for pair in buffers.pairs[:count]:
            total.gradient += pair.gradient
            total.hessian += pair.hessian
        for tile in matrix.tiles:
            groups, bits = matrix.groups[tile.first_group :][: tile.group_count], 0
            for place in range(len(groups)):
                bits |= wanted[tile.first_group + place] << place
            if bits:
                add_pairs(matrix.words[groups[0].panel], groups, bits, count, buffers, histogram)
        if has_sparse:
            cursors = buffers.cursors[: set_cursors(matrix, 0, count, buffers)]
            add_sparse_bins(
                matrix.sparse_bins, cursors, len(histogram), False, False, buffers, histogram
            )


@kernel
def _recover_default_bins(columns: Array, sums: Array) -> None:
    """A default bin that is not stored has the total, in the last item, less the other bins."""
    for column in columns:
        for part in (GRADIENT, HESSIAN):
            rest = sums[len(sums) - 1, part]
            for place in range(column.offset, column.offset + column.size):
                rest -= sums[place, part]
            if column.default_bin != ALL_STORED:
                sums[column.offset + column.default_bin, part] += rest


@kernel
def _read_column(matrix: Any, column: Array, first_row: int, target: Array) -> None:
    for place in range(len(target)):
        target[place] = bin_of_row(matrix, first_row + place, column[0])
