import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost.core.base.context import Context
from graftboost.core.contracts.updater import FittedTree, TreeRequest
from graftboost.core.model.tree import Tree
from graftboost.updaters.prune import Prune
from graftboost.updaters.tree_parameters import SizeParameters
from support import assert_margins_match_xgboost, assert_same_trees, margins, table, train, trees_of
from support.revising import (
    OBJECTIVES,
    assert_revision_matches_xgboost,
    assert_statistics_match,
    labelled,
    revise,
)

# Splits, with their gains: 0 (1) -> 1 (2), 2 (3); 1 -> 3, 4; 2 -> 5 (9), 6; 5 -> 7, 8.
# Nodes 1 and 5 are categorical, and there are two outputs.
TREE = Tree(
    left=[1, 3, 5, -1, -1, 7, -1, -1, -1],
    right=[2, 4, 6, -1, -1, 8, -1, -1, -1],
    feature=[0, 1, 2, 0, 0, 3, 0, 0, 0],
    threshold=[0.5, 0, 1.5, 0, 0, 0, 0, 0, 0],
    default_left=[0, 1, 0, 0, 0, 1, 0, 0, 0],
    value=np.arange(18).reshape(9, 2),
    gain=[1, 2, 3, 0, 0, 9, 0, 0, 0],
    cover=[5, 2, 3, 1, 1, 2, 1, 1, 1],
    category_words=[0b110, 0b1, 0b100],
    category_starts=[0, 0, 1, 1, 1, 1, 3, 3, 3, 3],
)


def prune(tree=TREE, leaves=(3, 4, 6, 7, 8), **size):
    request = TreeRequest(
        data=gb.Dataset(np.zeros((5, 4))),
        gradients=np.zeros((2, 5, 2), np.float32),
        sampled=None,
        key=0,
        parallel_trees=1,
        context=Context(),
        workspace={},
        find_leaves=None,
    )
    earlier = FittedTree(tree, None if leaves is None else np.array(leaves, np.int32))
    return Prune(size=SizeParameters(**size)).update(earlier, request)


def test_weak_splits_go_unless_a_strong_one_is_below():
    fitted = prune(gamma=5)
    tree, kept = fitted.tree, [0, 1, 2, 5, 6, 7, 8]
    assert tree.left.tolist() == [1, -1, 3, 5, -1, -1, -1]
    assert tree.right.tolist() == [2, -1, 4, 6, -1, -1, -1]
    assert tree.feature.tolist() == [0, 0, 2, 3, 0, 0, 0]
    assert tree.threshold.tolist() == [0.5, 0, 1.5, 0, 0, 0, 0]
    assert tree.gain.tolist() == [1, 0, 3, 9, 0, 0, 0]
    assert np.flatnonzero(tree.default_left).tolist() == [3]
    assert np.flatnonzero(tree.is_categorical).tolist() == [3]
    assert tree.right_categories(3).tolist() == [0, 34]
    np.testing.assert_array_equal(tree.value, TREE.value[kept])
    np.testing.assert_array_equal(tree.cover, TREE.cover[kept])
    assert fitted.leaf_of_row.tolist() == [1, 1, 4, 5, 6]


@pytest.mark.parametrize(
    ("size", "nodes", "leaves"),
    [
        ({"gamma": 2, "max_depth": 0}, 9, [3, 4, 6, 7, 8]),
        ({"max_depth": 2}, 7, [3, 4, 6, 5, 5]),
        ({"max_depth": 1}, 3, [1, 1, 2, 2, 2]),
        ({"gamma": 5, "max_depth": 2}, 1, [0] * 5),
        ({"gamma": 9.5}, 1, [0] * 5),
    ],
)
def test_gamma_and_depth(size, nodes, leaves):
    fitted = prune(**size)
    assert (fitted.tree.num_nodes, fitted.leaf_of_row.tolist()) == (nodes, leaves)


def test_nodes_that_no_path_reaches_are_dropped():
    fitted = prune(attrs.evolve(TREE, left=[1, 3, -1, -1, -1, 7, -1, -1, -1]), leaves=None)
    assert fitted.tree.left.tolist() == [1, 3, -1, -1, -1]
    assert fitted.tree.category_words.tolist() == [0b110]
    assert fitted.leaf_of_row is None


@pytest.mark.parametrize("child", [0, 4, 9, -2])
def test_unsound_links_are_refused(child):
    with pytest.raises(gb.PluginError, match=r"Node \d of tree 0"):
        prune(attrs.evolve(TREE, left=[1, 3, child, -1, -1, 7, -1, -1, -1]))


@pytest.mark.parametrize("leaves", [[3, 4], [3, 4, 6, 7, 9], [3, 4, 6, 7, -1]])
def test_unsound_leaves_are_refused(leaves):
    with pytest.raises(gb.PluginError, match="leaf_of_row"):
        prune(leaves=leaves, gamma=5)


@pytest.mark.parametrize("task", OBJECTIVES)
def test_pruning_while_growing_matches_xgboost(task):
    params = {"tree_method": "exact", "gamma": 3, **OBJECTIVES[task]}
    assert_statistics_match(*assert_margins_match_xgboost(*labelled(task, 1000, 0), params, 4))


@pytest.mark.parametrize("task", OBJECTIVES)
@pytest.mark.parametrize(
    "params",
    [
        {"updater": "prune", "gamma": 5},
        {"updater": "prune", "max_depth": 2},
        {"updater": "refresh,prune", "gamma": 2},
        {"updater": "refresh,prune", "gamma": 2, "refresh_leaf": 0},
        {"updater": "prune,refresh", "gamma": 5, "max_depth": 3},
    ],
    ids=str,
)
def test_pruning_a_model_matches_xgboost(task, params):
    assert_revision_matches_xgboost(task, params)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_cutting_a_hist_tree_gives_the_shallower_tree(strategy):
    X, y = table()
    X[:, 0], Y = np.round((X[:, 0] + 2) * 10), np.column_stack([y, y**2])
    types, params = ["c", *"qqqqq"], {"multi_strategy": strategy}
    deep, shallow = (
        train(X, Y, 1, {**params, "max_depth": depth}, feature_types=types) for depth in (6, 3)
    )
    revise(deep, X, Y, {"updater": "prune", "max_depth": 3}, feature_types=types)
    assert trees_of(deep)[0].is_categorical.any()
    np.testing.assert_array_equal(margins(deep, X), margins(shallow, X))


def test_hist_leaves_nothing_to_prune():
    X, y = table()
    chained = train(X, y, 3, {"updater": "hist,prune", "gamma": 2})
    assert_same_trees(chained, train(X, y, 3, {"gamma": 2}))


def test_it_takes_no_learning_rate():
    with pytest.warns(gb.GraftboostWarning, match="'eta' has no effect"):
        gb.Learner.create(updater="prune", process_type="update", eta=0.1)
