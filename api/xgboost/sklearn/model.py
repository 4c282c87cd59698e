"""XGBModel, the base of all estimators, and XGBRegressor."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ModelFileError, ParameterError, warn
from graftboost.core.contracts.callback import History
from graftboost.core.data.feature_input import Table
from graftboost.core.learner import registries
from graftboost.estimators.base import Estimator, live_among, seed_from, shares
from graftboost.formats.xgboost.document import ENDS_AT_BEST, ESTIMATOR_MARK
from graftboost.plugins.hooks import PROJECT
from graftboost.xgboost.arguments import keywords_preferred
from graftboost.xgboost.callback import TrainingCallback
from graftboost.xgboost.config import config_context
from graftboost.xgboost.core import Booster, DMatrix
from graftboost.xgboost.parameters import as_list
from graftboost.xgboost.sklearn import callables
from graftboost.xgboost.tables import refuse_infinity
from graftboost.xgboost.training import train

ArrayLike: TypeAlias = Any

DEFAULT_N_ESTIMATORS = 100

_NOT_FOR_THE_BOOSTER = (
    "callbacks",
    "early_stopping_rounds",
    "enable_categorical",
    "feature_types",
    "feature_weights",
    "importance_type",
    "missing",
    "n_estimators",
)

# Some of a DMatrix's arguments: `data`, `label`, `weight`, and so on.
Rows = dict[str, Any]
EvalSet = Sequence[tuple[ArrayLike, ArrayLike]] | None
ForEach = Sequence[ArrayLike] | None
IterationRange = tuple[int, int] | None

_FIELD_OF = {
    "sample_weight_eval_set": "weight",
    "base_margin_eval_set": "base_margin",
    "fields_eval_set": "fields",
    "eval_group": "group",
    "eval_qid": "qid",
}


class EstimatorTypeError(ModelFileError, TypeError):
    """A model file is that of another kind of estimator."""


class _TrainingMatrix(DMatrix):
    """A DMatrix that does not copy float64 data, which cannot change while `fit` runs."""

    def _kept(self, table: Table) -> Table:
        if not table.features.has_wide_values:
            return super()._kept(table)
        refuse_infinity(table.features)
        return table


class XGBModel(Estimator):
    """XGBoost's estimator for any objective. Further keywords are the Booster's parameters.

    `objective` is a name, or a function `(y_true, margin[, sample_weight])` that returns gradients
    and hessians. `eval_metric` is a name, a function `(y_true, y_pred[, sample_weight])`, or a list
    of them. `early_stopping_rounds` watches the last metric on the last set of `eval_set`. None
    leaves a parameter at the Booster's default.

    `n_estimators` is the number of rounds, `callbacks` are TrainingCallbacks, and `importance_type`
    is that of `feature_importances_`. `missing`, `enable_categorical`, `feature_types` and
    `feature_weights` are a DMatrix's. docs/parameters.md describes the rest, and any further
    `kwargs`:

    - General: `booster`, `base_score`, `scale_pos_weight`, `random_state`, `n_jobs`, `device`,
      `verbosity`, `validate_parameters`.
    - Growth: `tree_method`, `grow_policy`, `max_depth`, `max_leaves`, `max_bin`,
      `num_parallel_tree`, `multi_strategy`, `max_cat_to_onehot`, `max_cat_threshold`.
    - Regularisation: `learning_rate`, `gamma`, `min_child_weight`, `max_delta_step`, `reg_alpha`,
      `reg_lambda`, `monotone_constraints`, `interaction_constraints`.
    - Sampling: `subsample`, `sampling_method`, `colsample_bytree`, `colsample_bylevel`,
      `colsample_bynode`.

    The methods take the rows `X`, their labels `y`, their `sample_weight` and their `base_margin`;
    `sample_weight_eval_set` and `base_margin_eval_set` have those of each evaluation set.
    `output_margin`, `validate_features` and `iteration_range` are as for a Booster, and `fname` is
    a model file.
    """

    _kind: str | None = None  # The estimator's type in model files
    _Booster: Booster
    _as_metric = staticmethod(callables.as_metric)

    @keywords_preferred
    def __init__(
        self,
        *,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        learning_rate: float | None = None,
        n_estimators: int | None = None,
        verbosity: int | None = None,
        objective: Any = None,
        booster: str | None = None,
        tree_method: str | None = None,
        n_jobs: int | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        max_delta_step: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        scale_pos_weight: float | None = None,
        base_score: float | Sequence[float] | None = None,
        random_state: np.random.RandomState | np.random.Generator | int | None = None,
        missing: float = np.nan,
        num_parallel_tree: int | None = None,
        monotone_constraints: Mapping[str, int] | Sequence[int] | str | None = None,
        interaction_constraints: Sequence[Sequence[str | int]] | str | None = None,
        importance_type: str | None = None,
        device: str | None = None,
        validate_parameters: bool | None = None,
        enable_categorical: bool = True,
        feature_types: Sequence[str] | None = None,
        feature_weights: ArrayLike | None = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        multi_strategy: str | None = None,
        eval_metric: str | Callable[..., float] | Sequence[Any] | None = None,
        early_stopping_rounds: int | None = None,
        callbacks: Sequence[TrainingCallback] | None = None,
        **kwargs: Any,
    ) -> None:
        self._keep(locals())

    def get_xgb_params(self) -> dict[str, Any]:
        """Return the Booster's parameters. Functions are not among them."""
        given = self.get_params(deep=False)
        params = {name: given[name] for name in given if name not in _NOT_FOR_THE_BOOSTER}
        params["random_state"] = seed_from(params["random_state"])
        params["eval_metric"] = callables.split_metrics(params["eval_metric"])[0]
        if callable(params["objective"]):
            params["objective"] = None
        return params

    def get_num_boosting_rounds(self) -> int:
        """Return how many rounds `fit` adds, unless it stops early."""
        return DEFAULT_N_ESTIMATORS if self.n_estimators is None else self.n_estimators

    @keywords_preferred
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        base_margin: ArrayLike | None = None,
        eval_set: EvalSet = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: ForEach = None,
        base_margin_eval_set: ForEach = None,
        feature_weights: ArrayLike | None = None,
        fields: Any = None,
        fields_eval_set: ForEach = None,
    ) -> Self:
        """Train a new model, or continue from `xgb_model`: an estimator, a Booster or a model file.

        Each `(X, y)` of `eval_set` is scored after every round, and printed every `verbose` rounds.
        `fields` are a Dataset's named fields, and `fields_eval_set` has those of each set.
        """
        rows = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        evals = evaluation_rows(
            eval_set,
            sample_weight_eval_set=sample_weight_eval_set,
            base_margin_eval_set=base_margin_eval_set,
            fields_eval_set=fields_eval_set,
        )
        return self._fit({**rows, "fields": fields}, evals, verbose, xgb_model, feature_weights)

    @keywords_preferred
    def predict(
        self,
        X: ArrayLike,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: ArrayLike | None = None,
        iteration_range: IterationRange = None,
    ) -> Array:
        """Predict with the rounds of `iteration_range`: by default, those up to the best."""
        output = "margin" if output_margin else "value"
        return self._predict(X, output, iteration_range, validate_features, base_margin)

    def apply(self, X: ArrayLike, iteration_range: IterationRange = None) -> Array:
        """Return the (rows, trees) numbers of the leaves that the rows reach."""
        return self._predict(X, "leaf", iteration_range)

    def get_booster(self) -> Booster:
        """Return the fitted Booster itself, not a copy."""
        self._require_fitted()
        return self._Booster

    def evals_result(self) -> History:
        """Return the scores on `eval_set`, by set ("validation_0", ...), metric and round."""
        if not hasattr(self, "evals_result_"):
            raise ParameterError("No evaluation result: fit was given no `eval_set`.")
        scores: History = self.evals_result_
        return scores

    def save_model(self, fname: Any) -> None:
        """Write the model, as JSON to "*.json" and else as UBJSON. XGBoost can read either."""
        booster = self.get_booster().copy()
        booster.set_attr(
            **{ESTIMATOR_MARK: json.dumps({"_estimator_type": self._kind, ENDS_AT_BEST: True})}
        )
        booster.save_model(fname)

    def load_model(self, fname: Any) -> None:
        """Read a model from a path or a buffer, and take on the parameters that define it."""
        booster = Booster(model_file=fname)
        kind = _kind_in(booster.attr(ESTIMATOR_MARK))
        if kind not in (None, self._kind):
            raise EstimatorTypeError(
                f"Loading an estimator with different type: the file holds a {kind}, "
                f"which a {type(self).__name__} cannot use."
            )
        booster.set_attr(**{ESTIMATOR_MARK: None})
        self._adopt(booster, {})
        self._reconfigure(live_among(self.get_params(deep=False)))
        config = _config_of(booster)
        self.objective = config["objective"]["name"]
        self.booster = config["gradient_booster"]["name"]
        self.base_score = json.loads(config["learner_model_param"]["base_score"])
        self.feature_types = booster.feature_types
        self.enable_categorical = "c" in (self.feature_types or ())

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the model takes."""
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> Array:
        """The names of those columns, if they have any."""
        names = self.get_booster().feature_names
        if names is None:
            raise AttributeError("`feature_names_in_` needs a model fitted on named columns.")
        return np.array(names)

    @property
    def best_score(self) -> float:
        """The best score that early stopping saw."""
        return self.get_booster().best_score

    @property
    def best_iteration(self) -> int:
        """The round of the best score, counting from 0. Prediction ends there by default."""
        return self.get_booster().best_iteration

    @property
    def feature_importances_(self) -> Array:
        """Scores of `importance_type`, scaled to a sum of 1.

        The default is "gain". A linear model has "weight", with a column for each output.
        """
        scores = self.get_booster().learner.importance(self.importance_type)
        return shares(scores.astype(np.float32))

    @property
    def coef_(self) -> Array:
        """A linear model's weights: (features,), or (outputs, features)."""
        coefficients = self._coefficients()
        if coefficients is None:
            raise AttributeError("Coefficients are not defined for trees, only for 'gblinear'.")
        weights = coefficients[:-1].T.astype(np.float64)
        return np.asarray(weights[0] if len(weights) == 1 else weights)

    @property
    def intercept_(self) -> Array:
        """For each output, the trees' `base_score`, or the bias that a linear model adds to it."""
        if (coefficients := self._coefficients()) is not None:
            return np.array(coefficients[-1])
        scores = json.loads(_config_of(self._Booster)["learner_model_param"]["base_score"])
        return np.array(scores, self._Booster.learner.intercept.dtype)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_Booster")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.no_validation = True
        tags.input_tags.categorical = tags.input_tags.string = self.enable_categorical
        return tags

    def _fit(
        self, rows: Rows, evals: list[Rows], verbose: Any, xgb_model: Any, feature_weights: Any
    ) -> Self:
        if rows["label"] is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but y is None.")
        start = xgb_model.get_booster() if isinstance(xgb_model, XGBModel) else xgb_model
        if start is not None and not isinstance(start, Booster):
            start = Booster(model_file=start)
        params = self.get_xgb_params()
        with config_context(verbosity=self.verbosity):
            params.update(self._params_for(rows["label"], start))
            feature_weights = self._feature_weights(feature_weights)
            fields = self._fields(rows)
            matrix = self._create_dmatrix(None, **fields, feature_weights=feature_weights)
            others = [
                matrix
                if _are_same(other, rows)
                else self._create_dmatrix(matrix, **self._fields(other))
                for other in evals
            ]
            booster, history = self._train(
                params,
                matrix,
                num_boost_round=self.get_num_boosting_rounds(),
                evals=[(other, f"validation_{at}") for at, other in enumerate(others)],
                obj=callables.as_objective(self.objective),
                custom_metric=self._metric(),
                early_stopping_rounds=self.early_stopping_rounds,
                callbacks=self.callbacks,
                verbose_eval=verbose,
                xgb_model=start,
            )
        # With zero rounds the Booster has no model, but its slice is a model of the intercept.
        self._adopt(booster if booster.num_boosted_rounds() else booster[:], history)
        return self

    def _adopt(self, booster: Booster, history: History) -> None:
        """Store a trained or loaded Booster, and its evaluation results."""
        self._Booster, self.evals_result_ = booster, history
        if not history:
            del self.evals_result_

    def _coefficients(self) -> Array | None:
        return getattr(self.get_booster().learner.snapshot().model, "coefficients", None)

    def _reconfigure(self, params: dict[str, Any]) -> None:
        if added := as_list(callables.split_metrics(params.pop("eval_metric", None))[0]):
            # As in XGBoost, the earlier metrics stay. The last metric decides, so add at the end.
            learner = self._Booster.learner
            known = as_list(learner.params.get("eval_metric")) or list(learner.metrics)
            learner.set_params(eval_metric=[name for name in known if name not in added] + added)
        self._Booster.set_param(params)

    def _params_for(self, label: Any, start: Booster | None) -> dict[str, Any]:
        """Return the Booster's parameters that follow from the labels and the model so far."""
        return {}

    def _fields(self, rows: Rows) -> Rows:
        """Turn what the user gave for one data set into a DMatrix's arguments."""
        return rows

    def _metric(self) -> callables.Function | None:
        function = callables.split_metrics(self.eval_metric)[1]
        return None if function is None else self._as_metric(function)

    # The Dask estimators replace `_create_dmatrix` and `_train`.

    def _create_dmatrix(self, ref: DMatrix | None, **fields: Any) -> DMatrix:
        """Build the training matrix, or with that as `ref`, one to evaluate on."""
        return (_TrainingMatrix if ref is None else DMatrix)(**fields, **self._matrix_options())

    def _train(
        self, params: dict[str, Any], matrix: DMatrix, **options: Any
    ) -> tuple[Booster, History]:
        """Return the Booster and its scores. `options` are those of `train`."""
        history: History = {}
        return train(params, matrix, evals_result=history, **options), history

    def _predict(
        self,
        X: ArrayLike,
        output: str,
        iteration_range: IterationRange,
        validate_features: bool = True,
        base_margin: ArrayLike | None = None,
    ) -> Array:
        """Return each row's "value", "margin" or "leaf"."""
        booster, rounds = self.get_booster(), self._rounds(iteration_range)
        if output == "leaf":
            matrix = DMatrix(X, **self._matrix_options())
            return booster.predict(matrix, pred_leaf=True, iteration_range=rounds)
        return booster.inplace_predict(
            X,
            iteration_range=rounds,
            predict_type=output,
            missing=self.missing,
            validate_features=validate_features,
            base_margin=base_margin,
        )

    def _rounds(self, iteration_range: IterationRange = None) -> tuple[int, int]:
        """Return the rounds to predict with, where (0, 0) is all."""
        if iteration_range is not None and iteration_range[1] != 0:
            return iteration_range
        best = getattr(self, "best_iteration", None)
        stop = 0 if best is None or self._coefficients() is not None else best + 1
        return (iteration_range[0] if iteration_range else 0, stop)

    def _matrix_options(self) -> dict[str, Any]:
        return {
            "missing": self.missing,
            "feature_types": self.feature_types,
            "enable_categorical": self.enable_categorical,
            "nthread": self.n_jobs,
        }

    def _feature_weights(self, from_fit: Any) -> Any:
        if from_fit is None:
            return self.feature_weights
        if self.feature_weights is not None:
            raise ParameterError("2 different `feature_weights` are given. Leave out those of fit.")
        warn("`feature_weights` in `fit` is deprecated: give it to the constructor.", UserWarning)
        return from_fit


