"""The CPU engine's shortcuts, none of which may show in the model."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
from graftboost.updaters.hist.cpu import group_copies, rare_tiles, small_nodes, state
from support import assert_same_trees, table, train, trees_of


def assert_splits_of_the_general_search(X, y, params):
    """Any `alpha` above 0 rules the shortcuts out."""
    quick, general = (train(X, y, 3, {**params, "alpha": alpha}) for alpha in (0, 1e-30))
    np.testing.assert_allclose(quick.predict(X), general.predict(X), atol=1e-6)
    for ours, theirs in zip(trees_of(quick), trees_of(general), strict=True):
        np.testing.assert_array_equal(ours.feature, theirs.feature)
        np.testing.assert_allclose(ours.gain, theirs.gain, rtol=1e-8)


@pytest.mark.parametrize("rows", [900, 12_000])  # For 50 bits, and for 18
@pytest.mark.parametrize("max_bin", [2, 3, 5, 6, 7, 8, 9, 256, 700])
def test_the_quick_search_finds_what_the_general_one_does(rows, max_bin):
    X, y = table(rows, 10, levels=None)
    X[:, ::2] = np.nan_to_num(X[:, ::2])
    assert_splits_of_the_general_search(X, y, {"max_bin": max_bin, "max_depth": 4})


@pytest.mark.parametrize("absent", [0, np.nan])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"min_child_weight": 0, "lambda": 0},
        {"min_child_weight": 60},
        {"colsample_bynode": 0.3},
        {"monotone_constraints": [1, -1] * 40},
        {"enable_bundle": False},
    ],
    ids=str,
)
def test_shortlisting_indicators_drops_no_best_split(absent, params):
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(count)[rng.integers(count, size=12_000)] for count in (5, 70, 200)])
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=len(X))
    X[:, 20], X[:, 30] = X[:, 10], -X[:, 30]  # A tie, and a usual value that is the higher
    X[X == 0] = absent
    X[::50, 40] = np.nan
    assert_splits_of_the_general_search(X, y, {**params, "max_depth": 7})


@pytest.mark.parametrize("rows", [700, 12_000])
@pytest.mark.parametrize("absent", [0, np.nan])
@pytest.mark.parametrize(
    "params", [{}, {"colsample_bylevel": 0.4}, {"enable_bundle": False}], ids=str
)
def test_short_columns_give_the_splits_of_the_general_search(rows, absent, params, monkeypatch):
    rng, made = np.random.default_rng(0), []
    lowest, highest = rng.choice([-3, 0], 150), rng.choice([1, 2, 4], 150)
    X = rng.integers(lowest, highest, (rows, 150)) * (rng.random((rows, 150)) < 0.04)
    X = np.where(X == 0, absent, X).astype(np.float32)
    X[:, ::4][rng.random((rows, 38)) < 0.01] = np.nan
    y = np.sin(np.nan_to_num(X, nan=5) * rng.normal(size=150)) @ rng.normal(size=150)
    plan_steps = state.plan_steps
    monkeypatch.setattr(state, "plan_steps", lambda it: made.append(plan_steps(it)) or made[-1])
    assert_splits_of_the_general_search(X, y, {**params, "max_depth": 8})
    assert len(np.unique(made[0].columns)) > 90


@pytest.mark.parametrize("exponent", [-100, -112, -125])
def test_tiny_gradients_give_the_tree_of_ordinary_ones(exponent):
    X, y = table(12_000, 4)
    gradient, hessian = np.round(y) * np.float32(4), np.ones_like(y)
    data = gb.Dataset(X, y * 2.0**-90)  # Labels in small units lower the gain that a split needs.

    def tree(scale):
        learner = gb.Learner.create(max_depth=3, reg_lambda=0, min_child_weight=0)
        return trees_of(learner.boost(data, gradient * scale, hessian * scale))[0]

    usual, tiny = tree(np.float32(1)), tree(np.float32(2.0**exponent))
    assert usual.num_nodes == 15
    np.testing.assert_array_equal(tiny.feature, usual.feature)
    np.testing.assert_allclose(tiny.value, usual.value, rtol=1e-6)
    np.testing.assert_allclose(tiny.cover, usual.cover * 2.0**exponent, rtol=1e-6)


@pytest.mark.parametrize("rows", [90, 1500, 12_000])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"min_child_weight": 0, "lambda": 0, "nthread": 1},
        {"objective": "binary:logistic", "subsample": 0.5, "colsample_bytree": 0.5},
        {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 300, "force_col_wise": True},
        {"max_bin": 20, "colsample_bynode": 0.2},
    ],
    ids=str,
)
def test_compacting_small_nodes_gives_the_same_model(rows, params, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 45)).round(2)
    X[:, 20:28] = X[:, 20:28].round()  # Ties, and tiles of unlike sizes
    X[:, 36:] *= rng.random((rows, 9)) < 0.05  # Tiles that are not compacted
    y = np.sin(X @ rng.normal(size=45) / 3) + X[:, 40] + rng.normal(size=rows) / 4
    X[:, ::3][rng.random((rows, 15)) < 0.2] = np.nan
    y, params, limits = y > 0 if "objective" in params else y, {"max_depth": 12, **params}, []

    def watched(*given):
        limits.append(small_nodes.most_compacted_rows(*given))
        return limits[-1]

    monkeypatch.setattr("graftboost.updaters.hist.cpu.engine.most_compacted_rows", watched)
    compacted = train(X, y, 3, params)
    assert limits[0].max() >= 8
    monkeypatch.setattr("graftboost.updaters.hist.cpu.engine.most_compacted_rows", lambda *given: 0)
    assert_same_trees(compacted, train(X, y, 3, params))


@pytest.mark.parametrize("columns", [*range(1, 10), 15, 16, 17, 23, 24, 25, 32])
def test_every_group_of_a_packed_row_counts(columns):
    rng = np.random.default_rng(columns)
    X = rng.integers(3, size=(11_000, columns)).astype(np.float32)
    y = np.float32(X @ rng.uniform(1, 1.2, columns))
    (tree,) = trees_of(train(X, y, 1, {"max_depth": 8, "lambda": 0, "eta": 1, "base_score": 0}))
    assert set(tree.feature[tree.left >= 0]) == set(range(columns))
    members = {0: np.arange(len(y))}
    for node in np.flatnonzero(tree.left >= 0):
        goes_left = X[members[node], tree.feature[node]] < tree.threshold[node]
        members[tree.left[node]] = members[node][goes_left]
        members[tree.right[node]] = members[node][~goes_left]
    means = [y[members[node]].mean() for node in range(tree.num_nodes)]
    np.testing.assert_allclose(tree.value[:, 0], means, atol=1e-3)


def test_the_busiest_groups_come_to_be_copied(monkeypatch):
    X = np.random.default_rng(0).normal(size=(12_000, 40))
    y, made = X[:, 37] + np.sin(2 * X[:, 21]) + X[:, 30] ** 2, []
    usual = train(X, y, 6, {"max_depth": 5})
    monkeypatch.setattr(group_copies, "_LEAST_GROUPS", 3)
    monkeypatch.setattr(group_copies, "_AFFORDABLE_BYTES", 0)
    review = group_copies.GroupCopies.review
    monkeypatch.setattr(
        group_copies.GroupCopies, "review", lambda it: made.append(it) or review(it)
    )
    assert_same_trees(usual, train(X, y, 6, {"max_depth": 5}))
    assert np.flatnonzero(made[-1].places >= 0).tolist() == [21, 30, 37]


@pytest.mark.parametrize("columns", [2, 28])
def test_a_plan_for_many_threads_gives_the_same_model(columns, monkeypatch):
    X, y = table(200_000, columns, levels=None)
    alone = train(X, y, 2, {"nthread": 1})
    monkeypatch.setattr("graftboost.core.base.machine.usable_threads", lambda wanted: wanted)
    assert_same_trees(alone, train(X, y, 2, {"nthread": 32}))


def test_rare_sparse_bins_are_all_found(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.eye(40, dtype=np.float32)[rng.integers(40, size=30_000)]
    conflicts = np.r_[0, rng.integers(len(X), size=12), len(X) - 1]
    X[conflicts, rng.integers(40, size=len(conflicts))] = 1
    y, matrix, found = X @ rng.normal(size=40), scipy.sparse.csr_array(X), []
    params = {"max_depth": 12, "min_child_weight": 0}
    expected = train(matrix, y, 2, {**params, "enable_bundle": False})
    monkeypatch.setattr("graftboost.core.bins.sample._SAMPLE_ROWS", 4096)
    monkeypatch.setattr(
        "graftboost.updaters.hist.cpu.engine.new_rows",
        lambda *given: found.append(state.new_rows(*given)) or found[-1],
    )
    assert_same_trees(expected, train(matrix, y, 2, params))
    assert len(found[0].sparse_rows) > 5


@pytest.mark.parametrize("least_hessian", [0.5, 1, 3, 1000])
def test_columns_too_rare_to_split_on_are_left_out(least_hessian, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((400, 6000)) < 4 / np.arange(20, 6020) ** 0.9
    matrix, y = scipy.sparse.csr_array(X, dtype=np.float32), X @ rng.normal(size=6000) > 0
    params = {"objective": "binary:logistic", "min_child_weight": least_hessian}
    params, shares = {**params, "enable_bundle": False}, []
    useful_tiles = rare_tiles.RareTiles.useful_tiles

    def watched(self, *given):
        tiles = useful_tiles(self, *given)
        shares.append(len(tiles) / len(self._tiles))
        return tiles

    monkeypatch.setattr(rare_tiles.RareTiles, "useful_tiles", watched)
    shortened = train(matrix, y, 4, params)
    assert max(shares) < 0.8
    monkeypatch.setattr(rare_tiles.RareTiles, "may_be_in", lambda bins: False)
    assert_same_trees(shortened, train(matrix, y, 4, params))


def test_a_rare_column_is_split_on_once_its_row_is_heavy_enough():
    X = scipy.sparse.eye_array(3000, format="csr", dtype=np.float32)
    data, learner = gb.Dataset(X), gb.Learner.create(max_depth=1, enable_bundle=False)
    for heaviest in (0.9, 1.0):
        gradient, hessian = np.zeros(3000), np.full(3000, 0.01)
        gradient[2900], hessian[2900] = 5, heaviest
        learner.boost(data, gradient, hessian)
    light, heavy = trees_of(learner)
    assert (light.num_leaves, heavy.num_leaves, heavy.feature[0]) == (1, 2, 2900)


@pytest.mark.parametrize("orders_of_magnitude", [0, 3, 4, 5, 7])
def test_small_tables_are_added_up_without_loss(orders_of_magnitude):
    X, y = table(3000, 4)
    weights = np.float32(10) ** -np.linspace(0, orders_of_magnitude, len(y), dtype=np.float32)
    gradient = (y + np.sign(y)) * weights
    learner = gb.Learner.create(max_depth=3, min_child_weight=0)
    (tree,) = trees_of(learner.boost(gb.Dataset(X), gradient, weights))
    expected = np.bincount(learner.predict(X, output="leaf")[:, 0], weights, tree.num_nodes)
    tolerance = 1e-12 if orders_of_magnitude > 4 else 0
    np.testing.assert_allclose(tree.cover[tree.left < 0], expected[tree.left < 0], rtol=tolerance)


@pytest.mark.parametrize("levels", [[300], [300, 5], [5] * 9 + [257, 400, 300, 290, 260]], ids=len)
def test_wide_groups_beside_narrow_ones_give_the_reference_tree(levels):
    rng = np.random.default_rng(0)
    X = rng.integers(levels, size=(11_000, len(levels))).astype(np.float32)
    y = np.float32(np.sin(4 * X / levels) @ rng.normal(size=len(levels)))
    X[rng.random(X.shape) < 0.05] = np.nan
    params = {"eta": 1, "max_depth": 2, "max_bin": 512}
    learner = train(X, y, 1, params)
    expected = train(X, y, 1, {**params, "updater": "reference"}).predict(X)
    np.testing.assert_allclose(learner.predict(X), expected, atol=1e-4)


@pytest.mark.parametrize("shares", [(0.3, 1), (1, 0.3)], ids=str)
def test_a_reused_engine_forgets_which_features_were_allowed(shares):
    rng = np.random.default_rng(0)
    X = np.float32(rng.random((3000, 60)) < 0.05)
    y = X @ rng.normal(size=60)
    data = gb.Dataset(X, y)
    learner = gb.Learner.create(colsample_bynode=shares[0]).fit(data, 2)
    fresh = gb.Learner.load(learner.to_bytes(), colsample_bynode=shares[1])
    learner.set_params(colsample_bynode=shares[1]).fit(data, 2)
    assert_same_trees(learner, fresh.fit(gb.Dataset(X, y), 2))


def test_a_processor_without_wide_vectors_gives_the_same_model(tmp_path):
    X, y = table(15_000, 12, levels=None)
    np.savez(tmp_path / "table.npz", X=X, y=y > 0)
    program = """
import numpy as np, graftboost as gb
saved = np.load("table.npz")
learner = gb.Learner.create(objective="binary:logistic")
learner.fit(gb.Dataset(saved["X"], saved["y"]), 4).save("model.ubj")
"""
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", program], check=True, cwd=tmp_path, env=environment)
    expected = train(X, y > 0, 4, {"objective": "binary:logistic"})
    assert_same_trees(expected, gb.Learner.load(tmp_path / "model.ubj"))
