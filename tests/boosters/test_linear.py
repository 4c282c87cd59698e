"""The linear booster: predicting, resuming, stopping, reading and refusing."""

import json
import re
import tracemalloc

import attrs
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.linear_model import ElasticNet

import graftboost as gb
from graftboost.core.contracts.updater import LinearUpdater
from graftboost.core.model.linear_model import LinearModel
from support import (
    assert_margins_match_xgboost,
    classes_of,
    margins,
    table,
    train,
    xgboost,
)
from support.files import in_xgboost

pytestmark = pytest.mark.filterwarnings("ignore:.*gblinear` is deprecated")

LINEAR = {"booster": "linear"}
NUMBER = re.compile(r"-?[0-9][0-9.e+-]*")
CLASSES = {"booster": "gblinear", "objective": "multi:softprob", "num_class": 3}


def coefficients(learner):
    return learner.snapshot().model.coefficients


def with_zeros(share, rows=503, columns=7):
    X, y = table(rows, columns, levels=0, missing=0.03)
    X[np.random.default_rng(1).random(X.shape) < share] = 0
    return X, y


def wide_indices(X):
    matrix = scipy.sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


FORMS = [
    np.asarray,
    np.asfortranarray,
    np.float64,
    pd.DataFrame,
    scipy.sparse.csr_matrix,
    scipy.sparse.coo_array,
    wide_indices,
]


@pytest.mark.parametrize("rows", [0, 1, 5, 503])
def test_margins_are_the_product_with_missing_as_zero_in_any_form(rows):
    X, y = with_zeros(0.5)
    learner = train(X, classes_of(y, 3), 5, CLASSES)
    weights, X = coefficients(learner).astype(np.float64), X[:rows]
    expected = np.nan_to_num(X) @ weights[:-1] + weights[-1] + learner.intercept
    np.testing.assert_allclose(margins(learner, X), expected, atol=1e-6)
    for form in FORMS:
        np.testing.assert_array_equal(margins(learner, form(X)), margins(learner, X))


def test_a_missing_marker_counts_as_zero():
    X, y = with_zeros(0.3)
    marked = train(np.nan_to_num(X, nan=-999), y, 5, LINEAR, missing=-999)
    np.testing.assert_array_equal(coefficients(marked), coefficients(train(X, y, 5, LINEAR)))


@pytest.mark.parametrize("zeros", [0, 0.9])
@pytest.mark.parametrize("form", FORMS)
def test_resumed_training_equals_straight_training(form, zeros):
    X, y = with_zeros(zeros, rows=9001)
    X, label = form(X), classes_of(y, 3)
    params = {**CLASSES, "feature_selector": "shuffle", "alpha": 0.002}
    data = gb.Dataset(X, label)
    straight = gb.Learner.create(params).fit(data, 6)
    resumed = gb.Learner.create(params).restore(train(X, label, 2, params).snapshot())
    resumed.fit(gb.Dataset(X, label), 4)
    assert resumed.num_rounds == 6
    np.testing.assert_array_equal(coefficients(resumed), coefficients(straight))
    np.testing.assert_array_equal(margins(straight, data), margins(straight, X))


@pytest.mark.parametrize("zeros", [0, 0.9])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_columns_are_matched_by_name(form, zeros):
    X, y = with_zeros(zeros)
    names = list("abcdefg")
    reversed_data = gb.Dataset(form(X[:, ::-1]), y, feature_names=names[::-1])
    learner = train(form(X), y, 2, LINEAR, feature_names=names)
    np.testing.assert_array_equal(margins(learner, reversed_data), margins(learner, X))
    learner.fit(reversed_data, 2)
    expected = coefficients(train(form(X), y, 4, LINEAR))
    np.testing.assert_allclose(coefficients(learner), expected, atol=1e-6)


