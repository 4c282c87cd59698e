"""Regression losses fit what they promise, also on awkward labels."""

import numpy as np
import pytest
from scipy import stats

import graftboost as gb
from support import assert_margins_match_xgboost, table, train
from support.fronts import through_each_front
from support.losses import params_for

X, SIGNAL = table(rows=3000, missing=0)
HUBER = {"objective": "reg:pseudohubererror"}
ABSOLUTE = {"objective": "reg:absoluteerror"}


@through_each_front
@pytest.mark.parametrize(("params", "within"), [(HUBER, 1), (ABSOLUTE, 3)])
def test_robust_losses_settle_at_the_median_of_widely_spread_labels(fit, params, within):
    ones, label = np.ones((45, 1)), np.repeat([40.0, 250.0, 4000.0], 15)
    for base_score in (None, 0.5, 1e5):
        predict = fit(ones, label, 100, {**params, "base_score": base_score})
        assert predict(ones)[0] == pytest.approx(250, abs=within)


@pytest.mark.parametrize("params", [HUBER, ABSOLUTE])
def test_robust_losses_see_past_far_outliers(params):
    label = np.where(np.arange(2000) % 20 == 0, 1e6, SIGNAL[:2000])
    error = train(X[:2000], label, 30, {**params, "max_depth": 4}).predict(X[2000:]) - SIGNAL[2000:]
    assert np.median(np.abs(error)) < 0.35


@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
@pytest.mark.parametrize(
    "name",
    [
        *(f"reg:{kind}error" for kind in ("absolute", "pseudohuber", "quantile", "squaredlog")),
        *("reg:gamma", "reg:tweedie", "count:poisson"),
    ],
)
def test_no_unit_of_the_label_stops_learning(name, booster):
    rows, label = X[:300], np.exp(X[:300, 0] / 4 + X[:300, 1] / 8)
    params = {"objective": name, "booster": booster, "quantile_alpha": 0.5, "verbosity": 0}
    for unit in (1e-6, 1e-3, 1e3, 1e9):
        prediction = train(rows, label * unit, 25, params).predict(rows) / unit
        assert np.sqrt(np.mean((prediction - label) ** 2)) < 0.35 * label.std(), unit


def test_rare_counts_and_their_rates_are_no_small_units():
    is_event, params = SIGNAL > 2.3, {"objective": "count:poisson"}
    assert_margins_match_xgboost(X, is_event, params)
    assert_margins_match_xgboost(X, np.exp(SIGNAL) / 1e4, params, weight=np.full(len(X), 1e4))


@pytest.mark.parametrize(("scale", "shift"), [(1, 3), (1, 1e4), (10, 0), (1e4, 0), (1e3, -1e6)])
def test_pseudo_huber_learns_in_any_units(scale, shift):
    label = SIGNAL * scale + shift
    error = train(X[:2000], label[:2000], 60, HUBER).predict(X[2000:]) - label[2000:]
    assert np.abs(error).mean() < 0.35 * scale  # The noise alone gives 0.24, a constant 0.87.


def test_pseudo_huber_treats_each_target_by_its_own_spread():
    labels = np.column_stack([SIGNAL, 1000 * SIGNAL])
    together = train(X, labels, 5, HUBER).predict(X)
    for column in range(2):
        alone = train(X, labels[:, column], 5, HUBER).predict(X)
        np.testing.assert_allclose(together[:, column], alone, rtol=1e-4, atol=1e-4)


@through_each_front
@pytest.mark.parametrize("kind", ["quantile", "expectile"])
def test_levels_never_cross(fit, kind):
    params = {"objective": f"reg:{kind}error", f"{kind}_alpha": np.array([0.45, 0.5, 0.55])}
    prediction = fit(X[:150], SIGNAL[:150], 30, params)(X)
    assert prediction.shape == (3000, 3)
    assert (np.diff(prediction) >= 0).all()


def test_quantiles_cover_their_share():
    params = params_for("reg:quantileerror", max_depth=3)
    below = SIGNAL[:, None] < train(X, SIGNAL, 60, params).predict(X)
    np.testing.assert_allclose(below.mean(axis=0), params["quantile_alpha"], atol=0.02)


@pytest.mark.parametrize(
    ("unit", "more"),
    [(1, {}), (1, {"base_score": 0.5}), (1e-4, {}), (1e-2, {"base_score": 0}), (1e6, {})],
    ids=str,
)
def test_gaps_between_expectiles_follow_the_noise(unit, more):
    is_noisy = X[:, :1] > 0
    label = np.random.default_rng(0).normal(size=len(X)) * np.where(is_noisy[:, 0], 2, 0.5)
    params = {"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.5, 0.9], **more}
    found = train(is_noisy, label * unit, 150, params).predict([[0], [1]]) / unit
    expected = [
        [stats.expectile(label[is_noisy[:, 0] == side], level) for level in (0.2, 0.5, 0.9)]
        for side in (False, True)
    ]
    np.testing.assert_allclose(found, expected, atol=0.05)


@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
def test_many_expectiles_do_not_overshoot_together(booster):
    levels, label = np.arange(1, 20) / 20, 1000 * SIGNAL[:300]
    params = {"objective": "reg:expectileerror", "expectile_alpha": levels, "booster": booster}
    learner, data = gb.Learner.create(params), gb.Dataset(X[:300] + 3, label)
    losses = learner.fit(data, 30, evals={"train": data}).history["train"]["expectile"]
    assert (np.diff(losses) < 0).all()


def test_squared_log_error_comes_back_from_below_its_pole():
    label, params = np.exp(SIGNAL / 2), {"objective": "reg:squaredlogerror", "base_score": -1.5}
    assert np.median(np.abs(train(X, label, 60, params).predict(X) / label - 1)) < 0.15


@pytest.mark.parametrize(
    "name",
    [
        "reg:absoluteerror",
        "reg:pseudohubererror",
        "reg:quantileerror",
        "reg:expectileerror",
        "reg:tweedie",
        "count:poisson",
    ],
)
@pytest.mark.parametrize("value", [0, 70])
def test_constant_labels(name, value):
    prediction = train(X, np.full(len(X), value), 3, params_for(name)).predict(X)
    np.testing.assert_allclose(prediction, value, atol=1e-4)
