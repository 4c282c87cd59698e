"""The array type of annotations, and read-only views."""

from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]


def read_only(array: Array) -> Array:
    """Return a view of `array` that cannot be written through.

    numba compiles a kernel again for each mix of writable and read-only arguments, so an input
    that may be either is always passed through here.
    """
    view = array.view()
    view.setflags(write=False)
    return view


def as_floats(values: Array) -> Array:
    """Return `values` in C order for a kernel: float32 if they are that already, else float64."""
    values = np.asarray(values)
    return np.ascontiguousarray(values, np.float32 if values.dtype == np.float32 else np.float64)
