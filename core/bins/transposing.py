"""Converting some rows of a CSR matrix to columns (CSC). SciPy would copy the rows first."""

from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.jit import kernel, unsigned


class StoredColumns(NamedTuple):
    starts: Array  # (columns + 1,) where each column begins in the other two
    places: Array  # Each cell's row, as its int32 place among the chosen rows
    values: Array


def by_column(matrix: Any, rows: Array) -> StoredColumns:
    """Return the stored cells of some rows of a float32 CSR matrix."""
    spans = np.column_stack([matrix.indptr[rows], matrix.indptr[rows + 1]]).astype(np.int64)
    count = np.diff(spans).sum()
    starts = np.zeros(matrix.shape[1] + 2, np.int64)
    places, values = np.empty(count, np.int32), np.empty(count, np.float32)
    _sort_by_column(
        spans, read_only(matrix.indices), read_only(matrix.data), starts, places, values
    )
    return StoredColumns(starts[:-1], places, values)


@kernel
def _sort_by_column(
    spans: Array, columns: Array, stored: Array, starts: Array, places: Array, values: Array
) -> None:
    """Counting sort of the cells by column.

    `spans` is (rows, 2) ranges of `columns` and `stored`, and `starts` is (columns + 2,) zeros.
    """
    counts, cursors = starts[2:], starts[1:]  # So each cursor ends as the next column's start.
    for place in range(len(spans)):
        for column in columns[spans[place, 0] : spans[place, 1]]:
            counts[unsigned(column)] += 1
    for index in range(1, len(counts)):
        counts[index] += counts[index - 1]
    for place in range(len(spans)):
        for cell in range(spans[place, 0], spans[place, 1]):
            own = unsigned(columns[unsigned(cell)])
            target = unsigned(cursors[own])
            places[target], values[target] = place, stored[unsigned(cell)]
            cursors[own] += 1
