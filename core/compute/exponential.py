"""An exponential made of additions and multiplications alone.

The system's `exp` cannot be vectorised, and differs in the last digit between systems, which would
make the model depend on the machine.
"""

import math

from graftboost.core.compute.intrinsics import bits_of_float64, float64_of_bits
from graftboost.core.compute.jit import inlined

# Adding this to a float64 rounds it to an integer, which is left in the sum's lowest bits.
ROUNDER = 1.5 * 2.0**52

_LOG_2 = 0.6931471805599453
_TAYLOR = tuple(1.0 / math.factorial(order) for order in range(10))


@inlined
def exp(power: float) -> float:
    """Return e to a power, which is clamped to ±700, with a relative error below 1e-10."""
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
    return 1.0 / (1.0 + exp(-margin))
