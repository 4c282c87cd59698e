import numpy as np
import pytest

import graftboost as gb
from support import assert_margins_match_xgboost, assert_same_trees, margins, table, train, trees_of
from support.revising import OBJECTIVES, assert_revision_matches_xgboost, revise

REFRESH = {"updater": "refresh"}
CONSTRAINED = {"tree_method": "exact", "monotone_constraints": [1, 0, 1]}


def steps_along(learner, X, feature):
    grid = np.repeat(X[:100], 40, axis=0)
    grid[:, feature] = np.tile(np.linspace(-2, 2, 40), 100)
    return np.diff(margins(learner, grid).reshape(100, 40))


@pytest.mark.parametrize("task", OBJECTIVES)
@pytest.mark.parametrize("refresh_leaf", [0, 1])
def test_new_data_matches_xgboost(task, refresh_leaf):
    assert_revision_matches_xgboost(task, {**REFRESH, "refresh_leaf": refresh_leaf})


@pytest.mark.parametrize(
    "params", [{"eta": 0.8}, {"lambda": 0}, {"alpha": 2}, {"max_delta_step": 0.4}], ids=str
)
def test_leaf_parameters_match_xgboost(params):
    assert_revision_matches_xgboost("regression", {**REFRESH, **params})


def test_parallel_trees_match_xgboost():
    assert_revision_matches_xgboost("regression", REFRESH, shared={"num_parallel_tree": 2})


def test_refreshing_while_growing_matches_xgboost():
    assert_margins_match_xgboost(*table(levels=0), {"updater": "grow_colmaker,refresh"}, 4)


def test_without_refresh_leaf_predictions_stay():
    (X, y), new = table(), table(500, seed=1)
    learner = train(X, y, 4)
    before = margins(learner, X)
    revise(learner, *new, {**REFRESH, "refresh_leaf": False})
    np.testing.assert_array_equal(margins(learner, X), before)
    assert [tree.cover[0] for tree in trees_of(learner)] == [500] * 4


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"multi_strategy": "multi_output_tree", "alpha": 1},
        {"monotone_constraints": [0, 1, -1]},
        {"subsample": 0.5},
    ],
    ids=str,
)
def test_the_training_data_gives_back_what_hist_grew(params):
    X, y = table()
    X[:, 0], Y = np.round((X[:, 0] + 2) * 10), np.column_stack([y, y**2])
    types = ["c", *"qqqqq"]
    learner = train(X, Y, 3, params, feature_types=types)
    before = trees_of(learner)
    assert before[0].is_categorical.any()
    revise(learner, X, Y, REFRESH, feature_types=types)
    for tree, earlier in zip(trees_of(learner), before, strict=True):
        np.testing.assert_array_equal(tree.category_words, earlier.category_words)
        np.testing.assert_allclose(tree.value, earlier.value, atol=1e-5)
        np.testing.assert_allclose(tree.cover, earlier.cover, rtol=1e-6)
        np.testing.assert_allclose(tree.gain, earlier.gain, rtol=1e-4, atol=1e-4)


def test_vector_leaves_become_the_means_of_their_new_rows():
    (X, y), (new_X, new_y) = table(), table(40, seed=1)
    params = {"multi_strategy": "multi_output_tree", "base_score": 0}
    learner, Y = train(X, np.column_stack([y, -y]), 1, params), np.column_stack([new_y, new_y**2])
    revise(learner, new_X, Y, {**REFRESH, "eta": 1, "lambda": 0})
    (tree,), leaves = trees_of(learner), learner.predict(new_X, output="leaf")[:, 0]
    for leaf in np.flatnonzero(tree.left < 0):
        rows = Y[leaves == leaf]
        np.testing.assert_allclose(tree.value[leaf], rows.sum(0) / max(1, len(rows)), atol=1e-5)
    assert len(set(leaves)) < tree.num_leaves


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "params",
    [REFRESH, *({"updater": "refresh,prune", "gamma": 1, "refresh_leaf": on} for on in (0, 1))],
    ids=str,
)
def test_monotone_constraints_hold_on_any_data(params, sign):
    (X, y), (new_X, new_y) = table(), table(300, seed=1)
    learner = revise(train(X, y, 6, CONSTRAINED), new_X, sign * 3 * new_y, params)
    assert min(steps_along(learner, X, feature).min() for feature in (0, 2)) >= 0
    assert margins(learner, X).std() > 0


def test_new_monotone_constraints_are_imposed():
    X, y = table()
    learner = train(X, y, 6)
    assert steps_along(learner, X, 0).min() < 0
    revise(learner, X, y, {**REFRESH, "monotone_constraints": [1]})
    steps = steps_along(learner, X, 0)
    assert steps.min() >= 0
    assert steps.max() > 0.1


def test_constraints_that_kept_leaves_break_are_refused():
    X, y = table()
    with pytest.raises(gb.ParameterError, match="'monotone_constraints' asks for in column 0"):
        revise(train(X, y, 2), X, y, {**REFRESH, "refresh_leaf": 0, "monotone_constraints": [-1]})


def test_any_thread_count_gives_one_model():
    old, new = table(), table(60_000, seed=1)
    assert_same_trees(*(revise(train(*old, 2), *new, {**REFRESH, "nthread": n}) for n in (1, 2)))


def test_gradients_beyond_float32_are_refused():
    X, y = table(100)
    with pytest.raises(gb.DataError, match="gradient or hessian is NaN or beyond float32"):
        revise(train(X, y, 1), X, y * 1e30, REFRESH, weight=np.full(100, 1e30))


def test_it_takes_no_gamma():
    with pytest.warns(gb.GraftboostWarning, match="'gamma' has no effect"):
        gb.Learner.create(REFRESH, process_type="update", gamma=1)


def test_it_cannot_come_first_when_growing():
    with pytest.raises(gb.ParameterError, match="'refresh' is out of place"):
        gb.Learner.create(REFRESH)
