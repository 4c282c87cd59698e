"""The binned form of a data set, which is all that histogram engines read.

A cell's code is 0 if it is missing, else 1 plus the number of its feature's edges at or below it.
The codes of neighbouring columns share a 64-bit word: eight to a word where they fit in a byte,
else four. Those columns are a *tile*: one load feeds up to eight histogram updates, and the tile's
histogram fits in the first-level cache. A row's words for up to four tiles lie side by side in a
*panel*, because a deep node's rows are far apart and each cache line fetched should serve many.
"""

import logging
import math

import attrs
import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.compute.jit import kernel, subroutine, unsigned
from graftboost.core.compute.pool import map_ranges
from graftboost.core.context import Context
from graftboost.core.data.dataset import Dataset
from graftboost.core.data.edges import find_edges
from graftboost.core.data.schema import MAX_CATEGORIES
from graftboost.core.errors import DataError

MISSING_CODE = 0
BYTE_CODES = 256
MOST_PANEL_WORDS = 4

COLUMN = np.dtype(
    [
        ("feature", "i8"),
        ("panel", "i8"),
        ("word", "i8"),
        ("shift", "u8"),  # The code is (word >> shift) & mask.
        ("mask", "u8"),
        ("offset", "i8"),  # Where its bins begin in a histogram.
        ("size", "i8"),  # Its number of codes, the missing one included.
        ("is_categorical", "i8"),
    ]
)
TILE = np.dtype(
    [
        ("first_column", "i8"),
        ("column_count", "i8"),
        ("offset", "i8"),
        ("size", "i8"),
    ]
)

_CACHE_LINE_WORDS = 8
_ROWS_PER_SEARCH = 256
_ALL_FINITE = -1


@attrs.frozen(eq=False)
class BinnedData:
    """`words` is (panels, rows, tiles of a panel).

    `by_column` repeats the first columns' codes as (columns, rows) bytes, or is empty.
    `limits[column.offset + code]` is the value at which that code's values end. `is_seen`, indexed
    alike, marks the categories that have rows of some weight.
    """

    words: Array
    by_column: Array
    columns: Array
    tiles: Array
    limits: Array
    is_seen: Array


def binned(data: Dataset, max_bin: int, context: Context) -> BinnedData:
    """Return a data set's bins, building them on first use."""

    def build() -> BinnedData:
        edges = find_edges(data.features, data.weight, value_bins(max_bin), context.threads)
        return encode(data, edges, context)

    return data.derived("bins", max_bin, build)


def value_bins(max_bin: int) -> int:
    """The missing code takes one of a byte's values; a 256th bin is not worth twice the memory."""
    return BYTE_CODES - 1 if max_bin == BYTE_CODES else max_bin


def encode(data: Dataset, edges: list[Array], context: Context) -> BinnedData:
    """Bin a data set at each feature's edges. Each category gets a bin, whatever its edges."""
    edges = list(edges)
    for feature, levels in data.schema.levels.items():
        if levels.count > MAX_CATEGORIES:
            raise DataError(
                f"There are {levels.count} categories in {data.schema.describe(feature)}; "
                f"the limit is {MAX_CATEGORIES}."
            )
        edges[feature] = np.arange(1, levels.count)
    columns, tiles = _lay_out(np.array([len(of_feature) + 2 for of_feature in edges]))
    columns["is_categorical"] = np.isin(columns["feature"], list(data.schema.levels))
    limits = np.full(columns["size"].sum(), np.inf, np.float32)
    limits[columns["offset"] + MISSING_CODE] = -np.inf
    for feature, offset in zip(columns["feature"], columns["offset"], strict=True):
        limits[offset + 1 :][: len(edges[feature])] = edges[feature]
    words = _aligned_words(columns["panel"].max() + 1, data.num_rows, columns["word"].max() + 1)
    # Partitioning reads one column, and from panels that means fetching all. Where columns are few,
    # that takes as long as the histograms, and a second copy pays.
    repeated = np.count_nonzero(columns["size"] <= BYTE_CODES) * (len(words) <= 2)
    by_column = np.empty((repeated, data.num_rows), np.uint8)

    def encode_rows(start: int, stop: int) -> int:
        block = data.features.read(slice(start, stop))
        values = np.empty(_ROWS_PER_SEARCH, np.float32)
        codes = np.empty(_ROWS_PER_SEARCH, np.uint32)
        return _encode(block, start, columns, limits, words, by_column, values, codes)

    block_rows = data.features.block_rows
    for feature in map_ranges(
        context.threads, encode_rows, data.num_rows, block_rows // 32, block_rows
    ):
        if feature != _ALL_FINITE:
            raise DataError(
                f"Cannot train on {data.schema.describe(feature)}: it has an infinite value, "
                "or one too large for float32. Use NaN for a missing value."
            )
    context.log(logging.DEBUG, "Binned %r into %d bins", data, len(limits) - len(columns))
    is_seen = np.zeros(len(limits), np.bool_)
    counted = slice(None) if data.weight is None else data.weight > 0
    for column in columns[columns["is_categorical"] == 1]:
        codes = words[column["panel"], counted, column["word"]] >> column["shift"] & column["mask"]
        is_seen[column["offset"] + codes[codes != MISSING_CODE].astype(np.intp)] = True
    return BinnedData(words, by_column, columns, tiles, limits, is_seen)


