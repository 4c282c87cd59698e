"""Writing blocks of rows into a layout's words and entries."""

from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import DataError
from graftboost.core.bins.codes import Coder, code_column, code_of, codes_of, new_scratch
from graftboost.core.bins.mappers import MISSING_CODE
from graftboost.core.compute.jit import inlined, kernel, signed, unsigned
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.data.schema import Schema
from graftboost.core.matrix.layout import ALL_STORED, NO_LANE, Layout
from graftboost.core.matrix.ordering import ROW_SHIFT, grouped_by_row, sorted_by_bin

_DROPPED = -1


class Encoder:
    """Fills zeroed (panels, rows, tiles of a panel) `words`. Threads may call it on other rows."""

    def __init__(
        self, features: Features, schema: Schema, coder: Coder, layout: Layout, words: Array
    ) -> None:
        self._features, self._schema, self._words = features, schema, words
        self._coder, self._layout = coder, layout
        self._skipping_columns = np.count_nonzero(layout.columns["usual_code"] != ALL_STORED)
        if isinstance(features, SparseFeatures):
            self._column_of_feature = np.full(features.num_columns, _DROPPED)
            self._column_of_feature[layout.columns["feature"]] = np.arange(len(layout.columns))
            lanes, firsts = layout.lanes, layout.columns[layout.lanes["first_column"]]
            absent = codes_of(coder, firsts["feature"], np.full(len(lanes), features.absent, "f4"))
            shifted = (absent * (firsts["usual_code"] == ALL_STORED)).astype("u8") << lanes[
                "shift"
            ].astype("u8")
            self._empty_row = np.zeros((len(words), 1, words.shape[2]), np.uint64)
            np.bitwise_or.at(self._empty_row[:, 0], (lanes["panel"], lanes["word"]), shifted)

    def encode(self, start: int, stop: int) -> tuple[Array, Array]:
        """Write those rows' words. Return each row's number of entries, and the entries."""
        features, coder, layout, words = self._features, self._coder, self._layout, self._words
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
                *cells, start, self._column_of_feature, coder, layout, words, found
            )
        else:
            found = np.empty((stop - start) * self._skipping_columns, np.int64)
            block = features.read(slice(start, stop))
            count = _encode_dense(block, start, coder, layout, words, found, *new_scratch())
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
    coder: Coder,
    layout: Layout,
    words: Array,
    found: Array,
    values: Array,
    codes: Array,
) -> int:
    """Encode (rows, features) values; `values` and `codes` are scratch.

    Entries go to `found`; see ordering.py. Returns their count, or ~feature for an infinity.
    """
    count = 0
    for start in range(0, len(block), len(codes)):
        rows = block[start : start + len(codes)]
        for column in layout.columns:
            if not code_column(coder, rows, column.feature, values, codes):
                return int(~signed(column.feature))
            if column.usual_code == ALL_STORED:
                lane = layout.lanes[column.lane]
                target, word = words[lane.panel, first_row + start :], unsigned(lane.word)
                shift = unsigned(lane.shift)
                for row in range(len(rows)):
                    target[row, word] |= unsigned(codes[row]) << shift
                continue
            for row in range(len(rows)):
                if not store(words, first_row + start + row, layout.lanes, column, codes[row]):
                    found[count] = (start + row) << ROW_SHIFT | column.offset + codes[row]
                    count += 1
    return count


@kernel
def _encode_sparse(
    starts: Array,
    features: Array,
    values: Array,
    first_row: int,
    column_of_feature: Array,
    coder: Coder,
    layout: Layout,
    words: Array,
    found: Array,
) -> int:
    """As `_encode_dense`, for CSR rows whose words already hold the codes of absent cells."""
    count = 0
    for row in range(len(starts) - 1):
        for cell in range(starts[row], starts[row + 1]):
            feature, value = features[unsigned(cell)], values[unsigned(cell)]
            if column_of_feature[unsigned(feature)] == _DROPPED:
                continue
            if abs(value) == np.inf:
                return int(~feature)
            column = layout.columns[unsigned(column_of_feature[unsigned(feature)])]
            code = code_of(coder, feature, value)
            if not store(words, first_row + row, layout.lanes, column, code):
                found[count] = row << ROW_SHIFT | column.offset + code
                count += 1
    return count


@inlined
def store(words: Array, row: int, lanes: Array, column: Any, code: int) -> bool:
    """Put a code in its lane if that is needed and possible. Return False if it needs an entry."""
    if code == column.usual_code:
        return True
    if code == MISSING_CODE and not column.stores_missing:
        column.stores_missing = True
    if column.lane != NO_LANE:
        lane = lanes[unsigned(column.lane)]
        cell = (unsigned(lane.panel), unsigned(row), unsigned(lane.word))
        present = signed(words[cell]) >> lane.shift & lane.mask
        if present == 0 or column.usual_code == ALL_STORED:
            words[cell] ^= unsigned((present ^ (column.offset - lane.offset + code)) << lane.shift)
            return True
    column.has_entries = True
    return False
