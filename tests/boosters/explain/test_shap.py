import itertools
import math

import attrs
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import graftboost as gb
from graftboost.boosters.explain.quadrature import rules_for
from graftboost.core.base import machine
from graftboost.core.base.errors import DataError
from graftboost.core.model.tree import LEAF, Member, Tree
from graftboost.plugins.errors import PluginError
from support import classes_of, margins, table, train, train_xgboost, xgboost
from support.forests import (
    child_for,
    from_xgboost,
    learner_of,
    naive_margins,
    random_rows,
    random_tree,
)

KINDS = [{}, {"approximate": True}, {"interactions": True}]


def assert_adds_up(learner, X, atol=2e-5, kinds=KINDS):
    expected = margins(learner, X)
    for kind in kinds:
        values = learner.explain(X, **kind)
        assert values.dtype == np.float32
        axes = tuple(range(expected.ndim, values.ndim))
        assert_allclose(values.sum(axes, dtype=float), expected, atol=atol, rtol=0)


def worth(member, row, known):
    """The tree's expected value when only the `known` features are."""
    tree = member.tree
    below = member.values.astype(float)
    for node in np.flatnonzero(tree.left != LEAF)[::-1]:
        children = [tree.left[node], tree.right[node]]
        if tree.feature[node] in known:
            below[node] = below[child_for(tree, node, row)]
        else:
            covers = tree.cover[children] if tree.cover[children].any() else np.ones(2)
            below[node] = covers @ below[children] / covers.sum()
    return below[0]


def brute_force(members, row, outputs):
    """Return Shapley values and interactions from their definitions, over every subset."""
    count, worths = len(row), {}
    for size in range(count + 1):
        for known in map(frozenset, itertools.combinations(range(count), size)):
            worths[known] = np.zeros(outputs)
            for member in members:
                worths[known][member.outputs] += worth(member, row, known)
    values, pairs = np.zeros((outputs, count + 1)), np.zeros((outputs, count + 1, count + 1))
    values[:, -1] = worths[frozenset()]
    for known, base in worths.items():
        others = set(range(count)) - known
        for i in others:
            values[:, i] += (worths[known | {i}] - base) / count / math.comb(count - 1, len(known))
        for i, j in itertools.permutations(others, 2):
            joint = worths[known | {i, j}] - worths[known | {i}] - worths[known | {j}] + base
            pairs[:, i, j] += joint / 2 / (count - 1) / math.comb(count - 2, len(known))
    pairs[:, range(count + 1), range(count + 1)] = values - pairs.sum(2)
    return values, pairs


@pytest.mark.parametrize("seed", range(6))
def test_values_are_shapley_values(seed):
    rng = np.random.default_rng(seed)

    def tree(splits, outputs=1, **more):
        return random_tree(rng, splits, 5, outputs, [1], empty=0.25 * (seed % 3), **more)

    members = [
        Member(tree(12), 2, 0.37),
        Member(tree(0), 1),
        Member(tree(9, 2), 1, 1.5),
        Member(tree(14, 3, chain=True), 0),
    ]
    learner, X = learner_of(members, 6, 3), random_rows(rng, 3, 6, [1])
    X[0, 2:4] = np.inf, -np.inf
    values, pairs = map(np.array, zip(*(brute_force(members, row, 3) for row in X), strict=True))
    assert_allclose(learner.explain(X), values, atol=1e-6)
    assert_allclose(learner.explain(X, interactions=True), pairs, atol=1e-6)
    assert_allclose(values.sum(2), naive_margins(learner, X), atol=1e-9)
    assert_adds_up(learner, random_rows(rng, 300, 6, [1]))


