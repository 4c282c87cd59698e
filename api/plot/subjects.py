"""One interface to all that can be plotted: Learners, AutoModels, Boosters and estimators."""

import functools
import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from graftboost.auto.model import AutoModel
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, DataTypeError, NotFittedError
from graftboost.core.contracts.callback import History
from graftboost.core.data.identity import DATES
from graftboost.core.data.schema import Schema
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.model_input import with_absent
from graftboost.core.model.linear_model import LinearModel
from graftboost.core.model.tree import Forest
from graftboost.plot.tables import Table
from graftboost.plot.text import shown


def subject_of(given: Any) -> "Subject":
    if hasattr(given, "__sklearn_is_fitted__") and not given.__sklearn_is_fitted__():
        raise NotFittedError(f"The {type(given).__name__} is not fitted. Call fit first.")
    model = getattr(given, "model_", given)
    if isinstance(model, Learner | AutoModel):
        wrapped = AutoModel.of(model) if isinstance(model, Learner) else model
        return Subject(wrapped, model.history, wrapped.read)
    booster = given.get_booster() if hasattr(given, "get_booster") else given
    if not hasattr(booster, "save_raw"):
        raise DataTypeError(
            f"Expected a Learner, an estimator or a Booster; got {type(given).__name__}."
        )
    # XGBoost's own Booster has no Learner.
    learner = getattr(booster, "learner", None) or Learner.load(booster.save_raw())
    model, best = AutoModel.of(learner), learner.attributes.get("best_iteration")
    # An estimator predicts with the rounds up to its best, and a Booster with all.
    stop = 0 if best is None or given is booster or not model.has_trees else int(best) + 1
    history = getattr(given, "evals_result_", learner.history)
    read = getattr(booster, "read_dataset", _read_as_xgboost)
    missing = getattr(given, "missing", None)
    return Subject(model, history, functools.partial(read, missing=missing), (0, stop))


def _read_as_xgboost(data: Any, missing: float | None) -> Dataset:
    """Read rows for XGBoost's own Booster, to which a sparse matrix's absent cells are missing."""
    return with_absent(Dataset(data, missing=math.nan if missing is None else missing), math.nan)


def _dates_in(schema: Schema) -> set[int]:
    return {feature for feature, kind in schema.kinds.items() if kind in DATES}


@attrs.frozen(eq=False)
class Subject:
    """A model whose features are the user's own columns, whatever its Learner was trained on."""

    model: AutoModel
    history: History
    read: Callable[[Any], Dataset]
    rounds: tuple[int, int] = (0, 0)

    @property
    def output_names(self) -> list[str]:
        count, classes = len(self.model.learner.intercept), self.model.classes
        if classes is None or self.model.is_multilabel:
            return [f"output {output}" for output in range(count)]
        return [f"class {shown(label)}" for label in classes[-count:]]

    @property
    def known_dates(self) -> set[int]:
        """The columns that were dates in training, if the model kept note of them."""
        return _dates_in(self.model.schema) | set(self.model.record.encoding.dates)

    def name_of(self, feature: int) -> str:
        names = self.model.feature_names
        return names[feature] if names else f"f{feature}"

    def index_of(self, feature: int | str) -> int:
        """Find a feature by its index, or by the name that the plots give it."""
        names = tuple(map(self.name_of, range(self.model.num_features)))
        return attrs.evolve(self.model.schema, names=names).index_of(feature, "feature")

    def table(self, data: Any) -> Table:
        """Read whatever the model can predict from."""
        schema = self.model.schema
        if isinstance(getattr(data, "dataset", None), Dataset):  # A DMatrix
            data = data.dataset
        data = data if isinstance(data, Dataset) else self.read(data)
        if data.num_rows == 0:
            raise DataError("The data has no rows.")
        places = schema.locate_in(data.schema) or range(schema.num_features)
        dates = _dates_in(data.schema)
        dated = frozenset(feature for feature, place in enumerate(places) if place in dates)
        model = self.model.learner.snapshot().model
        wide = model.wide_features() if isinstance(model, Forest) else frozenset()
        if isinstance(model, LinearModel) and model.is_wide:
            wide = frozenset(range(schema.num_features))
        return Table(data.aligned_to(schema), schema, dated, wide)

    def contributions(self, table: Table) -> Array:
        """Return SHAP values as (rows, outputs, features)."""
        values = self.model.explain(table.data, iteration_range=self.rounds, sparse=False)
        return values.reshape(table.num_rows, -1, values.shape[-1])[..., :-1]

    def mean_prediction(self, table: Table, scale: str) -> Array:
        """Return the weighted mean of each output. A classifier's values are probabilities."""
        outputs = len(self.model.learner.intercept)
        if scale == "margin":
            values = self.model.predict(table.data, output="margin", iteration_range=self.rounds)
        elif self.model.task == "classification":
            values = self.model.predict_proba(table.data, iteration_range=self.rounds)[:, -outputs:]
        else:
            values = self.model.predict(table.data, iteration_range=self.rounds)
        return table.data.targets.mean(np.reshape(values, (table.num_rows, outputs)))
