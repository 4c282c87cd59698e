"""Writing blocks of rows into a layout's feature groups and sparse bins."""

from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import DataError
from graftboost.core.bins.lookup import BinLookup, bin_column, bin_of, bins_of, new_scratch
from graftboost.core.bins.mappers import MISSING_BIN
from graftboost.core.compute.jit import inlined, kernel, signed, subroutine, unsigned
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.data.schema import Schema
from graftboost.core.matrix.layout import ALL_STORED, NO_GROUP, Layout
from graftboost.core.matrix.ordering import ROW_SHIFT, grouped_by_row, sorted_by_bin

_DROPPED = -1
_ROWS_IN_CACHE = 1024


class Encoder:
    """Fills zeroed (panels, rows, tiles of a panel) `words`. Threads may encode different rows."""

    def __init__(
        self, features: Features, schema: Schema, lookup: BinLookup, layout: Layout, words: Array
    ) -> None:
        self._features, self._schema, self._words = features, schema, words
        self._coder, self._layout = lookup, layout
        self._skipping_columns = np.count_nonzero(layout.columns["default_bin"] != ALL_STORED)
        if isinstance(features, SparseFeatures):
            self._column_of_feature = np.full(features.num_columns, _DROPPED)
            self._column_of_feature[layout.columns["feature"]] = np.arange(len(layout.columns))
            groups, firsts = layout.groups, layout.columns[layout.groups["first_column"]]
            absent = bins_of(lookup, firsts["feature"], np.full(len(groups), features.absent, "f4"))
            shifted = (absent * (firsts["default_bin"] == ALL_STORED)).astype("u8") << groups[
                "shift"
            ].astype("u8")
            self._empty_row = np.zeros((len(words), 1, words.shape[2]), np.uint64)
            np.bitwise_or.at(self._empty_row[:, 0], (groups["panel"], groups["word"]), shifted)

    def encode(self, start: int, stop: int) -> tuple[Array, Array]:
        """Write those rows' words. Return each row's number of sparse bins, and the sparse bins."""
        features, lookup, layout, words = self._features, self._coder, self._layout, self._words
        if isinstance(features, SparseFeatures):
            matrix = features.matrix
            starts = matrix.indptr[start : stop + 1].astype(np.int64)
            stored = slice(starts[0], starts[-1])
            cells = (
                starts - starts[0],
                matrix.indices[stored].astype(np.int64),
                read_only(matrix.data[stored]),
            )
            words[:, start:stop] = self._empty_row
            found = np.empty(len(cells[1]), np.int64)
            count = _encode_sparse(
                *cells, start, self._column_of_feature, lookup, layout, words, found
            )
        else:
            found = np.empty((stop - start) * self._skipping_columns, np.int64)
            block = features.read(slice(start, stop))
            count = _encode_dense(block, start, lookup, layout, words, found, *new_scratch())
        if count < 0:
            raise infinite_value(self._schema, ~count)
        found = found[:count]
        if isinstance(features, SparseFeatures):  # Dense rows are encoded in the layout's order.
            found = sorted_by_bin(found, layout.bins)
        return grouped_by_row(found, stop - start)


def infinite_value(schema: Schema, feature: int) -> DataError:
    return DataError(
        f"Cannot train on {schema.describe(feature)}: it has an infinite value, "
        "or one too large for float32. Use NaN for a missing value."
    )


@kernel
def _encode_dense(
    block: Array,
    first_row: int,
    lookup: BinLookup,
    layout: Layout,
    words: Array,
    found: Array,
    values: Array,
    bin_indices: Array,
) -> int:
    """Encode (rows, features) values; `values` and `bin_indices` are scratch.

    Sparse bins go to `found`, in the form of ordering.py. Return their count, or ~feature if a
    feature has an infinite value.
    """
    count = 0
    for start in range(0, len(block), len(bin_indices)):
        rows = block[start : start + len(bin_indices)]
        for column in layout.columns:
            if not bin_column(lookup, rows, column.feature, values, bin_indices):
                return int(~signed(column.feature))
            if column.default_bin == ALL_STORED:
                group = layout.groups[column.group]
                target, word = words[group.panel, first_row + start :], unsigned(group.word)
                shift = unsigned(group.shift)
                for row in range(len(rows)):
                    target[row, word] |= unsigned(bin_indices[row]) << shift
                continue
            for row in range(len(rows)):
                if not store(
                    words, first_row + start + row, layout.groups, column, bin_indices[row]
                ):
                    found[count] = (start + row) << ROW_SHIFT | column.offset + bin_indices[row]
                    count += 1
    return count


