"""SHAP values, from this library or through the `shap` package."""

import importlib.util
from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataTypeError, ParameterError
from graftboost.core.data.feature_input import is_frame
from graftboost.core.learner import Learner
from graftboost.xgboost.booster import Booster
from graftboost.xgboost.matrix import DMatrix

__all__ = ["shap_values", "tree_explainer"]


def shap_values(
    model: Any,
    X: Any,
    *,
    X_background: Any = None,
    output_margin: bool = False,
    iteration_range: tuple[int, int] | None = None,
    missing: float | None = None,
    validate_features: bool = True,
) -> tuple[Array, Array]:
    """Return the features' SHAP values and the bias, which always add up to the margin.

    With `X_background`, which XGBoost refuses, they are interventional values against those rows.
    """
    booster = _booster_of(model)
    learner, rows = booster.matched(_matrix_for(model, X, missing), validate_features)
    if X_background is not None:
        matrix = _matrix_for(model, X_background, missing)
        X_background = booster.matched(matrix, validate_features)[1]
    values = learner.explain(
        rows,
        background=X_background,
        iteration_range=iteration_range or _rounds_in_use(model),
        sparse=False,
    )
    return values[..., :-1], values[..., -1]


def tree_explainer(model: Any, data: Any = None, **options: Any) -> Any:
    """Return a `shap.TreeExplainer` of a Booster, an XGB estimator or a native Learner.

    `data` is the background, and `options` are shap's, such as `model_output="probability"`.
    """
    if importlib.util.find_spec("shap") is None:
        raise ImportError("tree_explainer needs the package shap.")
    from graftboost.xgboost.shap_bridge import TreeExplainer

    if isinstance(model, Learner):
        return TreeExplainer(model, model.explain, data, **options)
    booster = _booster_of(model)[slice(*_rounds_in_use(model))]

    def explain(rows: Any, *, approximate: bool = False, interactions: bool = False) -> Array:
        return booster.predict(
            _matrix_for(model, rows, None),
            pred_contribs=not interactions,
            pred_interactions=interactions,
            approx_contribs=approximate,
            validate_features=is_frame(rows) or isinstance(rows, DMatrix),
        )

    return TreeExplainer(booster.learner, explain, data, **options)


def _matrix_for(model: Any, rows: Any, missing: float | None) -> DMatrix:
    if not isinstance(rows, DMatrix):
        missing = getattr(model, "missing", None) if missing is None else missing
        return DMatrix(rows, missing=missing)
    if missing is not None:
        raise ParameterError("`missing` must not be specified for a DMatrix, which has its own.")
    return rows


def _booster_of(model: Any) -> Booster:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    if not isinstance(booster, Booster):
        raise DataTypeError(f"`model` must be a Booster or have get_booster(); got {model!r}.")
    return booster


def _rounds_in_use(model: Any) -> tuple[int, int]:
    """An estimator predicts with the rounds up to its best; a Booster with all."""
    best = None if isinstance(model, Booster) else model.get_booster().attr("best_iteration")
    return (0, 0 if best is None else int(best) + 1)
