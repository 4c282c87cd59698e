import numpy as np

import graftboost.xgboost as xgb
from graftboost.core.matrix import binned


def test_a_quantile_matrix_is_binned_once(monkeypatch):
    calls, encode = [], binned.encode
    monkeypatch.setattr(binned, "encode", lambda *given: calls.append(1) or encode(*given))
    features = np.random.default_rng(0).normal(size=(200, 3))
    xgb.train({}, xgb.QuantileDMatrix(features, features[:, 0]), 2)
    assert len(calls) == 1
