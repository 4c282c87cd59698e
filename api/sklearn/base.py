"""The base class of the three Graft estimators: their parameters and fitted attributes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np

from graftboost import auto
from graftboost.auto import labels, uncertainty
from graftboost.auto.continuing import continued
from graftboost.auto.record import Task
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ModelFileError, ParameterError
from graftboost.core.contracts.callback import Callback, History
from graftboost.core.data.feature_input import read_missing
from graftboost.core.data.numbers import as_numbers
from graftboost.core.learner import Learner, model_files
from graftboost.core.model.tree import Forest
from graftboost.estimators.base import Estimator, seed_from, shares
from graftboost.estimators.inputs import checked_features, checked_labels
from graftboost.sklearn import metrics
from graftboost.sklearn.categories import with_categories

_FIELDS = ("feature_types", "missing")
_PLAN = ("early_stopping_rounds", "validation_fraction", "callbacks", "progress", "time_limit")
_OWN = ("n_estimators", "effort", "warm_start", "categorical_features", "class_weight")
_ROUNDS_ALIASES = ("num_boost_round", "num_round", "num_rounds")


class GraftEstimator(Estimator):
    """A parameter that is None is chosen from the data. Any Learner parameter may be added."""

    _task: ClassVar[Task]
    model_: auto.AutoModel
    # The groups that scikit-learn routes to a splitter are those that `fit` should keep whole.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        *,
        objective: Any = None,
        effort: Literal["fast", "default", "best"] | None = None,
        time_limit: float | None = None,
        n_estimators: int | None = None,
        learning_rate: float | None = None,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        min_data_in_leaf: int | None = None,
        min_child_weight: float | None = None,
        subsample: float | None = None,
        colsample_bytree: float | None = None,
        colsample_bynode: float | None = None,
        reg_lambda: float | None = None,
        reg_alpha: float | None = None,
        gamma: float | None = None,
        max_bin: int | None = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        booster: Any = None,
        eval_metric: Any = None,
        validation_fraction: float | None = None,
        early_stopping_rounds: int | None = None,
        warm_start: bool = False,
        categorical_features: Any = None,
        feature_types: Sequence[str] | None = None,
        missing: float = math.nan,
        callbacks: Sequence[Callback] | None = None,
        progress: bool | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str | None = None,
        verbosity: int | None = None,
        **kwargs: Any,
    ) -> None:
        """Any parameter that is None is chosen from the data, or has the Learner's default.

        Args:
            objective: The loss: a registered name, or an `Objective`.
            effort: How many candidates are tried and averaged.
            time_limit: About the most seconds that `fit` may take.
            n_estimators: The rounds; with `early_stopping_rounds`, the most.
            learning_rate: The factor on each tree's values.
            max_depth: The most levels of a tree; 0 is no limit.
            max_leaves: The most leaves of a tree; 0 is no limit.
            min_data_in_leaf: The fewest rows in a leaf.
            min_child_weight: The least sum of hessians in a leaf.
            subsample: The share of the rows that each tree sees.
            colsample_bytree: The share of the features that each tree may use.
            colsample_bynode: The share of those that each split may use.
            reg_lambda: The L2 penalty on leaf weights.
            reg_alpha: The L1 penalty on leaf weights.
            gamma: The least gain of a split.
            max_bin: The most bins of a feature.
            monotone_constraints: 1, 0 or -1 for each column, or a dict by name.
            interaction_constraints: Lists of the columns that may share a branch.
            booster: A registered name, such as "dart" or "gblinear", or an instance.
            eval_metric: What chooses the rounds: a name, a `Metric`, a scikit-learn scorer or a
                function `(y_true, y_pred[, sample_weight])`. Of a list, the last does. A
                classifier gives a function class numbers, and probabilities (of two classes, the
                second's); or else predicted classes, or your own labels, if it needs those. The
                function is first tried on right and wrong predictions, to learn that and whether
                higher is better; by default, lower is.
            validation_fraction: The share of the rows in each held-out fold; 0 holds none out.
            early_stopping_rounds: How many rounds without a better score end the search.
            warm_start: Whether `fit` adds rounds to the fitted model, up to `n_estimators` in all,
                or else until it stops early. Classes, categories and chosen parameters stay. The
                earlier rounds may have seen the rows, so only `X_val` gives scores and intervals.
            categorical_features: Columns of numbers to take as categories: names, indices or a
                mask. Columns of text and of categories need no mention.
            feature_types: A Dataset's type for each column, with "c" for codes of categories.
            missing: A number that marks missing values, beside NaN.
            callbacks: Callbacks for the final run, as in `Learner.fit`.
            progress: Whether to show a progress bar. By default, terminals and notebooks do.
            random_state: An integer, or a NumPy generator to draw one from. None is 0.
            n_jobs: The threads. None is all.
            device: "cpu", "cuda" or "cuda:N".
            verbosity: From 0, silent, to 3.
            **kwargs: Any other parameter of a Learner or of a plugin. `fit` refuses unknown ones.
        """
        self._keep(locals())

    def explain(
        self, X: Any, *, base_margin: Any = None, interactions: bool = False, background: Any = None
    ) -> Array:
        """Return SHAP values for the columns of `X` in its own order, then the bias.

        `base_margin`, `interactions` and `background` are as in `Learner.explain`.
        """
        rows = self._model.read(self._features(X), base_margin=base_margin)
        background = None if background is None else self._features(background)
        values = self.model_.explain(rows, interactions=interactions, background=background)
        if (places := self.model_.schema.locate_in(rows.schema)) is None:
            return values
        order = [*np.argsort(places), len(places)]
        return values[..., order, :][..., order] if interactions else values[..., order]

    def save(self, path: model_files.FilePath) -> None:
        """Write one model file to `path`, with the encoding of the columns and the class labels.

        A pickle also keeps the constructor's parameters and `history_`.
        """
        self._model.save(path)

    @classmethod
    def load(cls, source: model_files.Source, /, **params: Any) -> Self:
        """Read a model from `source`, a path or bytes. `params` are as in the constructor.

        XGBoost's and LightGBM's files load too. A tree model that has a `best_iteration` predicts
        with that round, as in XGBoost's estimators. XGBoost does not save `missing`, so pass that.
        """
        estimator = cls(**params)
        own = estimator._learner_params()
        if metrics.needs_adapting(metric := own.get("eval_metric")):
            own["eval_metric"] = None  # It is adapted below, once the classes are known.
        estimator.model_ = auto.AutoModel.of(_up_to_best_round(Learner.load(source, **own)))
        if metrics.needs_adapting(metric):
            estimator._reconfigure({"eval_metric": metric})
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
    def validation_(self) -> dict[str, str | None]:
        """Where the "groups" and the "time" that the splits heeded came from; None for neither."""
        return uncertainty.validation_of(self._model)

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
        """The number of columns in training."""
        return self._model.num_features

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns in training, if they had any."""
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
        rows, valid = self._rows(**train), None
        if validation["data"] is not None:
            valid = self._rows(**validation)
        elif any(value is not None for value in validation.values()):
            raise ParameterError("Arguments that end in _val describe X_val, which is not given.")
        self._weigh(rows, valid)
        params = self._learner_params()
        if metrics.needs_adapting(self.eval_metric):
            params["eval_metric"] = self._adapted_metric(rows, valid or rows)
        if valid is not None:
            plan["evals"] = {"validation": {**valid, **fields}}
        plan.update(params=params, num_rounds=self.n_estimators)
        if self.warm_start and self.__sklearn_is_fitted__():
            self._features(rows["data"])
            self.model_ = continued(self.model_, **rows, **fields, **plan)
            return self
        if self.categorical_features is not None:
            rows["data"] = with_categories(rows["data"], self.categorical_features, **fields)
            fields["feature_types"] = None
        self.model_ = auto.fit(**rows, **fields, **plan, task=self._task, effort=self.effort)
        return self

    def _weigh(self, train: dict[str, Any], valid: dict[str, Any] | None) -> None:
        """Change the rows' weights as the estimator's parameters ask."""

    def _adapted_metric(self, train: Mapping[str, Any], scored: Mapping[str, Any]) -> Any:
        if self._task != "classification":
            label = as_numbers(scored.get("label", scored.get("label_lower_bound")), "y")
            return metrics.adapted(self.eval_metric, label, None)
        given = labels.read_labels(train["label"])
        classes = labels.classes_in(given)
        numbers = labels.class_numbers(labels.read_labels(scored["label"]), classes)
        if train["weight"] is not None and np.shape(train["weight"]) == given.shape:
            classes = labels.classes_in(given[np.asarray(train["weight"]) != 0])
        return metrics.adapted(self.eval_metric, numbers % len(classes), classes)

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
        own = (*_FIELDS, *_PLAN, *_OWN)
        return {key: value for key, value in params.items() if key not in own and value is not None}

    def _reconfigure(self, params: dict[str, Any]) -> None:
        if metrics.needs_adapting(metric := params.get("eval_metric")):
            classes = self.model_.classes
            made_up = np.arange(1.0, 21) if classes is None else np.tile(range(len(classes)), 2)
            params = {**params, "eval_metric": metrics.adapted(metric, made_up, classes)}
        self.model_.learner.set_params(params)


def _up_to_best_round(learner: Learner) -> Learner:
    """Drop the trees after `best_iteration`, as XGBoost's estimators do with a Booster's file."""
    best = learner.attributes.get("best_iteration", "")
    is_past = best.isdecimal() and float(best) + 1 < learner.num_rounds
    has_trees = isinstance(learner.snapshot().model, Forest)
    return learner[: int(best) + 1] if is_past and has_trees else learner
