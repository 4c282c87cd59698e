import pickle
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost.core.model.tree import Member
from support import table, train, trees_of
from support.naive_tree import naive_leaf


@pytest.fixture(scope="module")
def learner():
    return train(*table(), 5, {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 60})


@pytest.mark.parametrize("rows", [0, 1, 63, 64, 65, 300])
def test_prediction_equals_a_naive_walk(learner, rows):
    trees = trees_of(learner)
    edges = np.concatenate([tree.threshold for tree in trees])
    awkward = [*edges, *np.nextafter(edges, -np.inf), np.nan, np.inf, -np.inf, -0.0, 1e-45, -1e-45]
    chances = np.append(np.ones(2 * len(edges)), [len(edges) / 10] * 6)
    X = np.random.default_rng(0).choice(np.float32(awkward), (rows, 6), p=chances / chances.sum())
    leaves = np.array([[naive_leaf(tree, row) for tree in trees] for row in X], int).reshape(
        rows, 5
    )
    expected = np.full(rows, learner.intercept[0])
    for tree, leaf in zip(trees, leaves.T, strict=True):
        expected += tree.value[leaf, 0]
    np.testing.assert_array_equal(learner.predict(X, output="leaf"), leaves)
    np.testing.assert_array_equal(learner.predict(X), expected)


def test_many_threads_predict_on_one_model(learner):
    X, _ = table(50_000, seed=1)
    ranges = [(0, 1 + index % 5) for index in range(24)]
    expected = [learner.predict(X, iteration_range=rounds) for rounds in ranges]
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(lambda rounds: learner.predict(X, iteration_range=rounds), ranges))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("field", "value"), [("left", 0), ("right", 10**6), ("feature", 6), ("feature", -1)]
)
def test_a_malformed_tree_never_reaches_a_kernel(learner, field, value):
    tree, snapshot = trees_of(learner)[0], learner.snapshot()
    broken = attrs.evolve(tree, **{field: np.append(value, getattr(tree, field)[1:])})
    forest = attrs.evolve(snapshot.model, rounds=((Member(broken, 0),),))
    with pytest.raises(
        gb.PluginError, match=r"Node 0 of tree 0 .*(out of range|not after its parent)"
    ):
        learner[:].restore(attrs.evolve(snapshot, model=forest)).predict(np.zeros((1, 6)))


def test_a_forest_is_pickled_without_what_prediction_has_cached(learner):
    model = learner[:]
    before = pickle.dumps(model.snapshot().model)
    model.explain(np.zeros((2, 6)))
    model.predict(np.zeros((2, 6)))
    assert pickle.dumps(model.snapshot().model) == before
