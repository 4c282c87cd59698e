"""Inferring the task (classification, regression or ranking) from the labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graftboost.auto import labels
from graftboost.auto.model import task_of
from graftboost.cli.terminal import say
from graftboost.core.base.errors import DataError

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
        return task_of(str(objective)), f"the objective is {objective}"
    if "qid" in rows:
        return "ranking", "the rows have queries"
    if label is not None and label.dtype.kind in "biu":
        count = len(np.unique(label))
        if label.ndim == 2 and np.isin(label, (0, 1)).all():
            return "classification", "each label is 0 or 1"
        if label.ndim == 1 and count <= max(2, min(_MOST_NUMBERED_CLASSES, len(label) / 3)):
            return "classification", f"the label has only {count} values"
    return "regression", "the label is a quantity"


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
