"""The accelerated failure time model: log(time) = margin + scale * noise."""

import math

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.base.parameters import parameter
from graftboost.core.compute.jit import inlined, kernel
from graftboost.core.compute.pool import map_ranges
from graftboost.core.contracts.objective import DirectObjective, StepLimits, sound_intercept
from graftboost.core.contracts.placement import device_ready, shardwise
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.data.numbers import require
from graftboost.core.data.targets import Targets
from graftboost.objectives.distributions import NAMES, density_derivatives, tail
from graftboost.objectives.elementwise import (
    ROWS_PER_THREAD,
    column_of,
    require_one_column,
    weights_of,
)
from graftboost.objectives.log_link import LogLink
from graftboost.objectives.maths import expm1, log

_LARGEST_DERIVATIVE = 15.0
_LEAST_HESSIAN = 1e-16
_XGBOOSTS_FIRST_TIME = 0.5
# A narrower interval counts as its midpoint: its mass is a difference that would lose its digits.
_LEAST_WIDTH = 1e-4
# A tail that is smaller than another by this logarithm vanishes beside it.
_NEGLIGIBLE = 50.0


@attrs.frozen(kw_only=True)
class AcceleratedFailureTime(LogLink, DirectObjective):
    """The likelihood of times known to lie between two bounds; predicts the time."""

    aft_loss_distribution: str = parameter(
        "normal", "The distribution of the noise in the log of the time.", choices=NAMES
    )
    aft_loss_distribution_scale: float = parameter(1.0, "The scale of that noise.", above=0)

    default_metric = "aft-nloglik"

    def check_targets(self, targets: Targets) -> None:
        if targets.optional_label is not None:
            require_one_column(targets)
        lower, upper = targets.bounds()
        require((lower >= 0) | np.isinf(lower), lower, "label_lower_bound must be 0 or more")
        require(upper > 0, upper, "label_upper_bound must be above 0")

    @shardwise
    def num_outputs(self, targets: Targets) -> int:
        return 1

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        return sound_intercept(self, targets, self.link(np.array([_XGBOOSTS_FIRST_TIME])))

    @shardwise
    def step_limits(self, targets: Targets) -> StepLimits:
        limits, scale = super().step_limits(targets), min(1.0, self.aft_loss_distribution_scale)
        return StepLimits(trusted=limits.trusted * scale, longest=limits.longest)

    @shardwise
    @device_ready
    def write_gradients(
        self, margin: Array, targets: Targets, pairs: Array, context: Context
    ) -> None:
        (lower, upper), weight = targets.bounds(), weights_of(targets)
        noise = NAMES.index(self.aft_loss_distribution), float(self.aft_loss_distribution_scale)
        if isinstance(margin, DeviceArray):
            from graftboost.objectives import device_loops

            device_loops.write_bounded(_aft_gradients, margin, targets, *noise, pairs)
            return

        def write(start: int, stop: int) -> None:
            _aft_gradients(
                column_of(margin[start:stop], 0),
                lower[start:stop],
                upper[start:stop],
                weight[start:stop],
                *noise,
                pairs[0, start:stop],
            )

        map_ranges(context.threads, write, len(margin), ROWS_PER_THREAD // 8, largest=1 << 20)


@inlined
def _interval_derivatives(distribution: int, low: float, high: float) -> tuple[float, float]:
    """Return the derivatives of -log(mass from low to high) by a shift of both ends."""
    if high - low < _LEAST_WIDTH:
        return density_derivatives(distribution, 0.5 * (low + high))
    if low == -math.inf and high == math.inf:
        return 0.0, 0.0
    # The mass is one tail less another. On the interval's own side, those are the small ones.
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
    pairs: Array,
) -> None:
    """`margin` and the bounds are (rows,), and `pairs` (rows, 2)."""
    for row in range(len(margin)):
        low, high = -math.inf, math.inf
        if lower[row] > 0:
            low = (log(np.float64(lower[row])) - margin[row]) / noise_scale
        if upper[row] == lower[row]:
            high = low
        elif upper[row] < math.inf:
            high = (log(np.float64(upper[row])) - margin[row]) / noise_scale
        slope, curvature = _interval_derivatives(distribution, low, high)
        gradient, hessian = -slope / noise_scale, curvature / (noise_scale * noise_scale)
        scale = weight[row] if len(weight) else 1.0
        pairs[row, 0] = min(max(gradient, -_LARGEST_DERIVATIVE), _LARGEST_DERIVATIVE) * scale
        pairs[row, 1] = min(max(hessian, _LEAST_HESSIAN), _LARGEST_DERIVATIVE) * scale
