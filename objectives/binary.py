"""Losses for two classes."""

import attrs
import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.compute.exponential import sigmoid
from graftboost.core.data.targets import Targets
from graftboost.core.parameters import parameter
from graftboost.objectives.elementwise import Constants, ElementwiseObjective, over_rows

_LEAST_HESSIAN = 1e-16
_LEAST_PROBABILITY = 1e-6


def _logistic(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    scale = constants[0] if label == 1.0 else 1.0
    probability = sigmoid(margin)
    hessian = max(probability * (1.0 - probability), _LEAST_HESSIAN)
    return (probability - label) * scale, hessian * scale


@attrs.frozen(kw_only=True)
class Logistic(ElementwiseObjective):
    """Log loss for labels from 0 to 1; predicts the probability of 1."""

    scale_pos_weight: float = parameter(1.0, "Extra weight of rows whose label is 1.", at_least=0)

    default_metric = "logloss"
    loop = over_rows(_logistic)

    def constants(self) -> Constants:
        return (self.scale_pos_weight,)

    def check_targets(self, targets: Targets) -> None:
        targets.require_labels((targets.label >= 0) & (targets.label <= 1), "from 0 to 1")

    def intercept(self, targets: Targets) -> Array:
        if self.scale_pos_weight == 1:
            return self.link(targets.mean(targets.label))
        return super().intercept(targets)

    def link(self, value: Array) -> Array:
        clamped = np.clip(value, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        return np.where((value >= 0) & (value <= 1), np.log(clamped / (1 - clamped)), np.nan)

    def inverse_link(self, margin: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(1 / (1 + np.exp(-margin)))
