"""Losses for real-valued labels."""

import attrs

from graftboost.core.arrays import Array
from graftboost.core.data.targets import Targets
from graftboost.core.parameters import parameter
from graftboost.objectives.elementwise import Constants, ElementwiseObjective, over_rows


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

    def intercept(self, targets: Targets) -> Array:
        if self.scale_pos_weight == 1:
            return targets.mean(targets.label)
        return super().intercept(targets)
