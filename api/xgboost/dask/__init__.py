"""XGBoost's Dask API over `graftboost.dask`."""

from typing import TYPE_CHECKING, Any

import graftboost.dask  # noqa: F401  # It names the extra if Dask is missing.
from graftboost.xgboost.collective import CommunicatorContext
from graftboost.xgboost.dask.matrix import DaskDMatrix, DaskQuantileDMatrix
from graftboost.xgboost.dask.prediction import inplace_predict, predict
from graftboost.xgboost.dask.training import train

if TYPE_CHECKING:
    from graftboost.xgboost.dask.estimators import (
        DaskXGBClassifier,
        DaskXGBRanker,
        DaskXGBRegressor,
        DaskXGBRFClassifier,
        DaskXGBRFRegressor,
    )

__all__ = [
    "CommunicatorContext",
    "DaskDMatrix",
    "DaskQuantileDMatrix",
    "DaskXGBClassifier",
    "DaskXGBRFClassifier",
    "DaskXGBRFRegressor",
    "DaskXGBRanker",
    "DaskXGBRegressor",
    "inplace_predict",
    "predict",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from graftboost.xgboost.dask import estimators  # Only these need scikit-learn.

    return getattr(estimators, name)
