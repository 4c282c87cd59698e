"""The functions that a formula's source calls: compiled for scalars, and for NumPy's arrays."""

import math
from typing import Any

import numpy as np

from graftboost.core.compute.exponential import exp
from graftboost.core.compute.jit import inlined
from graftboost.objectives import maths

_LEAST_NORMAL = 2.3e-308
# The gamma functions' asymptotic series are used this far above the argument.
_SHIFT = 10


@inlined
def log(value: float) -> float:
    """Return the logarithm of any float64: NaN below zero, and -inf at zero."""
    result = maths.log(value) if value < math.inf else value
    result = -math.inf if value < _LEAST_NORMAL else result
    return math.nan if value < 0.0 else result


@inlined
def power(base: float, exponent: float) -> float:
    size = exp(exponent * log(abs(base)))
    size = (0.0 if exponent > 0.0 else math.inf) if base == 0.0 else size
    parity = exponent - 2.0 * np.floor(0.5 * exponent)
    if_negative = size if parity == 0.0 else -size if parity == 1.0 else math.nan
    return 1.0 if exponent == 0.0 else if_negative if base < 0.0 else size


@inlined
def sigmoid(value: float) -> float:
    """The compiler shares the exponential and the division with sigmoid(-value)."""
    small = exp(-abs(value))
    large = 1.0 / (1.0 + small)
    return large if value > 0.0 else small * large


@inlined
def sign(value: float) -> float:
    return 1.0 if value > 0.0 else -1.0 if value < 0.0 else value


@inlined
def maximum(first: float, second: float) -> float:
    return first if (first > second) | (first != first) else second


@inlined
def where(condition: bool, if_true: float, if_false: float) -> float:
    return if_true if condition else if_false


@inlined
def digamma(value: float) -> float:
    below = 0.0
    for step in range(_SHIFT):
        below += 1.0 / (value + step)
    inverse = 1.0 / (value + _SHIFT)
    square = inverse * inverse
    series = square * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square / 240)))
    return log(value + _SHIFT) - 0.5 * inverse - series - below if value > 0.0 else math.nan


@inlined
def trigamma(value: float) -> float:
    below = 0.0
    for step in range(_SHIFT):
        below += 1.0 / ((value + step) * (value + step))
    inverse = 1.0 / (value + _SHIFT)
    square = inverse * inverse
    series = square * (1 / 6 - square * (1 / 30 - square * (1 / 42 - square / 30)))
    return inverse * (1.0 + 0.5 * inverse + series) + below if value > 0.0 else math.nan


COMPILED: dict[str, Any] = {
    **{own.__name__: own for own in (exp, log, power, sigmoid, sign, maximum, where)},
    **{own.__name__: own for own in (maths.softplus, digamma, trigamma)},
    **{name: getattr(math, name) for name in ("sqrt", "sin", "cos", "atan", "erf", "erfc")},
    "absolute": abs,
    "loggamma": math.lgamma,
}

_IN_NUMPY = ("exp", "log", "sqrt", "power", "absolute", "sign", "maximum", "where", "sin", "cos")
FOR_ARRAYS: dict[str, Any] = {
    **{name: getattr(np, name) for name in (*_IN_NUMPY, "atan")},
    **{name: np.vectorize(COMPILED[name], [float]) for name in ("erf", "erfc", "loggamma")},
    "sigmoid": lambda value: 1 / (1 + np.exp(-value)),
    "softplus": lambda value: np.logaddexp(0, value),
}
