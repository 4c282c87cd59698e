"""A data set's columns, each sorted once.

A *cell* is one stored value, as an int64. Its low half is the row, and its high half a *key*: an
integer that sorts and ties as the value does. *Absent* values have no cell. They are the zeros of a
sparse matrix, or else the missing values. So memory and time follow the stored values.

A key is made of the value's float32 bits. In a *wide* column, where float32 would merge values that
matter, it is the unrounded value's position in sorted order, counted from zero's.
"""

from collections.abc import Mapping

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import inlined, kernel, unsigned
from graftboost.core.compute.pool import map_ranges
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.data.numbers import as_float32
from graftboost.core.data.precision import differ
from graftboost.core.dataset import Dataset
from graftboost.core.matrix.encoding import infinite_value

# Zero has the key 0. Where missing values have cells, they come last.
MISSING_KEY = 2**31 - 1

_CELLS_PER_THREAD = 50_000
_INFINITY_BITS = 0x7F800000
# In any long float64 column a few values round alike by chance. This many mark it as wide.
_MANY_ROWS_IN_ONE_FLOAT32, _LARGE_SHARE_MERGED = 8, 1 / 16


@attrs.frozen(eq=False)
class SortedColumns:
    """All features' sorted cells. `density` and `varies` leave out the rows of weight zero."""

    cells: Array  # Each feature's cells in rising order, one feature after another
    starts: Array  # (features + 1,): where each feature's cells begin
    are_zeros_absent: bool
    has_weight: Array  # (rows,) bool
    density: Array  # (features,): the share of values that are not missing
    varies: Array  # (features,) bool: whether any two of them differ
    wide_values: Mapping[int, Array]  # For each wide feature, zero and its distinct values, rising

    def values_of(self, features: Array, keys: Array) -> Array:
        """Return the float64 value of each feature's key: NaN for MISSING_KEY and its negative."""
        values = np.copysign(np.abs(keys).astype(np.int32).view(np.float32), keys, dtype="f8")
        for feature in self.wide_values.keys() & set(features.tolist()):
            own, distinct = (features == feature) & ~np.isnan(values), self.wide_values[feature]
            values[own] = distinct[keys[own] + np.searchsorted(distinct, 0)]
        return np.asarray(values)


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
    features = data.features
    are_zeros_absent = isinstance(features, SparseFeatures) and features.absent == 0
    keys, rows, key_starts, wide_values = _keys_by_column(data, threads)
    absent_key = 0 if are_zeros_absent else MISSING_KEY
    cells = np.empty(np.count_nonzero(keys != absent_key), np.int64)
    starts = np.zeros_like(key_starts)
    _write_cells(keys, rows, key_starts, absent_key, cells, starts)
    unsorted = np.flatnonzero(np.diff(starts) > 1)

    def sort(start: int, stop: int) -> None:
        for feature in unsorted[start:stop].tolist():
            cells[starts[feature] : starts[feature + 1]].sort()

    map_ranges(threads, sort, len(unsorted), _CELLS_PER_THREAD * len(unsorted) // (1 + len(cells)))
    has_weight = np.ones(data.num_rows, np.bool_) if data.weight is None else data.weight > 0
    density, varies = np.empty(data.num_features), np.empty(data.num_features, np.bool_)
    _describe(cells, starts, are_zeros_absent, has_weight, density, varies)
    return SortedColumns(cells, starts, are_zeros_absent, has_weight, density, varies, wide_values)


def _keys_by_column(data: Dataset, threads: int) -> tuple[Array, Array, Array, dict[int, Array]]:
    """As `_by_column`, with int32 keys in place of the values, and with `wide_values` last."""
    values, rows, starts = _by_column(data.features, threads)
    rounded = as_float32(values)
    if (infinite := np.flatnonzero(np.isinf(rounded))).size:
        feature = int(np.searchsorted(starts, infinite[0], "right")) - 1
        raise infinite_value(data.schema, feature)
    keys, wide_values = rounded.view(np.int32), {}
    _turn_into_keys(keys)
    suspects = np.flatnonzero((np.diff(starts) > 1) & data.features.has_wide_values)
    for feature in suspects.tolist():
        places = slice(starts[feature], starts[feature + 1])
        column, is_present = values[places], keys[places] != MISSING_KEY
        if _is_wide(np.sort(column[is_present & (column != 0)])):
            distinct = wide_values[feature] = np.union1d(column[is_present], [0.0])
            positions = np.searchsorted(distinct, column) - np.searchsorted(distinct, 0)
            keys[places] = np.where(is_present, positions, MISSING_KEY)
    return keys, rows, starts, wide_values


def _is_wide(rising: Array) -> bool:
    """Whether float32 merges whole numbers, or more values than chance explains."""
    rounded = rising.astype(np.float32)
    ties = np.flatnonzero((rounded[:-1] == rounded[1:]) & (rising[:-1] < rising[1:]))
    if len(ties) == 0:
        return False
    firsts, ends = (np.searchsorted(rounded, rounded[ties], side) for side in ("left", "right"))
    is_merged = differ(rising[firsts], rising[ends - 1])  # By more than arithmetic's noise
    are_whole = (rising[ties] % 1 == 0) & (rising[ties + 1] % 1 == 0)
    is_crowded = ends - firsts >= _MANY_ROWS_IN_ONE_FLOAT32
    is_common = np.count_nonzero(is_merged) > _LARGE_SHARE_MERGED * len(rising)
    return bool(is_common or (is_merged & (are_whole | is_crowded)).any())


def _by_column(features: Features, threads: int) -> tuple[Array, Array, Array]:
    """Return a copy of the values, their rows if sparse, and where each column starts."""
    dtype = np.float64 if features.has_wide_values else np.float32
    if isinstance(features, SparseFeatures):
        matrix = features.wide_matrix.tocsc()
        listed, starts = matrix.indices.astype(np.uint32), matrix.indptr.astype(np.int64)
        return np.asarray(matrix.data, dtype), listed, starts
    rows, columns = features.num_rows, features.num_columns
    values = np.empty((columns, rows), dtype)
    read = features.read_wide if features.has_wide_values else features.read

    def transpose(start: int, stop: int) -> None:
        values[:, start:stop] = read(slice(start, stop)).T

    map_ranges(threads, transpose, rows, _CELLS_PER_THREAD // columns, features.block_rows)
    return values.ravel(), np.empty(0, np.uint32), rows * np.arange(columns + 1)


@kernel
def _turn_into_keys(keys: Array) -> None:
    """Replace the bits of float32 values by their keys."""
    for place in range(len(keys)):
        magnitude = keys[place] & 0x7FFFFFFF
        key = -magnitude if keys[place] < 0 else magnitude
        keys[place] = MISSING_KEY if magnitude > _INFINITY_BITS else key


@kernel
def _write_cells(
    keys: Array, rows: Array, key_starts: Array, absent_key: int, cells: Array, starts: Array
) -> None:
    written = 0
    for feature in range(len(starts) - 1):
        for place in range(key_starts[feature], key_starts[feature + 1]):
            if keys[place] != absent_key:
                row = rows[place] if len(rows) else place - key_starts[feature]
                cells[written] = np.int64(keys[place]) << 32 | row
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
    """Fill `density` and `varies`; see SortedColumns."""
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
