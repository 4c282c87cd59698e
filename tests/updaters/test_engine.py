"""The CPU engine's shortcuts, none of which may show in the model."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
from graftboost.updaters.cpu import lane_copies, state
from support import assert_same_trees, table, train, trees_of


@pytest.mark.parametrize("rows", [900, 12_000])  # For fine units, and for coarse ones
@pytest.mark.parametrize("max_bin", [2, 3, 5, 6, 7, 8, 9, 256, 700])
def test_the_quick_search_finds_what_the_general_one_does(rows, max_bin):
    X, y = table(rows, 10, levels=None)
    X[:, ::2] = np.nan_to_num(X[:, ::2])
    params = {"max_bin": max_bin, "max_depth": 4}
    quick, general = (train(X, y, 3, {**params, "alpha": alpha}) for alpha in (0, 1e-30))
    np.testing.assert_allclose(quick.predict(X), general.predict(X), atol=1e-6)
    for ours, theirs in zip(trees_of(quick), trees_of(general), strict=True):
        np.testing.assert_allclose(ours.gain, theirs.gain, rtol=1e-8)


def test_the_busiest_lanes_come_to_be_copied(monkeypatch):
    X = np.random.default_rng(0).normal(size=(12_000, 40))
    y, made = X[:, 37] + np.sin(2 * X[:, 21]) + X[:, 30] ** 2, []
    usual = train(X, y, 6, {"max_depth": 5})
    monkeypatch.setattr(lane_copies, "_LEAST_LANES", 3)
    monkeypatch.setattr(lane_copies, "_AFFORDABLE_BYTES", 0)
    review = lane_copies.LaneCopies.review
    monkeypatch.setattr(lane_copies.LaneCopies, "review", lambda it: made.append(it) or review(it))
    assert_same_trees(usual, train(X, y, 6, {"max_depth": 5}))
    assert np.flatnonzero(made[-1].places >= 0).tolist() == [21, 30, 37]


@pytest.mark.parametrize("columns", [2, 28])
def test_a_plan_for_many_threads_gives_the_same_model(columns, monkeypatch):
    X, y = table(200_000, columns, levels=None)
    alone = train(X, y, 2, {"nthread": 1})
    monkeypatch.setattr("graftboost.core.machine.usable_threads", lambda wanted: wanted)
    assert_same_trees(alone, train(X, y, 2, {"nthread": 32}))


def test_rare_entries_are_all_found(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.eye(40, dtype=np.float32)[rng.integers(40, size=30_000)]
    clashes = np.r_[0, rng.integers(len(X), size=12), len(X) - 1]
    X[clashes, rng.integers(40, size=len(clashes))] = 1
    y, matrix, found = X @ rng.normal(size=40), scipy.sparse.csr_array(X), []
    params = {"max_depth": 12, "min_child_weight": 0}
    expected = train(matrix, y, 2, {**params, "enable_bundle": False})
    monkeypatch.setattr("graftboost.core.bins.sample._SAMPLE_ROWS", 4096)
    monkeypatch.setattr(
        "graftboost.updaters.cpu.engine.new_rows",
        lambda *given: found.append(state.new_rows(*given)) or found[-1],
    )
    assert_same_trees(expected, train(matrix, y, 2, params))
    assert len(found[0].with_entries) > 5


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
