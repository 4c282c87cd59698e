import numpy as np
import pytest

import graftboost as gb
from graftboost.updaters.hist.cpu import loop
from graftboost.updaters.hist.grower import state
from support import (
    assert_margins_match_xgboost,
    assert_same_trees,
    classes_of,
    margins,
    table,
    train,
    train_xgboost,
    trees_of,
    xgboost,
    xgboost_margins,
)
from support.naive_tree import paths

LEAFWISE = {"grow_policy": "lossguide", "max_depth": 0}


@pytest.mark.parametrize("method", ["hist", "approx"])
@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"eta": 0.1, "lambda": 0, "max_depth": 3},
        {"lambda": 30, "alpha": 2},
        {"gamma": 1.5},
        {"min_child_weight": 40},
        {"max_delta_step": 0.2},
        {"max_depth": 12},
        {"max_leaves": 13},
        {**LEAFWISE, "max_leaves": 25},
        {"grow_policy": "lossguide", "max_depth": 4},
        {"num_parallel_tree": 3},
        {"base_score": 2.0},
    ],
    ids=str,
)
def test_margins_equal_xgboosts(params, missing, method):
    X, y = table(3000, 11, levels=200, missing=missing)
    probe, _ = table(500, 11, levels=200, missing=0.1, seed=1)
    assert_margins_match_xgboost(X, y, {**params, "tree_method": method}, probe=np.r_[X, probe])


@pytest.mark.parametrize("method", ["hist", "approx"])
@pytest.mark.parametrize("classes", [2, 4])
def test_weighted_classifiers_equal_xgboosts(classes, method):
    X, y = table(3000, 9, levels=255)
    params = (
        {"objective": "multi:softprob", "num_class": 4}
        if classes > 2
        else {"objective": "binary:logistic"}
    )
    weight = np.random.default_rng(0).exponential(size=len(y))
    params["tree_method"] = method
    assert_margins_match_xgboost(X, classes_of(y, classes), params, 30, weight=weight)


@pytest.mark.parametrize(
    "params", [{}, {**LEAFWISE, "max_leaves": 20}, {"grow_policy": "lossguide"}]
)
def test_leaves_are_numbered_as_xgboost_does(params):
    X, y = table()
    learner, reference = assert_margins_match_xgboost(X, y, params, 3)
    expected = reference.predict(xgboost().DMatrix(X), pred_leaf=True)
    np.testing.assert_array_equal(learner.predict(X, output="leaf"), expected)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
@pytest.mark.parametrize("task", ["targets", "labels", "classes"])
def test_several_outputs_equal_xgboosts(task, strategy):
    X, y = table()
    Y = np.c_[y, table(seed=1)[1], y * np.nan_to_num(X[:, 4])]
    label, params = {
        "targets": (Y, {"alpha": 0.5, "min_child_weight": 5}),
        "labels": (Y > 0, {"objective": "binary:logistic"}),
        "classes": (classes_of(y, 3), {"objective": "multi:softprob", "num_class": 3}),
    }[task]
    learner, _ = assert_margins_match_xgboost(X, label, {**params, "multi_strategy": strategy})
    assert len(trees_of(learner)) == (10 if strategy == "multi_output_tree" else 30)


@pytest.fixture(scope="module")
def large():
    """Large enough for several threads, row blocks, chunks and panels, and for 18 bits."""
    X, y = table(70_000, 35, levels=None)
    X[:, 5] = np.random.default_rng(0).integers(300, size=len(X))
    return X, y + np.sin(X[:, 5]), ["c" if column == 5 else "q" for column in range(35)]


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 8},
        {**LEAFWISE, "max_leaves": 40, "subsample": 0.7, "colsample_bynode": 0.5},
        {"max_bin": 1000, "colsample_bytree": 0.6, "colsample_bylevel": 0.6},
        {"min_data_in_leaf": 50, "cat_smooth": 5, "monotone_constraints": [1, 0, -1]},
        {"tree_method": "approx", "subsample": 0.3, "sampling_method": "gradient_based"},
        {"rate_drop": 0.5},
    ],
    ids=str,
)
def test_the_model_is_the_same_for_any_thread_count(large, params):
    X, y, types = large
    params = {**params, "objective": "binary:logistic"}
    one, *others = [
        train(X, y > 0, 3, {**params, "nthread": threads}, feature_types=types)
        for threads in (1, 2, 7)
    ]
    for other in others:
        assert_same_trees(one, other)


