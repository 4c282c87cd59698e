import numpy as np
import pytest

import graftboost as gb
from support import assert_margins_match_xgboost, assert_same_trees, table, train, trees_of
from support.losses import OBJECTIVES, fields_for, params_for
from support.naive_tree import paths

NAMES = list("abcdef")


@pytest.mark.parametrize(
    "params",
    [
        {"monotone_constraints": "(1,-1,1)"},
        {"monotone_constraints": "(-1,0,1)", "alpha": 0.3, "max_delta_step": 0.5},
        {"monotone_constraints": "(1,1,1,1,1,1)", "grow_policy": "lossguide", "max_leaves": 12},
        {"monotone_constraints": "(1,0,1)", "multi_strategy": "multi_output_tree"},
        {"interaction_constraints": "[[0,1],[1,2,3]]"},
        {"interaction_constraints": "[[0],[2,4]]", "tree_method": "approx"},
    ],
    ids=str,
)
def test_margins_equal_xgboosts(params):
    X, y = table()
    assert_margins_match_xgboost(X, np.c_[y, -y * y] if "multi_strategy" in params else y, params)


@pytest.mark.parametrize(
    "objective", list(dict.fromkeys([*OBJECTIVES, "rank:ndcg", "rank:map", "rank:pairwise"]))
)
@pytest.mark.parametrize("method", ["hist", "exact"])
def test_constraints_hold_under_every_objective(objective, method):
    X, y = table(600, 3, missing=0)
    constraints = {"monotone_constraints": [1, -1], "interaction_constraints": [[0, 2], [1]]}
    params = params_for(objective, **constraints, tree_method=method, verbosity=0)
    learner = gb.Learner.create(params).fit(gb.Dataset(X, **fields_for(objective, y)), 15)
    steps = np.linspace(-2, 2, 15)
    grid = np.stack(np.meshgrid(steps, steps, steps, indexing="ij"), axis=-1).reshape(-1, 3)
    found = learner.predict(grid, output="margin").reshape(15, 15, 15, -1)
    assert np.diff(found, axis=0).min() >= 0 < np.diff(found, axis=0).max()
    assert np.diff(found, axis=1).max() <= 0
    np.testing.assert_allclose(np.diff(np.diff(found, axis=0), axis=1), 0, atol=1e-4)


def test_paths_stay_within_one_group():
    X, _ = table(missing=0)
    groups = [["a", "b"], ["b", "c", "d"]]
    params = {"interaction_constraints": groups, "colsample_bynode": 0.7}
    trees = trees_of(train(X, X.prod(axis=1) + X.sum(axis=1), 20, params, feature_names=NAMES))
    used = {
        frozenset(NAMES[tree.feature[node]] for node in path)
        for tree in trees
        for path in paths(tree)
    }
    assert frozenset("bcd") in used
    assert all(len(path) <= 1 or any(path <= set(group) for group in groups) for path in used)


@pytest.mark.parametrize("given", [[0, -1], (0, -1, 0), np.array([0, -1]), {"b": -1}, {1: -1}])
def test_spellings_of_a_monotone_constraint(given):
    X, y = table(300)
    expected = train(X, y, 3, {"monotone_constraints": "(0,-1)"})
    assert_same_trees(
        expected, train(X, y, 3, {"monotone_constraints": given}, feature_names=NAMES)
    )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone_constraints": [2]}, "-1, 0, 1"),
        ({"monotone_constraints": [1] * 7}, "7 items for 6 features"),
        ({"monotone_constraints": {"aa": 1}}, "'aa'.*Did you mean 'a'"),
        ({"monotone_constraints": {"f": 1}}, "categorical column 'f'"),
        ({"interaction_constraints": [[0, 6]]}, "feature 6"),
        ({"interaction_constraints": [0, 1]}, "list of lists"),
        ({"interaction_constraints": "[[0,"}, "interaction_constraints"),
    ],
)
def test_bad_constraints_are_refused(params, message):
    X, y = table(50)
    X[:, 5] = 1
    with pytest.raises(gb.ParameterError, match=message):
        train(X, y, 1, params, feature_names=NAMES, feature_types=list("qqqqqc"))
