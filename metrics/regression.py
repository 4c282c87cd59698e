"""Metrics for real-valued labels."""

import math

import attrs
import numpy as np

from graftboost import MeanMetric, Targets, parameter
from graftboost.extend import Array, warn

_LEAST_FOR_LOG = -1 + 1e-6


@attrs.frozen
class RootMeanSquaredError(MeanMetric):
    """The root of the mean squared error."""

    def losses(self, prediction: Array, targets: Targets) -> Array:
        return np.square(prediction - targets.label)

    def finish(self, mean: float) -> float:
        return math.sqrt(mean)


@attrs.frozen
class RootMeanSquaredLogError(RootMeanSquaredError):
    """The root of the mean squared difference of log(1 + prediction) and log(1 + label)."""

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

    def losses(self, prediction: Array, targets: Targets) -> Array:
        return np.abs(prediction - targets.label)


@attrs.frozen
class MeanAbsolutePercentageError(MeanMetric):
    """The mean absolute error relative to the label, as a fraction."""

    def losses(self, prediction: Array, targets: Targets) -> Array:
        targets.require_labels(targets.label != 0, "other than 0")
        return np.asarray(np.abs((prediction - targets.label) / targets.label))


@attrs.frozen(kw_only=True)
class MeanPseudoHuberError(MeanMetric):
    """The mean pseudo-Huber loss."""

    huber_slope: float = parameter(
        1.0, "The size of error at which the loss turns from squared to absolute.", above=0
    )

    def losses(self, prediction: Array, targets: Targets) -> Array:
        square = np.square(prediction - targets.label)
        # slope² (root - 1), written so that nothing cancels.
        return np.asarray(square / (1 + np.sqrt(1 + square / self.huber_slope**2)))
