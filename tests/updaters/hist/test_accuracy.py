"""Held-out loss beside XGBoost's, where integer gradients or bins could cost accuracy."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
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


def with_small_group(size, noise):
    """Rows that only the first column tells from the rest, with a step in the second."""
    rng = np.random.default_rng(0)
    is_in, x = np.arange(ROWS // 2) < size, rng.normal(size=ROWS // 2)
    others = rng.normal(size=len(x)) if noise == "normal" else rng.choice([-1.0, 1], len(x))
    return np.c_[is_in, np.sign(x) * is_in], is_in, 5 + np.sign(x), others


@pytest.mark.parametrize("noise", ["normal", "signs"])
@pytest.mark.parametrize("size", [12, 180])
@pytest.mark.parametrize("heavy", [1e3, 1e4, 1e6, 1e9, 1e12])
def test_light_rows_survive_18_bit_gradients(heavy, size, noise):
    X, is_light, own, others = with_small_group(size, noise)
    learner = train(X, np.where(is_light, own, others), 50, weight=np.where(is_light, 1, heavy))
    tolerance = max(1e-3, 3e-14 * heavy)
    np.testing.assert_allclose(learner.predict(X[is_light]), own[is_light], atol=tolerance)


@pytest.mark.parametrize("noise", ["normal", "signs"])
@pytest.mark.parametrize("size", [12, 180])
@pytest.mark.parametrize("scale", [1e4, 1e6, 1e8])
def test_a_small_group_on_a_fine_scale_is_learnt(scale, size, noise):
    X, is_fine, own, others = with_small_group(size, noise)
    label = np.where(is_fine, own, scale * (others - others[~is_fine].mean()))
    learner = train(X, label, 60, {"base_score": 0})
    np.testing.assert_allclose(learner.predict(X[is_fine]), own[is_fine], atol=1e-3)


@pytest.mark.parametrize("form", [np.asarray, np.negative, scipy.sparse.csr_array])
@pytest.mark.parametrize("heavy", [1e6, 1e12])
def test_light_rows_survive_the_exact_updater(heavy, form):
    X, is_light, own, others = with_small_group(180, "signs")
    label, weight = np.where(is_light, own, others), np.where(is_light, 1, heavy)
    learner = train(form(X), label, 50, {"tree_method": "exact"}, weight=weight)
    np.testing.assert_allclose(learner.predict(form(X))[is_light], own[is_light], atol=0.01)


def test_small_hessians_count_where_they_could_fill_a_leaf():
    X, is_light, own, others = with_small_group(100, "signs")
    hessian = np.where(is_light, 1, 1e6)
    learner = gb.Learner.create(base_score=0, eta=1, reg_lambda=0)
    learner.boost(gb.Dataset(X), -np.where(is_light, own, others), hessian)
    np.testing.assert_allclose(learner.predict(X[is_light]), own[is_light], rtol=1e-6)


def test_a_few_huge_outliers_do_not_blur_the_rest():
    X = np.arange(ROWS)[:, None] % 2 + 2.0 * (np.arange(ROWS)[:, None] < 4)
    y = np.array([0.7, -1.3, 1e4, -1e4])[X[:, 0].astype(int)]
    learner = train(X, y, 1, {"base_score": 0, "eta": 1, "lambda": 0})
    np.testing.assert_allclose(learner.predict(X), y, rtol=1e-6)


def test_light_rows_are_not_lost_to_the_least_gain():
    X, is_light, own, others = with_small_group(180, "signs")
    params, weight = {"lambda": 0, "min_child_weight": 0}, np.where(is_light, 1e-9, 1)
    learner = train(X, np.where(is_light, own, others), 30, params, weight=weight)
    np.testing.assert_allclose(learner.predict(X[is_light]), own[is_light], atol=0.01)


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


@pytest.mark.parametrize("name", ["adult", "california_housing", "flights"])
def test_real_data(name):
    frame = pd.read_parquet(shared_data(f"{name}.parquet")).sample(frac=1, random_state=0)[:80_000]
    y = frame.pop("target").to_numpy()
    is_binary = y.max() == 1
    params = {"objective": "binary:logistic" if is_binary else "reg:squarederror"}
    ours, theirs, truth = predictions(frame, y, params)
    loss = metrics.log_loss if is_binary else metrics.root_mean_squared_error
    assert loss(truth, ours) < 1.03 * loss(truth, theirs)
