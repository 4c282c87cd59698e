"""Centring the columns that are far from zero for their range, such as years and timestamps.

Such a column is nearly parallel to the bias, so coordinate descent would need thousands of rounds
or more to tell the two apart. Updaters are therefore given it centred. The loss and the penalties
have the same minimum, and the model still holds coefficients of the columns as they are.
"""

from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.data.features import BLOCK_CELLS, Features, SparseFeatures, with_data
from graftboost.core.data.numbers import as_float32
from graftboost.core.data.precision import differ
from graftboost.core.dataset import Dataset

# A column's distance from zero, in multiples of its range
_FAR = 8
_TOO_FAR_FOR_FLOAT32 = 2**11

_ROWS_TO_RULE_OUT = 64


class Centred(NamedTuple):
    """`data` has `centres` subtracted from its `columns`."""

    data: Dataset
    columns: Array
    centres: Array
    needs_float64: bool

    def terms_at_centres(self, coefficients: Array) -> Array:
        """Return what the columns add to each output at their centres."""
        return np.asarray((self.centres[:, None] * coefficients[self.columns]).sum(axis=0))


def centred(data: Dataset) -> Centred | None:
    """Return None if no column needs centring, as in most data."""
    return data.derived("centred", None, lambda: _centred(data))


def _centred(data: Dataset) -> Centred | None:
    features, maximum = data.features, data.targets.shard.maximum
    # A few rows rule out ordinary columns, so that only the others are read whole.
    columns = np.flatnonzero(~maximum((features.read(slice(1)) == 0).any(axis=0)))
    for step in (1 + data.num_rows // _ROWS_TO_RULE_OUT, 1):
        low, high = _extremes(features, columns, step)
        low, high = -maximum(-low), maximum(high)
        with np.errstate(invalid="ignore"):
            is_far = np.maximum(low, -high) > _FAR * (high - low)  # NaN counts as zero: not far
        columns, low, high = columns[is_far], low[is_far], high[is_far]
    varies = differ(low, high)
    if not varies.any():
        return None
    columns, low, high = columns[varies], low[varies], high[varies]
    centres = (low + high) / 2
    needs_float64 = bool((np.abs(centres) > _TOO_FAR_FOR_FLOAT32 * (high - low)).any())
    shifted = data.replace(features=_shifted(features, columns, centres))
    return Centred(shifted, columns, centres, needs_float64)


def _extremes(features: Features, columns: Array, step: int) -> tuple[Array, Array]:
    """Return those columns' least and greatest values in every `step`-th row."""
    low, high = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
    span = step * max(1, BLOCK_CELLS // max(1, len(columns)))
    for start in range(0, features.num_rows if len(columns) else 0, span):
        block = features.read_wide(slice(start, start + span, step), columns)
        low, high = np.minimum(low, block.min(axis=0)), np.maximum(high, block.max(axis=0))
    return low, high


def _shifted(features: Features, columns: Array, centres: Array) -> Features:
    shifts = np.zeros(features.num_columns)
    shifts[columns] = centres
    if not isinstance(features, SparseFeatures):
        return _Shifted(features, shifts)
    matrix = features.wide_matrix  # Every row stores those columns, as none of them has a zero.
    return SparseFeatures(with_data(matrix, matrix.data - shifts[matrix.indices]), features.absent)


class _Shifted(Features):
    def __init__(self, source: Features, shifts: Array) -> None:
        self.num_rows, self.num_columns = source.num_rows, source.num_columns
        self._source, self._shifts = source, shifts

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return read_only(as_float32(self._source.read_wide(rows, columns) - self._shifts[columns]))
