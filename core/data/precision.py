"""Detecting labels that need float64, and integer features that even float64 would merge."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.cluster.shard import Shard
from graftboost.core.data.numbers import as_float32, exceeds_float64
from graftboost.core.data.schema import Schema

_LABEL_SAMPLE_ROWS = 1024
# float32 keeps 24 bits. Differences this small, relative to the labels, are left with 11 of them,
# and the rounding of a float32 margin, round after round, becomes a visible share of the error.
_SMALL_DIFFERENCE = 2.0**-13
_MANY_MERGED = 1 / 16  # The share of distinct labels that float32 may merge
# Relative differences below this are rounding noise. The limit is lower for large values, which are
# mostly IDs and times whose last digits count: a microsecond is 6e-16 of the seconds since 1970.
_ROUNDING_NOISE, _LARGE_VALUE, _NOISE_IF_LARGE = 1e-13, 2**24, 4e-16
DEFAULT_BINS = 256


def differ(lower: Array, upper: Array) -> Array:
    """Whether float64 values differ by more than arithmetic's noise, as in 0.1 + 0.2 and 0.3."""
    size = np.abs(upper)
    noise = size * np.where(size < _LARGE_VALUE, _ROUNDING_NOISE, _NOISE_IF_LARGE)
    return np.asarray(upper - lower > np.minimum(noise, 0.5))


def needs_float64(label: Array, base_margin: Array | None, shard: Shard) -> bool:
    """Whether float32 would blur (rows,) or (rows, columns) labels, as it does 1.7e9 ± 20.

    It looks at a sample, which is the same however the rows are divided among workers.
    """
    if shard.total_rows == 0:
        return False
    samples = [_sample(label, shard)]
    if base_margin is not None and base_margin.shape == label.shape:
        samples.append(_sample(base_margin, shard))
    return shard.communicator.from_first(
        lambda: any(map(_is_blurred, *(sample.T for sample in samples)))
    )


def _sample(values: Array, shard: Shard) -> Any:
    """Return some rows as float64 (rows, columns), to the first worker."""
    if shard.total_rows > _LABEL_SAMPLE_ROWS:
        # Spread by the golden ratio, since a fixed stride can fall in step with the data.
        fractions = np.arange(_LABEL_SAMPLE_ROWS) * 0.6180339887498949 % 1
        numbers = np.unique((fractions * shard.total_rows).astype(np.intp))
        places = np.concatenate(
            [
                numbers[(numbers >= first) & (numbers < first + at.stop - at.start)]
                + (at.start - first)
                for at, first in shard.runs()
            ]
        )
        values, shard = values[places], shard.narrowed(places)
    return shard.collect(np.atleast_2d(values.T).T.astype(np.float64))


def _is_blurred(label: Array, base_margin: Array | None = None) -> bool:
    """Whether one column of labels varies too little, relative to its size, for float32."""
    if base_margin is not None:
        residual, size = np.median(np.abs(label - base_margin)), np.median(np.abs(label))
        if 0 < residual < _SMALL_DIFFERENCE * size:
            return True
    values = np.unique(label[np.isfinite(label)])
    values = values[np.append(True, differ(values[:-1], values[1:]))[: len(values)]]
    rounded = as_float32(values)
    if len(values) < 2:
        return bool((np.abs(rounded - values) >= 1).any())
    if values[0] >= 0 and values[-1] <= 1 and values[-1] - values[0] > 1 / 2:
        return False  # Probabilities may crowd near 1, but their margins do not.
    half = max(len(values) // 2, min(len(values) - 1, 8))
    is_crowded = values[half:] - values[:-half] < _SMALL_DIFFERENCE * np.abs(values[half:])
    return bool(is_crowded.any() or (rounded[1:] == rounded[:-1]).mean() > _MANY_MERGED)


def merges_integers(column: Array) -> bool:
    """Whether float64 would merge distinct integers that would otherwise get a bin each."""
    if not _may_exceed_float64(column.dtype) or not exceeds_float64(column).any():
        return False
    distinct = np.unique(column)
    return len(np.unique(distinct.astype(np.float64))) < min(len(distinct), DEFAULT_BINS)


def merged_columns(data: Any) -> list[int]:
    """Return the columns of an array or a SciPy matrix for which `merges_integers` holds."""
    if not _may_exceed_float64(data.dtype) or not data.shape[0]:
        return []
    if isinstance(data, np.ndarray):
        is_large = exceeds_float64(data.max(axis=0)) | exceeds_float64(data.min(axis=0))
        return [int(at) for at in np.flatnonzero(is_large) if merges_integers(data[:, at])]
    matrix = data.tocsr()
    suspects = np.unique(matrix.indices[exceeds_float64(matrix.data)])
    return [int(at) for at in suspects if merges_integers(matrix.data[matrix.indices == at])]


def refuse_merged(features: Sequence[int], schema: Schema) -> None:
    if features:
        raise DataError(
            f"The integers in {schema.describe(features[0])} are beyond 2**53, where float64 "
            "cannot tell neighbours apart. Subtract an offset, or make the column categorical."
        )


def _may_exceed_float64(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 8