def _lay_out(sizes: Array) -> tuple[Array, Array]:
    """Assign features, given their numbers of codes, to columns and tiles."""
    columns: list[tuple[int, ...]] = []
    tiles: list[tuple[int, ...]] = []
    offset = 0
    for lane_bits, fitting in ((8, sizes <= BYTE_CODES), (16, sizes > BYTE_CODES)):
        features, lanes = np.flatnonzero(fitting), 64 // lane_bits
        for first in range(0, len(features), lanes):
            members = features[first : first + lanes]
            tile = (len(columns), len(members), offset, sizes[members].sum())
            for lane, feature in enumerate(members):
                shift, mask = lane * lane_bits, 2**lane_bits - 1
                columns.append((feature, 0, len(tiles), shift, mask, offset, sizes[feature], 0))
                offset += sizes[feature]
            tiles.append(tile)
    table = np.array(columns, COLUMN)
    panels = math.ceil(len(tiles) / MOST_PANEL_WORDS)
    table["panel"], table["word"] = np.divmod(table["word"], math.ceil(len(tiles) / panels))
    return table, np.array(tiles, TILE)


def _aligned_words(panels: int, rows: int, width: int) -> Array:
    """Allocate from the start of a cache line, so that a row's words straddle none."""
    buffer = np.zeros(panels * rows * width + _CACHE_LINE_WORDS, np.uint64)
    start = -buffer.ctypes.data // buffer.itemsize % _CACHE_LINE_WORDS
    return buffer[start : start + panels * rows * width].reshape(panels, rows, width)


@kernel
def _encode(
    block: Array,
    first_row: int,
    columns: Array,
    limits: Array,
    words: Array,
    by_column: Array,
    values: Array,
    codes: Array,
) -> int:
    """Write the words of a (rows, features) block. Return a feature with an infinity, if any."""
    for start in range(0, len(block), len(values)):
        rows = block[start : start + len(values)]
        for place, column in enumerate(columns):
            feature, shift = unsigned(column.feature), column.shift
            has_infinity = False
            for row in range(len(rows)):
                values[row] = rows[row, feature]
                has_infinity |= abs(values[row]) == np.inf
            if has_infinity:
                return int(column.feature)
            column_limits = limits[column.offset + 1 : column.offset + column.size]
            _count_limits_reached(values[: len(rows)], column_limits, codes)
            target, word = words[column.panel, first_row + start :], unsigned(column.word)
            for row in range(len(rows)):
                codes[row] = MISSING_CODE if np.isnan(values[row]) else codes[row] + 1
                target[row, word] |= unsigned(codes[row]) << shift
            if place < len(by_column):
                copies = by_column[place, first_row + start :]
                for row in range(len(rows)):
                    copies[row] = codes[row]
    return _ALL_FINITE


@subroutine
def _count_limits_reached(values: Array, limits: Array, counts: Array) -> None:
    """Bisect for all values in step and without branches. The last limit is infinite."""
    for row in range(len(values)):
        counts[row] = 0
    span = len(limits)
    while span > 1:
        half = span // 2
        probes = limits[half - 1 :]
        for row in range(len(values)):
            counts[row] += half * (probes[counts[row]] <= values[row])
        span -= half
