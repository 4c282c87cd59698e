"""Inferring the task (classification, regression or ranking) from the labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graftboost.auto import labels
from graftboost.auto.model import task_of
from graftboost.cli.terminal import say
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.contracts.objective import Objective
from graftboost.core.learner.wiring import wire
from graftboost.plugins.registry import is_built_in

_MOST_NUMBERED_CLASSES = 20
_READABLE_METRICS = {
    "binary:logistic": ["error", "logloss"],
    "multi:softprob": ["merror", "mlogloss"],
    "reg:squarederror": ["mae", "rmse"],
}


def with_task(
    arguments: Mapping[str, Any], task: str | None, rows: Mapping[str, Any]
) -> dict[str, Any]:
    """Complete the arguments of `auto.fit` with a task, and say why if it was inferred."""
    if task is None:
        task, reason = _infer_task(rows, arguments["params"])
        say(f"Task: {task}, since {reason}. --task overrides that.")
    return {
        **arguments,
        "task": task,
        "params": _with_readable_metrics(arguments["params"], task, rows),
    }


def _infer_task(rows: Mapping[str, Any], params: Mapping[str, Any]) -> tuple[str, str]:
    """Return the task, and the reason for it."""
    label, objective = rows.get("label"), params.get("objective")
    if label is not None and label.dtype.kind == "O" and isinstance(label.flat[0], str):
        count = len(labels.classes_in(labels.read_labels(label)))
        if count > max(_MOST_NUMBERED_CLASSES, len(label) / 2):
            raise DataError(
                f"The label is text with {count} different values in {len(label)} rows. "
                "If they really are classes, pass --task classification."
            )
        return "classification", "the label is text"
    if objective is not None:
        return _task_for_objective(rows, params), f"the objective is {objective}"
    if "qid" in rows:
        return "ranking", "the rows have queries"
    if label is not None and (count := _count_classes(label)):
        reason = "each label is 0 or 1" if label.ndim == 2 else f"the label has only {count} values"
        return "classification", reason
    return "regression", "the label is a quantity"


def _task_for_objective(rows: Mapping[str, Any], params: Mapping[str, Any]) -> str:
    """Return the task. A plugin's name need not tell it, so look at what the plugin does."""
    components, label = wire({**params, "verbosity": 0}), rows.get("label")
    name, objective = components.objective_name, components.objective
    if task_of(name) != "regression" or is_built_in(objective) or label is None:
        return task_of(name)
    if (task := task_of(name, objective)) == "classification":
        # Such a loss may take labels between 0 and 1 too, which are no classes.
        return task if label.dtype.kind in "biu" else "regression"
    if task == "ranking" or "qid" in rows:
        return "ranking"
    count = _count_classes(label) if label.ndim == 1 else 0
    return "classification" if count and _predicts_probabilities(objective, count) else task


def _predicts_probabilities(objective: Objective, classes: int) -> bool:
    """Whether the link turns any margins into the probabilities of that many classes."""
    ramp = np.linspace(-8, 8, 5, dtype=np.float32)
    try:
        if labels.has_output_per_class(objective):
            chances = objective.inverse_link(np.outer(ramp, np.linspace(-1, 1, classes)))
            return bool(np.allclose(chances.sum(axis=1), 1) and chances.min() >= 0)
        chances = objective.inverse_link(ramp)
    except (ValueError, IndexError):  # It has another number of outputs.
        return False
    return bool(classes == 2 and chances.min() >= 0 and chances.max() <= 1)


def _count_classes(label: Array) -> int:
    """Return the number of classes, or 0 if these numbers look like quantities."""
    if label.dtype.kind not in "biu":
        return 0
    if label.ndim == 2:
        return 2 * bool(np.isin(label, (0, 1)).all())
    count = len(np.unique(label))
    return count * (count <= max(2, min(_MOST_NUMBERED_CLASSES, len(label) / 3)))


def _with_readable_metrics(
    params: Mapping[str, Any], task: str, rows: Mapping[str, Any]
) -> dict[str, Any]:
    """Add a metric that is easy to read. The loss comes last, so early stopping still uses it."""
    if params.keys() & {"objective", "eval_metric", "num_class"} or task == "ranking":
        return dict(params)
    objective = "reg:squarederror"
    if task == "classification":
        count = len(labels.classes_in(labels.read_labels(rows.get("label"))))
        objective = "multi:softprob" if count > 2 else "binary:logistic"
    return {**params, "eval_metric": _READABLE_METRICS[objective]}