def test_sparse_data_is_never_made_dense():
    rows, rng = 200_000, np.random.default_rng(0)
    places = rng.integers(rows, size=(2, 100_000))
    X = scipy.sparse.csr_array((np.ones(100_000), places), shape=(rows, rows))
    y = X @ rng.normal(size=rows)
    train(X[:50, :50], y[:50], 1, LINEAR)  # Compiling takes memory too.
    tracemalloc.start()
    try:
        prediction = train(X, y, 10, LINEAR).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40e6
    assert np.std(prediction - y) < 0.1 * np.std(y)


def test_each_output_starts_from_its_own_intercept():
    X, y = with_zeros(0)
    label = np.c_[y, y + 10]
    np.testing.assert_allclose(train(X, label, 0, LINEAR).predict(X)[0], label.mean(0), rtol=1e-5)
    prediction = train(X, label, 2, LINEAR).predict(X)
    np.testing.assert_allclose(prediction[:, 1] - prediction[:, 0], 10, atol=1e-4)


def test_early_stopping_returns_the_model_that_it_scored():
    X, y = table(160, 40, levels=0)
    valid = gb.Dataset(X[60:], y[60:])
    params = {**LINEAR, "eta": 0.05}
    learner = gb.Learner.create(params)
    learner.fit(gb.Dataset(X[:60], y[:60]), 200, evals={"valid": valid}, early_stopping_rounds=3)
    scores = learner.history["valid"]["rmse"]
    assert 1 < learner.num_rounds == np.argmin(scores) + 1 == len(scores) - 3
    assert learner.evaluate({"valid": valid})["valid"]["rmse"] == learner.best_score == min(scores)
    shorter = train(X[:60], y[:60], learner.num_rounds, params)
    np.testing.assert_array_equal(coefficients(learner), coefficients(shorter))


@pytest.mark.parametrize("tolerance", [0.1, 0.01])
def test_tolerance_stops_where_xgboost_does(tolerance):
    X, y = with_zeros(0)
    params = {"booster": "gblinear", "tolerance": tolerance, "eta": 0.2}
    learner, _ = assert_margins_match_xgboost(X, y, params, rounds=40)
    assert learner.num_rounds == 40
    unstopped = train(X, y, 40, {**params, "tolerance": 0})
    assert np.abs(margins(learner, X) - margins(unstopped, X)).max() > tolerance


@pytest.mark.parametrize("selector", ["cyclic", "random"])
def test_tolerance_does_not_depend_on_interruptions(selector):
    X, y = with_zeros(0)
    params = {**LINEAR, "tolerance": 0.02, "updater": "coord_descent", "feature_selector": selector}
    data, learner = gb.Dataset(X, y), gb.Learner.create(params)
    for _ in range(20):
        learner.update(data).reset()
    np.testing.assert_array_equal(coefficients(learner), coefficients(train(X, y, 20, params)))


def test_a_settled_model_moves_again_for_new_penalties_or_data():
    X, y = with_zeros(0)
    data = gb.Dataset(X, y)
    learner = gb.Learner.create(LINEAR, tolerance=1e-3).fit(data, 30)
    assert learner.importance().all()
    assert np.abs(learner.set_params(alpha=5).fit(data, 30).importance()).max() < 2e-3
    learner.set_params(alpha=0).fit(data, 30).fit(gb.Dataset(X, -y), 30)
    np.testing.assert_allclose(learner.predict(X), train(X, -y, 30, LINEAR).predict(X), atol=0.02)


