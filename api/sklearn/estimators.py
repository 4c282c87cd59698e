"""The Graft estimators. docs/sklearn.md describes their parameters and attributes."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.contracts.distribution import Distribution
from graftboost.core.data.feature_input import require_paired
from graftboost.estimators.queries import gathered, without_qid
from graftboost.sklearn.base import GraftEstimator


class _Rowwise(GraftEstimator):
    """An estimator whose rows are independent of each other."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        base_margin_val: Any = None,
        fields: Any = None,
        fields_val: Any = None,
    ) -> Self:
        """Train afresh. `X_val` and `y_val` take the place of the internal split.

        `fields` are a Dataset's named fields. As a frame, scikit-learn's splitters divide them too.
        """
        train = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        return self._fit(
            {**train, "fields": fields},
            {
                "data": X_val,
                "label": y_val,
                "weight": sample_weight_val,
                "base_margin": base_margin_val,
                "fields": fields_val,
            },
        )


class GraftClassifier(ClassifierMixin, _Rowwise):  # type: ignore[misc]
    """Gradient boosting for class labels of any type, or for several columns of 0 and 1.

    A parameter that is None is chosen from the data. Any Learner parameter may be added.
    """

    _task = "classification"

    def predict(self, X: Any, *, base_margin: Any = None) -> Array:
        """Return each row's likeliest label."""
        return self._model.likeliest(self.predict_proba(X, base_margin=base_margin))

    def predict_proba(self, X: Any, *, base_margin: Any = None) -> Array:
        """Return probabilities in the order of `classes_`; for several labels, each one's of 1."""
        return self._model.predict_proba(self._features(X), base_margin=base_margin)

    @property
    def classes_(self) -> Array:
        return np.asarray(self._model.classes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _rows(self, data: Any, label: Any, **fields: Any) -> dict[str, Any]:
        rows = super()._rows(data, label, **fields)
        labels = np.asarray(rows["label"])
        if labels.dtype.kind == "f" and (np.isinf(labels) | (np.floor(labels) < labels)).any():
            raise DataError(
                "Unknown label type: y is continuous or infinite, but classes that are numbers "
                "must be whole. Use GraftRegressor, or give the classes as text."
            )
        return rows


class GraftRegressor(RegressorMixin, _Rowwise):  # type: ignore[misc]
    """Gradient boosting for one or several columns of numbers.

    A parameter that is None is chosen from the data. Any Learner parameter may be added. Under
    "survival:aft", `y` is the times, or two columns with their lower and upper bounds.
    """

    _task = "regression"

    def predict(self, X: Any, *, base_margin: Any = None) -> Array:
        """Return (rows,) values, or (rows, outputs), in float64 as scikit-learn expects."""
        return self._model.predict(self._features(X), base_margin=base_margin).astype(np.float64)

    def predict_distribution(self, X: Any, *, base_margin: Any = None) -> Distribution:
        """Return each row's distribution, under an objective such as "dist:normal"."""
        return self._model.predict_distribution(self._features(X), base_margin=base_margin)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _rows(self, data: Any, label: Any, **fields: Any) -> dict[str, Any]:
        rows = super()._rows(data, label, **fields)
        if self.objective != "survival:aft":
            return rows
        times = np.asarray(rows.pop("label"))
        if times.shape[1:] not in ((), (1,), (2,)):
            raise DataError(f"y must be times, or their two bounds; its shape is {times.shape}.")
        bounds = times.reshape(len(times), -1)
        return {**rows, "label_lower_bound": bounds[:, 0], "label_upper_bound": bounds[:, -1]}


class GraftRanker(GraftEstimator):
    """Gradient boosting that orders the rows of each query by relevance.

    A parameter that is None is chosen from the data. Any Learner parameter may be added. Each
    row's query comes from `qid`, or from a column of that name, and rows may be in any order.
    """

    _task = "ranking"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        base_margin: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        qid_val: Any = None,
        base_margin_val: Any = None,
        fields: Any = None,
        fields_val: Any = None,
    ) -> Self:
        """Train afresh. `X_val`, `y_val` and `qid_val` take the place of the internal split."""
        train = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        validation = {"data": X_val, "label": y_val, "weight": sample_weight_val}
        validation.update(base_margin=base_margin_val, qid=qid_val, fields=fields_val)
        return self._fit({**train, "qid": qid, "fields": fields}, validation)

    def predict(self, X: Any, *, base_margin: Any = None) -> Array:
        """Return a score for each row: within a query, higher comes first."""
        return self._model.predict(self._features(X), base_margin=base_margin)

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        base_margin: Any = None,
        fields: Any = None,
    ) -> float:
        """Return the last metric, negated if lower is better."""
        if not (metrics := self._model.learner.metrics):
            raise ParameterError("The model has no metric to score by. Set 'eval_metric'.")
        name, metric = metrics.popitem()
        rows = self._rows(
            X, y, weight=sample_weight, qid=qid, base_margin=base_margin, fields=fields
        )
        score = self.model_.evaluate(self._features(rows.pop("data")), **rows)[name]
        return score if metric.higher_is_better else -score

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.positive_only = True
        return tags

    def _rows(self, data: Any, label: Any, **fields: Any) -> dict[str, Any]:
        require_paired(data, [label])
        data, fields["qid"] = without_qid(data, fields["qid"])
        rows = super()._rows(data, label, **fields)
        if rows["qid"] is None:
            raise DataError("Ranking needs each row's query: pass qid, or give X such a column.")
        return gathered(rows)

    def _features(self, X: Any) -> Any:
        return super()._features(without_qid(X)[0])
