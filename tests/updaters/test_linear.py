"""The linear updaters, against XGBoost, scikit-learn and each other."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import ElasticNet, Ridge

import graftboost as gb
from graftboost.core.matrix.linear_columns import linear_columns
from graftboost.updaters.linear import steps
from support import (
    assert_margins_match_xgboost,
    classes_of,
    margins,
    shared_data,
    table,
    train,
    train_xgboost,
    xgboost,
    xgboost_margins,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*gblinear` is deprecated")

SELECTORS = ["cyclic", "shuffle", "random", "greedy", "thrifty"]
DETERMINISTIC = {
    "shotgun": {},
    "cyclic": {"updater": "coord_descent"},
    "greedy": {"updater": "coord_descent", "feature_selector": "greedy"},
    "thrifty": {"updater": "coord_descent", "feature_selector": "thrifty"},
    "greedy-2": {"updater": "coord_descent", "feature_selector": "greedy", "top_k": 2},
    "thrifty-3": {"updater": "coord_descent", "feature_selector": "thrifty", "top_k": 3},
}


def linear(selector=None, **params):
    chosen = {"updater": "coord_descent", "feature_selector": selector} if selector else {}
    return {"booster": "gblinear", **chosen, **params}


def coefficients(learner):
    return learner.snapshot().model.coefficients


def correlated(form="dense", rows=701, columns=8):
    """Return features on which the order of the steps matters, and a signal."""
    X, y = table(rows, columns, levels=0, missing=0.1 if form == "dense" else 0.02)
    X += 0.7 * np.nan_to_num(X[:, :1]) + 0.5
    if form != "dense":
        X[np.random.default_rng(1).random(X.shape) < 0.85] = 0
    return scipy.sparse.csr_matrix(X) if form == "sparse" else X, y


def task(name, y):
    """Return labels and parameters. XGBoost gives all outputs the first base_score, so set it."""
    return {
        "regression": (y, {}),
        "binary": (y > 0.3, {"objective": "binary:logistic"}),
        "classes": (
            classes_of(y, 3),
            {"objective": "multi:softprob", "num_class": 3, "base_score": 0.5},
        ),
        "targets": (np.c_[y, 1 - y * y], {"base_score": 0.5}),
    }[name]


@pytest.mark.parametrize("penalties", [{}, {"lambda": 0.05, "alpha": 0.004, "eta": 0.8}], ids=len)
@pytest.mark.parametrize("name", ["regression", "binary", "classes", "targets"])
@pytest.mark.parametrize("form", ["dense", "sparse", "mostly zeros"])
@pytest.mark.parametrize("method", DETERMINISTIC)
def test_margins_match_xgboost(method, form, name, penalties):
    X, y = correlated(form)
    label, params = task(name, y)
    params = linear(**DETERMINISTIC[method], **params, **penalties)
    assert_margins_match_xgboost(X, label, params, rounds=4)


@pytest.mark.parametrize("name", ["binary", "classes"])
@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_weights_and_base_margin_match_xgboost(form, name):
    X, y = correlated(form)
    label, params = task(name, y)
    rng = np.random.default_rng(2)
    weight = rng.integers(4, size=len(y)) * 1.5
    base_margin = rng.normal(size=(len(y), 3) if name == "classes" else len(y))
    params = linear(**params, reg_lambda=0.1, reg_alpha=0.003)
    ours = train(X, label, 8, params, weight=weight, base_margin=base_margin)
    theirs = train_xgboost(X, label, 8, params, weight=weight, base_margin=base_margin)
    np.testing.assert_allclose(
        ours.predict(X, output="margin", base_margin=base_margin),
        xgboost_margins(theirs, X, base_margin=base_margin),
        atol=1e-3,
    )


def test_reviews_match_xgboost():
    X, y = load_svmlight_file(str(shared_data("review_polarity.svm.gz")))
    params = linear(objective="binary:logistic", reg_lambda=0.01, reg_alpha=1e-4)
    assert_margins_match_xgboost(X, y, params)


def test_rows_of_negative_hessian_are_left_out_as_in_xgboost():
    X, y = correlated()
    hessian = np.where(np.arange(len(y)) % 4, 1, -1).astype(np.float32)
    ours = gb.Learner.create(linear(base_score=0)).boost(gb.Dataset(X), y, hessian)
    xgb = xgboost()
    theirs = xgb.train(
        linear(base_score=0, nthread=1), xgb.DMatrix(X, y), 1, obj=lambda *_: (y, hessian)
    )
    np.testing.assert_allclose(margins(ours, X), xgboost_margins(theirs, X), atol=1e-5)


@pytest.mark.parametrize("form", ["dense", "sparse"])
@pytest.mark.parametrize("selector", SELECTORS)
def test_each_selector_converges_to_the_elastic_net(selector, form):
    X, y = correlated(form)
    values = np.nan_to_num(X.toarray() if form == "sparse" else X).astype(np.float64)
    weight = np.random.default_rng(3).uniform(0.5, 3, len(y))
    expected = ElasticNet(alpha=0.05, l1_ratio=0.4, tol=1e-10).fit(values, y, weight)
    params = linear(selector, reg_alpha=0.02, reg_lambda=0.03, eta=1)
    learner = train(X, y, 150, params, weight=weight)
    assert 0 < np.count_nonzero(expected.coef_) < X.shape[1]
    np.testing.assert_array_equal(learner.importance() == 0, expected.coef_ == 0)
    np.testing.assert_allclose(margins(learner, X), expected.predict(values), atol=1e-4)


@pytest.mark.parametrize("selector", ["cyclic", "shuffle"])
def test_shotgun_converges_to_ridge_for_each_target(selector):
    X, y = correlated()
    values, label = np.nan_to_num(X).astype(np.float64), np.c_[y, 3 - y * y]
    expected = Ridge(alpha=0.2 * len(y)).fit(values, label)
    learner = train(X, label, 150, linear(feature_selector=selector, reg_lambda=0.2))
    np.testing.assert_allclose(learner.importance(), expected.coef_.T, atol=1e-4)
    np.testing.assert_allclose(margins(learner, X), expected.predict(values), atol=1e-4)


@pytest.mark.parametrize("selector", ["shuffle", "random"])
def test_random_orders_follow_the_seed(selector):
    X, y = correlated()
    first, again, other = (train(X, y, 2, linear(selector, seed=seed)) for seed in (1, 1, 2))
    np.testing.assert_array_equal(coefficients(first), coefficients(again))
    assert not np.array_equal(coefficients(first), coefficients(other))


def test_shuffle_visits_every_feature_and_random_draws_with_replacement():
    X, y = correlated(columns=300)
    assert train(X, y, 1, linear("shuffle")).importance().all()
    visited = np.mean(train(X, y, 1, linear("random")).importance() != 0)
    assert visited == pytest.approx(1 - np.exp(-1), abs=0.08)


@pytest.mark.parametrize("selector", ["greedy", "thrifty"])
def test_ranking_selectors_fit_a_lone_feature(selector):
    x = np.linspace(-1, 1, 50)
    learner = train(x[:, None], 3 * x, 1, linear(selector, eta=1))
    np.testing.assert_allclose(learner.importance(), [3], rtol=1e-5)


@pytest.mark.parametrize("name", ["binary", "classes"])
@pytest.mark.parametrize("form", ["dense", "sparse", "mostly zeros"])
@pytest.mark.parametrize("selector", SELECTORS)
def test_threads_do_not_change_the_model(selector, form, name, monkeypatch):
    monkeypatch.setattr("graftboost.core.base.machine.usable_threads", lambda wanted: wanted)
    X, y = correlated(form, rows=20_011, columns=40 if form == "dense" else 140)
    label, params = task(name, y)
    params = linear(selector, **params, top_k=2 if selector == "greedy" else 0)
    one, many = (train(X, label, 2, {**params, "nthread": threads}) for threads in (1, 5))
    np.testing.assert_array_equal(coefficients(one), coefficients(many))


def test_a_long_pass_returns_to_python_for_ctrl_c():
    X, y = correlated(rows=1 << 16, columns=2)
    data = gb.Dataset(X, y)
    columns = linear_columns(data, 1)
    order = np.arange(steps.CELLS_PER_CALL // len(y) + 10) % 2
    state = (np.zeros(3, np.float32), np.ones(2 * len(y), np.float32), np.empty((2, steps.LANES)))
    done = steps.step_features(
        order, columns, steps.Rule(0.0, 0.0, 0.0, np.zeros(len(columns.starts))), *state
    )
    assert done == len(order) - 9


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"feature_selector": "greedy"}, "'greedy', set updater='coord_descent'"),
        ({"feature_selector": "random"}, "'random', set updater='coord_descent'"),
        ({"feature_selector": "cylic"}, "feature_selector.*cyclic"),
        ({"updater": "coord_descent", "top_k": -1}, "top_k"),
        ({"updater": "hist"}, "cannot use the updater 'hist'"),
        ({"booster": "gbtree", "updater": "shotgun"}, "cannot use the updater 'shotgun'"),
        ({"lambda": -1}, "lambda"),
    ],
)
def test_bad_parameters_are_refused(params, message):
    with pytest.raises(gb.ParameterError, match=message):
        gb.Learner.create(linear(**params))


@pytest.mark.parametrize("updater", ["shotgun", "coord_descent"])
def test_top_k_is_not_silently_ignored(updater):
    with pytest.warns(gb.GraftboostWarning, match="'top_k' has no effect"):
        gb.Learner.create(linear(top_k=2, updater=updater))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_features_and_weights_in_small_units_are_fitted(form):
    X, y = table(300, 4, missing=0)
    X[:, 1] = 0
    params, scaled = {"booster": "linear"}, form(X * np.float32([1e-6, 1, 1e-12, 1]))
    expected = train(X, y, 5, params).predict(X)
    learner = train(scaled, y, 5, params, weight=np.full(300, 1e-9))
    np.testing.assert_allclose(learner.predict(scaled), expected, atol=1e-4)


@pytest.mark.parametrize("total", [1, 3])
def test_small_weights_do_not_stall_a_small_feature(total):
    X, y = table(300, 4, missing=0)
    X[:, 2] *= 1e-3
    weighted = train(X, y, 5, linear(), weight=np.full(300, total / 300))
    np.testing.assert_allclose(weighted.predict(X), train(X, y, 5, linear()).predict(X), atol=1e-4)
