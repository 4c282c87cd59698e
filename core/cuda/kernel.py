"""Declaring kernels, and flattening their arguments for the compiler and the driver.

A kernel is a plain function. It may call plain functions, those of `primitives`, and any of the
CPU's subroutines. It must work for any number of blocks and threads, since the simulator has few.
Arguments are DeviceArrays, integers, floats, None, and tuples of those.
"""

import struct
from collections.abc import Callable
from typing import Any

import attrs

from graftboost.core.cuda.array import DeviceArray


@attrs.frozen(eq=False)
class Kernel:
    function: Callable[..., None]
    threads: int  # Per block


def device_kernel(threads: int) -> Callable[[Callable[..., None]], Kernel]:
    """Declare a function as a kernel whose blocks have that many `threads`."""
    return lambda function: Kernel(function, threads)


def map_leaves(convert: Callable[[Any], Any], value: Any) -> Any:
    """Apply `convert` to each leaf of nested tuples or named tuples, keeping their structure."""
    if not isinstance(value, tuple):
        return convert(value)
    return getattr(value, "_make", tuple)(map_leaves(convert, item) for item in value)


def flatten(value: Any, words: list[int]) -> Any:
    """Append an argument's 64-bit kernel parameters to `words`, and return its kind.

    The kind of a tuple is its class and its items' kinds; that of an array is its class, dtype,
    dimensions and contiguity; that of anything else is its class.
    """
    if isinstance(value, DeviceArray):
        words += value.words
        return DeviceArray, value.dtype, value.ndim, value.is_contiguous
    if isinstance(value, tuple):
        return type(value), *[flatten(item, words) for item in value]
    if isinstance(value, float):
        words += struct.unpack("q", struct.pack("d", value))
        return float
    words.append(0 if value is None else value.__index__())
    return type(None) if value is None else int
