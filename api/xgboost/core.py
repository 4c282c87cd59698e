"""The names that programs import from `xgboost.core`."""

from typing import Any

import graftboost
from graftboost.plugins.errors import GraftboostError
from graftboost.xgboost.booster import Booster
from graftboost.xgboost.categories import Categories
from graftboost.xgboost.iterators import DataIter
from graftboost.xgboost.matrix import DMatrix
from graftboost.xgboost.quantile import ExtMemQuantileDMatrix, QuantileDMatrix

__all__ = [
    "Booster",
    "Categories",
    "DMatrix",
    "DataIter",
    "ExtMemQuantileDMatrix",
    "QuantileDMatrix",
    "XGBoostError",
    "build_info",
]

# An alias, so that `except XGBoostError` catches every error of this library.
XGBoostError = GraftboostError

_ABSENT_PARTS = ("DEBUG", "USE_DLOPEN_NCCL", "USE_FEDERATED", "USE_NCCL", "USE_OPENMP", "USE_RMM")


def build_info() -> dict[str, Any]:
    """Return XGBoost's build flags as they hold here, and graftboost's version."""
    from importlib.util import find_spec

    return {
        **dict.fromkeys(_ABSENT_PARTS, False),
        "USE_CUDA": find_spec("numba_cuda") is not None,
        "graftboost": graftboost.__version__,
    }
