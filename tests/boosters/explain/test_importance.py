import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graftboost.core.base.errors import ParameterError
from graftboost.core.model.tree import LEAF, Member, Tree
from support import classes_of, table, train, train_xgboost
from support.forests import from_xgboost, learner_of

KINDS = ["weight", "gain", "cover", "total_gain", "total_cover"]


def assert_same_scores(learner, booster, rtol):
    for kind in KINDS:
        scores = booster.get_score(importance_type=kind)
        expected = [scores.get(f"f{feature}", 0) for feature in range(learner.num_features)]
        assert_allclose(learner.importance(kind), expected, rtol=rtol)


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2},
        {"rate_drop": 0.5},
        {"tree_method": "exact", "gamma": 3},
    ],
    ids=str,
)
def test_xgboost_scores_its_models_alike(params):
    X, y = table(600)
    X[:, 4] = 1
    booster = train_xgboost(X, classes_of(y, 3), 5, params)
    assert_same_scores(from_xgboost(booster), booster, 1e-5)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_models_trained_alike_score_alike(strategy):
    X, y = table(1000)
    y, params = np.c_[y, y**2], {"max_depth": 3, "multi_strategy": strategy}
    assert_same_scores(train(X, y, 4, params), train_xgboost(X, y, 4, params), 1e-4)


def test_only_splits_that_rows_can_reach_count():
    tree = Tree(
        left=[1, LEAF, LEAF, 4, LEAF, LEAF],
        right=[2, LEAF, LEAF, 5, LEAF, LEAF],
        feature=[1, 0, 0, 2, 0, 0],
        threshold=[0] * 6,
        default_left=[False] * 6,
        value=[[0]] * 6,
        gain=[3, 7, 7, 7, 7, 7],
        cover=[10, 4, 6, 2, 1, 1],
    )
    learner = learner_of([Member(tree, 0), Member(tree, 0, 0.5)], 3)
    for kind, score in zip([*KINDS, None], [2, 3, 10, 6, 20, 3], strict=True):
        assert_array_equal(learner.importance(kind), [0, score, 0])


def test_a_model_without_trees_scores_zero():
    for kind in KINDS:
        assert_array_equal(learner_of([], 3).importance(kind), np.zeros(3))


def test_an_unknown_kind_is_refused():
    with pytest.raises(ParameterError, match=r"total_gain.*'split'"):
        learner_of([], 3).importance("split")
