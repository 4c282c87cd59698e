"""Lazy predictions from a Booster."""

import functools
import math
from typing import Any

import numpy as np
from distributed import Client, Future

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataTypeError, keeping_warnings
from graftboost.dask.clients import chosen_client, now_or_awaitable
from graftboost.dask.prediction import check_columns, map_rows
from graftboost.dask.serialization import SerializedModel
from graftboost.xgboost.booster import Booster
from graftboost.xgboost.dask.matrix import DaskDMatrix
from graftboost.xgboost.matrix import DMatrix
from graftboost.xgboost.prediction import without_base_margin


def predict(
    client: Client | None,
    model: Any,
    data: Any,
    *,
    output_margin: bool = False,
    missing: float = math.nan,
    pred_leaf: bool = False,
    pred_contribs: bool = False,
    approx_contribs: bool = False,
    pred_interactions: bool = False,
    validate_features: bool = True,
    iteration_range: tuple[int, int] = (0, 0),
    strict_shape: bool = False,
) -> Any:
    """Do as `Booster.predict` does, lazily. A frame gives a series or a frame; all else an array.

    `model` is a Booster, a future of one, or what `train` returned.
    """
    options = {
        "output_margin": output_margin,
        "pred_leaf": pred_leaf,
        "pred_contribs": pred_contribs,
        "approx_contribs": approx_contribs,
        "pred_interactions": pred_interactions,
        "validate_features": validate_features,
        "iteration_range": iteration_range,
        "strict_shape": strict_shape,
    }
    reading, margin, as_array = {"missing": missing}, None, isinstance(data, DaskDMatrix)
    if isinstance(data, DaskDMatrix):
        reading = {
            name: getattr(data, name) for name in ("missing", "feature_names", "feature_types")
        }
        data, margin = data.source.data, data.source.fields.get("base_margin")
    predictor = functools.partial(_through_matrix, reading)
    return _lazily(client, model, predictor, options, data, margin, as_array)


def inplace_predict(
    client: Client | None,
    model: Any,
    data: Any,
    *,
    iteration_range: tuple[int, int] = (0, 0),
    predict_type: str = "value",
    missing: float = math.nan,
    validate_features: bool = True,
    base_margin: Any = None,
    strict_shape: bool = False,
) -> Any:
    """Do as `Booster.inplace_predict` does, lazily, for a Dask array or frame."""
    options = {
        "iteration_range": iteration_range,
        "predict_type": predict_type,
        "missing": missing,
        "validate_features": validate_features,
        "strict_shape": strict_shape,
    }
    return _lazily(client, model, _in_place, options, data, base_margin, as_array=False)


def single_threaded(booster: Booster) -> Booster:
    """Return a copy for prediction tasks, which by default uses one thread, as Dask expects."""
    twin = booster.copy()
    if not {"nthread", "n_jobs"} & twin.learner.params.keys():
        twin.set_param("nthread", 1)
    return twin


def for_example(booster: Booster) -> Booster:
    """Return a copy that accepts a dummy row, from which Dask learns the output's shape."""
    twin = Booster.from_learner(without_base_margin(booster.learner))
    twin.feature_names = twin.feature_types = None
    return twin


def _lazily(
    client: Client | None,
    model: Any,
    predictor: Any,
    options: dict[str, Any],
    data: Any,
    margin: Any,
    as_array: bool,
) -> Any:
    client = chosen_client(client)

    def build() -> Any:
        given = model.result() if isinstance(model, Future) else model
        given = given["booster"] if isinstance(given, dict) else given
        if not isinstance(given, Booster):
            raise DataTypeError(f"model must be a Booster; got {type(given).__name__}.")
        booster = single_threaded(given)
        check_columns(booster.learner, data, by_name=False)
        with keeping_warnings():
            row = np.full((1, booster.num_features()), np.nan)
            example = predictor(options, for_example(booster), row, None)
        return map_rows(
            client,
            functools.partial(predictor, options),
            SerializedModel.of(booster, booster.learner.components),
            example,
            data,
            margin,
            as_array,
        )

    return now_or_awaitable(client, build)


def _through_matrix(
    reading: dict[str, Any], options: dict[str, Any], booster: Booster, data: Any, margin: Any
) -> Array:
    return booster.predict(DMatrix(data, base_margin=margin, **reading), **options)


def _in_place(options: dict[str, Any], booster: Booster, data: Any, margin: Any) -> Array:
    return booster.inplace_predict(data, base_margin=margin, **options)
