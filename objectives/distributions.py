"""The noise of an accelerated failure time model: standard normal, logistic or extreme-value.

They use logarithms and ratios, which stay accurate in the tails, where probabilities underflow.
"""

from graftboost.kernels import exp, expm1, inlined, log, sigmoid, softplus, subroutine, tanh

NAMES = ("normal", "logistic", "extreme")

_NORMAL, _LOGISTIC = NAMES.index("normal"), NAMES.index("logistic")
_NORMAL_PEAK = 0.3989422804014327
# From here on the normal tail's curvature is 1 to eight digits, and computing it would cancel.
_FAR_OUT = 1e4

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
def density_derivatives(distribution: int, z: float) -> tuple[float, float]:
    """Return the first and second derivatives of -log(density) by z."""
    if distribution == _NORMAL:
        return z, 1.0
    if distribution == _LOGISTIC:
        return tanh(0.5 * z), 2.0 * sigmoid(z) * sigmoid(-z)
    return expm1(z), exp(z)


@subroutine
def tail(distribution: int, z: float, is_mirrored: bool) -> tuple[float, float, float]:
    """Return -log(mass above z) and its two derivatives by z. Mirroring negates the noise."""
    if distribution == _NORMAL:
        return _normal_tail(z)
    if distribution == _LOGISTIC:
        rate = sigmoid(z)
        return softplus(z), rate, rate * sigmoid(-z)
    if not is_mirrored:
        power = exp(z)
        return power, power, power
    power = exp(-z)
    rate = power / expm1(power) if power < 700.0 else 0.0
    return z - log(-expm1(-power) / power), rate, rate * (rate + power - 1.0)


@inlined
def _normal_tail(z: float) -> tuple[float, float, float]:
    ratio = mills_ratio(abs(z))
    if z >= 0:
        loss, rate = 0.5 * z * z - log(_NORMAL_PEAK * ratio), 1.0 / ratio
    else:
        density = _NORMAL_PEAK * exp(-0.5 * z * z)
        mass = 1.0 - density * ratio
        loss, rate = -log(mass), density / mass
    return loss, rate, rate * (rate - z) if z < _FAR_OUT else 1.0


@inlined
def mills_ratio(z: float) -> float:
    """Return the standard normal's mass above a finite z >= 0, divided by its density there."""
    position = (z - 4.0) / (z + 4.0)
    series = 0.0
    for coefficient in _MILLS:
        series = series * position + coefficient
    return series / (z + 4.0)
