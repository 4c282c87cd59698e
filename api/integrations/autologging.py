"""Wrapping every way to train, so that it logs an MLflow run."""

import contextlib
import contextvars
import importlib
import importlib.util
import re
import time
from collections.abc import Callable
from typing import Any

import mlflow
from mlflow.utils.autologging_utils import safe_patch

from graftboost import auto, xgboost
from graftboost.core.contracts.callback import History
from graftboost.core.learner import Learner

_ESTIMATORS = {
    "graftboost.sklearn": ("GraftClassifier", "GraftRegressor", "GraftRanker"),
    "graftboost.xgboost": ("XGBModel", "XGBClassifier", "XGBRanker"),
}
_OF_ESTIMATORS = ("effort", "time_limit", "class_weight")
_BEST = ("best_iteration", "best_score")
# An estimator trains many Learners, and only the outermost call is the user's.
_is_training = contextvars.ContextVar("is_training", default=False)


def patch(integration: str, log_model: Callable[[Any], Any] | None) -> None:
    """MLflow's `safe_patch` turns errors in logging into warnings, and can undo the patches."""

    def logged(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return _train_and_log(log_model, original, *args, **kwargs)

    def logged_train(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        # A Booster keeps no curves. Old programs may give evals_result as the eighth argument.
        if len(args) < 8 and kwargs.get("evals_result") is None:
            kwargs["evals_result"] = {}
        return logged(original, *args, **kwargs)

    safe_patch(integration, Learner, "fit", logged)
    safe_patch(integration, auto, "fit", logged)
    safe_patch(integration, xgboost, "train", logged_train)
    for module, names in _ESTIMATORS.items() if importlib.util.find_spec("sklearn") else ():
        for name in names:
            safe_patch(integration, getattr(importlib.import_module(module), name), "fit", logged)


def _train_and_log(
    log_model: Callable[[Any], Any] | None, train: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    # Fitting no rounds only starts a model, as `cv` does for each fold.
    is_start = bool(args) and isinstance(args[0], Learner) and args[2:3] == (0,)
    if _is_training.get() or is_start:
        return train(*args, **kwargs)
    token = _is_training.set(True)
    try:
        with _run_for_a_fit():
            model = train(*args, **kwargs)
            _log(model, kwargs.get("evals_result"), log_model)
            return model
    finally:
        _is_training.reset(token)


def _run_for_a_fit() -> Any:
    """A run holds one set of parameters, so a further fit in the active run gets a child run."""
    active = mlflow.active_run()
    if active and "num_rounds" not in mlflow.get_run(active.info.run_id).data.metrics:
        return contextlib.nullcontext()
    return mlflow.start_run(nested=bool(active))


def _log(model: Any, curves: History | None, log_model: Callable[[Any], Any] | None) -> None:
    inner = (
        model.get_booster() if hasattr(model, "get_booster") else getattr(model, "model_", model)
    )
    learner = getattr(inner, "learner", inner)
    history = curves or getattr(model, "evals_result_", None) or getattr(inner, "history", {})
    now = int(time.time() * 1000)
    points = [
        mlflow.entities.Metric(_key(f"{data}-{metric}"), score, now, step)
        for data, by_metric in history.items()
        for metric, curve in by_metric.items()
        for step, score in enumerate(curve)
    ]
    totals = {"num_rounds": learner.num_rounds}
    totals |= {it: float(learner.attributes[it]) for it in _BEST if it in learner.attributes}
    totals |= {f"best-{it}": score for it, score in getattr(inner, "validation_scores", {}).items()}
    points += [mlflow.entities.Metric(_key(name), value, now, 0) for name, value in totals.items()]
    mlflow.MlflowClient().log_batch(mlflow.active_run().info.run_id, points)
    if log_model is not None:
        log_model(model)
    own = {it: getattr(model, it) for it in _OF_ESTIMATORS if getattr(model, it, None) is not None}
    # Last, since a run refuses parameters that the user has logged with other values.
    mlflow.log_params({"objective": learner.components.objective_name, **learner.params, **own})


def _key(name: str) -> str:
    """Replace what MLflow refuses in a name, such as the @ of ndcg@5."""
    return re.sub(r"[^\w. -]", "_", name.replace("@", "_at_"))
