"""Values that the bin sample lacks get the bins that all rows would give them."""

import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
from graftboost.core.bins import sample
from support import assert_same_trees, train
from support.shards import on_shards, shard_of

ROWS = 40_000
DEEP = {"max_depth": 12, "max_bin": 32, "eta": 1, "lambda": 0, "nthread": 1}
FORMS = [np.asarray, scipy.sparse.csr_array]


def rare_values():
    """Return columns whose telling values are in three rows each, and labels that need them all."""
    rng = np.random.default_rng(0)
    X = np.zeros((ROWS, 8))
    X[:, 1], X[:, 2], X[:, 3] = np.nan, 5, rng.integers(4, size=ROWS) * 2
    X[:, 4], X[:, 7] = 1_700_000_000, rng.normal(size=ROWS)
    cells = [(0, 1), (0, -1), (1, 7), (2, np.nan), (3, 3), (3, 99), (4, 1_700_000_001), (5, 0.1)]
    y, rows = np.zeros(ROWS), rng.choice(ROWS, (len(cells), 3), replace=False)
    for number, (own, (column, value)) in enumerate(zip(rows, cells, strict=True)):
        X[own, column], y[own] = value, 100 + 10 * number
    return X, y


X, y = rare_values()


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(sample, "_SAMPLE_ROWS", 600)


@pytest.mark.usefixtures("small_sample")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "params", [{}, {"tree_method": "approx"}, {"enable_bundle": False}], ids=str
)
def test_rare_values_are_split_off(form, params):
    learner = train(form(X), y, 3, DEEP | params)
    np.testing.assert_allclose(learner.predict(X), y, atol=0.01)


@pytest.mark.parametrize("sample_rows", [4000, ROWS])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("form", FORMS)
def test_a_rare_marker_beyond_a_dominant_value_is_split_off(form, sign, sample_rows, monkeypatch):
    monkeypatch.setattr(sample, "_SAMPLE_ROWS", sample_rows)
    rng = np.random.default_rng(0)
    amounts = rng.uniform(1, 2, (ROWS, 1)) * (rng.random((ROWS, 1)) < 0.1)
    amounts[[5, 500]] = -1
    data = gb.Dataset(form(sign * amounts), amounts[:, 0] < 0)
    found = gb.Learner.create(DEEP).fit(data, 1).predict(sign * np.array([[-1], [0], [1.5]]))
    np.testing.assert_allclose(found, [1, 0, 0], atol=1e-3)
    assert len(data.binned(max_bin=32).mappers.edges(0)) < 32


@pytest.mark.usefixtures("small_sample")
def test_a_rare_category_is_split_off():
    codes = np.zeros((ROWS, 1))
    codes[[5, 500, 5000]] = 2
    learner = train(codes, codes[:, 0], 1, DEEP, feature_types=["c"])
    np.testing.assert_allclose(learner.predict([[0], [2]]), [0, 2], atol=1e-4)


@pytest.mark.parametrize("form", FORMS)
def test_the_bins_are_those_of_all_rows(form, monkeypatch):
    data = gb.Dataset(form(X[:, :7]), y, weight=y != 140)  # Rows without weight place no edge.
    expected = data.binned(max_bin=32).mappers
    monkeypatch.setattr(sample, "_SAMPLE_ROWS", 600)
    found = data.binned(max_bin=32).mappers
    for feature in range(7):
        np.testing.assert_array_equal(found.edges(feature), expected.edges(feature))
    assert found.edges(3).tolist() == [2, 4, 6, 99]


@pytest.mark.usefixtures("small_sample")
@pytest.mark.parametrize("form", FORMS)
def test_workers_and_threads_agree(form):
    data = gb.Dataset(form(X), y)
    expected = gb.Learner.create(DEEP, nthread=3).fit(data, 2)
    cuts = [0, 10, 9000, 25_000, ROWS]
    for found in on_shards(3, cuts, lambda at: gb.Learner.create(DEEP).fit(shard_of(data, at), 2)):
        assert_same_trees(found, expected)


def test_flags_that_are_set_in_ten_of_a_million_rows():
    rows = np.random.default_rng(0).choice(10**6, 200, replace=False)
    flags = scipy.sparse.csr_array((np.ones(200, "f4"), (rows, np.arange(200) % 20)), (10**6, 20))
    learner = train(flags, 100 * flags.sum(axis=1), 4, {"max_depth": 20})
    assert learner.predict(np.eye(20)).min() > 50
