"""The classifier."""

from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from graftboost.auto import labels
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, warn
from graftboost.core.contracts.callback import History
from graftboost.xgboost.arguments import keywords_preferred
from graftboost.xgboost.core import Booster
from graftboost.xgboost.sklearn.model import ArrayLike, IterationRange, XGBModel, is_built_in

_BINARY, _MULTICLASS = "binary:logistic", "multi:softprob"


class XGBClassifier(ClassifierMixin, XGBModel):  # type: ignore[misc]
    """XGBoost's estimator for the classes 0, 1, 2, ..., or for several columns of 0 and 1.

    With more than two classes, `objective` becomes "multi:softprob" unless it can take them. A
    function as the objective works on logits. See XGBModel.
    """

    _kind = "classifier"

    @keywords_preferred
    def __init__(self, *, objective: Any = _BINARY, **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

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
        """Return each row's most probable class, or its margins."""
        margin = self._predict(X, "margin", iteration_range, validate_features, base_margin)
        return margin if output_margin else self._classes_of(self._probabilities(margin))

    def predict_proba(
        self,
        X: ArrayLike,
        validate_features: bool = True,
        base_margin: ArrayLike | None = None,
        iteration_range: IterationRange = None,
    ) -> Array:
        """Return (rows, classes) probabilities; for several labels, that of each being 1."""
        margin = self._predict(X, "margin", iteration_range, validate_features, base_margin)
        return self._probabilities(margin)

    @property
    def classes_(self) -> Array:
        """The classes 0, 1, 2, ..."""
        self._require_fitted()
        return np.arange(self.n_classes_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _distinct_labels(self, label: Any) -> Array:
        """Return the labels' values in rising order."""
        return np.unique(labels.read_labels(label))

    def _params_for(self, label: Any, start: Booster | None) -> dict[str, Any]:
        found = self._distinct_labels(label)
        # Further training keeps the model's classes, even those that this batch lacks.
        known = _count_classes(start) if start and start.num_boosted_rounds() else 0
        count = known or len(found)
        if not np.isin(found, expected := np.arange(count)).all():
            among = "among the classes of `xgb_model`, " if known else ""
            raise DataError(
                f"Invalid classes inferred from unique values of `y`: they are {found}, and must "
                f"be {among}{expected}. Encode them, or use graftboost.sklearn.GraftClassifier."
            )
        objective = self._objective_for(count)
        if count <= 2:  # A multi-class objective counts these itself.
            return {"objective": objective}
        if (given := self._other_params().get("num_class")) not in (None, count):
            warn(f"'num_class' is {given!r}, but y has {count} classes, and so will the model.")
        return {"objective": objective, "num_class": count}

    def _objective_for(self, classes: int) -> Any:
        given = _BINARY if self.objective is None or callable(self.objective) else self.objective
        if classes <= 2 or not is_built_in(given) or given.startswith("multi:"):
            return given
        if given != _BINARY:
            warn(f"{given!r} cannot take {classes} classes, so {_MULTICLASS!r} is used.")
        return _MULTICLASS

    def _adopt(self, booster: Booster, history: History) -> None:
        super()._adopt(booster, history)
        self.n_classes_ = _count_classes(booster)
        if self.n_classes_ > 2 and (self.objective is None or is_built_in(self.objective)):
            self.objective = self._Booster.learner.components.objective_name

    def _probabilities(self, margin: Array) -> Array:
        components = self._Booster.learner.components
        if components.objective_name.startswith("rank:"):  # Clipping would lose the order.
            probabilities = expit(margin)
        else:
            probabilities = labels.probabilities(components.objective, margin).astype(np.float32)
        return (
            np.column_stack([1 - probabilities, probabilities])
            if probabilities.ndim == 1
            else probabilities
        )

    def _classes_of(self, probabilities: Array) -> Array:
        """Return classes in the dtypes that XGBoost gives them."""
        if _is_multilabel(self._Booster):
            return (probabilities > 0.5).astype(np.float64)
        is_softmax = self._Booster.learner.components.objective_name == "multi:softmax"
        return np.asarray(probabilities.argmax(axis=1), np.int32 if is_softmax else np.int64)


def _count_classes(booster: Booster) -> int:
    return 2 if _is_multilabel(booster) else max(2, len(booster.learner.intercept))


def _is_multilabel(booster: Booster) -> bool:
    objective = booster.learner.components.objective
    return len(booster.learner.intercept) > 1 and not labels.has_output_per_class(objective)
