"""The exponential, the logarithm and their relatives, from +, -, * and / alone.

The system's own cannot be vectorised, and differ in the last digit between systems, which would
make the model depend on the machine.
"""

import math

from graftboost.core.compute.intrinsics import bits_of_float64, float64_of_bits
from graftboost.core.compute.jit import inlined

# Adding this to a float64 rounds it to an integer, which is left in the sum's lowest bits.
ROUNDER = 1.5 * 2.0**52

_LOG_2 = 0.6931471805599453
_TAYLOR = tuple(1.0 / math.factorial(order) for order in range(10))
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD
_ODD_RECIPROCALS = tuple(1.0 / order for order in range(19, 0, -2))


@inlined
def exp(power: float) -> float:
    """Return e to a `power`, which is clamped to ±700, with a relative error below 1e-10."""
    power = -700.0 if power < -700.0 else power
    power = 700.0 if power > 700.0 else power
    rounded = power * (1.0 / _LOG_2) + ROUNDER
    rest = power - (rounded - ROUNDER) * _LOG_2
    square = rest * rest
    # A Taylor series, with even and odd terms summed apart so that the core overlaps the two.
    even = (((_TAYLOR[8] * square + _TAYLOR[6]) * square + _TAYLOR[4]) * square + 0.5) * square
    odd = ((_TAYLOR[9] * square + _TAYLOR[7]) * square + _TAYLOR[5]) * square + _TAYLOR[3]
    series = 1.0 + (even + (odd * square + 1.0) * rest)
    return float(series * float64_of_bits((bits_of_float64(rounded) + 1023) << 52))


@inlined
def sigmoid(margin: float) -> float:
    """Return the probability that a `margin` of log-odds stands for."""
    return 1.0 / (1.0 + exp(-margin))


@inlined
def _twice_artanh(ratio: float) -> float:
    """Return log((1 + ratio) / (1 - ratio)), for ratios within ±0.18."""
    series = 0.0
    for coefficient in _ODD_RECIPROCALS:
        series = series * (ratio * ratio) + coefficient
    return 2.0 * ratio * series


@inlined
def log(value: float) -> float:
    """Return the natural logarithm of a finite float64 `value` above 1e-307."""
    bits = bits_of_float64(value)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> 52
    mantissa = float64_of_bits(bits - (exponent << 52))
    return float(exponent * _LOG_2 + _twice_artanh((mantissa - 1.0) / (mantissa + 1.0)))


@inlined
def expm1(power: float) -> float:
    """Return exp(`power`) - 1, which keeps its digits near zero."""
    return power * (1.0 + 0.5 * power) if abs(power) < 1e-5 else exp(power) - 1.0


@inlined
def tanh(value: float) -> float:
    """Return the hyperbolic tangent of a `value`."""
    growth = expm1(2.0 * value)
    return growth / (growth + 2.0)


@inlined
def softplus(value: float) -> float:
    """Return log(1 + exp(`value`))."""
    small = exp(-abs(value))
    rest = _twice_artanh(small / (2.0 + small)) if small < 0.4 else log(1.0 + small)
    return max(value, 0.0) + rest
