"""An MLflow flavour: logging, loading and serving models, and logging every fit."""

import importlib
import importlib.metadata
import math
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import graftboost
from graftboost import xgboost
from graftboost.auto.model import AutoModel
from graftboost.core.base.errors import DataTypeError, ModelFileError, ParameterError
from graftboost.core.base.extras import require_extra
from graftboost.core.data.identity import Kind
from graftboost.core.data.schema import Schema
from graftboost.integrations import own_wheel

require_extra("mlflow", "mlflow", "Logging to MLflow")

import mlflow  # noqa: E402
import pandas as pd  # noqa: E402
from mlflow import types  # noqa: E402
from mlflow.models import Model, ModelSignature, infer_signature  # noqa: E402
from mlflow.types.schema import AnyType  # noqa: E402
from mlflow.utils.autologging_utils import autologging_integration  # noqa: E402

from graftboost.integrations import autologging  # noqa: E402

__all__ = ["autolog", "load_model", "log_model", "save_model"]

FLAVOR_NAME = "graftboost"

_VERSION = 1  # Of the flavour's entry in a model's MLmodel file
_MODEL_FILE = "model.ubj"
# The classes that a model can be loaded as, by the names that stored models have for them
_MODULES = {
    "Learner": "graftboost",
    "AutoModel": "graftboost.auto",
    **dict.fromkeys(["GraftClassifier", "GraftRegressor", "GraftRanker"], "graftboost.sklearn"),
    **dict.fromkeys(["Booster", "XGBModel", "XGBClassifier", "XGBRegressor"], "graftboost.xgboost"),
    **dict.fromkeys(["XGBRanker", "XGBRFClassifier", "XGBRFRegressor"], "graftboost.xgboost"),
}


def log_model(model: Any, name: str = "model", **options: Any) -> Any:
    """Log a model in the active run, or in a new one, and return MLflow's `ModelInfo`.

    Args:
        model: A Learner, any estimator, or a Booster of `graftboost.xgboost`.
        name: Its name in the run.
        **options: Those of `save_model`, and MLflow's own, such as `registered_model_name`.
    """
    _auto_model(model)  # It raises before MLflow has recorded anything.
    flavor = sys.modules[__name__]
    name = options.pop("artifact_path", None) or name  # MLflow's other flavours take both.
    return Model.log(artifact_path=None, name=name, flavor=flavor, model=model, **options)


def save_model(
    model: Any,
    path: str | os.PathLike[str],
    *,
    signature: ModelSignature | None = None,
    input_example: Any = None,
    extra_pip_requirements: Sequence[str] = (),
    mlflow_model: Model | None = None,
    **options: Any,
) -> None:
    """Write an MLflow model, which holds a model file and a wheel of this graftboost.

    Args:
        model: As for `log_model`.
        path: A new folder.
        signature: By default, the columns that the model was trained on. A column is "any" where
            MLflow's types would refuse valid rows: integers, booleans, pandas' categoricals, and
            dates with a time zone.
        input_example: A few rows, which are stored with the model.
        extra_pip_requirements: What else serving needs, such as the model's plugins.
        mlflow_model: The description to add the flavour to. `log_model` passes it.
        **options: For `mlflow.pyfunc.save_model`, such as `code_paths` and `metadata`.
    """
    wrapped, description = _auto_model(model), mlflow_model or Model()
    entry = {"version": _VERSION, "model_class": _class_name(model)}
    if hasattr(model, "get_booster") and not math.isnan(missing := _missing_of(model)):
        entry["missing"] = missing  # XGBoost's estimators keep it out of their files.
    description.add_flavor(FLAVOR_NAME, graftboost_version=graftboost.__version__, **entry)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, _MODEL_FILE)
        (model.save_model if hasattr(model, "save_model") else model.save)(file)
        _read(file, entry)  # A model that needs the user's own objects must fail now.
        mlflow.pyfunc.save_model(
            os.fspath(path),
            loader_module=__name__,
            data_path=str(file),
            mlflow_model=description,
            signature=_signature(model, wrapped, input_example) if signature is None else signature,
            input_example=input_example,
            pip_requirements=[*_requirements(), *extra_pip_requirements],
            **options,
        )
    own_wheel.write(Path(path, "wheels"))


def load_model(model_uri: str, dst_path: str | None = None) -> Any:
    """Return the Learner, estimator or Booster that was logged or saved.

    Args:
        model_uri: A folder, or one of MLflow's addresses, such as "models:/name/1".
        dst_path: The folder to download to; by default, a temporary one.
    """
    folder = mlflow.artifacts.download_artifacts(os.fspath(model_uri), dst_path=dst_path)
    return _load(Path(folder))


@autologging_integration(FLAVOR_NAME)  # type: ignore[untyped-decorator]
def autolog(log_models: bool = True, disable: bool = False, silent: bool = False) -> None:
    """From now on, log each fit's parameters, learning curves and model.

    That covers `Learner.fit`, every estimator's `fit` and `graftboost.xgboost.train`. Each logs to
    the active run, or else to a run of its own. A failure to log is a warning, and loses no model.

    Args:
        log_models: Whether to log the models too.
        disable: Stop logging.
        silent: Hide MLflow's messages and warnings.
    """
    autologging.patch(FLAVOR_NAME, log_model if log_models else None)


def _load(folder: Path) -> Any:
    if (entry := Model.load(folder).flavors.get(FLAVOR_NAME)) is None:
        raise ModelFileError(f"The MLflow model in {folder} has no flavour {FLAVOR_NAME!r}.")
    if entry["version"] > _VERSION or entry["model_class"] not in _MODULES:
        raise ModelFileError(f"The MLflow model in {folder} needs a newer graftboost.")
    return _read(folder / "data" / _MODEL_FILE, entry)


