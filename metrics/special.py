"""Special functions that NumPy lacks, over arrays."""

import math
from collections.abc import Callable

import numpy as np

from graftboost.extend import Array
from graftboost.kernels import kernel, read_only


def log_gamma(values: Array) -> Array:
    return _apply(_log_gamma, values)


def erfc(values: Array) -> Array:
    return _apply(_erfc, values)


def _apply(loop: Callable[[Array, Array], None], values: Array) -> Array:
    results = np.empty(values.shape)
    loop(read_only(np.ascontiguousarray(values, np.float64).ravel()), results.ravel())
    return results


@kernel
def _log_gamma(values: Array, results: Array) -> None:
    for index in range(len(values)):
        results[index] = math.lgamma(values[index])


@kernel
def _erfc(values: Array, results: Array) -> None:
    for index in range(len(values)):
        results[index] = math.erfc(values[index])