def test_approximate_values_of_vector_leaves_are_those_of_each_output():
    rng = np.random.default_rng(0)
    tree, X = random_tree(rng, 20, 4, outputs=3), random_rows(rng, 50, 4)
    apart = [Member(attrs.evolve(tree, value=tree.value[:, [at]]), at) for at in range(3)]
    expected = learner_of(apart, 4, 3).explain(X, approximate=True)
    assert_array_equal(learner_of([Member(tree, 0)], 4, 3).explain(X, approximate=True), expected)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_depth": 12, "min_child_weight": 0},
        {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2, "subsample": 0.7},
        {"rate_drop": 0.5},
        {"tree_method": "exact", "gamma": 3},
        {"multi_strategy": "multi_output_tree"},
        {"max_cat_to_onehot": 1},
    ],
    ids=str,
)
def test_xgboost_explains_its_models_alike(params):
    X, y = table(600)
    fields, is_vector = {}, "multi_strategy" in params
    if "num_class" in params:
        y = classes_of(y, 3)
    if is_vector:
        y = np.c_[y, y**2]
    if "max_cat_to_onehot" in params:
        X[:, 0] = np.round((X[:, 0] + 2) * 10)
        fields = {"feature_types": ["c"] + ["float"] * 5}
    booster = train_xgboost(X, y, 6, params, **fields)
    learner, X = from_xgboost(booster), X[:150]
    matrix = xgboost().DMatrix(X, **fields)
    asked = [
        {"pred_contribs": True},
        None if is_vector else {"pred_contribs": True, "approx_contribs": True},
        {"pred_interactions": True},
    ]
    for ours, theirs in zip(KINDS, asked, strict=True):
        if theirs:
            assert_allclose(
                learner.explain(X, **ours), booster.predict(matrix, **theirs), atol=1e-5
            )
    first = booster.predict(matrix, pred_contribs=True, iteration_range=(0, 2))
    assert_allclose(learner.explain(X, iteration_range=(0, 2)), first, atol=1e-5)


@pytest.mark.parametrize(
    "params",
    [{}, {"multi_strategy": "multi_output_tree"}, {"booster": "dart", "rate_drop": 0.5}],
    ids=str,
)
def test_trained_models_add_up(params):
    X, y = table(400)
    X[:, 0] = np.round((X[:, 0] + 2) * 10)
    learner = train(X, np.c_[y, -(y**2)], 5, params, feature_types=["c"] + ["float"] * 5)
    assert_adds_up(learner, X)


def test_rounds_base_margins_and_sparse_rows():
    rng = np.random.default_rng(1)
    members = [Member(random_tree(rng, 10, 4), 0) for _ in range(4)]
    learner, X = learner_of(members, 4, intercept=2), random_rows(rng, 20, 4)
    offset = rng.normal(size=20)
    for kind in KINDS:
        whole = learner.explain(X, **kind)
        part = learner.explain(X, iteration_range=(1, 3), **kind)
        assert_array_equal(part, learner[1:3].explain(X, **kind))
        assert_array_equal(learner.explain(scipy.sparse.csr_array(X), **kind), whole)
        assert learner.explain(X[:0], **kind).shape == (0, *whole.shape[1:])
        moved = learner.explain(gb.Dataset(X, base_margin=offset), **kind) - whole
        assert_allclose(moved.reshape(20, -1)[:, -1], offset - 2, atol=1e-5)


@pytest.mark.parametrize("trees", [0, 2])
def test_a_model_without_splits_is_all_bias(trees):
    leaf = attrs.evolve(random_tree(np.random.default_rng(0), 0, 3), value=[[0.25]], cover=[0])
    learner = learner_of([Member(leaf, 0)] * trees, 3, intercept=1)
    for kind in KINDS:
        values = learner.explain(np.ones((2, 3)), **kind).reshape(2, -1)
        assert not values[:, :-1].any()
        assert_array_equal(values[:, -1], 1 + trees / 4)


def test_a_row_gets_the_same_bits_in_any_company(monkeypatch):
    monkeypatch.setattr(machine, "usable_threads", lambda asked: asked or 1)
    rng = np.random.default_rng(2)
    members = [Member(random_tree(rng, 60, 12, 2, [3]), 0) for _ in range(10)]
    learner, X = learner_of(members, 12, 2), random_rows(rng, 3001, 12, [3])
    for kind in KINDS:
        expected = learner.set_params(nthread=1).explain(X, **kind)
        for threads in (2, 7):
            assert learner.set_params(nthread=threads).context.threads == threads
            assert_array_equal(learner.explain(X, **kind), expected)
        for rows in (slice(5, 6), slice(7, 10), slice(100, 229)):
            assert_array_equal(learner.explain(X[rows], **kind), expected[rows])


