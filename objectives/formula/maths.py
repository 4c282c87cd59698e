"""The functions that a formula's source calls: compiled for scalars, and for NumPy's arrays."""

import math
from typing import Any

import numpy as np

from graftboost import kernels
from graftboost.kernels import exp, expm1, inlined, softplus

_LEAST_NORMAL = 2.3e-308
# The gamma functions' asymptotic series are used this far above the argument.
_SHIFT = 10
# From here on a normal tail nears underflow, and its asymptotic series has 11 digits.
_FAR_TAIL = 20.0
_ROOT_PI = math.sqrt(math.pi)
# In multiples of a typical row's information
_MOST_INFORMATION, _MOST_CURVATURE = 1e3, 1e6


@inlined
def log(value: float) -> float:
    """Return the logarithm of any float64: NaN below zero, and -inf at zero."""
    result = kernels.log(value) if value < math.inf else value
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


@inlined
def tail(x: float) -> float:
    """Return the mass above x of a normal distribution of variance 1/2."""
    return 0.5 * math.erfc(x)


@inlined
def _tail_shortfall(x: float) -> float:
    """Return the share by which a far tail is less than exp(-x²) / (2x √π)."""
    small = 0.5 / (x * x)
    return small * (1.0 - 3.0 * small * (1.0 - 5.0 * small * (1.0 - 7.0 * small)))


@inlined
def log_tail(x: float) -> float:
    if x < _FAR_TAIL:
        return log(tail(x))
    return log((1.0 - _tail_shortfall(x)) / (2.0 * _ROOT_PI * x)) - x * x


@inlined
def hazard(x: float) -> float:
    """Return the density at x, divided by the tail."""
    if x < _FAR_TAIL:
        return exp(-x * x) / (_ROOT_PI * tail(x))
    return 2.0 * x / (1.0 - _tail_shortfall(x))


@inlined
def log_hazard_slope(x: float) -> float:
    return hazard(x) - 2.0 * x if x < _FAR_TAIL else hazard(x) * _tail_shortfall(x)


@inlined
def exponent_in_use(factor: float, exponent: float) -> float:
    """Return the exponent of a term `factor * exp(exponent)`, or -inf if the term is zero."""
    return exponent if factor != 0.0 else -math.inf


@inlined
def exp_below(exponent: float, largest: float) -> float:
    """Return exp(exponent - largest), at most 1, so that a term whose factor is zero stays zero."""
    return exp(min(exponent - largest, 0.0))


@inlined
def scoring_step(
    gradient: float,
    hessian: float,
    fisher: float,
    margin: float,
    factor: float,
    rate: float,
    longest: float,
    low: float,
    high: float,
) -> tuple[float, float]:
    """Return the gradient and hessian on which trees are grown for Fisher scoring.

    The Fisher information is always positive, and the hessian is large where a step by the
    information alone would overshoot, so their mean is used. No step is beyond `longest`, or leads
    further outside `low` and `high`. Both results are scaled by `factor`, or by less for a row with
    so much information that it would outweigh all others. `rate` shortens the step.
    """
    curvature = maximum(0.5 * (fisher + maximum(hessian, 0.0)), abs(gradient) / longest)
    is_blocked = margin <= low if gradient > 0.0 else margin >= high
    excess = factor * maximum(fisher / _MOST_INFORMATION, curvature / _MOST_CURVATURE)
    scale = factor / maximum(excess, 1.0)
    return 0.0 if is_blocked else rate * scale * gradient, scale * curvature


# All that a formula's source may call. It uses nothing else but arithmetic and comparisons.
COMPILED: dict[str, Any] = {
    **{own.__name__: own for own in (exp, expm1, log, power, sigmoid, softplus, sign, maximum)},
    **{own.__name__: own for own in (where, digamma, trigamma, exponent_in_use, exp_below)},
    **{own.__name__: own for own in (tail, log_tail, hazard, log_hazard_slope, scoring_step)},
    **{name: getattr(math, name) for name in ("sqrt", "sin", "cos", "atan")},
    "absolute": abs,
    "loggamma": math.lgamma,
}

_IN_NUMPY = ("exp", "expm1", "log", "sqrt", "power", "absolute", "sign", "maximum", "where")
FOR_ARRAYS: dict[str, Any] = {
    **{name: np.vectorize(function, [float]) for name, function in COMPILED.items()},
    **{name: getattr(np, name) for name in (*_IN_NUMPY, "sin", "cos", "atan")},
    "tail": np.vectorize(lambda x: 0.5 * math.erfc(x), [float]),
    "sigmoid": lambda value: 1 / (1 + np.exp(-value)),
    "softplus": lambda value: np.logaddexp(0, value),
}
