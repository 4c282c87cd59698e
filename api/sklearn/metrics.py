"""Functions and scorers as an estimator's `eval_metric`."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.contracts.metric import Metric
from graftboost.core.learner.scorers import ScorerMetric, as_metrics, is_named_scorer, is_scorer


def adapted(choices: Any, label: Array, classes: Array | None) -> Any:
    """Turn the functions and scorers in an `eval_metric` into what a Learner takes.

    `label` has labels to try a function on: numbers, or indices of the `classes`.
    """
    if isinstance(choices, list | tuple):
        return [adapted(choice, label, classes) for choice in choices]
    if not needs_adapting(choices):
        return choices
    names = None if classes is None else tuple(classes.tolist())
    if is_scorer(choices) or is_named_scorer(choices):
        # A named scorer takes the class 1 for positive. Text has none, so it gets class numbers.
        is_named = isinstance(metric := as_metrics(choices), str)
        if names is None or (is_named and (isinstance(names[0], str) or names == (0, 1))):
            return metric
        return ScorerMetric(choices, names)
    arguments = _arguments_of(choices)
    if [*arguments][:2] == ["estimator", "X"]:
        return ScorerMetric(choices, names)
    is_weighted = "sample_weight" in arguments
    calls = [_Call(choices, False, is_weighted)]
    if names is not None:
        calls = [
            _Call(choices, takes_probabilities, is_weighted, own)
            for own in (None, names)
            for takes_probabilities in (True, False)
        ]
    for call in calls:
        if gain := _gain(call, label, len(names or ())):
            return (_Merit if gain > 0 else _Loss)(call)
    return _Loss(calls[0])


def needs_adapting(choice: Any) -> bool:
    """Whether an `eval_metric`, or any in a list, is a function or a scorer."""
    if isinstance(choice, list | tuple):
        return any(map(needs_adapting, choice))
    return is_named_scorer(choice) or (callable(choice) and not isinstance(choice, Metric | type))


@attrs.frozen
class _Call:
    """A function of labels and predictions, as a scorer."""

    function: Callable[..., float]
    takes_probabilities: bool
    is_weighted: bool
    names: tuple[Any, ...] | None = None  # The classes, if it takes those and not their numbers

    def __call__(self, model: Any, values: Array, label: Array, **weights: Array) -> float:
        prediction = values if self.takes_probabilities else model.predict(values)
        return self.score(label, prediction, **(weights if self.is_weighted else {}))

    def score(self, label: Array, prediction: Array, **weights: Array) -> float:
        if self.names is not None:
            names = np.array(self.names)
            label = names[label]
            prediction = prediction if self.takes_probabilities else names[prediction]
        result: Any = self.function(label, prediction, **weights)
        # A function written for LightGBM or XGBoost returns its name first.
        return float(result[1] if isinstance(result, tuple) else result)


class _Merit(ScorerMetric):
    @property
    def reported_name(self) -> str:
        function = self.scorer.function
        name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        return str(name).strip("<>")


class _Loss(_Merit):
    higher_is_better = False


def _arguments_of(function: Callable[..., float]) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:  # Some compiled functions do not tell.
        return []


def _gain(call: _Call, label: Array, num_classes: int) -> float:
    """Return how much higher right predictions score than wrong ones, or 0 if that is unknown."""
    right: Array = label
    if not num_classes:
        order = np.argsort(label, axis=0)
        wrong = 1.1 * np.take_along_axis(label, order[::-1], 0)
        wrong = np.take_along_axis(wrong, order.argsort(axis=0), 0)
    else:
        wrong = (label + 1) % num_classes
    if call.takes_probabilities:
        chances = 0.9 * np.eye(num_classes) + 0.1 / num_classes
        right, wrong = (
            (chances if num_classes > 2 else chances[:, 1])[it] for it in (right, wrong)
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            scores = [call.score(label, prediction) for prediction in (right, wrong)]
    except Exception:  # It takes other predictions. If it is broken, training will say so.
        return 0
    return float(np.nan_to_num(scores[0] - scores[1]))
