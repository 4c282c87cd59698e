"""Scoring a margin with each metric. An invalid result raises an error that names its source."""

import math

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import DataError, blaming
from graftboost.core.contracts.metric import MarginMetric, evaluate_metric
from graftboost.core.contracts.placement import where_it_can_run
from graftboost.core.data.numbers import require
from graftboost.core.data.targets import Targets
from graftboost.core.learner.wiring import Components
from graftboost.core.model.snapshot import squeezed
from graftboost.plugins.registry import is_built_in


def _score_of_margins(metric: MarginMetric, margin: Array, targets: Targets, threads: int) -> float:
    def score(rows: Targets, margins: Array) -> float:
        return metric.evaluate_margins(margins, rows, threads)

    return where_it_can_run(metric.evaluate_margins, score, targets, margin)


def scores(components: Components, margin: Array, targets: Targets, data: str) -> dict[str, float]:
    """Return each metric's score for the (rows, outputs) margin of the data set of that name."""
    margin, context = read_only(squeezed(margin)), components.context
    prediction = components.objective.inverse_link(margin)
    if not is_built_in(components.objective):
        with blaming(f"objective {components.objective_name!r}"):
            if np.shape(prediction)[:1] != (len(margin),):
                raise DataError(
                    f"inverse_link gave shape {np.shape(prediction)} for {margin.shape}."
                )
            require(~np.isnan(prediction), prediction, "inverse_link must give numbers")
    results = {}
    for name, metric in components.metrics.items():
        with blaming(f"metric {name!r} on {data!r}"):
            if isinstance(metric, MarginMetric):
                results[name] = _score_of_margins(metric, margin, targets, context.threads)
            else:
                results[name] = evaluate_metric(metric, prediction, targets, context)
            # A built-in metric that is undefined for the data says why in a warning.
            if math.isnan(results[name]) and (
                isinstance(metric, MarginMetric) or not is_built_in(metric)
            ):
                raise DataError("The score is NaN.")
    return results
