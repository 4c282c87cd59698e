"""Bundles, sparse bins, pages and the division of work must never change the model."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
from graftboost.core.base.context import Context
from graftboost.core.bins import sample
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.matrix import layout
from graftboost.core.matrix.binned import binned
from graftboost.updaters.hist.cpu import state
from support import (
    assert_margins_match_xgboost,
    assert_same_trees,
    table,
    train,
    train_xgboost,
    xgboost_margins,
)


def mixed_table(rows):
    """Dense columns, one-hot groups with rare conflicts, thin columns, and thin missing ones."""
    rng = np.random.default_rng(0)
    dense, y = table(rows, 4, levels=300)
    one_hot = [np.eye(count)[rng.integers(count, size=rows)] for count in (3, 20, 120)]
    one_hot[1][rng.integers(rows, size=6), rng.integers(20, size=6)] = 2
    thin = rng.integers(-5, 6, (rows, 60)) * (rng.random((rows, 60)) < 0.03)
    gaps = np.where(rng.random((rows, 3)) < 0.05, rng.integers(4, size=(rows, 3)), np.nan)
    X = np.concatenate([dense, *one_hot, thin, gaps], axis=1, dtype=np.float32)
    X[:, 150] = np.abs(X[:, 150])
    return X, y + np.nan_to_num(X[:, 4:]) @ rng.normal(size=X.shape[1] - 4) / 2


def layout_of(X, enable_bundle=True):
    return binned(gb.Dataset(X), BinParameters(), enable_bundle, Context()).layout


@pytest.fixture(scope="module")
def mixed():
    return mixed_table(24_000)


@pytest.fixture
def small_sample(monkeypatch):
    """So that conflicts go unseen until all rows are encoded."""
    monkeypatch.setattr(sample, "_SAMPLE_ROWS", 4096)


@pytest.mark.usefixtures("small_sample")
def test_the_mixed_table_has_every_kind_of_column(mixed):
    columns, groups, _ = layout_of(mixed[0])
    in_group = columns["group"] != layout.NO_GROUP
    assert (groups["column_count"] > 15).sum() >= 3
    assert (columns["has_sparse"][in_group] == 1).any()
    assert (
        layout_of(mixed[0], enable_bundle=False).columns["group"] == layout.NO_GROUP
    ).sum() > 150


@pytest.mark.usefixtures("small_sample")
@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 9},
        {"grow_policy": "lossguide", "max_leaves": 50, "max_depth": 0, "colsample_bytree": 0.5},
        {"subsample": 0.6, "min_data_in_leaf": 20, "max_bin": 400, "min_child_weight": 0},
        {"tree_method": "approx", "zero_as_missing": True},
    ],
    ids=str,
)
def test_storage_and_division_leave_no_trace(mixed, params, monkeypatch, tmp_path):
    X, y = mixed
    fields = {"feature_types": ["c" if at == 150 else "q" for at in range(X.shape[1])]}
    weight = np.arange(len(y)) % 4
    with monkeypatch.context() as plain:
        plain.setattr(layout, "_MOST_NON_DEFAULT_FOR_BUNDLING", -1)
        expected = train(X, y, 3, {**params, "nthread": 1}, weight=weight, **fields)
    monkeypatch.setattr(state, "_PAGE_BYTES", 50_000)
    for form in (np.asarray, scipy.sparse.csr_array):
        parts = np.array_split(np.arange(len(y)), 5)
        batches = (
            {"data": form(X[at]), "label": y[at], "weight": weight[at], **fields} for at in parts
        )
        on_disk = gb.Dataset.from_batches(batches, folder=tmp_path)
        for data in (gb.Dataset(form(X), y, weight=weight, **fields), on_disk):
            for options in ({}, {"force_row_wise": True}, {"force_col_wise": True}):
                for enable_bundle in (True, False):
                    learner = gb.Learner.create(
                        params, **options, enable_bundle=enable_bundle, nthread=3
                    )
                    assert_same_trees(expected, learner.fit(data, 3))
            np.testing.assert_array_equal(learner.predict(data), expected.predict(X))


def test_sparse_input_equals_xgboost_on_the_dense_form():
    X, y = mixed_table(3000)
    X[:, :4] = np.round(X[:, :4], 1)
    dense, _ = assert_margins_match_xgboost(X, y, {})
    assert_same_trees(dense, train(scipy.sparse.csc_array(X), y))


def test_absent_as_missing_equals_xgboost_on_the_sparse_form():
    X, y = mixed_table(3000)
    matrix = scipy.sparse.csr_matrix(np.round(X, 1))
    found = train(matrix, y, missing=0).predict(gb.Dataset(matrix, missing=0))
    np.testing.assert_allclose(found, xgboost_margins(train_xgboost(matrix, y), matrix), atol=1e-3)


def test_memory_follows_the_non_zeros():
    rows = columns = 200_000  # As a dense table, 160 GB.
    rng = np.random.default_rng(0)
    indices = np.c_[rng.integers(10, size=rows), rng.integers(10, columns, size=(rows, 3))]
    X = scipy.sparse.csr_array((np.ones(4 * rows), indices.ravel(), np.arange(rows + 1) * 4))
    y = indices[:, 0] % 2
    train(X[:500], y[:500], 1).predict(X[:500])  # Compiling is not what is measured.
    tracemalloc.start()
    try:
        found = train(X, y, 3, {"eta": 1, "nthread": 2}).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(found, y, atol=0.01)
    assert peak < 600e6
