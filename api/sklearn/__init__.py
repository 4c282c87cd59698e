"""scikit-learn estimators that take a table as it is, and choose their own parameters."""

import inspect

import graftboost.estimators  # noqa: F401  Its error names the extra to install.
from graftboost.sklearn.base import GraftEstimator
from graftboost.sklearn.estimators import GraftClassifier, GraftRanker, GraftRegressor

__all__ = ["GraftClassifier", "GraftRanker", "GraftRegressor"]

for _kind in (GraftClassifier, GraftRanker, GraftRegressor):
    # Pickles name a class by its module, and only this one is sure to stay.
    _kind.__module__ = __name__
    # Editors read the parameters from the constructor's source, and `help` shows them first.
    _parts = (_kind.__doc__, GraftEstimator.__init__.__doc__)
    _kind.__doc__ = "\n\n".join(inspect.cleandoc(part or "") for part in _parts)
GraftEstimator.__init__.__doc__ = None
