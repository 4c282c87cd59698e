"""The noise of an accelerated failure time model: standard normal, logistic or extreme-value.

They use logarithms and ratios, which stay accurate in the tails, where probabilities underflow.
"""

from graftboost.core.compute.exponential import exp, sigmoid
from graftboost.core.compute.jit import inlined, subroutine
from graftboost.objectives.maths import expm1, log, mills_ratio, softplus, tanh

NAMES = ("normal", "logistic", "extreme")

_NORMAL, _LOGISTIC = NAMES.index("normal"), NAMES.index("logistic")
_NORMAL_PEAK = 0.3989422804014327
# From here on the normal tail's curvature is 1 to eight digits, and computing it would cancel.
_FAR_OUT = 1e4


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
