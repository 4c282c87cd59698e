"""Losses for real-valued labels."""

from collections.abc import Sequence

import attrs
import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.cluster.gathering import shardwise
from graftboost.core.context import Context
from graftboost.core.data.targets import Targets
from graftboost.core.parameters import parameter
from graftboost.objectives.elementwise import Constants, ElementwiseObjective, over_rows
from graftboost.objectives.maths import log
from graftboost.objectives.memory import once_per_targets

_LEAST_HESSIAN = 1e-6
_LEAST_MARGIN = float(np.float32(-1 + 1e-6))
# From here on, a leaf of XGBoost's needs thousands of rows to reach a min_child_weight of 1.
_LARGE_LEVEL = 50.0


def _squared_error(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    scale = constants[0] if label == 1.0 else 1.0
    return (margin - label) * scale, scale


@attrs.frozen(kw_only=True)
class SquaredError(ElementwiseObjective):
    """Half the squared error; predicts the mean."""

    scale_pos_weight: float = parameter(1.0, "Extra weight of rows whose label is 1.", at_least=0)

    default_metric = "rmse"
    loop = over_rows(_squared_error)

    def constants(self) -> Constants:
        return (self.scale_pos_weight,)

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        if self.scale_pos_weight == 1:
            return targets.mean(targets.label)
        return super().intercept(targets)


@once_per_targets
def _levels(targets: Targets) -> Array:
    """Return the geometric mean of 1 + label for each column."""
    return np.exp(targets.mean(np.log1p(targets.label.reshape(targets.num_rows, -1), dtype="f8")))


def _squared_log_error(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    (level,) = constants
    if level > _LARGE_LEVEL:
        # Below a margin of 0 the logarithm gives way to its tangent, which stays finite.
        shifted = max(1.0 + margin, 1.0)
        error = log(shifted / (1.0 + label)) + min(margin, 0.0)
        rate = level / shifted
        return error * level * rate, (1.0 + abs(error)) * rate * rate
    shifted = 1.0 + max(margin, _LEAST_MARGIN)
    error = log(shifted / (1.0 + label))
    return error / shifted, max((1.0 - error) / (shifted * shifted), _LEAST_HESSIAN)


@attrs.frozen
class SquaredLogError(ElementwiseObjective):
    """Half the squared difference of log(1 + prediction) and log(1 + label).

    Its hessian falls with the square of the prediction, which stops all learning on large labels.
    For those, training starts at their level, scales both derivatives by its square, and takes a
    hessian under which no row's step reaches a prediction of -1.
    """

    default_metric = "rmsle"
    loop = over_rows(_squared_log_error)

    def constants_by_output(
        self, margin: Array, targets: Targets, context: Context
    ) -> Sequence[Constants]:
        return [(level,) for level in _levels(targets)]

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        levels = _levels(targets)
        return np.where(levels > _LARGE_LEVEL, levels - 1, super().intercept(targets))

    def check_targets(self, targets: Targets) -> None:
        targets.require_labels(targets.label > -1, "above -1")
