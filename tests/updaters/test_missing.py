"""Where a column had no missing value in training, missing values go the way zero goes."""

import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
from support import assert_same_trees, margins, table, train, trees_of, xgboost

METHODS = ["hist", "approx", "exact"]


def thin_table(rows=1500):
    """Signed columns from full to mostly zero. Those of odd number have missing values."""
    X, y = table(rows, 12, missing=0)
    rng = np.random.default_rng(1)
    X *= rng.random(X.shape) < np.repeat([1, 0.5, 0.1, 0.04, 0.02, 0.02], 2)
    y = y + X @ np.ones(12)
    X[:, 1::2] = np.where(rng.random((rows, 6)) < 0.01, np.nan, X[:, 1::2])
    return X, y


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("params", [{}, {"subsample": 0.5, "colsample_bytree": 0.7}])
def test_missing_goes_as_zero_in_complete_columns_alone(method, params):
    X, y = thin_table()
    params = {"tree_method": method, **params}
    learner = train(X, y, 15, params)
    as_zero = {feature: set() for feature in range(X.shape[1])}
    for tree in trees_of(learner):
        for node in np.flatnonzero(tree.left > 0):
            as_zero[tree.feature[node]].add(tree.default_left[node] == (tree.threshold[node] > 0))
    assert [seen == {True} for seen in as_zero.values()] == [True, False] * 6
    assert_same_trees(train(scipy.sparse.csr_array(X), y, 15, params), learner)


@pytest.mark.parametrize("method", METHODS)
def test_missing_values_of_weightless_rows_are_not_seen(method):
    X, y = thin_table()
    kept = ~np.isnan(X).any(axis=1)
    data = gb.Dataset(X, y, weight=kept)
    learner = gb.Learner.create(tree_method=method).fit(data, 5)
    np.testing.assert_array_equal(margins(learner, data), margins(learner, np.nan_to_num(X)))
    np.testing.assert_array_equal(margins(learner, data), margins(learner, X))


@pytest.mark.parametrize("method", METHODS)
def test_xgboost_predicts_a_sparse_matrix_as_we_do(method, tmp_path):
    X, y = thin_table()
    sparse = scipy.sparse.csr_matrix(np.nan_to_num(X))
    learner = train(sparse, y, 10, {"tree_method": method})
    learner.save(tmp_path / "model.json")
    theirs = xgboost().Booster(model_file=tmp_path / "model.json")
    predicted = theirs.predict(xgboost().DMatrix(sparse))
    np.testing.assert_allclose(predicted, learner.predict(sparse), atol=1e-4)


@pytest.mark.parametrize("levels", [3, 12])
def test_missing_goes_as_the_category_that_a_sparse_matrix_leaves_out(levels):
    rng = np.random.default_rng(0)
    X = rng.integers(levels, size=(500, 2)).astype(np.float32)
    y = rng.normal(size=(levels, levels))[*X.T.astype(int)]
    data = gb.Dataset(scipy.sparse.csr_array(X), y, feature_types=["c", "c"])
    learner = gb.Learner.create().fit(data, 10)
    np.testing.assert_array_equal(margins(learner, np.where(X, X, np.nan)), margins(learner, data))


def test_a_category_without_training_rows_still_goes_as_missing():
    rng = np.random.default_rng(0)
    X = rng.choice([0, 1, 2, 4, 5, 6], size=(500, 2)).astype(np.float32)
    y = rng.normal(size=(7, 7))[*X.T.astype(int)]
    learner = train(scipy.sparse.csr_array(X), y, 10, feature_types=["c", "c"])
    probes = (np.c_[np.full(7, value), np.arange(7)] for value in (3, np.nan))
    np.testing.assert_array_equal(*(margins(learner, probe) for probe in probes))