@kernel
def _encode_sparse(
    starts: Array,
    features: Array,
    values: Array,
    first_row: int,
    column_of_feature: Array,
    lookup: BinLookup,
    layout: Layout,
    words: Array,
    found: Array,
) -> int:
    """As `_encode_dense`, for CSR rows whose words already hold the bins of absent cells."""
    count = 0
    for row in range(len(starts) - 1):
        for cell in range(starts[row], starts[row + 1]):
            feature, value = features[unsigned(cell)], values[unsigned(cell)]
            if column_of_feature[unsigned(feature)] == _DROPPED:
                continue
            if abs(value) == np.inf:
                return int(~feature)
            column = layout.columns[unsigned(column_of_feature[unsigned(feature)])]
            bin_index = bin_of(lookup, feature, value)
            if not store(words, first_row + row, layout.groups, column, bin_index):
                found[count] = row << ROW_SHIFT | column.offset + bin_index
                count += 1
    return count


@inlined
def store(words: Array, row: int, groups: Array, column: Any, bin_index: int) -> bool:
    """Store a bin index in its feature group. Return False if it must be a sparse bin instead.

    That is so if the column has no group, or another feature of its bundle has taken the row's
    byte. A default bin is not stored at all.
    """
    if bin_index == column.default_bin:
        return True
    if bin_index == MISSING_BIN and not column.stores_missing:
        column.stores_missing = True
    if column.group != NO_GROUP:
        group = groups[unsigned(column.group)]
        cell = (unsigned(group.panel), unsigned(row), unsigned(group.word))
        present = signed(words[cell]) >> group.shift & group.mask
        if present == 0 or column.default_bin == ALL_STORED:
            words[cell] ^= unsigned(
                (present ^ (column.offset - group.offset + bin_index)) << group.shift
            )
            return True
    if not column.has_sparse:  # Threads share the record, so it is written only once.
        column.has_sparse = True
    return False


class WeightedBins(NamedTuple):
    """Arrays of BinnedData, and the rows' weights, which are empty if all are 1."""

    words: Array
    groups: Array
    sparse_starts: Array
    sparse_bins: Array
    weight: Array


@kernel
def mark_bins_on_cpu(matrix: WeightedBins, is_stored: Array, start: int, stop: int) -> None:
    for first in range(start, stop, _ROWS_IN_CACHE):
        mark_bins(matrix, is_stored, first, min(stop, first + _ROWS_IN_CACHE))


@subroutine
def mark_bins(matrix: WeightedBins, is_stored: Array, start: int, stop: int) -> None:
    """Mark the global bins that hold one of those rows, unless its weight is zero.

    Threads share the marks, so a mark is read first and written only once.
    """
    weight = matrix.weight
    for group in matrix.groups:
        words, marks = matrix.words[group.panel, start:stop, group.word], is_stored[group.offset :]
        shift, mask = group.shift, group.mask
        for place in range(len(words)):
            bin_index = unsigned(signed(words[place]) >> shift & mask)
            if not marks[bin_index] and (len(weight) == 0 or weight[start + place] > 0):
                marks[bin_index] = True
    for row in range(start, stop if len(matrix.sparse_bins) else start):
        for global_bin in matrix.sparse_bins[
            matrix.sparse_starts[row] : matrix.sparse_starts[row + 1]
        ]:
            if not is_stored[global_bin] and (len(weight) == 0 or weight[row] > 0):
                is_stored[global_bin] = True
