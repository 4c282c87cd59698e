"""Turning what users pass into arrays of real numbers."""

import sys
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, DataTypeError
from graftboost.core.cluster.shard import Shard
from graftboost.core.cuda.interface import adopted, is_foreign

# Up to these, float32 and float64 hold every integer exactly.
FLOAT32_INTEGERS, FLOAT64_INTEGERS = 2**24, 2**53


def as_numbers(values: Any, name: str) -> Array:
    """Return an array of a real dtype, without a copy where it is one. None becomes NaN."""
    if is_foreign(values):
        return np.asarray(adopted(values, name))
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, as_numbers(values.data, name))
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise DataError(f"{name} is not a rectangular array: {error}") from error
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind != "O":
        raise DataTypeError(f"{name} must hold real numbers, but its dtype is {array.dtype}.")
    try:
        return np.where(is_present(array), array, np.nan).astype(np.float64)
    except (ValueError, TypeError, OverflowError) as error:
        raise DataTypeError(f"{name} must hold real numbers: {error}") from error


def is_present(values: Array) -> Array:
    """Return where an array of any dtype has a value, and not None, NaN, NaT or pandas's NA."""
    if pandas := sys.modules.get("pandas"):  # Its NA can be found in no other way.
        return np.asarray(pandas.notna(values))
    return np.asarray((values == values) & (values != None))  # noqa: E711


def as_float32(array: Array, copy: bool = False) -> Array:
    """Return a native, aligned, C-ordered float32 array. What is too large becomes infinite."""
    if not copy and array.dtype == np.float32 and array.flags.c_contiguous and array.flags.aligned:
        return array
    with np.errstate(over="ignore"):
        return array.astype(np.float32, order="C")


def exceeds_float64(values: Array) -> Array:
    """Return where values are so large that float64 may merge neighbouring integers."""
    return np.asarray((values >= FLOAT64_INTEGERS) | (values <= -FLOAT64_INTEGERS))


def require(condition: Array, values: Array, message: str, shard: Shard | None = None) -> None:
    """Raise, showing the first offending row, unless a condition holds for all of `values`."""
    if not condition.all():
        position = tuple(np.argwhere(~condition)[0])
        row = position[0] if shard is None else shard.numbers()[position[0]]
        raise DataError(f"{message}, but row {row} has {values[position]}.")
