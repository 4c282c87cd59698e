"""Training and predicting.

A distributed estimator replaces `_create_dmatrix`, `_train` and `_predict`, and keeps the rest.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ParameterError, warn
from graftboost.core.contracts.callback import History
from graftboost.core.data.feature_input import Table
from graftboost.core.learner import registries
from graftboost.plugins.hooks import PROJECT
from graftboost.xgboost.arguments import keywords_preferred
from graftboost.xgboost.config import config_context
from graftboost.xgboost.core import Booster, DMatrix
from graftboost.xgboost.sklearn import callables
from graftboost.xgboost.sklearn.fitted import Fitted
from graftboost.xgboost.sklearn.parameters import ArrayLike
from graftboost.xgboost.tables import refuse_infinity
from graftboost.xgboost.training import train

# Some of a DMatrix's arguments: `data`, `label`, `weight`, and so on.
Rows = dict[str, Any]
EvalSet = Sequence[tuple[ArrayLike, ArrayLike]] | None
ForEach = Sequence[ArrayLike] | None
IterationRange = tuple[int, int] | None

_FIELD_OF = {
    "sample_weight_eval_set": "weight",
    "base_margin_eval_set": "base_margin",
    "eval_group": "group",
    "eval_qid": "qid",
}


class _TrainingMatrix(DMatrix):
    """Spares `fit` a float64 copy: the user's array cannot change while that runs."""

    def _kept(self, table: Table) -> Table:
        if not table.features.has_wide_values:
            return super()._kept(table)
        refuse_infinity(table.features)
        return table


class XGBModel(Fitted):
    """XGBoost's estimator for any objective. Further keywords are the Booster's parameters.

    `objective` is a name, or a function `(y_true, margin[, sample_weight])` that returns gradients
    and hessians. `eval_metric` is a name, a function `(y_true, y_pred[, sample_weight])`, or a list
    of them. `early_stopping_rounds` watches the last metric on the last set of `eval_set`.
    """

    _as_metric = staticmethod(callables.as_metric)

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
    ) -> Self:
        """Train afresh, or go on from `xgb_model`: an estimator, a Booster or a model file.

        Each `(X, y)` of `eval_set` is scored after every round, and printed every `verbose` rounds.
        """
        rows = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        evals = evaluation_rows(
            eval_set,
            sample_weight_eval_set=sample_weight_eval_set,
            base_margin_eval_set=base_margin_eval_set,
        )
        return self._fit(rows, evals, verbose, xgb_model, feature_weights)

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
        # Before any round a Booster has no model, but a slice of it has the intercept.
        self._adopt(booster if booster.num_boosted_rounds() else booster[:], history)
        return self

    def _params_for(self, label: Any, start: Booster | None) -> dict[str, Any]:
        """Return the Booster's parameters that follow from the labels and the model so far."""
        return {}

    def _fields(self, rows: Rows) -> Rows:
        """Turn what the user gave for one data set into a DMatrix's arguments."""
        return rows

    def _metric(self) -> callables.Function | None:
        function = callables.split_metrics(self.eval_metric)[1]
        return None if function is None else self._as_metric(function)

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
            raise ParameterError("`feature_weights` are given twice. Leave out those of fit.")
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


def _are_same(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return all(first[name] is second[name] for name in first)
