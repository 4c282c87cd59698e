"""Likelihoods of counts and amounts, given their predicted means."""

import attrs
import numpy as np

from graftboost import MeanMetric, Targets, parameter, shardwise
from graftboost.extend import Array
from graftboost.metrics.special import log_gamma

_LEAST_MEAN = 1e-16
_FLOAT32 = np.finfo(np.float32)


def positive_predictions(prediction: Array, targets: Targets) -> Array:
    """Refuse negative predictions, and undo an exponential's underflow and overflow."""
    targets.require(prediction >= 0, prediction, "The objective must predict values of 0 or more")
    return np.asarray(np.clip(prediction, _FLOAT32.tiny, _FLOAT32.max), np.float64)


def _amounts(targets: Targets) -> Array:
    targets.require_labels(targets.label >= 0, "0 or more")
    return targets.label.astype(np.float64)


def _positive_amounts(targets: Targets) -> tuple[Array, Array]:
    """Return the labels, and XGBoost's guard of 1e-6, lowered where it would swamp a label."""
    targets.require_labels(targets.label > 0, "above 0")
    label = targets.label.astype(np.float64)
    return label, np.minimum(1e-6, 0.01 * label)


def _poisson_excess(prediction: Array, targets: Targets) -> Array:
    """Return by how much each row's loss is above that of predicting its label."""
    label = _amounts(targets)
    mean = np.maximum(positive_predictions(prediction, targets), _LEAST_MEAN)
    return np.asarray((mean - label) - label * np.log(mean / np.where(label > 0, label, 1)))


@attrs.frozen
class PoissonLoss(MeanMetric):
    """The negative log-likelihood of Poisson counts."""

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        # Compute the least possible loss and the excess apart, or large counts would swamp it.
        label = _amounts(targets)
        least = log_gamma(label + 1) + label - label * np.log(np.where(label > 0, label, 1))
        return np.asarray(least + _poisson_excess(prediction, targets))


@attrs.frozen
class PoissonDeviance(MeanMetric):
    """The mean deviance of Poisson counts."""

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        return 2 * _poisson_excess(prediction, targets)


@attrs.frozen
class GammaLoss(MeanMetric):
    """The negative log-likelihood of gamma amounts, of shape 1."""

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        label, guard = _positive_amounts(targets)
        mean = np.maximum(positive_predictions(prediction, targets), guard)
        return np.asarray(label / mean + np.log(mean))


@attrs.frozen
class GammaDeviance(MeanMetric):
    """The mean deviance of gamma amounts."""

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        label, guard = _positive_amounts(targets)
        ratio = (label + guard) / (positive_predictions(prediction, targets) + guard)
        return np.asarray(2 * (ratio - 1 - np.log(ratio)))


@attrs.frozen(kw_only=True)
class TweedieLoss(MeanMetric):
    """The negative Tweedie log-likelihood, less a constant. `tweedie-nloglik@p` sets the power."""

    tweedie_variance_power: float = parameter(
        1.5, "The variance grows as this power of the mean.", at_least=1, below=2
    )

    suffix_parameter = "tweedie_variance_power"

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        label, mean = _amounts(targets), positive_predictions(prediction, targets)
        power = self.tweedie_variance_power
        if power == 1:  # The limit, less a constant that grows without bound.
            return np.asarray(mean - label * np.log(mean))
        return np.asarray(mean ** (1 - power) * (mean / (2 - power) + label / (power - 1)))