@pytest.mark.parametrize("columns", [1, 4, 9, 35, 70])
@pytest.mark.parametrize("max_bin", [256, 300])
def test_large_trees_hold_the_sums_of_their_rows(columns, max_bin):
    X, y = table(30_000, columns, levels=None)
    data = gb.Dataset(X, y)
    learner = gb.Learner.create(max_depth=7, max_bin=max_bin, eta=1, base_score=0).fit(data, 1)
    (tree,), leaf = trees_of(learner), learner.predict(X, output="leaf")[:, 0]
    rows, sums = (np.bincount(leaf, values, tree.num_nodes) for values in (None, y))
    is_leaf = tree.left < 0
    np.testing.assert_array_equal(tree.cover[is_leaf], rows[is_leaf])
    np.testing.assert_allclose(tree.value[is_leaf, 0], (sums / (rows + 1))[is_leaf], atol=1e-4)
    np.testing.assert_array_equal(learner.predict(data), learner.predict(X))


def test_negative_hessians_add_up_at_the_18_bit_scale():
    X, y = table(20_000, 3)
    hessian = np.where(np.arange(len(y)) % 3, 2.0, -1.0)
    learner = gb.Learner.create(max_depth=3).boost(gb.Dataset(X), y, hessian)
    (tree,), leaf = trees_of(learner), learner.predict(X, output="leaf")[:, 0]
    expected = np.bincount(leaf, hessian, tree.num_nodes)
    np.testing.assert_array_equal(tree.cover[tree.left < 0], expected[tree.left < 0])


@pytest.mark.parametrize("params", [{"max_depth": 9}, {**LEAFWISE, "max_leaves": 200}])
def test_short_memory_and_pauses_leave_no_trace(large, params, monkeypatch):
    X, y, _ = large
    usual = train(X, y, 2, params)
    monkeypatch.setattr(state, "_POOL_BYTES", 1)
    monkeypatch.setattr(state, "_BATCH_BYTES_PER_THREAD", 1)
    monkeypatch.setattr(state, "_FIRST_NODE_CAPACITY", 3)
    assert_same_trees(usual, train(X, y, 2, params))


def test_a_long_tree_returns_to_python_on_the_way(monkeypatch):
    X, y = table(6000, 40, levels=None)
    calls, take_part = [], loop.take_part
    monkeypatch.setattr(loop, "take_part", lambda *given: calls.append(take_part(*given)))
    learner = train(X, y, 1, {"max_bin": 6000, "max_depth": 0, "max_leaves": 1000, "nthread": 1})
    assert len(calls) > 1
    assert trees_of(learner)[0].num_leaves == 1000


def test_unlimited_depth_fits_every_row():
    X, y = table(5000, 4, levels=None, missing=0)
    learner = train(X, y, 1, {"max_depth": 0, "eta": 1, "lambda": 0, "max_bin": 65_535})
    np.testing.assert_allclose(learner.predict(X), y, atol=5e-3)


@pytest.mark.parametrize("max_bin", [2, 17, 256, 257, 3000])
def test_max_bin_limits_the_thresholds(max_bin):
    x = np.arange(70_000, dtype=np.float32)[:, None]
    params = {"max_bin": max_bin, "max_depth": 0, "lambda": 0}
    (tree,) = trees_of(train(x, x[:, 0], 1, params))
    assert tree.num_leaves == (255 if max_bin == 256 else max_bin)


