"""Proper scores of predicted distributions."""

import abc
from typing import Any

import attrs
import numpy as np

from graftboost import Metric, ParameterError, Targets, shardwise
from graftboost.extend import Array, Distribution, where_it_can_run

_NODES = 48


@attrs.frozen
class DistributionScore(Metric):
    """The weighted mean of a score of each row's distribution."""

    higher_is_better = False
    scores_margins = True

    @abc.abstractmethod
    def scores(self, objective: Any, margin: Array, targets: Targets) -> Array:
        """Return each row's score."""

    def for_objective(self, objective: Any) -> Metric:
        if not objective.predicts_distribution:
            raise ParameterError(
                f"{type(self).__name__} scores distributions, but the objective "
                f"{type(objective).__name__} predicts none. Use one such as 'dist:normal'."
            )
        return _ForObjective(self, objective)

    def evaluate(self, prediction: Array, targets: Targets) -> float:
        raise ParameterError(f"{type(self).__name__} needs an objective: call for_objective first.")


@attrs.frozen
class _ForObjective(Metric):
    score: DistributionScore
    objective: Any

    higher_is_better = False
    scores_margins = True

    @shardwise
    def evaluate(self, prediction: Array, targets: Targets) -> float:
        check = self.objective.check_targets
        key: Any = ("checked by", type(self.objective))
        targets.derived(key, None, lambda: where_it_can_run(check, check, targets))
        return float(targets.mean(self.score.scores(self.objective, prediction, targets)))


@attrs.frozen
class LogScore(DistributionScore):
    """The negative log density of the label; for counts, the negative log probability."""

    is_logarithmic = True

    def scores(self, objective: Any, margin: Array, targets: Targets) -> Any:
        if hasattr(objective, "losses"):  # The same values, and for a formula many times quicker
            return objective.losses(margin, targets)
        return -Distribution.of(objective, margin).logpdf(targets.label)


@attrs.frozen
class Crps(DistributionScore):
    """The continuous ranked probability score, which has the label's unit."""

    def scores(self, objective: Any, margin: Array, targets: Targets) -> Any:
        if fields := getattr(objective, "row_fields", ()):
            raise ParameterError(
                f"The CRPS would ignore the row field {fields[0]!r}, which the loss reads but the "
                "predicted distribution does not. Use the metric 'log-score'."
            )
        predicted, label = Distribution.of(objective, margin), targets.label.astype(np.float64)
        if hasattr(objective, "crps"):
            return objective.crps(label, *predicted.parameters.values())
        return _integrated_crps(predicted, label)


def _integrated_crps(predicted: Distribution, label: Array) -> Array:
    """Integrate twice the quantile loss over all levels, on each side of the label's own level."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    corner, total = predicted.cdf(label), np.zeros(len(label))
    for start, width in ((0, corner), (corner, 1 - corner)):
        for node, weight in zip(nodes, weights, strict=True):
            level = np.clip(start + width * (node + 1) / 2, 1e-15, 1 - 1e-15)
            error = label - predicted.ppf(level)
            total += weight * width * error * (level - (error < 0))
    return total
