"""Metrics that score each row's predicted class or probabilities."""

import attrs
import numpy as np

from graftboost import DataError, MeanMetric, Targets, parameter
from graftboost.extend import Array

_LEAST_PROBABILITY = 1e-16


def binary_labels(targets: Targets) -> Array:
    """Return the labels, or raise unless each is a share of the positive class."""
    targets.require_labels((targets.label >= 0) & (targets.label <= 1), "from 0 to 1")
    return targets.label


def _require_probabilities(prediction: Array, targets: Targets) -> None:
    is_probability = (prediction >= 0) & (prediction <= 1)
    targets.require(
        is_probability, prediction, "The objective must predict probabilities, from 0 to 1"
    )


def _are_probabilities(prediction: Array, targets: Targets) -> bool:
    return not targets.shard.maximum(((prediction <= 0) | (prediction >= 1)).any())


def _negative_log(probability: Array) -> Array:
    return np.asarray(-np.log(np.maximum(probability, _LEAST_PROBABILITY)))


@attrs.frozen
class LogLoss(MeanMetric):
    """The negative log-likelihood of labels from 0 to 1."""

    def losses(self, prediction: Array, targets: Targets) -> Array:
        label = binary_labels(targets)
        _require_probabilities(prediction, targets)
        return np.asarray(
            label * _negative_log(prediction) + (1 - label) * _negative_log(1 - prediction)
        )


@attrs.frozen(kw_only=True)
class Error(MeanMetric):
    """The share of rows put in the wrong one of two classes. `error@t` sets the threshold."""

    error_threshold: float = parameter(0.5, "Predictions above this count as class 1.")

    suffix_parameter = "error_threshold"

    def losses(self, prediction: Array, targets: Targets) -> Array:
        label = binary_labels(targets)
        if self.error_threshold <= 0 and _are_probabilities(prediction, targets):
            raise DataError(
                f"The error threshold {self.error_threshold} puts every row in class 1. "
                "It applies to probabilities, not margins, even under binary:logitraw: "
                "for a margin of 0, use plain 'error'."
            )
        return np.where(prediction > np.float32(self.error_threshold), 1 - label, label)


class _MulticlassMetric(MeanMetric):
    def check_shapes(self, prediction: Array, targets: Targets) -> None:
        if prediction.ndim != 2:
            raise DataError("It needs a prediction for each class, as multi:softprob gives.")


@attrs.frozen
class MulticlassLogLoss(_MulticlassMetric):
    """The negative log-likelihood of class labels."""

    def losses(self, prediction: Array, targets: Targets) -> Array:
        classes = targets.classes(prediction.shape[1])
        _require_probabilities(prediction, targets)
        return _negative_log(prediction[np.arange(len(classes)), classes])


@attrs.frozen
class MulticlassError(_MulticlassMetric):
    """The share of rows whose most probable class is wrong."""

    def losses(self, prediction: Array, targets: Targets) -> Array:
        return np.asarray(prediction.argmax(axis=1) != targets.classes(prediction.shape[1]))
