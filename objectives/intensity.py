"""Cross-entropy for events that had more or less time to happen."""

import attrs
import numpy as np

from graftboost import StepLimits, Targets, shardwise
from graftboost.extend import Array, CompiledObjective, GradientRequest, descend
from graftboost.kernels import device_ready, exp, expm1, kernel, run_by_rows, sigmoid, softplus
from graftboost.objectives.binary import LIMITS_OF_LOG_ODDS

_LEAST_HESSIAN = 1e-16
_LEAST_MARGIN = -200.0  # The derivatives are constant below it, and would become 0 / 0.
_LEAST_PROBABILITY = 1e-6


@attrs.frozen
class CrossEntropyLambda(CompiledObjective):
    """Log loss of the probability 1 - exp(-weight * intensity); predicts the intensity.

    The intensity is the softplus of the margin. A row's weight is its exposure, not a count.
    """

    default_metric = "xentlambda"

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        targets.require_one_column()
        targets.require_labels((targets.label >= 0) & (targets.label <= 1), "from 0 to 1")

    @shardwise
    def step_limits(self, targets: Targets) -> StepLimits:
        return LIMITS_OF_LOG_ODDS

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        """Return the best constant, for labels that are kept off 0 and 1 so that there is one."""
        label = np.clip(targets.label.astype(np.float64), 1e-12, 1 - _LEAST_PROBABILITY)
        rows = slice(None) if targets.weight is None else targets.weight > 0
        exposure = 1.0 if targets.weight is None else targets.weight[rows].astype(np.float64)

        def slope(log_intensity: Array) -> Array:
            slopes = np.zeros(targets.num_rows)
            slopes[rows] = 1 + label[rows] / np.expm1(-exposure * np.exp(log_intensity))
            return np.array([targets.mean(slopes)])

        with np.errstate(all="ignore"):
            return self.link(np.exp(descend(slope, np.ones(1), 1e-9, 200)))

    @shardwise
    @device_ready
    def write_pairs(self, request: GradientRequest) -> None:
        inputs = (request.targets.label, request.targets.weight)
        run_by_rows(_intensity_gradients, request, inputs, cost=8)

    def link(self, value: Array) -> Array:
        return np.asarray(value + np.log(-np.expm1(-value)))

    def inverse_link(self, margin: Array) -> Array:
        return np.asarray(np.logaddexp(0, margin))


@kernel
def _intensity_gradients(
    margin: Array, label: Array, weight: Array, start: int, stop: int, _: Array, pairs: Array
) -> None:
    for row in range(start, stop):
        own = max(np.float64(margin[row, 0]), _LEAST_MARGIN)
        exposure = np.float64(weight[row]) if len(weight) else 1.0
        gradient = hessian = 0.0
        if exposure > 0:
            events, rise = exposure * softplus(own), exposure * sigmoid(own)  # And its slope
            ratio = rise / -expm1(-events)
            gradient = rise - label[row] * ratio
            curvature = gradient * sigmoid(-own) + label[row] * exp(-events) * ratio * ratio
            hessian = max(curvature, _LEAST_HESSIAN * exposure)
        pairs[0, row, 0], pairs[0, row, 1] = gradient, hessian
