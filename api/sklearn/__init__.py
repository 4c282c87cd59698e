"""scikit-learn estimators that take a table as it is, and choose their own parameters."""

import graftboost.estimators  # noqa: F401  Its error names the extra to install.
from graftboost.sklearn.estimators import GraftClassifier, GraftRanker, GraftRegressor

__all__ = ["GraftClassifier", "GraftRanker", "GraftRegressor"]

# Pickles name a class by its module, and only this one is sure to stay.
GraftClassifier.__module__ = GraftRanker.__module__ = GraftRegressor.__module__ = __name__
