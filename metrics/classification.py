"""Metrics that score each row's predicted class or probabilities."""

import attrs
import numpy as np

from graftboost import DataError, MeanMetric, Targets, parameter, shardwise
from graftboost.extend import Array
from graftboost.metrics.likelihood import positive_predictions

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

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        label = binary_labels(targets)
        _require_probabilities(prediction, targets)
        return np.asarray(
            label * _negative_log(prediction) + (1 - label) * _negative_log(1 - prediction)
        )


@attrs.frozen
class KullbackLeibler(LogLoss):
    """The log loss less its least possible value, for labels that are probabilities."""

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        least = super().losses(binary_labels(targets).astype(np.float64), targets)
        return np.asarray(super().losses(prediction, targets) - least)


@attrs.frozen
class IntensityLogLoss(LogLoss):
    """The log loss of 1 - exp(-weight * prediction). Weights are exposures, so rows count alike."""

    @shardwise
    def evaluate(self, prediction: Array, targets: Targets) -> float:
        targets.require_one_column()
        self.check_shapes(prediction, targets)
        exposure = np.ones(targets.num_rows) if targets.weight is None else targets.weight
        probability = -np.expm1(-exposure * positive_predictions(prediction, targets))
        return float(targets.shard.mean(self.losses(probability, targets), 1.0 * (exposure > 0)))


@attrs.frozen(kw_only=True)
class Error(MeanMetric):
    """The share of rows put in the wrong one of two classes. `error@t` sets the threshold.

    A prediction above t is class 1. For probabilities, t must be above 0.
    """

    error_threshold: float = parameter(0.5, "Predictions above this count as class 1.")

    suffix_parameter = "error_threshold"

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        label = binary_labels(targets)
        return np.where(self._is_class_one(prediction, targets), 1 - label, label)

    def _is_class_one(self, prediction: Array, targets: Targets) -> Array:
        if self.error_threshold <= 0 and _are_probabilities(prediction, targets):
            raise DataError(
                f"The error threshold {self.error_threshold} puts every row in class 1. "
                "It applies to probabilities, not margins, even under binary:logitraw: "
                "for a margin of 0, use plain 'error'."
            )
        return prediction > np.float32(self.error_threshold)


class _MulticlassMetric(MeanMetric):
    def check_shapes(self, prediction: Array, targets: Targets) -> None:
        if prediction.ndim != 2:
            raise DataError("It needs a prediction for each class, as multi:softprob gives.")


@attrs.frozen
class MulticlassLogLoss(_MulticlassMetric):
    """The negative log-likelihood of class labels."""

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        classes = targets.classes(prediction.shape[1])
        _require_probabilities(prediction, targets)
        return _negative_log(prediction[np.arange(len(classes)), classes])


@attrs.frozen(kw_only=True)
class MulticlassError(_MulticlassMetric):
    """The share of rows whose class is not among the k most probable, as in `merror@k`.

    A tie goes to the lower class.
    """

    multi_error_top_k: int = parameter(1, "The k of `merror@k`.", at_least=1)

    suffix_parameter = "multi_error_top_k"

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        classes = targets.classes(prediction.shape[1])
        if self.multi_error_top_k == 1:
            return np.asarray(prediction.argmax(axis=1) != classes)
        own = np.take_along_axis(prediction, classes[:, None], 1)
        wins_tie = np.arange(prediction.shape[1]) < classes[:, None]  # As under argmax
        ahead = np.where(wins_tie, prediction >= own, prediction > own).sum(axis=1)
        return np.asarray(ahead >= self.multi_error_top_k)


def _has_classes(prediction: Array, targets: Targets) -> bool:
    """Whether there is a prediction for each class of one label, and not one for each label."""
    return prediction.ndim == 2 and targets.label.ndim == 1


@attrs.frozen
class Brier(MeanMetric):
    """The squared error of the probability of 1, or its sum over three or more classes."""

    def check_shapes(self, prediction: Array, targets: Targets) -> None:
        if not _has_classes(prediction, targets):
            super().check_shapes(prediction, targets)

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        _require_probabilities(prediction, targets)
        if not _has_classes(prediction, targets):
            return np.square(prediction - binary_labels(targets))
        count = prediction.shape[1]
        errors = np.square(prediction - (targets.classes(count)[:, None] == np.arange(count)))
        return np.asarray(errors.sum(axis=1) / (2 if count == 2 else 1))


@attrs.frozen(kw_only=True)
class Accuracy(Error):
    """The share of rows put in the right class. For two, `accuracy@t` sets the threshold."""

    higher_is_better = True

    def check_shapes(self, prediction: Array, targets: Targets) -> None:
        if not _has_classes(prediction, targets):
            super().check_shapes(prediction, targets)

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        prediction = self._by_label(prediction, targets)
        if _has_classes(prediction, targets):
            return 1.0 - MulticlassError().losses(prediction, targets)
        return 1 - super().losses(prediction, targets)

    def _by_label(self, prediction: Array, targets: Targets) -> Array:
        """Reduce the predictions for two classes to that for class 1, which a threshold fits."""
        if not _has_classes(prediction, targets):
            return prediction
        if prediction.shape[1] == 2:
            return prediction[:, 1]
        if self.error_threshold != 0.5:
            raise DataError(f"A threshold is for two classes, but there are {prediction.shape[1]}.")
        return prediction


@attrs.frozen(kw_only=True)
class F1(Accuracy):
    """The F1 score of class 1, or its mean over three or more classes or over label columns."""

    @shardwise
    def evaluate(self, prediction: Array, targets: Targets) -> float:
        self.check_shapes(prediction, targets)
        prediction = self._by_label(prediction, targets)
        if _has_classes(prediction, targets):
            each = np.arange(prediction.shape[1])
            label = targets.classes(len(each))[:, None] == each
            chosen = prediction.argmax(axis=1)[:, None] == each
        else:
            label, chosen = binary_labels(targets), self._is_class_one(prediction, targets)
        hits = np.atleast_1d(targets.mean(label * chosen))
        both = np.atleast_1d(targets.mean(label) + targets.mean(chosen))
        scores = 2 * hits / np.where(both > 0, both, 1)
        # A class that is neither present nor predicted does not count.
        return float((scores[both > 0] if _has_classes(prediction, targets) else scores).mean())
