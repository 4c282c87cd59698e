"""A data set's columns, each sorted once.

A *cell* is an int64 with its row in the low half, and in the high half a key that orders and ties
as its value does. What is *absent* has no cell: the zeros of a sparse matrix, or else the missing
values. So memory and time follow the stored values.
"""

import attrs
import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.compute.intrinsics import bits_of_float32
from graftboost.core.compute.jit import inlined, kernel, unsigned
from graftboost.core.compute.pool import map_ranges
from graftboost.core.data.dataset import Dataset
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.errors import DataError

# Zero has the key 0. Where missing values have cells, they come last.
MISSING_KEY = 2**31 - 1

_CELLS_PER_THREAD = 50_000


@attrs.frozen(eq=False)
class SortedColumns:
    """`density` and `varies` leave out the rows of weight zero."""

    cells: Array  # Each feature's in rising order, end to end
    starts: Array  # (features + 1,): where each feature's cells begin
    are_zeros_absent: bool
    has_weight: Array  # (rows,) bool
    density: Array  # (features,): the share of values that are not missing
    varies: Array  # (features,) bool: whether any two of them differ


@inlined
def row_of(cell: int) -> int:
    return unsigned(cell & 0xFFFFFFFF)  # type: ignore[no-any-return]


@inlined
def key_of(cell: int) -> int:
    return cell >> 32


def values_of_keys(keys: Array) -> Array:
    return np.asarray(np.copysign(np.abs(keys).astype(np.int32).view(np.float32), keys), np.float32)


def sorted_columns(data: Dataset, threads: int) -> SortedColumns:
    """Return a data set's sorted columns, building them on first use."""
    return data.derived("sorted columns", None, lambda: _build(data, threads))


def _build(data: Dataset, threads: int) -> SortedColumns:
    features = data.features
    are_zeros_absent = isinstance(features, SparseFeatures) and features.absent == 0
    values, rows, value_starts = _by_column(features, threads)
    if (infinite := np.flatnonzero(np.isinf(values))).size:
        feature = int(np.searchsorted(value_starts, infinite[0], "right")) - 1
        raise DataError(
            f"Cannot train on {data.schema.describe(feature)}: it has an infinite value, "
            "or one too large for float32. Use NaN for a missing value."
        )

    absent = np.count_nonzero(values == 0 if are_zeros_absent else np.isnan(values))
    cells, starts = np.empty(len(values) - absent, np.int64), np.zeros_like(value_starts)
    _write_cells(values, rows, value_starts, are_zeros_absent, cells, starts)
    unsorted = np.flatnonzero(np.diff(starts) > 1)

    def sort(start: int, stop: int) -> None:
        for feature in unsorted[start:stop].tolist():
            cells[starts[feature] : starts[feature + 1]].sort()

    map_ranges(threads, sort, len(unsorted), _CELLS_PER_THREAD * len(unsorted) // (1 + len(cells)))
    has_weight = np.ones(data.num_rows, np.bool_) if data.weight is None else data.weight > 0
    density, varies = np.empty(data.num_features), np.empty(data.num_features, np.bool_)
    _describe(cells, starts, are_zeros_absent, has_weight, density, varies)
    return SortedColumns(cells, starts, are_zeros_absent, has_weight, density, varies)


def _by_column(features: Features, threads: int) -> tuple[Array, Array, Array]:
    """Return the values, their rows and the columns' starts. A dense table lists no rows."""
    if isinstance(features, SparseFeatures):
        matrix = features.matrix.tocsc()
        return matrix.data, matrix.indices.astype(np.uint32), matrix.indptr.astype(np.int64)
    rows, columns = features.num_rows, features.num_columns
    values = np.empty((columns, rows), np.float32)

    def transpose(start: int, stop: int) -> None:
        values[:, start:stop] = features.read(slice(start, stop)).T

    map_ranges(threads, transpose, rows, _CELLS_PER_THREAD // columns, features.block_rows)
    return values.ravel(), np.empty(0, np.uint32), rows * np.arange(columns + 1)


@kernel
def _write_cells(
    values: Array,
    rows: Array,
    value_starts: Array,
    are_zeros_absent: bool,
    cells: Array,
    starts: Array,
) -> None:
    written = 0
    for feature in range(len(starts) - 1):
        for place in range(value_starts[feature], value_starts[feature + 1]):
            bits = bits_of_float32(values[place])
            key = -(bits & 0x7FFFFFFF) if bits < 0 else bits
            key = MISSING_KEY if np.isnan(values[place]) else key
            if key != (0 if are_zeros_absent else MISSING_KEY):
                row = rows[place] if len(rows) else place - value_starts[feature]
                cells[written] = key << 32 | row
                written += 1
        starts[feature + 1] = written


@kernel
def _describe(
    cells: Array,
    starts: Array,
    are_zeros_absent: bool,
    has_weight: Array,
    density: Array,
    varies: Array,
) -> None:
    weighted = 0
    for row in range(len(has_weight)):
        weighted += has_weight[row]
    for feature in range(len(density)):
        absent, present, distinct, last_key = weighted, 0, 0, MISSING_KEY
        for cell in cells[starts[feature] : starts[feature + 1]]:
            absent -= has_weight[row_of(cell)]
            if has_weight[row_of(cell)] and key_of(cell) != MISSING_KEY:
                present += 1
                distinct += key_of(cell) != last_key
                last_key = key_of(cell)
        zeros = absent * are_zeros_absent
        density[feature] = (present + zeros) / max(1, weighted)
        varies[feature] = distinct + (zeros > 0) > 1
