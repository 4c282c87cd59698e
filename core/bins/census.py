"""A pass over all rows, for what bins made from a float32 sample can miss.

It lists the values that the sample lacked, such as a flag set in 10 of a million rows, and finds
the values that stand for several distinct ones, such as timestamps that float32 has made equal.

Nearly every cell repeats an earlier one of its column. A small hash table of the cells seen so far
lets the kernels pass over those in a few instructions.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.bins.lookup import under_policy
from graftboost.core.compute.intrinsics import bits_of_float64
from graftboost.core.compute.jit import inlined, kernel, signed, subroutine, unsigned
from graftboost.core.compute.pool import map_ranges
from graftboost.core.data.column_reader import ColumnReader
from graftboost.core.data.features import Features, FrameFeatures, SparseFeatures
from graftboost.core.data.targets import Targets

CELL = np.dtype([("feature", "i8"), ("value", "f8"), ("rows", "i8")])

_CELLS_PER_BLOCK, _ROWS_OF_A_FRAME = 1 << 15, 1 << 17
_LEAST_CELLS_PER_TASK, _MOST_CELLS_PER_TASK = 1 << 20, 1 << 24
_HASH_BITS, _HASH_FACTOR = 14, 0x1E3779B97F4A7C15
_ALL_ROWS = read_only(np.empty(0, np.int64))


class Known(NamedTuple):
    """The values to look for. Features that have none, not even NaN, are skipped."""

    starts: Array  # (features + 1,) places in `values`
    values: Array  # float64; each feature's are in rising order, and end with NaN
    # (features,) each: a cell that holds any other value is listed if it is below or above these.
    listed_below: Array
    listed_above: Array
    policies: Array  # (features,) how zeros and missing values are binned; see lookup.py
    rounds: bool  # Whether cells are rounded to float32 before they are looked up
    counts_repeats: bool = False  # Slower. Without it, `Census.rows` only tells none from some.


class Census(NamedTuple):
    """What the rows of weight above zero hold. The first three line up with `Known.values`."""

    rows: Array
    lowest: Array  # The least unrounded cell that holds the value
    highest: Array
    stored: Array  # (features,) how many cells a sparse matrix stores
    others: Array  # The listed cells, as CELL: unrounded, and in no order


def take_census(features: Features, targets: Targets, known: Known, threads: int) -> Census:
    """Look at all rows, on all workers."""
    columns = np.flatnonzero(np.diff(known.starts))
    cells = features.num_stored if isinstance(features, SparseFeatures) else None
    per_row = max(1, len(columns) if cells is None else cells // max(1, features.num_rows))
    step = (
        _ROWS_OF_A_FRAME if isinstance(features, FrameFeatures) else _CELLS_PER_BLOCK // per_row + 1
    )

    def count(first: int, last: int) -> Census:
        blocks = [slice(start, min(start + step, last)) for start in range(first, last, step)]
        if isinstance(features, SparseFeatures):
            return _count(known, _count_cells, _stored_cells(features, targets, blocks))
        return _count(known, _count_table, _tables(features, targets, blocks, columns))

    sizes = (_LEAST_CELLS_PER_TASK // per_row, _MOST_CELLS_PER_TASK // per_row + 1)
    parts = map_ranges(threads, count, features.num_rows, *sizes)
    census = _joined(targets.shard.communicator.all_gather(_joined(parts)))
    if not isinstance(features, SparseFeatures):
        return census
    absent_rows = targets.rows_with_weight() - census.stored[columns]
    absent = np.full(len(columns), features.absent)
    unstored = (read_only(absent), read_only(columns), read_only(absent_rows))
    return _joined([census, _count(known, _count_cells, iter([unstored]))])


def _count(known: Known, count_block: Any, blocks: Iterator[tuple[Array, ...]]) -> Census:
    size = len(known.values)
    census = Census(
        rows=np.zeros(size, np.int64),
        lowest=np.full(size, np.inf),
        highest=np.full(size, -np.inf),
        stored=np.zeros(len(known.policies), np.int64),
        others=np.empty(0, CELL),
    )
    seen, others = np.zeros(1 << _HASH_BITS, np.uint64), []
    for block in blocks:
        if len(census.others) < block[0].size:
            census = census._replace(others=np.empty(block[0].size, CELL))
        others.append(census.others[: count_block(*block, known, seen, census)].copy())
    return census._replace(others=np.concatenate(others))


def _joined(parts: list[Census]) -> Census:
    rows, lowest, highest, stored, others = zip(*parts, strict=True)
    return Census(
        np.sum(rows, 0),
        np.min(lowest, 0),
        np.max(highest, 0),
        np.sum(stored, 0),
        np.concatenate(others),
    )


def _counted(targets: Targets, rows: slice) -> Array:
    """Return 1 for each row that has weight and 0 for the others, or nothing if all count."""
    weight = targets.weight
    return _ALL_ROWS if weight is None else read_only((weight[rows] > 0).astype(np.int64))


def _tables(
    features: Features, targets: Targets, blocks: list[slice], columns: Array
) -> Iterator[tuple[Array, ...]]:
    """Yield the arguments of `_count_table`, reading the cells in the way that costs least."""
    read = features.read_wide if features.has_wide_values else features.read
    reader = ColumnReader(features, columns)
    for rows in blocks:
        counted = _counted(targets, rows)
        if isinstance(features, FrameFeatures):  # It is stored by column.
            for column in columns[:, None]:
                table = read(rows, slice(column[0], column[0] + 1))
                yield read_only(table), np.arange(1), column, counted
        elif features.has_wide_values or features.device is not None:
            table = features.read_wide(rows, columns)
            yield read_only(table), np.arange(len(columns)), columns, counted
        else:
            yield reader.read(rows.start, rows.stop), reader.places, columns, counted


def _stored_cells(
    features: SparseFeatures, targets: Targets, blocks: list[slice]
) -> Iterator[tuple[Array, ...]]:
    """Yield the arguments of `_count_cells`."""
    matrix, dtype = features.wide_matrix, np.float64 if features.has_wide_values else np.float32
    for rows in blocks:
        starts, counted = matrix.indptr[rows.start : rows.stop + 1], _counted(targets, rows)
        cells = slice(starts[0], starts[-1])
        if len(counted):
            counted = read_only(np.repeat(counted, np.diff(starts)))
        values = np.ascontiguousarray(matrix.data[cells], dtype)
        yield read_only(values), read_only(matrix.indices[cells]), counted


@kernel
def _count_table(
    table: Array,
    places: Array,
    features: Array,
    counted: Array,
    known: Known,
    seen: Array,
    census: Census,
) -> int:
    """Count a table whose column `places[i]` is `features[i]`. Return how many cells are listed."""
    listed = 0
    for index in range(len(features)):
        feature, place = features[index], unsigned(places[index])
        for row in range(len(table)):
            cell = np.float64(table[row, place])
            if not _is_seen(seen, feature, cell) and (len(counted) == 0 or counted[row]):
                listed += _count_cell(feature, cell, 1, known, seen, census, listed)
    return listed


@kernel
def _count_cells(
    values: Array, features: Array, counted: Array, known: Known, seen: Array, census: Census
) -> int:
    """Count cells that stand for `counted` rows each. Return how many are listed."""
    listed, stored, starts = 0, census.stored, known.starts
    for index in range(len(values)):
        feature, cell = signed(features[index]), np.float64(values[index])
        rows = counted[index] if len(counted) else 1
        stored[unsigned(feature)] += rows
        if not _is_seen(seen, feature, cell) and rows and starts[feature] < starts[feature + 1]:
            listed += _count_cell(feature, cell, rows, known, seen, census, listed)
    return listed


@inlined
def _hash_of(feature: int, cell: Any) -> Any:
    """Unequal cells of a feature never have the same hash. Its top bits are its place in `seen`."""
    bits, factor = unsigned(bits_of_float64(cell)), unsigned(_HASH_FACTOR)
    return ((bits ^ (bits >> unsigned(32))) + unsigned(feature + 1) * factor) * factor


@inlined
def _is_seen(seen: Array, feature: int, cell: Any) -> Any:
    hashed = _hash_of(feature, cell)
    return seen[hashed >> unsigned(64 - _HASH_BITS)] == hashed


@subroutine
def _count_cell(
    feature: int, given: Any, rows: int, known: Known, seen: Array, census: Census, listed: int
) -> int:
    """Count a cell under its known value, or else list it at `listed`. Return 1 if it is listed."""
    cell = under_policy(given, known.policies[feature])
    value = np.float64(np.float32(cell) if known.rounds else cell)
    place, end = known.starts[feature], known.starts[feature + 1] - 1
    while place < end:  # A binary search, which takes NaN to the end
        middle = (place + end) // 2
        place, end = (place, middle) if known.values[middle] >= value else (middle + 1, end)
    if known.values[place] == value or np.isnan(value):
        census.rows[place] += rows
        if cell < census.lowest[place]:
            census.lowest[place] = cell
        if cell > census.highest[place]:
            census.highest[place] = cell
    elif value < known.listed_below[feature] or value > known.listed_above[feature]:
        other = census.others[listed]
        other.feature, other.value, other.rows = feature, cell, rows
        return 1
    if not known.counts_repeats:
        hashed = _hash_of(feature, given)
        seen[hashed >> unsigned(64 - _HASH_BITS)] = hashed
    return 0
