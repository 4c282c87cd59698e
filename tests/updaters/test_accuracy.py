"""Held-out loss beside XGBoost's, where integer gradients or bins could cost accuracy."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import graftboost as gb
from support import shared_data, table, train, train_xgboost, xgboost
from support.fronts import through_each_front

ROWS = 40_000
PARAMS = {"eta": 0.2, "max_depth": 5}


def predictions(X, y, params, rounds=40, weight=None):
    """Train on the first half. Return ours and XGBoost's for the second, and its labels."""
    half = len(y) // 2
    fields = {} if weight is None else {"weight": weight[:half]}
    ours = train(X[:half], y[:half], rounds, {**PARAMS, **params}, **fields).predict(X[half:])
    theirs = train_xgboost(X[:half], y[:half], rounds, {**PARAMS, **params}, **fields)
    return ours, theirs.predict(xgboost().DMatrix(X[half:])), y[half:]


def test_rare_positives():
    X, y = table(5 * ROWS, levels=100)
    label = y > np.quantile(y, 0.999)
    ours, theirs, truth = predictions(X, label, {"objective": "binary:logistic"})
    assert metrics.log_loss(truth, ours) < 1.03 * metrics.log_loss(truth, theirs)


def test_targets_over_six_orders_of_magnitude_are_learnt_at_both_ends():
    X, y = table(ROWS, levels=100, missing=0)
    is_small = X[:, 5] < 0
    ours, theirs, truth = predictions(X, y * np.where(is_small, 1, 1e6), {"base_score": 0})
    for part in (is_small[ROWS // 2 :], ~is_small[ROWS // 2 :]):
        assert np.std((ours - truth)[part]) < 1.03 * np.std((theirs - truth)[part])


def test_weights_over_six_orders_of_magnitude_are_learnt_at_both_ends():
    X, y = table(ROWS, levels=100, missing=0)
    is_light = X[:, 5] < -1
    ours, theirs, truth = predictions(X, y + 3 * is_light, {}, weight=np.where(is_light, 1, 1e6))
    for part in (is_light[ROWS // 2 :], ~is_light[ROWS // 2 :]):
        assert np.std((ours - truth)[part]) < 1.03 * np.std((theirs - truth)[part])


@through_each_front
@pytest.mark.parametrize("unit", [1e-6, 1e9])
@pytest.mark.parametrize("rows", [300, ROWS])
def test_the_unit_of_the_target_does_not_matter(fit, unit, rows):
    X, y = table(rows)
    usual, scaled = (fit(X, y * factor, 10, {})(X) / factor for factor in (1, unit))
    assert np.std(scaled - y) == pytest.approx(np.std(usual - y), rel=0.01)


def test_each_target_may_have_its_own_unit():
    X, y = table(300)
    usual, scaled = train(X, np.column_stack([y, y * 1e-6])).predict(X).T
    assert np.std(scaled / 1e-6 - y) == pytest.approx(np.std(usual - y), rel=0.01)


@through_each_front
def test_weights_too_small_for_any_split_get_a_warning_and_few_rows_none(fit):
    X, y = table(300)
    with pytest.warns(gb.GraftboostWarning, match="add up to 1,.* min_child_weight=1"):
        fit(X, y, 2, {}, weight=np.full(300, 1 / 300))
    fit(X[:4], y[:4] > 0, 2, {"objective": "binary:logistic"})


@pytest.mark.parametrize("name", ["adult", "california_housing", "flights"])
def test_real_data(name):
    frame = pd.read_parquet(shared_data(f"{name}.parquet")).sample(frac=1, random_state=0)[:80_000]
    y = frame.pop("target").to_numpy()
    is_binary = y.max() == 1
    params = {"objective": "binary:logistic" if is_binary else "reg:squarederror"}
    ours, theirs, truth = predictions(frame, y, params)
    loss = metrics.log_loss if is_binary else metrics.root_mean_squared_error
    assert loss(truth, ours) < 1.03 * loss(truth, theirs)
