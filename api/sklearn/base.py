"""The base class of the three Graft estimators: their parameters and fitted attributes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from graftboost import auto
from graftboost.auto.record import Task
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ModelFileError, ParameterError
from graftboost.core.contracts.callback import Callback, History
from graftboost.core.data.feature_input import read_missing
from graftboost.core.learner import Learner, model_files
from graftboost.core.model.tree import Forest
from graftboost.estimators.base import Estimator, seed_from, shares
from graftboost.estimators.inputs import checked_features, checked_labels

_FIELDS = ("feature_types", "missing")
_PLAN = ("early_stopping_rounds", "validation_fraction", "callbacks", "progress")
_ROUNDS_ALIASES = ("num_boost_round", "num_round", "num_rounds")


class GraftEstimator(Estimator):
    """A parameter that is None is chosen from the data. Any Learner parameter may be added."""

    _task: ClassVar[Task]
    model_: auto.AutoModel

    def __init__(
        self,
        *,
        objective: Any = None,
        n_estimators: int | None = None,
        learning_rate: float | None = None,
        max_depth: int | None = None,
        reg_lambda: float | None = None,
        eval_metric: Any = None,
        validation_fraction: float | None = None,
        early_stopping_rounds: int | None = None,
        feature_types: Sequence[str] | None = None,
        missing: float = math.nan,
        callbacks: Sequence[Callback] | None = None,
        progress: bool | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        **kwargs: Any,
    ) -> None:
        self._keep(locals())

    def explain(self, X: Any, *, base_margin: Any = None, interactions: bool = False) -> Array:
        """Return SHAP values for the columns of `X`, then the bias, as `Learner.explain` does."""
        rows = self._model.read(self._features(X), base_margin=base_margin)
        values = self.model_.explain(rows, interactions=interactions)
        if (places := self.model_.schema.locate_in(rows.schema)) is None:
            return values
        order = [*np.argsort(places), len(places)]
        return values[..., order, :][..., order] if interactions else values[..., order]

    def save(self, path: model_files.FilePath) -> None:
        """Write one model file, with the encoding of the columns and the class labels."""
        self._model.save(path)

    @classmethod
    def load(cls, source: model_files.Source, /, **params: Any) -> Self:
        """Read a model from a path or bytes. `params` are the estimator's and the model's."""
        estimator = cls(**params)
        learner = Learner.load(source, **estimator._learner_params())
        estimator.model_ = auto.AutoModel.of(_up_to_best_round(learner))
        if (task := estimator.model_.task) != cls._task:
            raise ModelFileError(f"This model is for {task}, so {cls.__name__} cannot load it.")
        if "missing" in params:
            estimator.model_.set_missing(read_missing(estimator.missing))
        return estimator

    @property
    def params_(self) -> dict[str, Any]:
        """The Learner's parameters, whether set or chosen."""
        return self._model.params

    @property
    def n_estimators_(self) -> int:
        """The rounds in the model."""
        return self._model.num_rounds

    @property
    def validation_scores_(self) -> dict[str, float]:
        """Scores by metric on the rows that chose the rounds; empty if none did."""
        return self._model.validation_scores

    @property
    def history_(self) -> History:
        """The learning curves, by set, metric and round."""
        return self._model.history

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the total gain; for a linear model, of the coefficients' sizes."""
        model = self._model
        scores = np.abs(model.importance("total_gain" if model.has_trees else None))
        return shares(scores.reshape(model.num_features, -1).sum(axis=1, dtype=np.float64))

    @property
    def n_features_in_(self) -> int:
        return self._model.num_features

    @property
    def feature_names_in_(self) -> Array:
        names = self._model.feature_names
        if names in (None, tuple(map(str, range(self.n_features_in_)))):
            raise AttributeError("feature_names_in_ needs a model fitted on named columns.")
        return np.array(names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @property
    def _model(self) -> auto.AutoModel:
        self._require_fitted()
        return self.model_

    def _fit(self, train: Mapping[str, Any], validation: Mapping[str, Any]) -> Self:
        """Each mapping has a Dataset's arguments, as the user gave them."""
        fields = {name: getattr(self, name) for name in _FIELDS}
        plan = {name: getattr(self, name) for name in _PLAN if getattr(self, name) is not None}
        if validation["data"] is not None:
            plan["evals"] = {"validation": {**self._rows(**validation), **fields}}
        elif any(value is not None for value in validation.values()):
            raise ParameterError("Arguments that end in _val describe X_val, which is not given.")
        self.model_ = auto.fit(
            **self._rows(**train),
            **fields,
            **plan,
            task=self._task,
            params=self._learner_params(),
            num_rounds=self.n_estimators,
        )
        return self

    def _rows(self, data: Any, label: Any, **fields: Any) -> dict[str, Any]:
        """Check labelled rows, and return them as a Dataset's arguments."""
        return {"data": checked_features(data), "label": checked_labels(label, self), **fields}

    def _features(self, X: Any) -> Any:
        """Check rows to predict for."""
        return checked_features(X, self._model.num_features, self)

    def _learner_params(self) -> dict[str, Any]:
        params = {**self.get_params(deep=False), "random_state": seed_from(self.random_state)}
        for name in (name for name in _ROUNDS_ALIASES if params.get(name) is not None):
            raise ParameterError(f"Unknown parameter {name!r}. Use 'n_estimators'.")
        own = (*_FIELDS, *_PLAN, "n_estimators")
        return {key: value for key, value in params.items() if key not in own and value is not None}

    def _reconfigure(self, params: dict[str, Any]) -> None:
        self.model_.learner.set_params(params)


def _up_to_best_round(learner: Learner) -> Learner:
    """Drop the trees after `best_iteration`, as XGBoost's estimators do with a Booster's file."""
    best = learner.attributes.get("best_iteration", "")
    is_past = best.isdecimal() and float(best) + 1 < learner.num_rounds
    has_trees = isinstance(learner.snapshot().model, Forest)
    return learner[: int(best) + 1] if is_past and has_trees else learner
