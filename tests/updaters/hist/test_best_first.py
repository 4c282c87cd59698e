"""Best-first growth splits several leaves to a batch, and must end as if it had not."""

import itertools

import numpy as np
import pytest

from graftboost.updaters.hist.cpu import engine
from support import assert_same_trees, table, train, train_xgboost, trees_of, xgboost

LEAFWISE = {"grow_policy": "lossguide", "max_depth": 0}


def hidden_gains():
    """Parities, for which a split gains little and those below it much."""
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(3000, 9)).astype(np.float32)
    parities = [X[:, first : first + 3].sum(axis=1) % 2 for first in (0, 3, 6)]
    return X, np.float32(np.dot([4, 2, 1], parities) + 0.2 * X[:, 0] + rng.normal(0, 0.3, 3000))


def equal_gains():
    """Every node of a level gains exactly as much as the others."""
    X = np.array(list(itertools.product([0, 1], repeat=7)), np.float32).repeat(4, axis=0)
    return X, (2 * X - 1).cumprod(axis=1) @ np.float32(2) ** -np.arange(7, dtype=np.float32)


@pytest.fixture
def splits_made(monkeypatch):
    """Let tiny tables have threads, and list how many splits each tree took, kept or not."""
    made, finish = [], engine.Engine.finish

    def counted(self, learning_rate):
        fitted = finish(self, learning_rate)
        made.append(int(self.grower.value.counts[0]["nodes"]) // 2)
        return fitted

    monkeypatch.setattr(engine, "_CELLS_PER_THREAD", 1)
    monkeypatch.setattr("graftboost.core.base.machine.usable_threads", lambda wanted: wanted)
    monkeypatch.setattr(engine.Engine, "finish", counted)
    return made


@pytest.mark.usefixtures("splits_made")
@pytest.mark.parametrize("make", [table, hidden_gains, equal_gains])
@pytest.mark.parametrize("max_leaves", [2, 3, 7, 13, 50, 90, 400])
@pytest.mark.parametrize(
    "params", [{}, {"max_depth": 6, "gamma": 0.01}, {"subsample": 0.6}], ids=str
)
def test_batches_give_the_tree_of_one_split_at_a_time(make, max_leaves, params):
    params = {**LEAFWISE, **params, "max_leaves": max_leaves}
    assert_same_trees(*(train(*make(), 3, {**params, "nthread": threads}) for threads in (1, 4)))


@pytest.mark.usefixtures("splits_made")
@pytest.mark.parametrize("make", [table, hidden_gains, equal_gains])
def test_batches_number_leaves_as_xgboost_does(make):
    (X, y), params = make(), {**LEAFWISE, "max_leaves": 45, "base_score": 0}
    expected = train_xgboost(X, y, 1, params).predict(xgboost().DMatrix(X), pred_leaf=True)
    leaves = train(X, y, 1, {**params, "nthread": 4}).predict(X, output="leaf")
    np.testing.assert_array_equal(leaves.ravel(), expected.ravel())


def test_wrong_guesses_are_dropped(splits_made):
    learner = train(*hidden_gains(), 8, {**LEAFWISE, "max_leaves": 40, "nthread": 4})
    assert max(splits_made) > 39
    assert {tree.num_nodes for tree in trees_of(learner)} == {79}


@pytest.mark.parametrize("grow_policy", ["lossguide", "depthwise"])
def test_leaves_that_there_is_no_room_to_split_keep_no_histogram(grow_policy, monkeypatch):
    used, finish = [], engine.Engine.finish

    def counted(self, learning_rate):
        hessians = self.grower.value.histograms["hessian"]
        hessians[:] = -1
        fitted = finish(self, learning_rate)
        used.append((hessians != -1).any(axis=(1, 2)).sum())
        return fitted

    monkeypatch.setattr(engine.Engine, "finish", counted)
    params = {"grow_policy": grow_policy, "max_depth": 0, "max_leaves": 60, "nthread": 1}
    (tree,) = trees_of(train(*table(60_000, 4), 1, params))
    assert tree.num_leaves == 60
    assert 20 < used[0] < 50
