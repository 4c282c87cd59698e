"""Features column by column, with missing values as zeros, as linear models are trained on them."""

from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import DataError
from graftboost.core.compute.jit import kernel, unsigned
from graftboost.core.compute.pool import map_ranges
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.dataset import Dataset

# A sparse cell takes about five times as long to visit as a dense one.
_MOST_NONZERO_FOR_SPARSE = 0.2
_CELLS_PER_THREAD = 200_000
_TILE_ROWS = 256


class Columns(NamedTuple):
    """Feature `f` has the finite float32 `values[starts[f]:starts[f + 1]]`.

    If `is_dense`, those are of all rows and `rows` is empty. Otherwise uint32 `rows` holds each
    value's row, rising within a column, and the other cells are zeros.
    """

    is_dense: bool
    starts: Array
    rows: Array
    values: Array


def linear_columns(data: Dataset, threads: int) -> Columns:
    """Return a data set's columns, which are made once."""
    return data.derived("linear columns", None, lambda: _build(data, threads))


def _build(data: Dataset, threads: int) -> Columns:
    if isinstance(data.features, SparseFeatures):
        columns = _from_matrix(data.features)
    else:
        columns = _from_blocks(data.features, threads)
    if np.isinf([columns.values.min(initial=0), columns.values.max(initial=0)]).any():
        place = np.isinf(columns.values).argmax()
        feature = int(np.searchsorted(columns.starts, place, side="right")) - 1
        raise DataError(
            f"A linear model needs finite features, but {data.schema.describe(feature)} "
            "has a value that is infinite or beyond float32."
        )
    return Columns(columns.is_dense, *map(read_only, columns[1:]))


def _from_matrix(features: SparseFeatures) -> Columns:
    matrix = features.matrix.tocsc()
    matrix.data[np.isnan(matrix.data)] = 0
    return Columns(
        False, matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data
    )


def _from_blocks(features: Features, threads: int) -> Columns:
    """Return dense or sparse columns by the share of nonzero values, whatever the input's form."""
    rows, width, step = features.num_rows, features.num_columns, features.block_rows
    counts = np.zeros(width, np.int64)
    for start in range(0, rows, step):
        _count_nonzero(features.read(slice(start, start + step)), counts)

    if counts.sum() > _MOST_NONZERO_FOR_SPARSE * rows * width:
        table = np.empty((width, rows), np.float32)

        def transpose(start: int, stop: int) -> None:
            _transpose(features.read(slice(start, stop)), start, table)

        map_ranges(threads, transpose, rows, _CELLS_PER_THREAD // width, step)
        return Columns(True, np.arange(width + 1) * rows, np.empty(0, np.uint32), table.ravel())

    starts = np.append(0, np.cumsum(counts))
    columns = Columns(
        False, starts, np.zeros(starts[-1], np.uint32), np.zeros(starts[-1], np.float32)
    )
    cursors = starts[:-1].copy()
    for start in range(0, rows, step):
        _append_nonzero(features.read(slice(start, start + step)), start, cursors, columns)
    return columns


@kernel
def _count_nonzero(block: Array, counts: Array) -> None:
    """Add to (features,) `counts` the cells of a (rows, features) block that are not 0 or NaN."""
    for row in range(len(block)):
        for feature in range(len(counts)):
            counts[feature] += abs(block[row, feature]) > 0


@kernel
def _transpose(block: Array, first_row: int, table: Array) -> None:
    """Copy a (rows, features) block into the (features, all rows) table, with 0 for NaN."""
    for start in range(0, len(block), _TILE_ROWS):
        tile = block[start : start + _TILE_ROWS]
        for feature in range(len(table)):
            column = table[feature, first_row + start :]
            for row in range(len(tile)):
                value = tile[row, feature]
                column[row] = np.float32(0) if np.isnan(value) else value


@kernel
def _append_nonzero(block: Array, first_row: int, cursors: Array, columns: Columns) -> None:
    """List a (rows, features) block's cells at each feature's cursor, and advance that."""
    for row in range(len(block)):
        for feature in range(len(cursors)):
            value = block[row, feature]
            # The bound matters only if the user's array has changed since it was counted.
            if abs(value) > 0 and cursors[feature] < columns.starts[feature + 1]:
                place = unsigned(cursors[feature])
                columns.rows[place], columns.values[place] = first_row + row, value
                cursors[feature] += 1