def test_only_all_rounds_can_be_chosen():
    X, y = with_zeros(0)
    learner = train(X, y, 5, LINEAR)
    np.testing.assert_array_equal(learner[:].predict(X), learner.predict(X))
    for whole in [(0, 0), (0, 5)]:
        np.testing.assert_array_equal(learner.predict(X, iteration_range=whole), learner.predict(X))
    for attempt in [
        lambda: learner[:3],
        lambda: learner[4],
        lambda: learner[::2],
        lambda: learner.predict(X, iteration_range=(0, 3)),
        lambda: learner.predict(X, iteration_range=(2, 2)),
        lambda: learner.explain(X, iteration_range=(1, 5)),
    ]:
        with pytest.raises(gb.ParameterError, match="only the sum of its 5 rounds"):
            attempt()


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("params", [{"booster": "gblinear"}, {**CLASSES, "base_score": 0.5}])
def test_explanations_match_xgboost_and_sum_to_the_margin(params, form):
    X, y = with_zeros(0.5)
    X = form(X)
    learner, reference = assert_margins_match_xgboost(X, classes_of(y, 3), params)
    values = learner.explain(X)
    expected = reference.predict(xgboost().DMatrix(X), pred_contribs=True)
    np.testing.assert_allclose(values, expected, atol=1e-5)
    np.testing.assert_allclose(values.sum(-1), margins(learner, X), atol=1e-5)
    np.testing.assert_array_equal(learner.explain(X, approximate=True), values)
    pairs = learner.explain(X, interactions=True)
    np.testing.assert_array_equal(pairs, values[..., None] * np.eye(8))


@pytest.mark.parametrize("params", [{"booster": "gblinear"}, {**CLASSES, "base_score": 0.5}])
def test_dumps_and_importances_match_xgboost(params):
    X, y = with_zeros(0)
    learner, reference = assert_margins_match_xgboost(X, classes_of(y, 3), params)
    np.testing.assert_allclose(
        learner.importance("weight"), list(reference.get_score().values()), atol=1e-5
    )
    for format in ("text", "json"):
        (ours,), (theirs,) = learner.dump(format), reference.get_dump(dump_format=format)
        assert NUMBER.sub("#", ours) == NUMBER.sub("#", theirs)
        numbers = [np.array(NUMBER.findall(dump), float) for dump in (ours, theirs)]
        np.testing.assert_allclose(*numbers, atol=1e-5)
    dump = json.loads(learner.dump("json")[0])
    exact = np.float32(dump["weight"] + dump["bias"])
    np.testing.assert_array_equal(exact, coefficients(learner).ravel())


def test_what_only_trees_have_is_refused():
    X, y = with_zeros(0)
    learner = train(X, y, 1, LINEAR)
    with pytest.raises(gb.ParameterError, match="'weight'; got 'gain'"):
        learner.importance("gain")
    with pytest.raises(gb.ParameterError, match="got 'dot'"):
        learner.dump("dot")
    with pytest.raises(gb.ParameterError, match="has no leaves"):
        learner.predict(X, output="leaf")
    with pytest.raises(gb.ParameterError, match="cannot continue"):
        learner.set_params(booster="gbtree")


def test_categorical_features_are_refused_by_name():
    frame = pd.DataFrame({"size": [1.0, 2, 3], "colour": ["red", "blue", "red"]})
    with pytest.raises(gb.DataError, match="categorical column 'colour'"):
        train(frame, [1, 2, 3], 1, LINEAR)


@pytest.mark.parametrize("zeros", [0, 0.9])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_infinite_features_are_refused(form, zeros):
    X, y = with_zeros(zeros)
    learner = train(X, y, 2, LINEAR)
    X[17, 4] = -np.inf
    with pytest.raises(gb.DataError, match="finite features, but column 4"):
        train(form(X), y, 1, LINEAR)
    for method in (learner.predict, learner.explain):
        with pytest.raises(gb.DataError, match=r"finite features.* row 17"):
            method(form(X))


@pytest.mark.parametrize("selector", ["cyclic", "greedy", "thrifty"])
def test_divergence_is_reported_and_the_last_model_kept(selector):
    X, y = with_zeros(0)
    data = gb.Dataset(X, y)
    learner = gb.Learner.create(LINEAR, eta=5, updater="coord_descent", feature_selector=selector)
    with pytest.raises(gb.DataError, match=r"diverged.*smaller eta"):
        learner.fit(data, 500)
    assert learner.num_rounds > 0
    assert np.isfinite(learner.predict(data)).all()


