"""The estimators report the loss that they deliver, and their intervals and sets hold."""

import base64
import json
import pickle
import tracemalloc
import zlib

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from scipy.special import expit, logit
from sklearn.metrics import log_loss

import graftboost as gb
from graftboost.auto import calibration, uncertainty
from graftboost.sklearn import GraftClassifier, GraftRanker, GraftRegressor

FAST = {"effort": "fast", "n_jobs": 1}
FIXED = {"n_estimators": 20, "n_jobs": 1}


def rows(count, seed):
    """The first column gives the label, and the second only the size of its noise."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, size=(count, 3))
    return X, 2 * X[:, 0] + np.exp(1.5 * X[:, 1]) * rng.normal(size=count) / 2


(X, y), (X_new, y_new) = rows(2000, 0), rows(5000, 1)


def holds(bounds, label):
    return (bounds[..., 0] <= label) & (label <= bounds[..., 1])


@pytest.mark.parametrize(
    ("params", "valid"),
    [(FAST, {}), (FIXED, {}), (FAST, dict(zip(("X_val", "y_val"), rows(900, 2), strict=True)))],
    ids=["folds", "fixed rounds", "own set"],
)
def test_intervals_hold_and_widen_with_the_noise(params, valid, tmp_path):
    model = GraftRegressor(**params).fit(X, y, **valid)
    bounds, is_noisy = model.predict_interval(X_new), X_new[:, 1] > 0
    width, constant = np.diff(bounds), 2 * np.quantile(np.abs(model.predict(X_new) - y_new), 0.9)
    assert holds(bounds, y_new).mean() == pytest.approx(0.9, abs=0.035)
    assert holds(bounds, y_new)[is_noisy].mean() > 0.84
    assert width[is_noisy].mean() > 2 * width[~is_noisy].mean()
    assert width.mean() < constant
    assert holds(model.predict_interval(X_new, 0.5), y_new).mean() == pytest.approx(0.5, abs=0.05)
    assert model.predict_interval(X[:0]).shape == (0, 2)
    model.save(tmp_path / "model.json")
    for twin in GraftRegressor.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(twin.predict_interval(X_new), bounds)


@pytest.mark.parametrize(
    ("params", "form", "label_of"),
    [
        ({}, scipy.sparse.csr_array, lambda y: np.c_[y, -100 * y]),
        ({}, pd.DataFrame, lambda y: y + 1.7e9),
        ({"objective": "reg:gamma"}, np.asarray, lambda y: np.exp(y / 2)),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]}, np.asarray, np.asarray),
        ({"booster": "gblinear"}, np.asarray, np.asarray),
    ],
    ids=["two labels", "offset", "gamma", "quantiles", "linear"],
)
def test_intervals_of_other_models(params, form, label_of):
    model = GraftRegressor(**FIXED, **params).fit(form(X), label_of(y))
    bounds = model.predict_interval(form(X_new))
    assert holds(bounds, label_of(y_new)).mean(axis=0) == pytest.approx(0.9, abs=0.035)
    assert (bounds.min() >= 0) == (label_of(y).min() >= 0)


def test_intervals_lean_away_from_rare_large_values():
    label, new = (it[:, 0] / 4 + 9 * (np.arange(len(it)) % 14 == 0) for it in (X, X_new))
    model = GraftRegressor(**FIXED, max_depth=1).fit(X, label)
    bounds, predicted = model.predict_interval(X_new), model.predict(X_new)
    assert holds(bounds, predicted).all()
    assert holds(bounds, new).mean() == pytest.approx(0.9, abs=0.035)
    assert np.diff(bounds).mean() < 0.7 * 2 * np.quantile(np.abs(predicted - new), 0.9)


def test_intervals_follow_the_base_margin():
    model = GraftRegressor(**FIXED).fit(X, y + 50 * X[:, 2], base_margin=50 * X[:, 2])
    bounds = model.predict_interval(X_new, base_margin=np.zeros(len(X_new)))
    assert holds(bounds, y_new).mean() == pytest.approx(0.9, abs=0.035)


def test_measuring_errors_keeps_a_sparse_matrix_sparse():
    count, width = 1000, 20_000
    places = np.arange(count), np.arange(count) % 50
    wide = scipy.sparse.csr_array((np.ones(count, "f4"), places), (count, width))
    model = GraftRegressor(n_jobs=1, n_estimators=1, feature_types=["c"] + ["q"] * (width - 1))
    model.fit(wide, y[:count])  # Loads the kernels.
    tracemalloc.start()
    model.fit(wide, y[:count]).predict_interval(wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < count * width


def test_too_few_rows_vouch_for_no_bound():
    model = GraftRegressor(**FIXED).fit(X[:30], y[:30])
    assert np.isfinite(model.predict_interval(X[:2], 0.9)).all()
    assert model.predict_interval(X[:1], 0.99).tolist() == [[-np.inf, np.inf]]


@pytest.mark.parametrize(("edges", "params"), [([0], FAST), ([-1, 0, 1], FIXED)])
def test_sets_hold_the_true_class(edges, params, tmp_path):
    names = np.array(list("dcba"))
    GraftClassifier(**params).fit(X, names[np.digitize(y, edges)]).save(tmp_path / "model.ubj")
    model = GraftClassifier.load(tmp_path / "model.ubj")
    is_true = names[np.digitize(y_new, edges), None] == model.classes_
    for coverage in (0.7, 0.95):
        mask = model.predict_set(X_new, coverage)
        assert mask[is_true].mean() == pytest.approx(coverage, abs=0.04)
    assert mask[X_new[:, 1] > 0].mean() > mask[X_new[:, 1] < 0].mean()


def test_each_label_column_has_its_sets():
    model = GraftClassifier(**FIXED).fit(X, y[:, None] > [0, 1])
    mask = model.predict_set(X_new)
    held = np.where(y_new[:, None] > [0, 1], mask[..., 1], mask[..., 0])
    assert held.mean(axis=0) == pytest.approx(0.9, abs=0.035)


def test_the_temperature_minimises_the_weighted_log_loss():
    rng = np.random.default_rng(0)
    margin, weight = rng.normal(0, 3, size=(20_000, 1)), rng.integers(1, 4, 20_000)
    label = rng.random(20_000) < expit(margin[:, 0] * 0.2 * weight)
    objective = gb.Learner.create(objective="binary:logistic").components.objective
    targets = gb.Dataset(margin, label, weight=weight).targets
    found = calibration.best_factor(objective, np.zeros_like(margin, "f4"), margin, targets)
    best = scipy.optimize.minimize_scalar(
        lambda factor: log_loss(label, expit(factor * margin[:, 0]), sample_weight=weight)
    )
    assert found == pytest.approx(best.x, abs=0.005)


def test_a_timid_model_is_calibrated_and_stays_one_forest(tmp_path):
    params = {"learning_rate": 0.03, "n_estimators": 30, "early_stopping_rounds": 5, **FAST}
    model = GraftClassifier(**params).fit(X, y > 0)
    chances = model.predict_proba(X_new)[:, 1]
    timid = gb.Learner.create(model.params_).fit(gb.Dataset(X, y > 0), 30).predict(X_new)
    assert log_loss(y_new > 0, chances) < 0.9 * log_loss(y_new > 0, timid)
    assert model.validation_scores_["logloss"] == pytest.approx(log_loss(y_new > 0, chances), 0.12)
    np.testing.assert_allclose(model.explain(X_new[:9]).sum(axis=1), logit(chances[:9]), atol=1e-4)


def test_the_model_keeps_no_row_s_error():
    text = GraftRegressor(**FAST).fit(X, y).model_.learner.attributes[uncertainty.ATTRIBUTE]
    note = json.loads(text)
    assert len(note["quantiles"][0]) < 150
    sizes = gb.Learner.load(zlib.decompress(base64.b64decode(note["spread"]["model"])))
    forest = sizes.snapshot().model
    assert min(member.tree.cover.min() for (member,) in forest.rounds) >= 20


@pytest.mark.parametrize("how", ["found", "column"])
def test_near_copies_fool_neither_the_score_nor_the_intervals(how):
    person = np.random.default_rng(0).permutation(np.arange(2000) // 5)
    wide, wide_new = (pd.DataFrame(np.c_[it, np.sin(99 * it)]).add_prefix("x") for it in (X, X_new))
    frame, groups = wide.iloc[person] + 0.003 * wide.to_numpy(), None
    if how == "column":
        frame, wide_new, groups = frame.assign(id=person), wide_new.assign(id=0), "id"
    model = GraftRegressor(**FAST).fit(frame, y[person], groups=groups)
    source = {"found": "repeated rows", "column": "column 'id'"}[how]
    assert model.validation_ == {"groups": source, "time": None}
    delivered = np.sqrt(np.mean((model.predict(wide_new) - y_new) ** 2))
    assert model.validation_scores_["rmse"] == pytest.approx(delivered, rel=0.2)
    assert holds(model.predict_interval(wide_new), y_new).mean() > 0.85
    if how == "column":
        bounds = [model.predict_interval(wide_new.assign(id=each)) for each in (0, 399)]
        np.testing.assert_array_equal(*bounds)


def test_a_series_is_judged_on_its_future(tmp_path):
    spells = np.random.default_rng(0).normal(0, 3, size=100).repeat(20)
    frame = pd.DataFrame({"x": X[:, 0], "at": pd.date_range("2024", periods=2000, freq="h")})
    GraftRegressor(**FAST).fit(frame[:1500], (y + spells)[:1500]).save(tmp_path / "model.ubj")
    model = GraftRegressor.load(tmp_path / "model.ubj")
    assert model.validation_ == {"groups": None, "time": "column 'at'"}
    delivered = np.sqrt(np.mean((model.predict(frame[1500:]) - (y + spells)[1500:]) ** 2))
    assert model.validation_scores_["rmse"] == pytest.approx(delivered, rel=0.3)


@pytest.mark.parametrize("is_trend", [False, True])
def test_time_is_a_feature_only_if_it_tells_the_future(is_trend):
    day = np.arange(600)
    level = day / 30 if is_trend else 3.0 * (day // 20 % 2)
    frame = pd.DataFrame({"x": X[:600, 0], "day": day + 0.5})
    model = GraftRegressor(**FAST).fit(frame, y[:600] + level, time="day")
    assert (model.feature_importances_[1] > 0) == is_trend
    loaded = GraftRegressor.load(model.model_.learner.to_bytes())
    np.testing.assert_array_equal(loaded.predict(frame[:1]), model.predict(frame)[:1])


def test_a_ranker_s_groups_follow_their_rows():
    qid = np.arange(600) % 40
    model = GraftRanker(**FAST).fit(X[:600], y[:600] > 0, qid=qid, groups=qid // 4)
    order = np.argsort(qid, kind="stable")
    same = GraftRanker(**FAST).fit(X[order], y[order] > 0, qid=qid[order], groups=qid[order] // 4)
    assert model.validation_scores_ == same.validation_scores_


@pytest.mark.parametrize(
    ("params", "coverage", "message"),
    [
        ({}, 90, "below 1"),
        ({"validation_fraction": 0}, 0.9, "validation_fraction above 0"),
        ({"objective": "survival:aft"}, 0.9, "not censored"),
    ],
)
def test_mistakes_are_named(params, coverage, message):
    model = GraftRegressor(**FIXED, **params).fit(X[:60], np.exp(y[:60]))
    with pytest.raises(gb.ParameterError, match=message):
        model.predict_interval(X, coverage)


def test_a_damaged_note_is_refused():
    model = GraftRegressor(**FIXED).fit(X[:60], y[:60])
    model.model_.learner.attributes[uncertainty.ATTRIBUTE] = '{"version": 1}'
    with pytest.raises(gb.ModelFileError, match="cannot be read"):
        model.predict_interval(X)
