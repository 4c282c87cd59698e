"""A data set's columns, each sorted once.

A *cell* is an int64 with its row in the low half, and in the high half a key that orders and ties
as its value does. Missing values have no cell.
"""

import attrs
import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.compute.intrinsics import bits_of_float32
from graftboost.core.compute.jit import inlined, kernel, unsigned
from graftboost.core.compute.pool import map_ranges
from graftboost.core.data.dataset import Dataset
from graftboost.core.errors import DataError

_CELLS_PER_THREAD = 50_000


@attrs.frozen(eq=False)
class SortedColumns:
    """`density` and `varies` leave out the rows of weight zero."""

    values: Array  # (features, rows) float32
    cells: Array  # Each feature's in rising order, end to end
    starts: Array  # (features + 1,): where each feature's cells begin
    has_weight: Array  # (rows,) bool
    density: Array  # (features,): the share of values that are present
    varies: Array  # (features,) bool: whether any two of them differ


@inlined
def row_of(cell: int) -> int:
    return unsigned(cell & 0xFFFFFFFF)  # type: ignore[no-any-return]


@inlined
def key_of(cell: int) -> int:
    return cell >> 32


def sorted_columns(data: Dataset, threads: int) -> SortedColumns:
    """Return a data set's sorted columns, building them on first use."""
    return data.derived("sorted columns", None, lambda: _build(data, threads))


def _build(data: Dataset, threads: int) -> SortedColumns:
    rows, features = data.num_rows, data.num_features
    values = np.empty((features, rows), np.float32)

    def transpose(start: int, stop: int) -> tuple[Array, Array]:
        block = data.features.read(slice(start, stop))
        values[:, start:stop] = block.T
        return len(block) - np.isnan(block).sum(axis=0), np.isinf(block).any(axis=0)

    blocks = map_ranges(
        threads, transpose, rows, _CELLS_PER_THREAD // features, data.features.block_rows
    )
    present, infinite = np.sum(blocks, axis=0)
    if infinite.any():
        feature = int(np.flatnonzero(infinite)[0])
        raise DataError(
            f"Cannot train on {data.schema.describe(feature)}: it has an infinite value, "
            "or one too large for float32. Use NaN for a missing value."
        )

    starts = np.concatenate([[0], np.cumsum(present)])
    cells = np.empty(starts[-1], np.int64)
    has_weight = np.ones(rows, np.bool_) if data.weight is None else data.weight > 0
    counts, varies = np.empty(features), np.empty(features, np.bool_)

    def sort(start: int, stop: int) -> None:
        for feature in range(start, stop):
            column = cells[starts[feature] : starts[feature + 1]]
            counts[feature], varies[feature] = _encode(values[feature], has_weight, column)
            column.sort()

    map_ranges(threads, sort, features, _CELLS_PER_THREAD // rows)
    density = counts / max(1, int(np.count_nonzero(has_weight)))
    return SortedColumns(values, cells, starts, has_weight, density, varies)


@kernel
def _encode(values: Array, has_weight: Array, cells: Array) -> tuple[int, bool]:
    """Write a column's cells. Return how many of them have weight, and whether those differ."""
    written = counted = 0
    lowest, highest = np.inf, -np.inf
    for row in range(len(values)):
        value = values[row]
        if not np.isnan(value):
            bits = bits_of_float32(value)
            key = -(bits & 0x7FFFFFFF) if bits < 0 else bits
            cells[written] = key << 32 | row
            written += 1
            if has_weight[row]:
                counted += 1
                lowest, highest = min(lowest, value), max(highest, value)
    return counted, lowest < highest
