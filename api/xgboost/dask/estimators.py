"""XGBoost's estimators, trained on a cluster and predicting lazily."""

import copy
import functools
from typing import Any, Self

import dask
import numpy as np
from distributed import Client

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, keeping_warnings
from graftboost.core.contracts.callback import History
from graftboost.dask.clients import chosen_client, now_or_awaitable
from graftboost.dask.prediction import check_columns, map_rows
from graftboost.dask.serialization import SerializedModel
from graftboost.dask.tables import by_rows, partitions_of
from graftboost.xgboost import sklearn as local
from graftboost.xgboost.booster import Booster
from graftboost.xgboost.dask.matrix import DaskDMatrix
from graftboost.xgboost.dask.prediction import for_example, single_threaded
from graftboost.xgboost.dask.training import train
from graftboost.xgboost.sklearn.model import IterationRange, Rows


class _DaskModel(local.XGBModel):
    """Takes Dask collections. `client` is the one to use; unset, it is the default client."""

    def __init__(self, *, coll_cfg: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.coll_cfg = coll_cfg

    @property
    def client(self) -> Client:
        return chosen_client(vars(self).get("_client"))

    @client.setter
    def client(self, client: Client | None) -> None:
        self._client = client

    def get_xgb_params(self) -> dict[str, Any]:
        params = super().get_xgb_params()
        return {
            name: params[name] for name in params if name not in ("coll_cfg", "allow_group_split")
        }

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> Any:
        """Return a lazy array, or for a frame a series or a frame."""
        options = {"output_margin": output_margin, "validate_features": validate_features}
        return self._lazily("predict", X, base_margin, iteration_range=iteration_range, **options)

    def apply(self, X: Any, iteration_range: IterationRange = None) -> Any:
        """Return the leaves that the rows reach, lazily."""
        return self._lazily("apply", X, None, iteration_range=iteration_range)

    def __await__(self) -> Any:
        async def itself() -> "_DaskModel":
            return self

        return itself().__await__()

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["attributes"].pop("_client", None)
        return state

    def _fit(self, *arguments: Any) -> Any:
        return now_or_awaitable(self.client, functools.partial(super()._fit, *arguments))

    def _create_dmatrix(self, ref: Any, **fields: Any) -> Any:
        options = {name: it for name, it in self._matrix_options().items() if name != "nthread"}
        return DaskDMatrix(self.client, **fields, **options)

    def _train(
        self, params: dict[str, Any], matrix: Any, **options: Any
    ) -> tuple[Booster, History]:
        result = train(self.client, params, matrix, coll_cfg=self.coll_cfg, **options)
        return result["booster"], result["history"]

    def _with_booster(self, booster: Booster) -> Self:
        twin: Self = copy.copy(self)
        twin._Booster = booster
        return twin

    def _lazily(self, method: str, data: Any, margin: Any, **options: Any) -> Any:
        """Predict with the single-machine `method` on each partition."""
        booster = single_threaded(self.get_booster())
        check_columns(booster.learner, data, by_name=False)
        twin, nameless = self._with_booster(booster), self._with_booster(for_example(booster))
        nameless.feature_types = None
        with keeping_warnings():
            example = _locally(
                method, options, nameless, np.full((1, self.n_features_in_), np.nan), None
            )
        predictor = functools.partial(_locally, method, options)
        model = SerializedModel.of(twin, booster.learner.components)
        build = functools.partial(map_rows, self.client, predictor, model, example, data, margin)
        return now_or_awaitable(self.client, build)


class DaskXGBRegressor(_DaskModel, local.XGBRegressor):
    """An XGBRegressor on a cluster."""


class DaskXGBClassifier(_DaskModel, local.XGBClassifier):
    """An XGBClassifier on a cluster."""

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> Any:
        """Return lazy (rows, classes) probabilities."""
        options = {"validate_features": validate_features, "iteration_range": iteration_range}
        return self._lazily("predict_proba", X, base_margin, **options)

    def _distinct_labels(self, label: Any) -> Array:
        parts = map(dask.delayed(np.unique), partitions_of(by_rows(label, "y")))
        return np.unique(np.concatenate(self.client.gather(self.client.compute(list(parts)))))


class DaskXGBRanker(_DaskModel, local.XGBRanker):
    """An XGBRanker on a cluster. Queries are kept whole, whatever `allow_group_split` says."""

    def __init__(
        self,
        *,
        objective: Any = "rank:ndcg",
        allow_group_split: bool = False,
        coll_cfg: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(objective=objective, coll_cfg=coll_cfg, **kwargs)
        self.allow_group_split = allow_group_split

    def _fields(self, rows: Rows) -> Rows:
        data = rows["data"]
        if "qid" in getattr(data, "columns", ()) and rows["qid"] is None:
            return {**rows, "data": data.drop(columns="qid"), "qid": data["qid"]}
        if rows["qid"] is None and rows["group"] is None:
            raise DataError("`qid` is required for ranking, for each data set.")
        return rows

    def _lazily(self, method: str, data: Any, margin: Any, **options: Any) -> Any:
        data = data.drop(columns="qid") if "qid" in getattr(data, "columns", ()) else data
        return super()._lazily(method, data, margin, **options)


class DaskXGBRFRegressor(DaskXGBRegressor, local.XGBRFRegressor):
    """An XGBRFRegressor on a cluster."""


class DaskXGBRFClassifier(DaskXGBClassifier, local.XGBRFClassifier):
    """An XGBRFClassifier on a cluster."""


def _locally(
    method: str, options: dict[str, Any], model: _DaskModel, data: Any, margin: Any
) -> Array:
    """Call the method of the estimator for one machine."""
    margins = {} if margin is None else {"base_margin": margin}
    return np.asarray(getattr(super(_DaskModel, model), method)(data, **options, **margins))
