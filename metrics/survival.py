"""Metrics for censored times."""

import math
from collections.abc import Callable

import attrs
import numpy as np

from graftboost import DataError, MeanMetric, Metric, Targets, parameter, shardwise
from graftboost.extend import Array
from graftboost.metrics.likelihood import positive_predictions
from graftboost.metrics.special import erfc

_LEAST_LIKELIHOOD = 1e-12


@attrs.frozen
class _Noise:
    density: Callable[[Array], Array]
    mass_above: Callable[[Array], Array]


_NOISES = {
    "normal": _Noise(
        lambda z: np.exp(-z * z / 2) / math.sqrt(2 * math.pi), lambda z: erfc(z / math.sqrt(2)) / 2
    ),
    "logistic": _Noise(lambda z: 0.25 / np.cosh(z / 2) ** 2, lambda z: 1 / (1 + np.exp(z))),
    "extreme": _Noise(lambda z: np.exp(z - np.exp(z)), lambda z: np.exp(-np.exp(z))),
}


def _require_one_output(prediction: Array) -> None:
    if prediction.ndim != 1:
        raise DataError(f"It needs one prediction for a row; their shape is {prediction.shape}.")


@attrs.frozen
class CoxLoss(Metric):
    """The negative log of Cox's partial likelihood, per event, with Breslow's rule for ties."""

    higher_is_better = False

    def evaluate(self, prediction: Array, targets: Targets) -> float:
        label = targets.label
        targets.require_one_column()
        _require_one_output(prediction)
        targets.require_labels(
            label != 0, "times other than 0, positive for events and negative if censored"
        )
        weight = np.ones(len(label)) if targets.weight is None else targets.weight
        is_event = (label > 0) & (weight > 0)
        if not is_event.any():
            raise DataError("Labels must include an event, but all that have weight are censored.")
        hazard = positive_predictions(prediction, targets)
        time = targets.derived(  # Each row's index among the sorted distinct times
            CoxLoss, None, lambda: np.unique(np.abs(label), return_inverse=True)[1]
        )
        at_risk = np.bincount(time, hazard * weight)[::-1].cumsum()[::-1]
        losses = np.log(at_risk[time[is_event]] / hazard[is_event])
        return float(np.average(losses, weights=weight[is_event].astype(np.float64)))


class _IntervalMetric(MeanMetric):
    def check_shapes(self, prediction: Array, targets: Targets) -> None:
        _require_one_output(prediction)


@attrs.frozen(kw_only=True)
class AftLoss(_IntervalMetric):
    """The negative log-likelihood of times between bounds, in an accelerated failure time model.

    A row's likelihood counts as at least 1e-12, divided by its time if that is exact and above 1.
    """

    aft_loss_distribution: str = parameter(
        "normal", "The distribution of the noise in the log of the time.", choices=list(_NOISES)
    )
    aft_loss_distribution_scale: float = parameter(1.0, "The scale of that noise.", above=0)

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        lower, upper = targets.bounds()
        targets.require(
            (lower >= 0) | np.isinf(lower), lower, "label_lower_bound must be 0 or more"
        )
        targets.require(upper > 0, upper, "label_upper_bound must be above 0")
        noise, scale = _NOISES[self.aft_loss_distribution], self.aft_loss_distribution_scale
        time, is_exact = positive_predictions(prediction, targets), lower == upper
        likelihood = np.empty(len(time))
        with np.errstate(divide="ignore", over="ignore"):
            low, high = (np.log(np.maximum(bound, 0) / time) / scale for bound in (lower, upper))
            likelihood[is_exact] = noise.density(low[is_exact]) / scale / lower[is_exact]
            low, high = low[~is_exact], high[~is_exact]
            likelihood[~is_exact] = noise.mass_above(low) - noise.mass_above(high)
        # A density is inversely proportional to the time. So is its floor, or long times would tie.
        least = _LEAST_LIKELIHOOD / np.where(is_exact, np.maximum(lower, 1), 1).astype(np.float64)
        return np.asarray(-np.log(np.maximum(likelihood, least)))


@attrs.frozen
class IntervalAccuracy(_IntervalMetric):
    """The share of rows whose prediction lies between their bounds."""

    higher_is_better = True

    @shardwise
    def losses(self, prediction: Array, targets: Targets) -> Array:
        lower, upper = targets.bounds()
        return np.asarray((lower <= prediction) & (prediction <= upper))