def test_a_gpu_is_not_silently_ignored(monkeypatch):
    monkeypatch.setattr("graftboost.core.base.machine.visible_gpus", lambda: 1)
    with pytest.warns(gb.GraftboostWarning, match="runs on the CPU") as caught:
        train(*with_zeros(0), 3, {**LINEAR, "device": "cuda"})
    assert len(caught) == 1


def test_an_updater_must_keep_the_shape():
    @gb.registry.updaters.register("drops_bias")
    class DropsBias(LinearUpdater):
        def update(self, coefficients, request):
            return coefficients[:-1]

    try:
        with pytest.raises(gb.PluginError, match=r"'drops_bias'.*\(8, 1\)"):
            train(*with_zeros(0), 1, {**LINEAR, "updater": "drops_bias"})
    finally:
        gb.registry.updaters.unregister("drops_bias")


def test_the_model_cannot_change():
    given = np.ones((3, 2), np.float32)
    model = LinearModel(given, 4)
    given[:] = 0
    assert (model.num_features, model.num_outputs, model.coefficients.sum()) == (2, 2, 6)
    with pytest.raises(ValueError, match="read-only"):
        model.coefficients[0] = 2
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        model.num_rounds = 5
    with pytest.raises(gb.DataError, match="shape"):
        LinearModel(np.ones(3))


def timed(offset, span, rows=300):
    """Return a column that is far from zero beside an ordinary one, and labels linear in both."""
    share, other = np.random.default_rng(0).uniform(size=(2, rows))
    return np.column_stack([offset + span * share, other]), 10 * share - other


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("offset", "span"), [(2000, 25), (-1.7e9, 3e7), (1.7e9, 86_400), (1.7e9, 40)]
)
def test_a_column_far_from_zero_is_learnt(offset, span, form):
    cells, label = timed(offset, span)
    data = gb.Dataset(form(cells), label)
    learner = gb.Learner.create(booster="linear").fit(data, 100)
    np.testing.assert_allclose(learner.importance(), [10 / span, -1], rtol=1e-3)
    np.testing.assert_allclose(learner.predict(form(cells)), label, atol=2e-3)
    np.testing.assert_array_equal(learner.predict(data), learner.predict(cells))
    for sparse in (False, True):
        totals = learner.explain(form(cells), sparse=sparse).sum(axis=1)
        np.testing.assert_allclose(totals, learner.predict(cells), atol=2e-4)
    dumped = json.loads(learner.dump("json")[0])
    margin = learner.intercept + np.array(dumped["bias"]) + cells @ dumped["weight"]
    np.testing.assert_allclose(margin, learner.predict(cells), atol=2e-4)


def test_centring_leaves_the_penalised_minimum_where_it_is():
    cells, label = timed(2000, 25)
    learner = gb.Learner.create(booster="linear", reg_lambda=3, reg_alpha=0.01, eta=1)
    expected = ElasticNet(alpha=3.01, l1_ratio=0.01 / 3.01, tol=1e-10).fit(cells, label)
    learner.fit(gb.Dataset(cells, label), 100)
    np.testing.assert_allclose(learner.importance(), expected.coef_, atol=1e-5)
    np.testing.assert_allclose(learner.predict(cells), expected.predict(cells), atol=1e-3)


def test_a_wide_model_resumes_from_its_file_and_xgboost_refuses_it():
    cells, label = timed(1.7e9, 40)
    loaded = gb.Learner.load(train(cells, label, 3, LINEAR).to_bytes())
    content = loaded.fit(gb.Dataset(cells, label), 3).to_bytes()
    assert content == train(cells, label, 6, LINEAR).to_bytes()
    with pytest.raises(xgboost().core.XGBoostError, match="needs graftboost"):
        in_xgboost(content)


def test_xgboost_reads_a_centred_model_that_float32_serves():
    cells, label = timed(1.7e9, 3e7)
    theirs = in_xgboost(train(cells, label, 100, LINEAR).to_bytes())
    np.testing.assert_allclose(theirs.predict(xgboost().DMatrix(cells)), label, atol=2e-3)
