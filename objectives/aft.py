"""The accelerated failure time model: log(time) = margin + scale * noise."""

import math

import attrs
import numpy as np

from graftboost import StepLimits, Targets, parameter, shardwise
from graftboost.extend import Array, CompiledObjective, GradientRequest
from graftboost.kernels import device_ready, expm1, inlined, kernel, log, run_by_rows
from graftboost.objectives.distributions import NAMES, density_derivatives, tail
from graftboost.objectives.log_link import LogLink

_LARGEST_DERIVATIVE = 15.0
_LEAST_HESSIAN = 1e-16
_XGBOOSTS_FIRST_TIME = 0.5
# A narrower interval is taken as its midpoint: subtracting its two tails would cancel all digits.
_LEAST_WIDTH = 1e-4
# The far tail is ignored if its log-probability is this much below the near tail's.
_NEGLIGIBLE = 50.0


@attrs.frozen(kw_only=True)
class AcceleratedFailureTime(LogLink, CompiledObjective):
    """The likelihood of times known to lie between two bounds; predicts the time."""

    aft_loss_distribution: str = parameter(
        "normal", "The distribution of the noise in the log of the time.", choices=NAMES
    )
    aft_loss_distribution_scale: float = parameter(1.0, "The scale of that noise.", above=0)

    default_metric = "aft-nloglik"

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        if targets.optional_label is not None:
            targets.require_one_column()
        lower, upper = targets.bounds()
        targets.require(
            (lower >= 0) | np.isinf(lower), lower, "label_lower_bound must be 0 or more"
        )
        targets.require(upper > 0, upper, "label_upper_bound must be above 0")

    @shardwise
    def num_outputs(self, targets: Targets) -> int:
        return 1

    @shardwise
    def guess_intercept(self, targets: Targets) -> Array:
        return self.link(np.array([_XGBOOSTS_FIRST_TIME]))

    @shardwise
    def step_limits(self, targets: Targets) -> StepLimits:
        limits, scale = super().step_limits(targets), min(1.0, self.aft_loss_distribution_scale)
        return StepLimits(trusted=limits.trusted * scale, longest=limits.longest)

    @shardwise
    @device_ready
    def write_pairs(self, request: GradientRequest) -> None:
        noise = NAMES.index(self.aft_loss_distribution), float(self.aft_loss_distribution_scale)
        inputs = (*request.targets.bounds(), request.targets.weight, *noise)
        run_by_rows(_aft_gradients, request, inputs, cost=8)


@inlined
def _interval_derivatives(distribution: int, low: float, high: float) -> tuple[float, float]:
    """Return the derivatives of -log(mass from low to high) by a shift of both ends."""
    if high - low < _LEAST_WIDTH:
        return density_derivatives(distribution, 0.5 * (low + high))
    if low == -math.inf and high == math.inf:
        return 0.0, 0.0
    # The mass is a difference of two tails. Mirror if need be, so that both are the small tails.
    is_mirrored = low + high < 0
    near, far = (-high, -low) if is_mirrored else (low, high)
    loss, slope, curvature = tail(distribution, near, is_mirrored)
    if far < math.inf:
        far_loss, far_slope, far_curvature = tail(distribution, far, is_mirrored)
        if 0 < far_loss - loss < _NEGLIGIBLE:
            odds, rise = 1.0 / expm1(far_loss - loss), far_slope - slope
            slope -= odds * rise
            curvature += odds * ((1.0 + odds) * rise * rise - (far_curvature - curvature))
    return -slope if is_mirrored else slope, curvature


@kernel
def _aft_gradients(
    margin: Array,
    lower: Array,
    upper: Array,
    weight: Array,
    distribution: int,
    noise_scale: float,
    start: int,
    stop: int,
    scratch: Array,
    pairs: Array,
) -> None:
    """`margin` is (rows, 1), the bounds (rows,), and `pairs` (1, rows, 2). `scratch` is unused."""
    for row in range(start, stop):
        low, high = -math.inf, math.inf
        if lower[row] > 0:
            low = (log(np.float64(lower[row])) - margin[row, 0]) / noise_scale
        if upper[row] == lower[row]:
            high = low
        elif upper[row] < math.inf:
            high = (log(np.float64(upper[row])) - margin[row, 0]) / noise_scale
        slope, curvature = _interval_derivatives(distribution, low, high)
        gradient, hessian = -slope / noise_scale, curvature / (noise_scale * noise_scale)
        scale = weight[row] if len(weight) else 1.0
        pairs[0, row, 0] = min(max(gradient, -_LARGEST_DERIVATIVE), _LARGEST_DERIVATIVE) * scale
        pairs[0, row, 1] = min(max(hessian, _LEAST_HESSIAN), _LARGEST_DERIVATIVE) * scale
