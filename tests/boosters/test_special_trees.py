"""Trees with linear leaves, or with splits that take zero for missing, made by hand."""

import json

import attrs
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
from graftboost.core.model.tree import LinearLeaves, Member, Tree
from support import margins, trees_of
from support.forests import (
    learner_of,
    mixed_learner,
    naive_margins,
    random_rows,
    random_tree,
    with_linear_leaves,
    with_zeros_missing,
)
from support.naive_tree import naive_leaf
from support.revising import revise

MODELS = LinearLeaves(
    starts=[0, 0, 2, 2],
    features=[0, 1],
    coefficients=[[2.0], [-0.5]],
    intercepts=[[0], [1.5], [3]],
    centres=[[0.25], [4]],
)
STUMP = Tree(
    left=[1, -1, -1],
    right=[2, -1, -1],
    feature=[0, 0, 0],
    threshold=[1, 0, 0],
    default_left=[False] * 3,
    value=[[0], [-1], [3]],
    gain=[1, 0, 0],
    cover=[2, 1, 1],
    zero_is_missing=[True, False, False],
    linear=MODELS,
)


def awkward_rows(rng, rows, features):
    X = random_rows(rng, rows, features, [1])
    odd = np.float32([-0.0, -2.5, 1e-45, np.inf, -np.inf])
    is_odd = (rng.random(X.shape) < 0.1) & (np.arange(features) != 1)
    return np.where(is_odd, rng.choice(odd, X.shape), X)


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("rows", [0, 1, 200])
def test_prediction_equals_a_naive_walk(linear, rows):
    rng = np.random.default_rng(rows)
    learner, X = mixed_learner(rng, 5, linear), awkward_rows(rng, rows, 5)
    np.testing.assert_allclose(margins(learner, X), naive_margins(learner, X), atol=1e-4)
    leaves = [[naive_leaf(tree, row) for tree in trees_of(learner)] for row in X]
    assert learner.predict(X, output="leaf").tolist() == leaves


@pytest.mark.parametrize("kind", [{}, {"approximate": True}, {"interactions": True}])
def test_explanations_add_up_to_the_margin(kind):
    rng = np.random.default_rng(1)
    learner, X = mixed_learner(rng, 5), awkward_rows(rng, 150, 5)
    values = learner.explain(X, **kind)
    totals = values.reshape(150, 3, -1).sum(axis=-1)
    np.testing.assert_allclose(totals, naive_margins(learner, X), atol=2e-4)
    if "interactions" in kind:
        np.testing.assert_allclose(values.sum(axis=-1), learner.explain(X), atol=2e-4)


@pytest.mark.parametrize("kind", [{}, {"approximate": True}])
def test_a_zero_is_explained_as_a_missing_value_is(kind):
    rng = np.random.default_rng(2)
    plain, X = random_tree(rng, 20, 4), random_rows(rng, 100, 4)
    marked = attrs.evolve(plain, zero_is_missing=np.ones(plain.num_nodes))
    np.testing.assert_array_equal(
        learner_of([Member(marked, 0)], 4).explain(X, **kind),
        learner_of([Member(plain, 0)], 4).explain(np.where(X == 0, np.nan, X), **kind),
    )


def test_terms_are_credited_by_their_distance_from_the_centre():
    X = np.array([[0.75, 10], [0.75, np.nan]])
    # The stump's plain SHAP value is -2, and at its centre the model is 1 above the plain value.
    expected = [[-2 + 2 * 0.5 + 0.5, -0.5 * 6 + 0.5, 1], [-2, 0, 1]]
    np.testing.assert_allclose(learner_of([Member(STUMP, 0)], 2).explain(X), expected)
    bare = attrs.evolve(STUMP, linear=attrs.evolve(MODELS, centres=()))
    from_zero = learner_of([Member(bare, 0)], 2).explain(X)
    np.testing.assert_allclose(from_zero[0, :2], [-2 + 2 * 0.75, -0.5 * 10])
    np.testing.assert_allclose(from_zero.sum(axis=1), np.sum(expected, axis=1))


