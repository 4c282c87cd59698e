"""Noticing columns whose distinct values float32 would make equal."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.data.numbers import as_float32
from graftboost.core.data.schema import Schema
from graftboost.core.errors import warn

_SAMPLE_ROWS = 1024
_WHOLE_SAMPLE_ROWS = 1 << 17  # Shuffled identifiers only meet their neighbours in a large sample.
_SPARSE_SAMPLE_CELLS = 1 << 15
_COLUMNS_AT_ONCE = 256
LARGEST_EXACT = 2**24
_ROUNDING_NOISE = 1e-13  # 0.1 + 0.2 and 0.3 are one value.
_HARMLESS_SHARE = 1 / 128  # Binning joins about this share of a column's values anyway.
_MANY = 1 / 16
_DEFAULT_BINS = 256


def loses_values(column: Array, is_time: bool = False) -> bool:
    """Whether float32 merges many of one column's values, judging by a sample."""
    if _fits(column.dtype):
        return False
    sample = _sample(column, _SAMPLE_ROWS)
    sample = sample[np.isfinite(sample)]
    if not is_time and _is_large(sample).any() and not (sample % 1).any():
        return _merges_many(_sample(column, _WHOLE_SAMPLE_ROWS), harmless_share=0)
    return _merges_many(sample, _HARMLESS_SHARE)


def dense_losses(values: Array) -> list[int]:
    """Return the columns of an array that lose many values."""
    if _fits(values.dtype):
        return []
    suspects = []
    for start in range(0, values.shape[1], _COLUMNS_AT_ONCE):
        sample = _sample(values[:, start : start + _COLUMNS_AT_ONCE], _SAMPLE_ROWS).T.copy()
        sample.sort()
        is_suspect = _joins_previous(sample).any(axis=1) | _is_large(sample).any(axis=1)
        suspects += (start + np.flatnonzero(is_suspect)).tolist()
    return [column for column in suspects if loses_values(values[:, column])]


def sparse_losses(matrix: Any) -> list[int]:
    """Return the columns of a well-formed SciPy matrix that lose many of their stored values."""
    if _fits(matrix.dtype):
        return []
    if matrix.format not in ("csr", "csc", "coo"):
        matrix = matrix.tocoo()
    stored = matrix.nnz
    places = _sample_places(stored, _SPARSE_SAMPLE_CELLS)
    values = matrix.data[places]
    if not _is_large(values).any() and (as_float32(values) == values).all():
        return []
    if matrix.format == "csc":
        columns = np.searchsorted(matrix.indptr, places, side="right") - 1
    else:
        columns = (matrix.indices if matrix.format == "csr" else matrix.col)[places]
    order = np.lexsort((values, columns))
    values, columns = values[order], columns[order]
    suspects = np.unique(columns[1:][_joins_previous(values) & (columns[1:] == columns[:-1])])
    starts, ends = (np.searchsorted(columns, suspects, side=side) for side in ("left", "right"))
    return [
        int(column)
        for column, start, end in zip(suspects, starts, ends, strict=True)
        if loses_values(values[start:end])
    ]


def warn_of_losses(features: Sequence[int], schema: Schema) -> None:
    if features:
        named = ", ".join(schema.describe(feature) for feature in features[:5])
        more = f" and {len(features) - 5} more" if len(features) > 5 else ""
        warn(
            f"Features are held at float32 precision (7 digits, no smaller than 1e-45), which "
            f"makes many distinct values of {named}{more} equal. Subtract an offset such as the "
            "first value or time, or rescale tiny values. Drop IDs, or make them categorical."
        )


def lacks_digits(ordered: Array) -> bool:
    """Whether many of a feature's distinct float32 thresholds are as close as large ones can be.

    Values that the default bins would join anyway are not reported when they are read. This finds
    them where more bins, or exact splits, are to tell them apart.
    """
    if len(ordered) <= _DEFAULT_BINS or not _is_large(ordered[[0, -1]]).any():
        return False
    are_adjacent = np.nextafter(ordered[:-1], np.float32("inf")) == ordered[1:]
    return bool((are_adjacent & _is_large(ordered[1:])).mean() > 1 / 2)


def _fits(dtype: np.dtype[Any]) -> bool:
    return bool(np.can_cast(dtype, np.float32))


def _is_large(values: Array) -> Array:
    return np.asarray((values > LARGEST_EXACT) | (values < -LARGEST_EXACT))


def _sample_places(length: int, count: int) -> Array:
    """Spread places by the golden ratio, since a fixed stride can fall in step with the data."""
    if length <= count:
        return np.arange(length)
    fractions = np.arange(count) * 0.6180339887498949
    return np.asarray((fractions - np.floor(fractions)) * length, np.intp)


def _sample(values: Array, count: int) -> Array:
    return values if len(values) <= count else values[_sample_places(len(values), count)]


def _joins_previous(ordered: Array) -> Array:
    """Along the last axis, from the second value on."""
    rounded = as_float32(ordered)
    is_new = ordered[..., 1:] != ordered[..., :-1]
    return np.asarray(is_new & (rounded[..., 1:] == rounded[..., :-1]))


def _merges_many(sample: Array, harmless_share: float) -> bool:
    ordered = np.sort(sample[np.isfinite(as_float32(sample))])
    if not _joins_previous(ordered).any():
        return False
    is_new = ordered[1:] != ordered[:-1]
    if ordered.dtype.kind == "f":
        is_new &= np.diff(ordered) >= np.minimum(np.abs(ordered[1:]) * _ROUNDING_NOISE, 1)
    distinct = ordered[np.append(True, is_new)]
    sizes = np.unique(as_float32(distinct), return_counts=True)[1]
    lost = (sizes[sizes > harmless_share * len(distinct)] - 1).sum()
    return bool(lost > _MANY * len(distinct))
