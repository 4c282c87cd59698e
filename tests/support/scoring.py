"""Scoring given predictions with a metric's name, in both libraries."""

import numpy as np

import graftboost as gb
from support import xgboost


def score(name, prediction, y, params=None, **fields):
    (metric,) = gb.Learner.create(params, eval_metric=name).metrics.values()
    targets = gb.Dataset(np.zeros((len(y), 1)), y, **fields).targets
    return metric.evaluate(np.asarray(prediction, np.float32), targets)


def xgboost_score(name, prediction, y, params=None, **fields):
    """A model without trees predicts its base margin."""
    xgb = xgboost()
    data = xgb.DMatrix(np.zeros((len(y), 1)), y, base_margin=prediction, **fields)
    booster = xgb.Booster({"nthread": 1, "eval_metric": name, **(params or {})}, [data])
    return float(booster.eval(data).rpartition(":")[2])
