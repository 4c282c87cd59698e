"""Losses for real-valued labels."""

import attrs
import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.cluster.gathering import shardwise
from graftboost.core.data.targets import Targets
from graftboost.core.parameters import parameter
from graftboost.objectives.elementwise import Constants, ElementwiseObjective, over_rows
from graftboost.objectives.maths import log

_LEAST_HESSIAN = 1e-6
_LEAST_MARGIN = float(np.float32(-1 + 1e-6))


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


def _squared_log_error(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    shifted = 1.0 + max(margin, _LEAST_MARGIN)
    error = log(shifted / (1.0 + label))
    return error / shifted, max((1.0 - error) / (shifted * shifted), _LEAST_HESSIAN)


@attrs.frozen
class SquaredLogError(ElementwiseObjective):
    """Half the squared difference of log(1 + prediction) and log(1 + label)."""

    default_metric = "rmsle"
    loop = over_rows(_squared_log_error)

    def check_targets(self, targets: Targets) -> None:
        targets.require_labels(targets.label > -1, "above -1")
