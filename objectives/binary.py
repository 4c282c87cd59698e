"""Losses for two classes."""

import attrs
import numpy as np

from graftboost import Objective, StepLimits, Targets, parameter, shardwise
from graftboost.extend import Array, ElementwiseObjective
from graftboost.kernels import Constants, inlined, sigmoid

# For margins that are log-odds. A rare class needs long steps, so there is no longest one.
LIMITS_OF_LOG_ODDS = StepLimits(trusted=8.0)

_LEAST_HESSIAN = 1e-16
_LEAST_PROBABILITY = 1e-6
_LEAST_FLOAT32 = float(np.finfo(np.float32).tiny)


@inlined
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
    derivatives = staticmethod(_logistic)

    def constants(self) -> Constants:
        return (self.scale_pos_weight,)

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        targets.require_labels((targets.label >= 0) & (targets.label <= 1), "from 0 to 1")

    @shardwise
    def step_limits(self, targets: Targets) -> StepLimits:
        return LIMITS_OF_LOG_ODDS

    @shardwise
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


@attrs.frozen(kw_only=True)
class LogisticRegression(Logistic):
    """The loss of `binary:logistic`, for labels that are shares; scored by `rmse`."""

    default_metric = "rmse"


@attrs.frozen(kw_only=True)
class LogitRaw(Logistic):
    """The loss of `binary:logistic`; predicts the margin, while metrics score the probability."""

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        return Objective.intercept(self, targets)

    @shardwise
    def guess_intercept(self, targets: Targets) -> Array:
        """XGBoost uses the mean label as the margin. That is far off where a class is very rare."""
        if self.scale_pos_weight == 1:
            return targets.mean(targets.label)
        return super().guess_intercept(targets)

    def link(self, value: Array) -> Array:
        return value

    def inverse_link(self, margin: Array) -> Array:
        # In float32, all margins above 17 would tie.
        return super().inverse_link(margin.astype(np.float64))

    def predict(self, margin: Array) -> Array:
        return margin


@inlined
def _hinge(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    sign = 2.0 * label - 1.0
    return (-sign, 1.0) if margin * sign < 1.0 else (0.0, _LEAST_FLOAT32)


@attrs.frozen
class Hinge(ElementwiseObjective):
    """Hinge loss for labels 0 and 1; predicts the class."""

    default_metric = "error"
    derivatives = staticmethod(_hinge)

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        targets.require_labels((targets.label == 0) | (targets.label == 1), "0 or 1")

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        return self.inverse_link(super().intercept(targets))

    def inverse_link(self, margin: Array) -> Array:
        return np.asarray(margin > 0, np.float32)
