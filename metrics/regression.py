"""Metrics for real-valued labels."""

import math

import attrs
import numpy as np

from graftboost import MeanMetric, Targets, parameter, shardwise
from graftboost.extend import Array, warn

_LEAST_FOR_LOG = -1 + 1e-6


@attrs.frozen
class MeanSquaredError(MeanMetric):
    """The mean squared error."""

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        return np.square(prediction - targets.label)


@attrs.frozen
class RSquared(MeanSquaredError):
    """The share of the labels' variance that is explained. Label columns count alike."""

    higher_is_better = True

    @shardwise
    def evaluate(self, prediction: Array, targets: Targets) -> float:
        self.check_shapes(prediction, targets)
        error = targets.mean(self.losses(prediction.astype(np.float64), targets))
        label = targets.label.astype(np.float64)
        variance = targets.mean(np.square(label - targets.mean(label)))
        # Labels that are all the same score 1 if they are met, and else 0, as in scikit-learn.
        varies = variance > np.square(1e-14 * targets.mean(label))
        return float(np.where(varies, 1 - error / np.where(varies, variance, 1), error == 0).mean())


@attrs.frozen
class RootMeanSquaredError(MeanSquaredError):
    """The root of the mean squared error."""

    def finish(self, mean: float) -> float:
        return math.sqrt(mean)


@attrs.frozen
class RootMeanSquaredLogError(RootMeanSquaredError):
    """The root of the mean squared difference of log(1 + prediction) and log(1 + label).

    Predictions of -1 or less count as -0.999999, with a warning.
    """

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        targets.require_labels(targets.label > -1, "above -1")
        if (prediction <= -1).any():  # No error, as reg:squaredlogerror itself can stray there.
            warn(
                f"rmsle is undefined for predictions of -1 or less; they count as {_LEAST_FOR_LOG}."
            )
            prediction = np.maximum(prediction, _LEAST_FOR_LOG)
        return np.square(np.log1p(prediction) - np.log1p(targets.label, dtype=np.float64))


@attrs.frozen
class MeanAbsoluteError(MeanMetric):
    """The mean absolute error."""

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        return np.abs(prediction - targets.label)


@attrs.frozen(kw_only=True)
class MeanAbsolutePercentageError(MeanMetric):
    """The mean absolute error relative to the label, as a fraction."""

    mape_floor: float = parameter(
        0.0, "A label that is smaller in size counts as this large. LightGBM's is 1.", at_least=0
    )

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        sizes = np.maximum(np.abs(targets.label, dtype=np.float64), self.mape_floor)
        targets.require_labels(sizes != 0, "other than 0, unless mape_floor is set")
        return np.asarray(np.abs(prediction - targets.label) / sizes)


@attrs.frozen(kw_only=True)
class MeanPseudoHuberError(MeanMetric):
    """The mean pseudo-Huber loss."""

    huber_slope: float = parameter(
        1.0, "The size of error at which the loss turns from squared to absolute.", above=0
    )

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        square = np.square(prediction - targets.label)
        # slope² (root - 1), written so that nothing cancels.
        return np.asarray(square / (1 + np.sqrt(1 + square / self.huber_slope**2)))


@attrs.frozen(kw_only=True)
class MeanHuberError(MeanPseudoHuberError):
    """The mean Huber loss: half the squared error up to `huber_slope`, and a line beyond."""

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        error = np.abs(prediction - targets.label)
        clipped = np.minimum(error, self.huber_slope)
        return np.asarray(clipped * (error - clipped / 2))


@attrs.frozen(kw_only=True)
class MeanFairError(MeanMetric):
    """The mean of c |error| - c² log(1 + |error| / c), where c is `fair_c`."""

    fair_c: float = parameter(
        1.0, "The size of error at which the loss turns from squared to absolute.", above=0
    )

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        ratio = np.abs(prediction - targets.label) / self.fair_c
        return np.asarray(self.fair_c**2 * (ratio - np.log1p(ratio)))
