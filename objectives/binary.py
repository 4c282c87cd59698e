"""Losses for two classes."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from graftboost import Objective, StepLimits, Targets, parameter, shardwise
from graftboost.extend import Array, ElementwiseObjective, GradientRequest
from graftboost.kernels import Constants, device_ready, inlined, sigmoid

# For margins that are log-odds. A rare class needs long steps, so there is no longest one.
LIMITS_OF_LOG_ODDS = StepLimits(trusted=8.0)

_LEAST_HESSIAN = 1e-16
_LEAST_PROBABILITY = 1e-6
_LEAST_FLOAT32 = float(np.finfo(np.float32).tiny)


@inlined
def logistic(margin: float, label: float, constants: Constants) -> tuple[float, float]:
    """The constants are the weights of a label of 1, and of any other."""
    scale = constants[0] if label == 1.0 else constants[1]
    probability = sigmoid(margin)
    hessian = max(probability * (1.0 - probability), _LEAST_HESSIAN)
    return (probability - label) * scale, hessian * scale


def balancing_weights(shares: Array) -> tuple[Array, Array]:
    """Return weights for labels 1 and 0 that raise the rarer to the other, from the shares of 1."""
    odds = np.divide(shares, 1 - shares, np.ones(len(shares)), where=(shares > 0) & (shares < 1))
    return np.maximum(1 / odds, 1), np.maximum(odds, 1)


def _shares(targets: Targets) -> Array:
    return targets.derived(_shares, None, lambda: np.atleast_1d(targets.mean(targets.label)))


def weighted_log_odds(shares: Array, positive: Array, negative: Array) -> Array:
    """Return the best constants, given the shares of label 1 and the weights of 1 and 0."""
    whole = positive * shares + negative * (1 - shares)
    return _log_odds(positive * shares / np.where(whole > 0, whole, 1))


def _log_odds(probability: Array) -> Array:
    clamped = np.clip(probability, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.asarray(np.log(clamped / (1 - clamped)))


def intercept_parameter() -> Any:
    return parameter(
        True, "Let `scale_pos_weight` and `is_unbalance` move the intercept. LightGBM does not."
    )


@attrs.frozen(kw_only=True)
class Logistic(ElementwiseObjective):
    """Log loss for labels from 0 to 1; predicts the probability of 1."""

    scale_pos_weight: float = parameter(1.0, "Extra weight of rows whose label is 1.", at_least=0)
    is_unbalance: bool = parameter(
        False, "Raise the weight of the rarer class to the other's, before `scale_pos_weight`."
    )
    weighted_intercept: bool = intercept_parameter()

    default_metric = "logloss"
    derivatives = staticmethod(logistic)
    has_fixed_constants = True

    def constants(self) -> Constants:
        return (self.scale_pos_weight, 1.0)

    @shardwise
    @device_ready
    def constants_by_output(self, request: GradientRequest) -> Sequence[Constants]:
        if not self.is_unbalance:
            return super().constants_by_output(request)
        positive, negative = balancing_weights(_shares(request.targets))
        return list(zip(self.scale_pos_weight * positive, negative, strict=True))

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        targets.require_labels((targets.label >= 0) & (targets.label <= 1), "from 0 to 1")
        if self.is_unbalance:
            is_class = (targets.label == 0) | (targets.label == 1)
            targets.require_labels(is_class, "0 or 1 under is_unbalance")

    @shardwise
    def step_limits(self, targets: Targets) -> StepLimits:
        return LIMITS_OF_LOG_ODDS

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        if not self.weighted_intercept or (self.scale_pos_weight == 1 and not self.is_unbalance):
            return self.link(targets.mean(targets.label))
        if self.is_unbalance:
            return self.guess_intercept(targets)
        return super().intercept(targets)

    @shardwise
    def guess_intercept(self, targets: Targets) -> Array:
        if not self.is_unbalance:
            return super().guess_intercept(targets)
        positive, negative = balancing_weights(_shares(targets))
        return weighted_log_odds(_shares(targets), self.scale_pos_weight * positive, negative)

    def link(self, value: Array) -> Array:
        return np.where((value >= 0) & (value <= 1), _log_odds(value), np.nan)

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
        if not self.weighted_intercept:
            return _log_odds(_shares(targets))
        if self.is_unbalance:
            return self.guess_intercept(targets)
        return Objective.intercept(self, targets)

    @shardwise
    def guess_intercept(self, targets: Targets) -> Array:
        """XGBoost uses the mean label as the margin. That is far off where a class is very rare."""
        if self.scale_pos_weight == 1 and not self.is_unbalance:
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
