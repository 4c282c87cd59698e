"""Trees grown on a GPU are the CPU's. Without one, test_without_gpu.py runs these."""

import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.matrix.binned import binned
from graftboost.updaters.hist.grower import state
from support import classes_of, table, trees_of
from support.devices import assert_same_on_both, needs_device, needs_speed, rows

pytestmark = needs_device

GROWTH = {
    "long columns": {"max_bin": 20},
    "leaf by leaf": {"grow_policy": "lossguide", "max_leaves": 5, "max_depth": 0},
    "few leaves": {"max_leaves": 5},
    "penalties": {"alpha": 0.3, "max_delta_step": 0.5, "gamma": 0.1, "max_bin": 20},
    "least rows": {"min_data_in_leaf": 6, "max_bin": 20},
    "monotone": {"monotone_constraints": [1, 0, -1], "max_bin": 20},
    "interactions": {"interaction_constraints": [[0, 1], [2]]},
    "sampled": {"subsample": 0.6, "colsample_bytree": 0.7, "num_parallel_tree": 2},
    "sampled by node": {"colsample_bylevel": 0.7, "colsample_bynode": 0.6, "max_bin": 20},
}


@pytest.mark.parametrize("name", GROWTH)
def test_ways_of_growing(name):
    X, y = table(rows(), 3)
    assert_same_on_both(gb.Dataset(X, y), GROWTH[name], rounds=rows(1, 3))


def test_weights_of_rows_and_features():
    X, y = table(rows(), 3)
    weight = np.arange(len(y)) % 3 * 10.0 ** (np.arange(len(y)) % 5 - 4)  # These need 50 bits.
    data = gb.Dataset(X, y, weight=weight, feature_weights=[3, 1, 2], base_margin=y / 3)
    assert_same_on_both(data, {"colsample_bynode": 0.7, "min_child_weight": 0})


@pytest.mark.parametrize("guards", [{}, {"cat_smooth": 2, "min_data_per_group": 3, "cat_l2": 1}])
def test_categories(guards):
    X, y = table(rows(), 3)
    X[:, 0], X[:, 1] = np.floor(X[:, 0] * 2 + 4), np.floor(X[:, 1] * 0.7 + 1.5)
    learner = assert_same_on_both(gb.Dataset(X, y, feature_types=["c", "c", "q"]), guards, 1)
    assert trees_of(learner)[0].is_categorical.any()


@pytest.mark.parametrize(
    "params",
    [
        {"max_cat_threshold": 4},
        {"max_cat_threshold": 64, "colsample_bynode": 0.7},
        {"cat_smooth": 3, "cat_l2": 1},
        {"cat_smooth": 1e6},
        {"max_cat_to_onehot": 100},
        {"multi_strategy": "multi_output_tree"},
    ],
    ids=str,
)
@pytest.mark.parametrize("zeros", [0, 0.6])
def test_a_block_sorts_many_categories(params, zeros):
    rng, count, levels = np.random.default_rng(0), rows(90), rows(19, 3000)
    X = rng.integers(levels, size=(count, 3)).astype(np.float32)
    X[rng.random(X.shape) < zeros] = 0
    y = np.sin(X[:, :2] * 7) + X[:, 2:] / levels / 9
    X[::9, 1] = np.nan
    y = y if "multi_strategy" in params else y.sum(axis=1)
    data = gb.Dataset(X, y, feature_types=["c", "c", "q"])
    tree = trees_of(assert_same_on_both(data, {"max_depth": 2, **params}, 1))[0]
    assert tree.is_categorical.any() != (params.get("cat_smooth") == 1e6)


def test_bundles_and_sparse_bins():
    rng, count = np.random.default_rng(0), rows(100)
    one_hot = np.eye(5)[rng.integers(5, size=count)]
    rare = (rng.random((count, 40)) < 0.04) * rng.integers(1, 4, (count, 40))
    X = np.column_stack([one_hot, rare, rng.integers(6, size=count)]).astype(np.float32)
    y = X @ rng.normal(size=X.shape[1])
    for enable_bundle in (True, False):
        data = gb.Dataset(scipy.sparse.csr_array(X), y)
        learner = assert_same_on_both(data, {"enable_bundle": enable_bundle}, 1)
        bins = binned(data, BinParameters(max_bin=8), enable_bundle, learner.context)
        is_bundled = (bins.layout.groups["column_count"] > 1).any()
        assert is_bundled if enable_bundle else len(bins.sparse_bins)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_classes(strategy):
    X, y = table(rows(), 2)
    params = {"objective": "multi:softprob", "multi_strategy": strategy, "max_depth": 2}
    assert_same_on_both(gb.Dataset(X, classes_of(y, 3)), {**params, "max_bin": 20})


def test_a_tree_outgrows_its_first_nodes(monkeypatch):
    monkeypatch.setattr(state, "_FIRST_NODE_CAPACITY", 4)
    params = {"max_depth": 4, "interaction_constraints": [[0, 1], [1, 2]]}
    assert trees_of(assert_same_on_both(gb.Dataset(*table(rows(), 3)), params, 1))[0].num_nodes > 8


@needs_speed
@pytest.mark.parametrize(
    ("columns", "params"),
    [
        (70, {"max_bin": 256, "max_depth": 6, "colsample_bytree": 0.8}),
        (5, {"max_bin": 4000, "max_depth": 5}),
        (4, {"max_depth": 11, "max_bin": 32}),
        (4, {"max_depth": 0, "max_leaves": 60, "grow_policy": "lossguide", "max_bin": 256}),
    ],
    ids=["panels", "two-byte groups", "deep", "many leaves"],
)
def test_large_shapes(columns, params):
    assert_same_on_both(gb.Dataset(*table(20_000, columns, levels=0)), params)


def test_gradients_beyond_float32_are_refused():
    X, y = table(20, 2)
    data = gb.Dataset(X, y * 1e30, weight=np.full(20, 1e30))
    with pytest.raises(gb.DataError, match="NaN or beyond float32"):
        gb.Learner.create(device="cuda", max_depth=1).fit(data, 1)


@pytest.mark.parametrize("params", [{}, {"rate_drop": 0.5}, {"tree_method": "exact"}], ids=str)
@pytest.mark.filterwarnings("ignore::graftboost.GraftboostWarning")  # `exact` runs on the CPU.
def test_wide_columns_and_float64_margins(params):
    X, y = table(rows(many=2000), 3, missing=0)
    X = np.round(10 * X).astype(np.float64) + 1.7e9
    if "tree_method" in params:
        params = {**params, "max_bin": None}
    learner = assert_same_on_both(gb.Dataset(X, y.astype(np.float64) + 1.7e9), params)
    assert trees_of(learner)[0].is_wide
    assert learner.predict(X).dtype == np.float64


def test_small_weights_and_missing_values_that_training_did_not_see():
    X, y = table(rows(many=2000), 3, missing=0)
    learner = assert_same_on_both(gb.Dataset(X, y, weight=np.full(len(y), 1 / len(y))), {})
    np.testing.assert_array_equal(learner.predict(X * np.nan), learner.predict(X * 0))