def test_the_most_bins_tell_neighbours_apart():
    x = np.arange(65_535, dtype=np.float32)[:, None]
    for edge in (1, 40_001, 65_534):
        (tree,) = trees_of(train(x, x[:, 0] >= edge, 1, {"max_bin": 65_535, "max_depth": 1}))
        assert tree.threshold[0] == edge


@pytest.mark.parametrize(
    ("scope", "tree_count", "level_count"),
    [("colsample_bytree", 2, 2), ("colsample_bylevel", 8, 2), ("colsample_bynode", 8, 8)],
)
def test_column_sampling_has_its_scope(scope, tree_count, level_count):
    X, _ = table(4000, 8, missing=0)
    trees = trees_of(train(X, X.sum(axis=1), 20, {scope: 0.25, "max_depth": 8}))
    by_level = [
        {tree.feature[path[depth]] for path in paths(tree) if len(path) > depth}
        for tree in trees
        for depth in range(8)
    ]
    assert max(len(set(tree.feature[tree.left >= 0])) for tree in trees) == tree_count
    assert max(map(len, by_level)) == level_count
    assert len(set().union(*by_level)) > 6


@pytest.mark.parametrize(
    "params",
    [
        {"subsample": 0.5},
        {"subsample": 0.3, "sampling_method": "gradient_based"},
        {"colsample_bytree": 0.7, "colsample_bylevel": 0.8, "colsample_bynode": 0.8},
        {"rate_drop": 0.2, "skip_drop": 0.3},
        {"rate_drop": 0.05, "one_drop": 1, "sample_type": "weighted", "normalize_type": "forest"},
    ],
    ids=str,
)
def test_random_methods_score_as_xgboosts_do(params):
    (X, y), (probe, truth) = table(4000, missing=0), table(4000, missing=0, seed=1)
    ours, theirs = [], []
    for seed in range(8):
        seeded = {**params, "seed": seed, "max_depth": 4}
        ours.append(np.std(margins(train(X, y, 40, seeded), probe) - truth))
        theirs.append(np.std(xgboost_margins(train_xgboost(X, y, 40, seeded), probe) - truth))
    noise = np.hypot(np.std(ours), np.std(theirs)) / np.sqrt(len(ours))
    assert len(set(ours)) == len(ours)
    assert abs(np.mean(ours) - np.mean(theirs)) < 4 * noise


def test_approx_puts_its_bins_where_the_hessians_are():
    x = np.linspace(0, 1, 4000)[:, None]
    hessian = np.where(x[:, 0] > 0.9, 1000.0, 1.0)
    thresholds = {}
    for method in ("hist", "approx"):
        learner = gb.Learner.create(tree_method=method, max_bin=8)
        (tree,) = trees_of(learner.boost(gb.Dataset(x), x[:, 0] * hessian, hessian))
        thresholds[method] = tree.threshold[tree.left >= 0]
    assert thresholds["hist"].max() < 0.9 < thresholds["approx"].min()


def test_rows_of_weight_zero_have_no_influence():
    X, y = table(levels=None)
    junk, junk_label = table(500, levels=None, seed=1)
    weight = np.r_[np.ones(len(y)), np.zeros(500)]
    params = {"min_data_in_leaf": 10}
    padded = train(np.r_[X, junk * 5], np.r_[y, junk_label * 100], 5, params, weight=weight)
    assert_same_trees(train(X, y, 5, params), padded)


@pytest.mark.parametrize("X", [np.ones((1, 3)), np.ones((50, 3)), np.full((50, 3), np.nan)])
def test_nothing_to_split_on_gives_the_mean(X):
    y = np.arange(len(X)) + 2.0
    np.testing.assert_allclose(train(X, y).predict(X), y.mean())


def test_a_sample_without_rows_adds_nothing():
    X, y = table(20)
    np.testing.assert_allclose(train(X, y, 3, {"subsample": 1e-9}).predict(X), y.mean(), rtol=1e-5)


def test_overflowing_gradients_are_reported():
    X, y = table(50)
    with pytest.raises(gb.DataError, match="beyond float32"):
        train(X, y * 1e30, weight=np.full(50, 1e30))