def conjunction(depth, features, share):
    """Return a chain that gives 1 if no feature is below 0, with that share going on each time."""
    nodes = np.arange(2 * depth + 1)
    is_split = (nodes % 2 == 0) & (nodes < 2 * depth)
    return Tree(
        left=np.where(is_split, nodes + 1, LEAF),
        right=np.where(is_split, nodes + 2, LEAF),
        feature=nodes // 2 % features,
        threshold=0 * nodes,
        default_left=is_split,
        value=(nodes == 2 * depth)[:, None],
        gain=0 * nodes,
        cover=share ** ((nodes + 1) // 2) * np.where(nodes % 2, (1 - share) / share, 1),
    )


@pytest.mark.parametrize(
    ("depth", "features", "share"), [(300, 300, 0.999), (300, 300, 0.2), (6000, 10, 0.9999)]
)
def test_a_deep_conjunction_is_shared_equally(depth, features, share):
    learner = learner_of([Member(conjunction(depth, features, share), 0)], features)
    X, bias = np.ones((1, features)), share**depth
    expected = [(1 - bias) / features] * features + [bias]
    assert_allclose(learner.explain(X)[0], expected, rtol=1e-6, atol=1e-12)
    pairs = learner.explain(X, interactions=True)[0, :-1, :-1][~np.eye(features, dtype=bool)]
    assert pairs.min() > 0
    assert_allclose(pairs, pairs[0], rtol=1e-6)


def test_deep_random_trees_add_up():
    rng = np.random.default_rng(3)
    tree = random_tree(rng, 2500, 60, empty=0.2, chain=True)
    tree = attrs.evolve(tree, threshold=np.where(rng.random(tree.num_nodes) < 0.003, 1, -1))
    X = np.nan_to_num(random_rows(rng, 12, 60), nan=2)
    learner = learner_of([Member(tree, 0)], 60)
    assert learner.predict(X, output="leaf").max() > 2000
    assert_adds_up(learner, X)


def test_rules_integrate_their_degrees_exactly():
    degrees = np.array([-1, 0, 1, 2, 7, 8, 63, 1000])
    rules = rules_for(degrees)
    for degree, start, count in zip(degrees.clip(0), rules.starts, rules.counts, strict=True):
        rule = slice(start, start + count)
        integral = np.sum(rules.weights[rule] * rules.points[rule] ** degree)
        assert integral == pytest.approx(1 / (degree + 1), rel=1e-11)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"feature": [2] * 5}, PluginError, "feature out of range"),
        ({"left": [1, LEAF, 0, LEAF, LEAF]}, PluginError, "not after its parent"),
        ({"left": [2, LEAF, 3, LEAF, LEAF]}, PluginError, "two parents"),
        ({"threshold": [np.nan] * 5}, PluginError, "threshold of NaN"),
        ({"cover": [1, -1, 2, 1, 1]}, DataError, "cover"),
        ({"cover": [1, np.nan, 2, 1, 1]}, DataError, "cover"),
    ],
)
def test_unsound_trees_are_refused(change, error, message):
    learner = learner_of([Member(attrs.evolve(conjunction(2, 2, 0.5), **change), 0)], 2)
    for kind in KINDS:
        with pytest.raises(error, match=message):
            learner.explain(np.ones((1, 2)), **kind)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"approximate": True}, {"interactions": True}], ids=str)
@pytest.mark.parametrize("params", [{}, {"rate_drop": 0.3}], ids=str)
def test_offsets_in_a_column_and_in_the_labels_move_only_the_bias(params, options, form):
    near = np.random.default_rng(0).integers(1, 30, (300, 3)).astype(float)
    y, far = near[:, 1] % 4 * (near[:, 0] > 9), near + np.array([0, 1.7e9, 0])
    plain = train(near, y, 4, {**params, "base_score": 1})
    shifted = train(form(far), y + 1.7e9, 4, {**params, "base_score": 1.7e9 + 1})
    found = shifted.explain(form(far), **options)
    totals = found.reshape(300, -1).sum(axis=1)
    np.testing.assert_allclose(totals, shifted.predict(far), rtol=0, atol=1e-5)
    found.reshape(300, -1)[:, -1] -= 1.7e9
    np.testing.assert_allclose(found, plain.explain(near, **options), atol=1e-5)


@pytest.mark.parametrize("params", [{"linear_tree": True}, {"booster": "linear"}], ids=str)
def test_linear_terms_add_up_to_float64_margins(params):
    X, y = table(300)
    X = np.column_stack([np.nan_to_num(X), 2**24 + np.arange(300) % 8])
    learner = train(X, 1.7e9 + y + np.arange(300) % 2, 3, params)
    np.testing.assert_allclose(learner.explain(X).sum(1), learner.predict(X), rtol=0, atol=1e-5)