class XGBRegressor(RegressorMixin, XGBModel):  # type: ignore[misc]
    """XGBoost's estimator for one or several columns of numbers. See XGBModel."""

    _kind = "regressor"

    @keywords_preferred
    def __init__(self, *, objective: Any = "reg:squarederror", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def evaluation_rows(eval_set: EvalSet, **lists: ForEach) -> list[Rows]:
    """Join each `(X, y)` with its item of the other lists, which come by their names in `fit`."""
    pairs = [] if eval_set is None else list(eval_set)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise DataError("`eval_set` must be a list of (X, y) pairs.")
    evals = [{"data": X, "label": y} for X, y in pairs]
    for name, items in lists.items():
        if items is not None and len(items) != len(evals):
            raise DataError(
                f"The length of `{name}` is {len(items)}, but that of `eval_set` is {len(evals)}."
            )
        for at, rows in enumerate(evals):
            rows[_FIELD_OF[name]] = None if items is None else items[at]
    return evals


def is_built_in(objective: Any) -> bool:
    """Whether this is the name of one of XGBoost's objectives, and not of a plugin's."""
    return isinstance(objective, str) and registries.objectives.provider(objective) == PROJECT


def _config_of(booster: Booster) -> Any:
    return json.loads(booster.save_config())["learner"]


def _kind_in(mark: str | None) -> Any:
    try:
        return json.loads(mark or "{}").get("_estimator_type")
    except (ValueError, AttributeError):
        raise ModelFileError(f"The model's attribute {ESTIMATOR_MARK!r} is damaged.") from None


def _are_same(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return all(first[name] is second[name] for name in first)
