"""XGBoost's scikit-learn estimators."""

import graftboost.estimators  # noqa: F401  It names the extra if scikit-learn is missing.
from graftboost.xgboost.sklearn.classifier import XGBClassifier
from graftboost.xgboost.sklearn.forests import XGBRFClassifier, XGBRFRegressor
from graftboost.xgboost.sklearn.model import DEFAULT_N_ESTIMATORS, ArrayLike, XGBModel, XGBRegressor
from graftboost.xgboost.sklearn.ranker import XGBRanker

__all__ = [
    "DEFAULT_N_ESTIMATORS",
    "ArrayLike",
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
]

# Pickles name a class by its module, so name this public one, which will not move.
XGBModel.__module__ = XGBRegressor.__module__ = XGBClassifier.__module__ = __name__
XGBRanker.__module__ = XGBRFRegressor.__module__ = XGBRFClassifier.__module__ = __name__
