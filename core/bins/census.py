"""A pass over all rows, for what bins made from a float32 sample can miss.

It lists the values that the sample lacked, such as a flag set in 10 of a million rows, and finds
the values that stand for several distinct ones, such as timestamps that float32 has made equal.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.bins.lookup import under_policy
from graftboost.core.compute.intrinsics import bits_of_float32
from graftboost.core.compute.jit import inlined, kernel, unsigned
from graftboost.core.compute.pool import map_ranges
from graftboost.core.data.column_reader import ColumnReader
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.data.targets import Targets

CELL = np.dtype([("feature", "i8"), ("value", "f8"), ("rows", "i8")])

_CELLS_PER_BLOCK, _CELLS_PER_TASK = 1 << 15, 1 << 24
_CACHE_BITS = 13
_ALL_ROWS = read_only(np.empty(0, np.int64))


class Known(NamedTuple):
    """The values to count. Features that have none, not even NaN, are skipped."""

    starts: Array  # (features + 1,) places in `values`
    values: Array  # float64; each feature's rise, and end with NaN
    # (features,) each: a cell that holds any other value is listed if it is below or above these.
    listed_below: Array
    listed_above: Array
    policies: Array  # (features,) for zeros and missing values, as in a Coder
    rounds: bool  # Whether cells are rounded to float32 before they are looked up


class Census(NamedTuple):
    """What the rows of weight above zero hold. The first three line up with `Known.values`."""

    rows: Array
    lowest: Array  # Of the unrounded cells
    highest: Array
    stored: Array  # (features,) cells visited
    others: Array  # CELL, unrounded and in no order


def take_census(features: Features, targets: Targets, known: Known, threads: int) -> Census:
    """Count all rows, on all workers."""
    columns = np.flatnonzero(np.diff(known.starts))
    cells = features.num_stored if isinstance(features, SparseFeatures) else None
    per_row = max(1, len(columns) if cells is None else cells // max(1, features.num_rows))
    step = max(1, _CELLS_PER_BLOCK // per_row)

    def count(first: int, last: int) -> Census:
        blocks = [slice(start, min(start + step, last)) for start in range(first, last, step)]
        if isinstance(features, SparseFeatures):
            return _count(known, _count_cells, _stored_cells(features, targets, blocks))
        return _count(known, _count_table, _tables(features, targets, blocks, columns))

    parts = map_ranges(threads, count, features.num_rows, 8 * step, _CELLS_PER_TASK // per_row + 1)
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
    cache, others = np.zeros(1 << _CACHE_BITS, np.int64), []
    for block in blocks:
        if len(census.others) < block[0].size:
            census = census._replace(others=np.empty(block[0].size, CELL))
        others.append(census.others[: count_block(*block, known, cache, census)].copy())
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
    is_converted = features.has_wide_values or features.device is not None
    reader = ColumnReader(features, columns)
    for rows in blocks:
        if is_converted:
            table, places = features.read_wide(rows, columns), np.arange(len(columns))
        else:
            table, places = reader.read(rows.start, rows.stop), reader.places
        yield read_only(table), places, columns, _counted(targets, rows)


def _stored_cells(
    features: SparseFeatures, targets: Targets, blocks: list[slice]
) -> Iterator[tuple[Array, ...]]:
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
    cache: Array,
    census: Census,
) -> int:
    """Count a table whose column `places[i]` is `features[i]`. Return how many cells are listed."""
    listed = 0
    for row in range(len(table)):
        if len(counted) == 0 or counted[row]:
            for index in range(len(features)):
                value = table[row, unsigned(places[index])]
                listed = _count_cell(features[index], value, 1, known, cache, census, listed)
    return listed


@kernel
def _count_cells(
    values: Array, features: Array, counted: Array, known: Known, cache: Array, census: Census
) -> int:
    """Count cells that stand for `counted` rows each. Return how many are listed."""
    listed = 0
    for cell in range(len(values)):
        feature, rows = features[cell], counted[cell] if len(counted) else 1
        if rows and known.starts[unsigned(feature)] < known.starts[unsigned(feature + 1)]:
            listed = _count_cell(feature, values[cell], rows, known, cache, census, listed)
    return listed


@inlined
def _count_cell(
    feature: int, cell: Any, rows: int, known: Known, cache: Array, census: Census, listed: int
) -> int:
    """`cache` remembers, by a hash of feature and value, where a value was last found."""
    own = unsigned(feature)
    first, missing = known.starts[own], known.starts[own + unsigned(1)] - 1
    cell = under_policy(cell, known.policies[own])
    value = np.float64(np.float32(cell) if known.rounds else cell)
    census.stored[own] += rows
    mixed = (np.int64(bits_of_float32(np.float32(cell))) + feature) * 0x1E3779B97F4A7C15
    line = unsigned(mixed) >> unsigned(64 - _CACHE_BITS)
    place = missing if np.isnan(value) else cache[line]
    if not (np.isnan(value) or (first <= place < missing and known.values[place] == value)):
        place, end = first, missing
        while place < end:
            middle = (place + end) // 2
            place, end = (middle + 1, end) if known.values[middle] < value else (place, middle)
        if known.values[place] != value:
            other = census.others[listed]
            other.feature, other.value, other.rows = feature, cell, rows
            return listed + int(value < known.listed_below[own] or value > known.listed_above[own])
        cache[line] = place
    at = unsigned(place)
    census.rows[at] += rows
    if cell < census.lowest[at]:
        census.lowest[at] = cell
    if cell > census.highest[at]:
        census.highest[at] = cell
    return listed
