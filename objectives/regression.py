"""Losses for real-valued labels."""

from collections.abc import Sequence

import attrs
import numpy as np

from graftboost import StepLimits, Targets, parameter, shardwise
from graftboost.extend import Array, ElementwiseObjective, GradientRequest
from graftboost.kernels import Constants, device_ready, inlined, log

_LEAST_HESSIAN = 1e-6
_FLOOR = 0.01  # As a share of the distance from -1 to the label, or to 0 if that is nearer
# Above this label size, XGBoost needs thousands of rows in a leaf to reach min_child_weight=1.
_LARGE_LEVEL = 50.0


@inlined
def _squared_error(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    scale = constants[0] if label == 1.0 else 1.0
    return (margin - label) * scale, scale


@attrs.frozen(kw_only=True)
class SquaredError(ElementwiseObjective):
    """Half the squared error; predicts the mean."""

    scale_pos_weight: float = parameter(1.0, "Extra weight of rows whose label is 1.", at_least=0)

    default_metric = "rmse"
    derivatives = staticmethod(_squared_error)

    def constants(self) -> Constants:
        return (self.scale_pos_weight,)

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        if self.scale_pos_weight == 1:
            return targets.mean(targets.label)
        return super().intercept(targets)


def _levels(targets: Targets) -> tuple[Array, Array]:
    """Return each column's geometric mean of 1 + label, and the scale for its derivatives.

    The scale is that mean too, unless the labels are so widely spread that many lie far above it.
    """

    def build() -> tuple[Array, Array]:
        logs = np.log1p(targets.label.reshape(targets.num_rows, -1), dtype=np.float64)
        mean = targets.mean(logs)
        deviation = np.sqrt(targets.mean(np.square(logs - mean)))
        return np.exp(mean), np.exp(mean + 2 * np.maximum(deviation - 1, 0))

    return targets.derived(_levels, None, build)


def _limits(targets: Targets) -> StepLimits:
    """Trust a step of half the way to -1: from the lowest label, or the mean of large labels.

    The hessians of large labels keep each row's step short already.
    """

    def build() -> StepLimits:
        (levels, label_scales), (lowest, _) = _levels(targets), targets.label_range()
        is_large = label_scales > _LARGE_LEVEL
        trusted = np.where(is_large, levels, 1 + lowest) / 2
        return StepLimits(trusted=trusted, short=np.where(is_large, np.inf, levels / 2))

    return targets.derived(_limits, None, build)


@inlined
def _squared_log_error(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    (label_scale,) = constants
    is_large = label_scale > _LARGE_LEVEL
    # Below a floor the loss goes on as a parabola, so that a row which strays there comes back.
    shifted = max(1.0 + margin, min(1.0, 1.0 + label) * _FLOOR)
    error, square = log(shifted / (1.0 + label)), shifted * shifted
    hessian = (1.0 + abs(error)) / square if is_large else max((1 - error) / square, _LEAST_HESSIAN)
    gradient = error / shifted + hessian * (1.0 + margin - shifted)
    scale = label_scale * label_scale if is_large else 1.0
    return gradient * scale, hessian * scale


@attrs.frozen
class SquaredLogError(ElementwiseObjective):
    """Half the squared difference of log(1 + prediction) and log(1 + label).

    Its hessian falls with the square of the prediction, which stops all learning on large labels.
    For those, training starts at their level, scales both derivatives up to match, and takes a
    hessian under which no row's step reaches a prediction of -1.

    Labels are large if their geometric mean is above 50, or they are spread far beyond 50. Close to
    -1 and below it, the loss goes on as a parabola, which pulls a stray prediction back.
    """

    default_metric = "rmsle"
    derivatives = staticmethod(_squared_log_error)
    has_fixed_constants = True

    @shardwise
    @device_ready
    def constants_by_output(self, request: GradientRequest) -> Sequence[Constants]:
        return [(label_scale,) for label_scale in _levels(request.targets)[1]]

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        levels, label_scales = _levels(targets)
        return np.where(label_scales > _LARGE_LEVEL, levels - 1, self.guess_intercept(targets))

    @shardwise
    def step_limits(self, targets: Targets) -> StepLimits:
        return _limits(targets)

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        targets.require_labels(targets.label > -1, "above -1")
