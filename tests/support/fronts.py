"""Training through each of the package's front ends, for guarantees that hold in all."""

import pytest

import graftboost.xgboost as xgb
from support import train


def _native(X, y, rounds, params, weight=None):
    return train(X, y, rounds, params, weight=weight).predict


def _booster(X, y, rounds, params, weight=None):
    booster = xgb.train(params, xgb.DMatrix(X, y, weight=weight), rounds)
    return lambda rows: booster.predict(xgb.DMatrix(rows))


def _estimator(X, y, rounds, params, weight=None):
    return xgb.XGBRegressor(n_estimators=rounds, **params).fit(X, y, sample_weight=weight).predict


# The test's `fit(X, y, rounds, params)` returns a function that predicts.
through_each_front = pytest.mark.parametrize("fit", [_native, _booster, _estimator])
