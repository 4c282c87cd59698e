"""XGBoost's Python API over Learner and Dataset: `import graftboost.xgboost as xgb`."""

import importlib
from typing import TYPE_CHECKING, Any

from graftboost.xgboost import callback, collective, config, core, interpret, objective, training
from graftboost.xgboost.config import config_context, get_config, set_config
from graftboost.xgboost.core import (
    Booster,
    DataIter,
    DMatrix,
    ExtMemQuantileDMatrix,
    QuantileDMatrix,
    build_info,
)
from graftboost.xgboost.parameters import XGBOOST_RELEASE
from graftboost.xgboost.training import cv, train

if TYPE_CHECKING:
    from graftboost.xgboost.plotting import (  # type: ignore[import-not-found,unused-ignore]
        plot_importance,
        plot_tree,
        to_graphviz,
    )
    from graftboost.xgboost.sklearn import (  # type: ignore[import-not-found,unused-ignore]
        XGBClassifier,
        XGBModel,
        XGBRanker,
        XGBRegressor,
        XGBRFClassifier,
        XGBRFRegressor,
    )

# Programs test this to learn which API they may use, so it is that of XGBoost.
__version__ = ".".join(map(str, XGBOOST_RELEASE))

__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "ExtMemQuantileDMatrix",
    "QuantileDMatrix",
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
    "build_info",
    "callback",
    "collective",
    "config",
    "config_context",
    "core",
    "cv",
    "get_config",
    "interpret",
    "objective",
    "plot_importance",
    "plot_tree",
    "set_config",
    "to_graphviz",
    "train",
    "training",
]

# These load scikit-learn, matplotlib or Dask, and so wait until they are asked for.
_LAZY_MODULES = ("dask", "plotting", "sklearn")


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in __all__:
        return getattr(__getattr__("sklearn" if name.startswith("XGB") else "plotting"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
