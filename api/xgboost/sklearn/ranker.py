"""The ranker."""

from typing import Any, Self

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ParameterError
from graftboost.estimators.queries import without_qid
from graftboost.xgboost.arguments import keywords_preferred
from graftboost.xgboost.core import DMatrix
from graftboost.xgboost.sklearn import callables
from graftboost.xgboost.sklearn.model import (
    ArrayLike,
    EvalSet,
    ForEach,
    IterationRange,
    Rows,
    XGBModel,
    evaluation_rows,
    is_built_in,
)


class XGBRanker(XGBModel):
    """XGBoost's estimator for ordering the rows of each query. See XGBModel.

    A frame's column "qid" gives each row's query, and is no feature. A function as the metric is
    called for each query.
    """

    _kind = "ranker"
    _as_metric = staticmethod(callables.as_query_metric)

    @keywords_preferred
    def __init__(self, *, objective: Any = "rank:ndcg", **kwargs: Any) -> None:
        _check_objective(objective)
        super().__init__(objective=objective, **kwargs)

    @keywords_preferred
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        group: ArrayLike | None = None,
        qid: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        base_margin: ArrayLike | None = None,
        eval_set: EvalSet = None,
        eval_group: ForEach = None,
        eval_qid: ForEach = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: ForEach = None,
        base_margin_eval_set: ForEach = None,
        feature_weights: ArrayLike | None = None,
        fields: Any = None,
        fields_eval_set: ForEach = None,
    ) -> Self:
        """Train as XGBModel does, on rows that are sorted by query.

        `group` has each query's size, or else `qid` each row's query. Weights are for queries.

        `eval_group` or `eval_qid` has the same for each evaluation set.
        """
        _check_objective(self.objective)
        rows = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        evals = evaluation_rows(
            eval_set,
            eval_group=eval_group,
            eval_qid=eval_qid,
            sample_weight_eval_set=sample_weight_eval_set,
            base_margin_eval_set=base_margin_eval_set,
            fields_eval_set=fields_eval_set,
        )
        rows.update(group=group, qid=qid, fields=fields)
        return self._fit(rows, evals, verbose, xgb_model, feature_weights)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return the last metric, for a frame with a column "qid", up to the best round."""
        booster, (features, qid) = self.get_booster(), without_qid(X)
        if qid is None:
            raise DataError("The special column `qid` is required in `X` to score a ranking.")
        if (stop := self._rounds()[1]) not in (0, booster.num_boosted_rounds()):
            booster = booster[:stop]
        matrix = DMatrix(features, y, qid=qid, **self._matrix_options())
        scores = booster.scores([(matrix, "X")], self._metric(), output_margin=False)
        if not scores:
            raise ParameterError("The model has no metric to score by. Set 'eval_metric'.")
        return scores[-1][2]

    def _fields(self, rows: Rows) -> Rows:
        features, qid = without_qid(rows["data"], rows["qid"])
        if qid is None and rows["group"] is None:
            raise DataError("Either `group` or `qid` is required for ranking, for each data set.")
        return {**rows, "data": features, "qid": qid}

    def _predict(
        self, X: ArrayLike, output: str, iteration_range: IterationRange, *options: Any
    ) -> Array:
        return super()._predict(without_qid(X)[0], output, iteration_range, *options)


def _check_objective(objective: Any) -> None:
    if callable(objective):
        raise ParameterError(
            "A custom objective function is not supported by XGBRanker, since it would not see "
            "the queries. Register a graftboost.Objective, and give its name."
        )
    if is_built_in(objective) and not objective.startswith("rank:"):
        raise ParameterError(f"XGBRanker needs a ranking objective, and {objective!r} is none.")
