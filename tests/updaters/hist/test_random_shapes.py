"""Kernels on seeded random shapes and parameters. `make bounds` runs these with bounds checked."""

import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
from support import assert_same_trees, classes_of, margins, train
from support.naive_tree import naive_leaf

# Around the sizes of feature groups, words, panels and chunks
ROWS = [1, 2, 3, 15, 63, 64, 65, 129, 257, 600]
MANY_ROWS = [8191, 8193, 12_000, 33_000]
COLUMNS = [1, 2, 7, 8, 9, 31, 33, 70]


def drawn(rng, **options):
    return {name: values[rng.integers(len(values))] for name, values in options.items()}


def random_table(rng, rows, columns, levels):
    """Each column has its own number of values, and its own shares of zeros and of gaps."""
    X = rng.integers(rng.choice(levels, columns), size=(rows, columns)).astype(np.float32)
    X[rng.random(X.shape) < rng.choice([0, 0, 0.6, 0.97], columns)] = 0
    y = np.sin(X @ rng.normal(size=columns)) + (X[:, -1] > 1) + 0.3 * rng.normal(size=rows)
    X[rng.random(X.shape) < rng.choice([0, 0, 0, 0.2, 1], columns)] = np.nan
    return X, y.astype(np.float32)


def in_any_form(rng, X):
    return scipy.sparse.csr_array(X) if rng.random() < 0.4 else X


@pytest.mark.parametrize("seed", range(45))
def test_a_tree_equals_the_reference_one(seed):
    rng, method = np.random.default_rng(seed), ("hist", "approx", "exact")[seed % 3]
    shape = (rng.choice(ROWS), rng.choice(COLUMNS)) if seed > 2 else (rng.choice(MANY_ROWS[:2]), 9)
    X, y = random_table(rng, *shape, levels=[1, 2, 6])
    params = drawn(
        rng,
        eta=[0.3, 1.0],
        max_depth=[1, 2, 3],
        alpha=[0.0, 0.7],
        gamma=[0.0] if method == "exact" else [0.0, 0.5],  # `exact` prunes afterwards.
        max_delta_step=[0.0, 3.0],
        min_child_weight=[0.0, 3.0],
        min_data_in_leaf=[0, 7],
        reg_lambda=[0.0, 1.0],
        base_score=[0],
    )
    counted = np.append(True, rng.random(len(y) - 1) < 0.9)
    weight = (counted * rng.uniform(0.5, 2, len(y))).astype(np.float32)
    settings = {**params, "tree_method": method, "nthread": 1 + seed % 4}
    if method == "exact":  # It sets missing values apart only from values that differ.
        X[:, np.fmin.reduce(X[counted]) == np.fmax.reduce(X[counted])] = 1
    data = in_any_form(rng, X)
    learner = train(data, y, 1, settings, weight=weight)
    expected = train(X, y, 1, {**params, "updater": "reference"}, weight=weight).predict(X)
    np.testing.assert_allclose(learner.predict(data)[counted], expected[counted], atol=1e-5)


@pytest.mark.parametrize("seed", range(40))
def test_a_forest_predicts_and_explains_as_a_naive_walk_on_any_threads(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice(ROWS if seed % 4 else MANY_ROWS), rng.choice(COLUMNS)
    X, y = random_table(rng, rows, columns, levels=[1, 2, 5, 33, 255, 700])
    params = drawn(
        rng,
        max_depth=[0, 1, 5, 40],
        max_leaves=[0, 0, 2, 50],
        grow_policy=["depthwise", "lossguide"],
        max_bin=[2, 17, 256, 257, 1000],
        subsample=[1, 1, 0.5],
        colsample_bytree=[1, 0.5],
        colsample_bynode=[1, 0.5],
        min_data_in_leaf=[0, 0, 5],
        max_cat_to_onehot=[1, 4, 40],
        cat_smooth=[0, 2],
        rate_drop=[None, None, 0.5],
        multi_strategy=["one_output_per_tree", "multi_output_tree"],
        force_col_wise=[False, True],
    )
    label = [y, np.column_stack([y, -y, y * y])][rng.random() < 0.3]
    types = ["c" if rng.random() < 0.2 else "q" for _ in range(columns)]
    data = gb.Dataset(in_any_form(rng, X), label, feature_types=types)
    learner, other = (gb.Learner.create(params, nthread=count).fit(data, 3) for count in (1, 3))
    assert_same_trees(learner, other)

    some = X[:5]
    expected = np.tile(learner.intercept, (len(some), 1))
    for member in learner.snapshot().model.members(range(3)):
        expected[:, member.outputs] += member.values[[naive_leaf(member.tree, row) for row in some]]
    for margin in (
        margins(learner, data)[:5],
        margins(learner, in_any_form(rng, X))[:5],
        learner.explain(some).sum(axis=-1),
        learner.explain(some, approximate=True).sum(axis=-1),
        learner.explain(some, interactions=True).sum(axis=(-1, -2)),
    ):
        np.testing.assert_allclose(margin.reshape(expected.shape), expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(30))
def test_other_models_score_their_own_rows_as_they_predict_them(seed):
    rng = np.random.default_rng(seed)
    X, y = random_table(rng, rng.choice(ROWS[3:]), rng.choice(COLUMNS), levels=[1, 2, 5, 33])
    params = [
        {"booster": "linear", "lambda": 0.1},
        {"booster": "linear", "updater": "coord_descent", "feature_selector": "thrifty"},
        {"linear_tree": True},
        {"updater": "hist,prune,refresh"},
        {"objective": "multi:softprob"},
        {"objective": "rank:ndcg", "lambdarank_num_pair_per_sample": 3},
    ][seed % 6]
    sizes = np.diff(np.unique([0, *rng.integers(len(y), size=4), len(y)]))
    data = gb.Dataset(in_any_form(rng, X), classes_of(y, 3), group=sizes)
    learner = gb.Learner.create(params, nthread=3).fit(data, 3, evals={"own": data})
    np.testing.assert_allclose(margins(learner, data), margins(learner, X), atol=1e-4)
    np.testing.assert_allclose(learner.explain(X).sum(axis=-1), margins(learner, X), atol=1e-3)
