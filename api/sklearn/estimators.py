"""The Graft estimators. docs/sklearn.md describes their parameters and attributes."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, column_or_1d, compute_class_weight, compute_sample_weight

from graftboost.auto import labels, uncertainty
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.contracts.callback import Callback
from graftboost.core.contracts.distribution import Distribution
from graftboost.core.data.feature_input import require_paired
from graftboost.estimators.queries import gathered, without_qid
from graftboost.sklearn.base import GraftEstimator


class _Rowwise(GraftEstimator):
    """An estimator that predicts for each row by itself."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        base_margin: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        base_margin_val: Any = None,
        fields: Any = None,
        fields_val: Any = None,
    ) -> Self:
        """Train a model, choosing whatever is not set.

        Args:
            X: A pandas, polars or Arrow table, an array or a sparse matrix.
            y: The labels.
            sample_weight: Each row's weight. Rows of weight zero are removed, and with them any
                class that has no others.
            groups: What tells rows that belong together, such as a customer's: an array, or the
                name of a column, which is then no feature. No internal split parts a group. None
                looks for repeated rows and for entities, and False does not.
            time: Each row's time: an array, or a column's name. Internal splits then hold out the
                future. None looks for a time, and False does not.
            base_margin: An offset for each row's margin.
            X_val: Rows that take the place of the internal split, as in a `Pipeline`'s
                `transform_input`.
            y_val: Their labels.
            sample_weight_val: Their weights.
            base_margin_val: Their offsets.
            fields: A Dataset's named fields. As a frame, scikit-learn's splitters divide them too.
            fields_val: Those of `X_val`.
        """
        train = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        return self._fit(
            {**train, "fields": fields, "groups": groups, "time": time},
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

    `class_weight` is "balanced" or a dict by class, and multiplies the rows' weights.
    `scale_pos_weight` does so for the second of two classes. Probabilities are those of the
    weighted rows.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> from graftboost.sklearn import GraftClassifier
        >>> X, y = load_wine(return_X_y=True, as_frame=True)
        >>> model = GraftClassifier(n_estimators=20).fit(X, y)
        >>> model.predict_proba(X[:2]).shape, model.predict_set(X[:2], coverage=0.9).shape
        ((2, 3), (2, 3))
    """

    _task = "classification"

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
        class_weight: Any = None,
        scale_pos_weight: float | None = None,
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
        self._keep(locals())

    def predict(self, X: Any, *, base_margin: Any = None) -> Array:
        """Return the likeliest label of each row of `X`.

        `base_margin` is the rows' offset, if training had one.
        """
        return self._model.likeliest(self.predict_proba(X, base_margin=base_margin))

    def predict_proba(self, X: Any, *, base_margin: Any = None) -> Array:
        """Return the probabilities of `classes_` for `X`; for several labels, each one's of 1.

        Every objective gives them; those of "binary:hinge" are 0 or 1. `base_margin` is as in
        `predict`.
        """
        return self._model.predict_proba(self._features(X), base_margin=base_margin)

    def predict_set(self, X: Any, coverage: float = 0.9, *, base_margin: Any = None) -> Array:
        """Return a (rows, classes) mask that holds the true class for a share of rows like `X`.

        Hard rows get several classes. If the model is right more often than `coverage`, they get
        none. Several label columns give (rows, labels, 2), for the values 0 and 1 of each.
        `base_margin` is as in `predict`.
        """
        return uncertainty.sets(self._model, self._features(X), coverage, base_margin)

    @property
    def classes_(self) -> Array:
        """The labels in the order of the probabilities; for several columns, (labels, 2)."""
        model, classes = self._model, np.asarray(self._model.classes)
        # By this shape, scikit-learn's scorers tell several labels from the two classes of one.
        return (
            np.tile(classes, (len(model.learner.intercept), 1)) if model.is_multilabel else classes
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _rows(self, data: Any, label: Any, **fields: Any) -> dict[str, Any]:
        rows = super()._rows(data, label, **fields)
        given = np.asarray(rows["label"])
        if given.dtype.kind == "f" and (np.isinf(given) | (np.floor(given) < given)).any():
            raise DataError(
                "Unknown label type: y is continuous or infinite, but classes that are numbers "
                "must be whole. Use GraftRegressor, or give the classes as text."
            )
        return rows

    def _weigh(self, train: dict[str, Any], valid: dict[str, Any] | None) -> None:
        if self.class_weight is None:
            return
        given = labels.read_labels(train["label"])
        classes = labels.classes_in(given)
        try:
            if given.ndim == 1:
                factors = compute_class_weight(
                    self.class_weight, classes=classes, y=given, sample_weight=train["weight"]
                )
            for rows in filter(None, (train, valid)):
                own = labels.class_numbers(labels.read_labels(rows["label"]), classes)
                weight = (
                    factors[own] if own.ndim == 1 else compute_sample_weight(self.class_weight, own)
                )
                if rows["weight"] is not None:
                    weight = weight * column_or_1d(rows["weight"])
                rows["weight"] = weight
        except ValueError as error:
            raise ParameterError(f"Cannot apply 'class_weight': {error}") from None


class GraftRegressor(RegressorMixin, _Rowwise):  # type: ignore[misc]
    """Gradient boosting for one or several columns of numbers.

    Under "survival:aft", `y` is the times, or two columns with their lower and upper bounds.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from graftboost.sklearn import GraftRegressor
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> model = GraftRegressor(n_estimators=20).fit(X, y)
        >>> model.predict(X[:3]).shape, model.predict_interval(X[:3], coverage=0.9).shape
        ((3,), (3, 2))
    """

    _task = "regression"

    def predict(self, X: Any, *, base_margin: Any = None) -> Array:
        """Return (rows,) values for `X`, or (rows, outputs), in float64 as scikit-learn expects.

        `base_margin` is the rows' offset, if training had one.
        """
        return self._model.predict(self._features(X), base_margin=base_margin).astype(np.float64)

    def predict_interval(self, X: Any, coverage: float = 0.9, *, base_margin: Any = None) -> Array:
        """Return (rows, 2) lower and upper bounds for `X`, which hold for a share of such rows.

        They are wider where held-out errors were larger, and infinite if too few rows were held
        out to vouch for the `coverage`. Several label columns give (rows, labels, 2).
        `base_margin` is as in `predict`.
        """
        return uncertainty.intervals(self._model, self._features(X), coverage, base_margin)

    def predict_distribution(self, X: Any, *, base_margin: Any = None) -> Distribution:
        """Return the distribution of each row of `X`, under an objective such as "dist:normal".

        `base_margin` is the rows' offset, if training had one.
        """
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

    Each row's query comes from `qid`, or from a column of that name, and rows may be in any order.

    Examples:
        >>> import numpy as np
        >>> from graftboost.sklearn import GraftRanker
        >>> X, queries = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) // 10
        >>> model = GraftRanker(n_estimators=20).fit(X, X[:, 0] > 0, qid=queries)
        >>> model.predict(X[:3]).shape
        (3,)
    """

    _task = "ranking"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        groups: Any = None,
        time: Any = None,
        base_margin: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        qid_val: Any = None,
        base_margin_val: Any = None,
        fields: Any = None,
        fields_val: Any = None,
    ) -> Self:
        """Train a model, choosing whatever is not set.

        Args:
            X: A pandas, polars or Arrow table, an array or a sparse matrix.
            y: The labels.
            sample_weight: Each query's weight, in the order of first appearance, or each row's if
                equal within a query.
            qid: Each row's query, unless `X` has a column of that name.
            groups: What tells rows that belong together, such as a customer's: an array, or the
                name of a column, which is then no feature. No internal split parts a group. None
                looks for repeated rows and for entities, and False does not.
            time: Each row's time: an array, or a column's name. Internal splits then hold out the
                future. None looks for a time, and False does not.
            base_margin: An offset for each row's margin.
            X_val: Rows that take the place of the internal split, as in a `Pipeline`'s
                `transform_input`.
            y_val: Their labels.
            sample_weight_val: Their weights.
            qid_val: Their queries.
            base_margin_val: Their offsets.
            fields: A Dataset's named fields. As a frame, scikit-learn's splitters divide them too.
            fields_val: Those of `X_val`.
        """
        train = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        validation = {"data": X_val, "label": y_val, "weight": sample_weight_val}
        validation.update(base_margin=base_margin_val, qid=qid_val, fields=fields_val)
        train.update(qid=qid, fields=fields, groups=groups, time=time)
        return self._fit(train, validation)

    def predict(self, X: Any, *, base_margin: Any = None) -> Array:
        """Return a score for each row of `X`: within a query, higher comes first.

        `base_margin` is the rows' offset, if training had one.
        """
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
        """Return the last metric, negated if lower is better.

        `X`, `y`, `sample_weight`, `qid`, `base_margin` and `fields` are as in `fit`.
        """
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
