"""Treating a marker such as -999 as missing, for a model that was trained with one."""

from collections.abc import Iterable

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import DataError
from graftboost.core.data.features import Features, SparseFeatures, with_data
from graftboost.core.data.numbers import as_float32
from graftboost.core.data.schema import Schema


def with_missing(
    features: Features, schema: Schema, missing: float, kept: Iterable[int] = ()
) -> Features:
    """Return a table with NaN for the numbers that equal `missing`.

    Columns of named categories stay as they are, as do a dense table's `kept` columns.
    """
    if features is not features.at_bin_precision():
        raise DataError(
            f"The model was trained with missing={missing}, but this Dataset was binned without."
        )
    if not isinstance(features, SparseFeatures):
        named = [feature for feature, levels in schema.levels.items() if levels.names is not None]
        return _MarkedFeatures(features, missing, [*named, *kept])
    matrix = features.wide_matrix
    values = np.where(_is_marker(matrix.data, missing), np.float32("nan"), matrix.data)
    result = SparseFeatures(with_data(matrix, values), np.nan if missing == 0 else features.absent)
    result.folder, result.shared = features.folder, features.shared
    return result


class _MarkedFeatures(Features):
    def __init__(self, source: Features, missing: float, untouched: list[int]) -> None:
        self.num_rows, self.num_columns = source.num_rows, source.num_columns
        self.folder, self.shared = source.folder, source.shared
        self.has_wide_values = source.has_wide_values
        self._source, self._missing = source, missing
        self._is_marked = ~np.isin(np.arange(self.num_columns), untouched)

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return read_only(as_float32(self.read_wide(rows, columns)))

    def read_wide(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        block = self._source.read_wide(rows, columns)
        block[_is_marker(block, self._missing) & self._is_marked[columns]] = np.nan
        return block


def _is_marker(values: Array, missing: float) -> Array:
    """A column that was float32 holds the marker rounded, as -999.9 is."""
    return np.asarray((values == missing) | (values == as_float32(np.array(missing))))
