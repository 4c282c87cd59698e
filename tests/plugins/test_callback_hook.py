"""The hook `graftboost_callback` sees training through every front end."""

import sys

import numpy as np
import pytest

import graftboost as gb
from graftboost import xgboost as xgb
from support.plugins import WATCHER

X = np.random.default_rng(0).normal(size=(60, 2))
y = X[:, 0]


@pytest.fixture
def watchers(install_plugin):
    install_plugin("watcher", "[graftboost]\nwatcher = watcher", WATCHER)
    return lambda: sys.modules["watcher"].WATCHERS


def test_xgboosts_api_shows_a_callback_what_fit_does(watchers):
    data, matrix = gb.Dataset(X, y), xgb.DMatrix(X, y)
    gb.Learner.create().fit(data, 9, evals={"validation_0": data})
    booster = xgb.train({}, matrix, 9, evals=[(matrix, "validation_0")])
    xgb.XGBRegressor(n_estimators=9).fit(X, y, eval_set=[(X, y)])
    native, *others = watchers()
    assert native.events == ["start", 0, 1, 2, "end at 3", "closed"]
    assert [(it.events, it.history) for it in others] == [(native.events, native.history)] * 2
    xgb.train({}, matrix, 9, xgb_model=booster)
    assert watchers()[-1].events == ["start", 3, "end at 4", "closed"]


def test_each_fold_of_cv_has_a_callback_with_its_own_scores(watchers):
    means = xgb.cv({}, xgb.DMatrix(X, y), 2, as_pandas=False)["test-rmse-mean"]
    curves = [it.history["test"]["rmse"] for it in watchers()]
    assert len({*map(tuple, curves)}) == 3
    assert np.mean(curves, axis=0) == pytest.approx(means)


def test_a_callback_is_closed_after_an_error(watchers):
    with pytest.raises(ZeroDivisionError):
        xgb.train({}, xgb.DMatrix(X, y), 2, obj=lambda *_: 1 / 0)
    assert watchers()[0].events == ["start", 0, "closed"]
