"""Predictions in XGBoost's shapes and types."""

import copy
from typing import Any, Literal

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.model.snapshot import squeezed


def rounds_of(iteration_range: Any) -> Any:
    """Spell "all rounds" as None, for which the Learner may use its cached margin."""
    return None if iteration_range is None or tuple(iteration_range) == (0, 0) else iteration_range


def values(
    learner: Learner, data: Dataset | Array, as_margin: bool, rounds: Any, strict: bool
) -> Array:
    output: Literal["margin", "value"] = "margin" if as_margin else "value"
    result = learner.predict(data, output=output, iteration_range=rounds)
    result = result.astype(learner.intercept.dtype, copy=False)
    return result[:, None] if strict and result.ndim == 1 else result


def leaves(learner: Learner, data: Dataset, rounds: Any, strict: bool) -> Array:
    """Return (rows, trees), or with `strict` (rows, rounds, outputs, parallel trees)."""
    result = learner.predict(data, output="leaf", iteration_range=rounds).astype(np.float32)
    if not strict:
        return result[:, 0] if result.shape[1] == 1 else result
    start, stop = rounds or (0, 0)
    used = learner.snapshot().model.rounds[start : stop or None]
    if any(member.tree.num_outputs > 1 for one in used for member in one):
        raise ParameterError("strict_shape has an axis of outputs, which vector leaf trees lack.")
    layouts = {(len({member.first_output for member in one}), len(one)) for one in used}
    if len(layouts) > 1:
        raise ParameterError("strict_shape needs rounds that all have the same number of trees.")
    outputs, trees = layouts.pop() if layouts else (1, 1)
    return result.reshape(len(result), len(used), outputs, trees // outputs)


def contributions(
    learner: Learner,
    data: Dataset,
    approximate: bool,
    interactions: bool,
    rounds: Any,
    strict: bool,
) -> Array:
    result: Array = learner.explain(
        data,
        approximate=approximate and not interactions,
        interactions=interactions,
        iteration_range=rounds,
        sparse=False,
    )
    return result[:, None] if strict and learner.snapshot().num_outputs == 1 else result


def for_metric(learner: Learner, data: Dataset, as_margin: bool) -> Array:
    """Predict from the cached margin that metrics get, so that dart walks only changed trees."""
    margin = squeezed(np.array(learner.evaluation_margin(data)))
    if as_margin:
        return margin
    return np.asarray(learner.components.objective.predict(margin), margin.dtype)


def without_base_margin(learner: Learner) -> Learner:
    """Return a copy that starts from its intercept, even if it was trained on a base margin."""
    snapshot = attrs.evolve(learner.snapshot(), trained_on_base_margin=False)
    return copy.copy(learner).restore(snapshot)
