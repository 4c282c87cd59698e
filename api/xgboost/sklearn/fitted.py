"""What an estimator tells of its Booster, and its model files."""

import json
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ModelFileError, ParameterError
from graftboost.core.contracts.callback import History
from graftboost.core.contracts.model_format import ENDS_AT_BEST, ESTIMATOR_MARK
from graftboost.estimators.base import live_among, shares
from graftboost.xgboost.core import Booster
from graftboost.xgboost.parameters import as_list
from graftboost.xgboost.sklearn.callables import split_metrics
from graftboost.xgboost.sklearn.parameters import Parameters


class EstimatorTypeError(ModelFileError, TypeError):
    """A model file is that of another kind of estimator."""


class Fitted(Parameters):
    """XGBModel's attributes and files."""

    _kind: str | None = None
    _Booster: Booster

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
        config = json.loads(booster.save_config())["learner"]
        self.objective = config["objective"]["name"]
        self.booster = config["gradient_booster"]["name"]
        self.base_score = json.loads(config["learner_model_param"]["base_score"])
        self.feature_types = booster.feature_types
        self.enable_categorical = "c" in (self.feature_types or ())

    @property
    def n_features_in_(self) -> int:
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> Array:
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
        config = json.loads(self._Booster.save_config())["learner"]
        scores = json.loads(config["learner_model_param"]["base_score"])
        return np.array(scores, self._Booster.learner.intercept.dtype)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_Booster")

    def _adopt(self, booster: Booster, history: History) -> None:
        """Become the estimator of that Booster."""
        self._Booster, self.evals_result_ = booster, history
        if not history:
            del self.evals_result_

    def _coefficients(self) -> Array | None:
        return getattr(self.get_booster().learner.snapshot().model, "coefficients", None)

    def _reconfigure(self, params: dict[str, Any]) -> None:
        if added := as_list(split_metrics(params.pop("eval_metric", None))[0]):
            # As in XGBoost, the earlier metrics stay. The new ones come last, where they count.
            learner = self._Booster.learner
            known = as_list(learner.params.get("eval_metric")) or list(learner.metrics)
            learner.set_params(eval_metric=[name for name in known if name not in added] + added)
        self._Booster.set_param(params)


def _kind_in(mark: str | None) -> Any:
    try:
        return json.loads(mark or "{}").get("_estimator_type")
    except (ValueError, AttributeError):
        raise ModelFileError(f"The model's attribute {ESTIMATOR_MARK!r} is damaged.") from None