def test_dumps_show_zeros_and_weighted_models():
    learner = learner_of([Member(STUMP, 0, 0.5)], 2, names=("age", "a:b"))
    assert learner.dump(with_stats=True)[0].splitlines() == [
        "0:[age<1] yes=1,no=2,missing=2,zero=2,gain=1,cover=2",
        '\t1:leaf=-0.5,intercept=0.75,terms={age:1.0,"a:b":-0.25},cover=1',
        "\t2:leaf=1.5,cover=1",
    ]
    root = json.loads(learner.dump("json", with_stats=True)[0])
    terms = [{"feature": "age", "coefficient": 1}, {"feature": "a:b", "coefficient": -0.25}]
    assert root["zero"] == 2
    assert root["children"] == [
        {"nodeid": 1, "leaf": -0.5, "intercept": 0.75, "terms": terms, "cover": 1},
        {"nodeid": 2, "leaf": 1.5, "cover": 1},
    ]
    graph = learner.dump("dot")[0]
    assert "no, missing, zero" in graph
    assert r"leaf=-0.5\nintercept=0.75\nterms={age:1.0,\"a:b\":-0.25}" in graph


def test_pruning_keeps_the_marks_and_the_models_of_what_stays():
    rng = np.random.default_rng(3)
    tree = with_linear_leaves(rng, with_zeros_missing(rng, random_tree(rng, 25, 4)), 4)
    X = random_rows(rng, 300, 4)
    params = {"updater": "prune", "max_depth": 4}
    learner = revise(learner_of([Member(tree, 0)], 4), X, np.zeros(300), params)

    left, depth = tree.left.copy(), np.zeros(tree.num_nodes)
    for node in np.flatnonzero(left >= 0):
        depth[[tree.left[node], tree.right[node]]] = depth[node] + 1
    left[depth >= 4] = -1
    cut = attrs.evolve(tree, left=left, linear=None)
    was_leaf = tree.left[[naive_leaf(cut, row) for row in X]] < 0
    whole, short = (naive_margins(learner_of([Member(one, 0)], 4), X)[:, 0] for one in (tree, cut))
    assert 0 < was_leaf.sum() < 300
    np.testing.assert_allclose(margins(learner, X), np.where(was_leaf, whole, short), atol=1e-5)


@pytest.mark.parametrize(
    "fault",
    [
        {"starts": [0, 3, 2, 2]},
        {"starts": [0, 0, 2]},
        {"starts": [0, 0, 1, 1]},
        {"starts": [0, 2], "intercepts": [[0]]},
        {"features": [0, 2]},
        {"features": [-1, 0]},
        {"coefficients": [1, 2]},
        {"coefficients": [[np.nan], [1]]},
        {"intercepts": np.zeros((3, 2))},
        {"centres": [[1]]},
    ],
)
def test_malformed_models_never_reach_a_kernel(fault):
    def predict():
        tree = attrs.evolve(STUMP, linear=attrs.evolve(MODELS, **fault))
        learner_of([Member(tree, 0)], 2).predict(np.zeros((1, 2)))

    with pytest.raises(gb.PluginError, match=r"inear lea"):
        predict()


def test_each_node_needs_a_mark():
    with pytest.raises(gb.PluginError, match="one entry for each"):
        attrs.evolve(STUMP, zero_is_missing=[True])


@pytest.mark.parametrize(
    "form", [np.float32, np.asarray, np.asfortranarray, pd.DataFrame, scipy.sparse.csr_array]
)
@pytest.mark.parametrize("rounds", [1, 50])
def test_a_model_without_splits_reads_no_column_of_a_large_table(form, rounds):
    X = np.random.default_rng(0).normal(size=(1500, 30))
    learner = gb.Learner.create(gamma=1e9).fit(gb.Dataset(form(X), 3 + X[:, 0]), rounds)
    mean = np.full(len(X), 3 + X[:, 0].mean())
    for data in (form(X), gb.Dataset(form(X)), gb.Dataset(form(X)).binned()):
        np.testing.assert_allclose(learner.predict(data), mean, rtol=1e-5)
        assert not learner.predict(data, output="leaf").any()
        np.testing.assert_allclose(learner.explain(data)[:, -1], mean, rtol=1e-5)
