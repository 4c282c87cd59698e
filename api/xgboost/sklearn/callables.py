"""Objectives and metrics in scikit-learn's form, `f(y_true, y_pred)`, adapted for `train`."""

import inspect
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError
from graftboost.core.contracts.metric import Metric
from graftboost.core.learner.scorers import as_metrics
from graftboost.xgboost.core import DMatrix
from graftboost.xgboost.objective import Objective

Function = Callable[..., Any]


class MetricTypeError(ParameterError, TypeError):
    """Something in `eval_metric` is no metric."""


def split_metrics(given: Any) -> tuple[Any, Function | None]:
    """Divide `eval_metric` into what the Booster computes itself, and a function."""
    given = as_metrics(given)
    if given is None or isinstance(given, str | Metric):
        return given, None
    metrics = given if isinstance(given, list | tuple) else [given]
    known = [metric for metric in metrics if isinstance(metric, str | Metric)]
    functions = [metric for metric in metrics if not isinstance(metric, str | Metric)]
    for function in functions:
        if not callable(function):
            raise MetricTypeError(
                f"Invalid type for the `eval_metric`: {type(function)} is no name or function."
            )
    if len(functions) > 1:
        raise NotImplementedError(
            "'eval_metric' cannot hold multiple custom metrics. Register them, and give the names."
        )
    return known or None, functions[0] if functions else None


def as_objective(given: Any) -> Any:
    """Return `train`'s `obj`: None if the Booster has the objective itself."""
    if not callable(given):
        return None
    if isinstance(given, Objective):
        return given

    def objective(margin: Array, data: DMatrix) -> Any:
        weights = _weight_argument(data)
        if weights and not _takes_weights(given):
            raise ParameterError(
                "The custom objective doesn't have the `sample_weight` parameter, "
                "so it would ignore the weights. Add one."
            )
        return given(data.get_label(), margin, **weights)

    return objective


def as_metric(function: Function) -> Function:
    """Return `train`'s `custom_metric`."""

    def metric(prediction: Array, data: DMatrix) -> tuple[str, float]:
        return _name_of(function), function(data.get_label(), prediction, **_weight_argument(data))

    return metric


def as_query_metric(function: Function) -> Function:
    """Return a `custom_metric` that scores each query alone, and takes their weighted mean."""

    def metric(prediction: Array, data: DMatrix) -> tuple[str, float]:
        label, starts, weight = data.get_label(), data.get_uint_info("group_ptr"), data.get_weight()
        scores = [function(label[a:b], prediction[a:b]) for a, b in itertools.pairwise(starts)]
        if len(weight) > len(scores):  # One for each row, and equal within a query
            weight = weight[starts[:-1]]
        mean = np.average(scores, weights=weight if len(weight) else None)
        return _name_of(function), float(mean)

    return metric


def _weight_argument(data: DMatrix) -> dict[str, Array]:
    weight = data.get_weight()
    return {"sample_weight": weight} if len(weight) else {}


def _takes_weights(function: Function) -> bool:
    arguments = inspect.signature(function).parameters
    return "sample_weight" in arguments or any(
        argument.kind is argument.VAR_KEYWORD for argument in arguments.values()
    )


def _name_of(function: Any) -> str:
    named = function if hasattr(function, "__name__") else getattr(function, "func", type(function))
    return str(named.__name__)
