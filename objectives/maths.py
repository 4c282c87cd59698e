"""Elementary functions from +, -, * and / alone, so that every machine gives the same bits."""

from graftboost.core.compute.exponential import exp
from graftboost.core.compute.intrinsics import bits_of_float64, float64_of_bits
from graftboost.core.compute.jit import inlined

_LOG_2 = 0.6931471805599453
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD
_ODD_RECIPROCALS = tuple(1.0 / order for order in range(19, 0, -2))

# (z + 4) times Mills' ratio, interpolated at the Chebyshev points of (z - 4) / (z + 4). The
# highest power comes first.
_MILLS = (
    3.296881914138794e-08,
    -5.6787393987178804e-08,
    -3.7231366150081185e-07,
    4.068904672749339e-07,
    2.5336950784549123e-06,
    -1.2886786862509325e-06,
    -1.4817554620094597e-05,
    1.603534610694624e-06,
    8.808421007415743e-05,
    -4.701928287431656e-06,
    -0.0005792661980933644,
    0.0003342234238090213,
    0.004087855206365986,
    -0.008722292072108928,
    -0.018900450825630702,
    0.15139176206507166,
    -0.46754096299934644,
    0.9704095548750423,
    -1.5237709108199797,
    1.8932190633084478,
)


@inlined
def _twice_artanh(ratio: float) -> float:
    """Return log((1 + ratio) / (1 - ratio)), for ratios within ±0.18."""
    series = 0.0
    for coefficient in _ODD_RECIPROCALS:
        series = series * (ratio * ratio) + coefficient
    return 2.0 * ratio * series


@inlined
def log(value: float) -> float:
    """Return the natural logarithm of a finite float64 above 1e-307."""
    bits = bits_of_float64(value)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> 52
    mantissa = float64_of_bits(bits - (exponent << 52))
    return float(exponent * _LOG_2 + _twice_artanh((mantissa - 1.0) / (mantissa + 1.0)))


@inlined
def expm1(power: float) -> float:
    """Return exp(power) - 1, which keeps its digits near zero."""
    return power * (1.0 + 0.5 * power) if abs(power) < 1e-5 else exp(power) - 1.0


@inlined
def tanh(value: float) -> float:
    growth = expm1(2.0 * value)
    return growth / (growth + 2.0)


@inlined
def softplus(value: float) -> float:
    """Return log(1 + exp(value))."""
    small = exp(-abs(value))
    rest = _twice_artanh(small / (2.0 + small)) if small < 0.4 else log(1.0 + small)
    return max(value, 0.0) + rest


@inlined
def mills_ratio(z: float) -> float:
    """Return the standard normal's mass above a finite z >= 0, divided by its density there."""
    position = (z - 4.0) / (z + 4.0)
    series = 0.0
    for coefficient in _MILLS:
        series = series * position + coefficient
    return series / (z + 4.0)
