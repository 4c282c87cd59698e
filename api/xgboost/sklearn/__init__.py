"""XGBoost's scikit-learn estimators."""

import graftboost.estimators  # noqa: F401  It names the extra if scikit-learn is missing.
from graftboost.xgboost.sklearn.classifier import XGBClassifier
from graftboost.xgboost.sklearn.forests import XGBRFClassifier, XGBRFRegressor
from graftboost.xgboost.sklearn.model import XGBModel, XGBRegressor
from graftboost.xgboost.sklearn.parameters import DEFAULT_N_ESTIMATORS, ArrayLike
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

# Pickles name a class by its module, and only this one is sure to stay.
XGBModel.__module__ = XGBRegressor.__module__ = XGBClassifier.__module__ = __name__
XGBRanker.__module__ = XGBRFRegressor.__module__ = XGBRFClassifier.__module__ = __name__