def _read(file: Path, entry: Mapping[str, Any]) -> Any:
    name = entry["model_class"]
    cls = getattr(importlib.import_module(_MODULES[name]), name)
    if hasattr(cls, "load"):
        return cls.load(file)
    model = cls(missing=entry["missing"]) if "missing" in entry else cls()
    model.load_model(file)
    return model


def _load_pyfunc(path: str) -> "_Served":
    """MLflow calls this, by this name, with the path of the model file."""
    return _Served(_load(Path(path).parents[1]))


class _Served:
    """A model as a pyfunc. A classifier takes the parameter `method="predict_proba"`."""

    def __init__(self, model: Any) -> None:
        self._model, self._schema = model, _auto_model(model).schema

    def get_raw_model(self) -> Any:
        return self._model

    def predict(self, rows: Any, params: Mapping[str, Any] | None = None) -> Any:
        model, method = self._model, (params or {}).get("method", "predict")
        if method not in ("predict", "predict_proba"):
            raise ParameterError(f"'method' must be 'predict' or 'predict_proba'; got {method!r}.")
        if isinstance(rows, pd.DataFrame) and self._schema.names is None:
            rows = rows.to_numpy()  # MLflow has made a frame of an array.
        elif isinstance(rows, pd.DataFrame) and hasattr(model, "save_model"):
            rows = _typed(rows, self._schema)
        if isinstance(model, xgboost.Booster):
            rows = xgboost.DMatrix(rows)
        return getattr(model, method)(rows)


def _typed(rows: Any, schema: Schema) -> Any:
    """Restore the types that XGBoost's API insists on. MLflow passes text and Python objects."""
    names = schema.names or ()
    categorical = {names[at] for at, levels in schema.levels.items() if levels.names is not None}
    columns = {
        name: cells.convert_dtypes().astype("category")
        if str(name) in categorical
        else pd.to_numeric(cells)
        for name, cells in rows.items()
    }
    return pd.DataFrame(columns)


def _class_name(model: Any) -> str:
    for cls in type(model).__mro__:
        if cls.__name__ in _MODULES and cls.__module__.partition(".")[0] == "graftboost":
            return cls.__name__
    raise DataTypeError(
        f"Expected graftboost's Learner, estimator or Booster; got {type(model).__name__}."
    )


def _auto_model(model: Any) -> AutoModel:
    """Return any fitted model as one that knows the user's columns."""
    name = _class_name(model)
    if name.startswith("XGB"):
        model = model.get_booster()
    elif name.startswith("Graft"):
        model.params_  # noqa: B018  It raises if the estimator is not fitted.
        model = model.model_
    return model if isinstance(model, AutoModel) else AutoModel.of(getattr(model, "learner", model))


def _missing_of(estimator: Any) -> float:
    return math.nan if estimator.missing is None else float(estimator.missing)


def _requirements() -> list[str]:
    """Name the model's own wheel. An index may have no graftboost, or another's of that name."""
    optional = {"scipy": "scipy", "sklearn": "scikit-learn", "sympy": "sympy"}
    names = ["numba", "numpy", "pandas", *(optional[it] for it in optional if it in sys.modules)]
    pinned = [f"{name}=={importlib.metadata.version(name)}" for name in names]
    return [f"wheels/{own_wheel.NAME}", *pinned]


def _signature(model: Any, wrapped: AutoModel, example: Any) -> ModelSignature:
    schema, learner = wrapped.schema, wrapped.learner
    if schema.names is None and example is not None:  # It may be sparse, or hold integers.
        inputs = infer_signature(example).inputs
    else:
        # MLflow would not find the name "0" among a frame's default columns, which are numbers.
        is_named = schema.names not in (None, tuple(map(str, range(schema.num_features))))
        names = enumerate((is_named and schema.names) or [None] * schema.num_features)
        inputs = types.Schema([types.ColSpec(_type_of(schema, at), name) for at, name in names])
    if not hasattr(model, "predict_proba") or isinstance(model, AutoModel):
        margin = learner.intercept[None] if len(learner.intercept) > 1 else learner.intercept
        output = learner.objective_at().predict(margin)
        if _class_name(model) == "GraftRegressor":
            output = output.astype(np.float64)
        return ModelSignature(inputs, infer_signature(output).inputs)
    labels = model.classes_[:1]
    if wrapped.is_multilabel:  # XGBoost's estimator gives these as floats.
        dtype = np.float64 if hasattr(model, "get_booster") else labels.dtype
        labels = np.zeros((1, len(learner.intercept)), dtype)
    method = types.ParamSchema([types.ParamSpec("method", "string", "predict")])
    return ModelSignature(inputs, infer_signature(labels).inputs, method)


def _type_of(schema: Schema, feature: int) -> Any:
    """Return a column's type, or "any" where MLflow's own would refuse rows that the model takes.

    Those refuse pandas' categoricals, dates with a time zone, and integers of which one is NA.
    """
    kind, levels = schema.kinds.get(feature, Kind.NUMBERS), schema.levels.get(feature)
    if levels is not None:
        is_text = levels.names and all(isinstance(name, str) for name in levels.names)
        return "string" if is_text and not levels.are_declared else AnyType()
    if kind == Kind.NAIVE_TIMES:
        return "datetime"
    is_float = schema.types is None or schema.types[feature] == "float"
    return "double" if kind == Kind.NUMBERS and is_float else AnyType()
