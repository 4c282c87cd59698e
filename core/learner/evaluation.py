"""Scoring a margin with each metric. An invalid result raises an error that names its source."""

import math

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import DataError, blaming
from graftboost.core.compute.pool import allowing_threads
from graftboost.core.contracts.metric import OWN_LOSS, evaluate_metric
from graftboost.core.data.numbers import require
from graftboost.core.data.targets import Targets
from graftboost.core.learner.wiring import Components
from graftboost.core.model.snapshot import squeezed
from graftboost.plugins.registry import is_built_in


def scores(components: Components, margin: Array, targets: Targets, data: str) -> dict[str, float]:
    """Return each metric's score for the (rows, outputs) margin of the data set of that name."""
    margin, objective = read_only(squeezed(margin)), components.objective
    prediction, results = margin, {}
    if not all(metric.scores_margins for metric in components.metrics.values()):
        prediction = _prediction(components, margin)
    for name, metric in components.metrics.items():
        with blaming(f"metric {name!r} on {data!r}"), allowing_threads(components.context.threads):
            if name == OWN_LOSS and objective.learnt:
                metric = objective.loss_metric() or metric
            values = margin if metric.scores_margins else prediction
            results[name] = evaluate_metric(metric.for_objective(objective), values, targets)
            # A built-in metric that is undefined for the data says why in a warning.
            if math.isnan(results[name]) and (name == OWN_LOSS or not is_built_in(metric)):
                raise DataError("The score is NaN.")
    return results


def _prediction(components: Components, margin: Array) -> Array:
    objective = components.objective
    # Metrics such as "rmse" score a distribution by its mean, and not by its parameters.
    is_distribution = objective.predicts_distribution
    with blaming(f"objective {components.objective_name!r}"):
        prediction = (objective.predict if is_distribution else objective.inverse_link)(margin)
        if not is_built_in(objective):
            if np.shape(prediction)[:1] != (len(margin),):
                raise DataError(
                    f"inverse_link gave shape {np.shape(prediction)} for {margin.shape}."
                )
            require(~np.isnan(prediction), prediction, "inverse_link must give numbers")
    return prediction
