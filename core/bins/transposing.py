"""Converting some rows of a CSR matrix to columns (CSC). SciPy would copy the rows first."""

from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.jit import kernel, unsigned
from graftboost.core.compute.pool import map_tasks

_CELLS_PER_THREAD = 1 << 18


class StoredColumns:
    """The stored cells of some rows of a float32 CSR matrix, in the order of their columns.

    `starts` is (columns + 1,): where each column begins. Values and places are made apart, since
    they are seldom needed together. Both come from a counting sort, each thread with some rows.
    """

    def __init__(self, matrix: Any, rows: Array, threads: int) -> None:
        self._arrays = (read_only(matrix.indptr), read_only(matrix.indices), read_only(rows))
        self._data, columns = read_only(matrix.data), matrix.shape[1]
        cells = matrix.nnz * len(rows) // max(1, matrix.shape[0])
        self._parts = max(1, min(threads, cells // max(_CELLS_PER_THREAD, 4 * columns)))
        counts = np.zeros((self._parts, columns), np.int64)
        map_tasks(
            threads, lambda at: _count(*self._arrays, *self._span(at), counts[at]), self._parts
        )
        self.starts = np.append(0, np.cumsum(counts.sum(axis=0)))
        self._firsts = self.starts[:-1] + np.cumsum(counts, axis=0) - counts  # Of each part

    def values(self) -> Array:
        return self._sorted(self._data.view(np.int32)).view(np.float32)

    def places(self) -> Array:
        """Return each cell's row, as its int32 place among the chosen rows."""
        return self._sorted(self._data[:0].view(np.int32))

    def _span(self, part: int) -> tuple[int, int]:
        rows = len(self._arrays[2])
        return rows * part // self._parts, rows * (part + 1) // self._parts

    def _sorted(self, items: Array) -> Array:
        target = np.empty(self.starts[-1], np.int32)

        def sort(part: int) -> None:
            _scatter(*self._arrays, *self._span(part), self._firsts[part].copy(), items, target)

        map_tasks(self._parts, sort, self._parts)
        return target


@kernel
def _count(
    starts: Array, columns: Array, rows: Array, first: int, stop: int, counts: Array
) -> None:
    for row in rows[first:stop]:
        for column in columns[starts[row] : starts[row + 1]]:
            counts[unsigned(column)] += 1


@kernel
def _scatter(
    starts: Array,
    columns: Array,
    rows: Array,
    first: int,
    stop: int,
    cursors: Array,
    items: Array,
    target: Array,
) -> None:
    """Write each cell's item at its column's cursor; if there are no `items`, its row's place."""
    for place in range(first, stop):
        for cell in range(starts[rows[place]], starts[rows[place] + 1]):
            own = unsigned(columns[unsigned(cell)])
            target[unsigned(cursors[own])] = items[unsigned(cell)] if len(items) else place
            cursors[own] += 1
