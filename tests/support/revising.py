"""Revising a model in both libraries, and comparing their trees."""

import json

import numpy as np

import graftboost as gb
from support import margins, table, train, train_xgboost, trees_of, xgboost, xgboost_margins

OBJECTIVES = {
    "regression": {},
    "binary": {"objective": "binary:logistic"},
    "multiclass": {"objective": "multi:softprob", "num_class": 3},
}


def labelled(task, rows, seed):
    X, y = table(rows, levels=0, seed=seed)
    cuts = {"binary": [0], "multiclass": [-0.4, 0.4]}
    return X, np.digitize(y, cuts[task]) if task in cuts else y


def revise(learner, X, y, params, **fields):
    learner.set_params({"tree_method": None, "process_type": "update", **params})
    return learner.fit(gb.Dataset(X, y, **fields), learner.num_rounds)


def assert_revision_matches_xgboost(task, params, shared=None, rounds=4):
    """Grow on one table, revise on another, and compare margins and every node's statistics."""
    shared = {"max_depth": 4, **OBJECTIVES[task], **(shared or {})}
    (X, y), (new_X, new_y) = labelled(task, 1000, 0), labelled(task, 600, 1)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(new_y))
    xgb, growing = xgboost(), {**shared, "tree_method": "exact"}
    reference = xgb.train(
        {"nthread": 1, "process_type": "update", **shared, **params},
        xgb.DMatrix(new_X, new_y, weight=weight),
        rounds,
        xgb_model=train_xgboost(X, y, rounds, growing),
    )
    unused = {} if "prune" in params["updater"] else {"max_depth": None}  # It would get a warning.
    grown = train(X, y, rounds, growing)
    learner = revise(grown, new_X, new_y, {**params, **unused}, weight=weight)
    for probe in (X, new_X):
        expected = xgboost_margins(reference, probe)
        np.testing.assert_allclose(margins(learner, probe), expected, atol=1e-3, rtol=0)
    assert_statistics_match(learner, reference)
    return learner


def assert_statistics_match(learner, reference):
    model = json.loads(reference.save_raw("json"))["learner"]["gradient_booster"]["model"]
    rate = learner.params.get("eta", 0.3) / learner.params.get("num_parallel_tree", 1)
    for tree, theirs in zip(trees_of(learner), model["trees"], strict=True):
        is_alive = np.array(theirs["split_indices"]) != 2**31 - 1
        left, gain, cover, weight = (
            np.array(theirs[name])[is_alive]
            for name in ("left_children", "loss_changes", "sum_hessian", "base_weights")
        )
        is_split = left >= 0
        np.testing.assert_array_equal(tree.left >= 0, is_split)
        np.testing.assert_allclose(tree.cover, cover, rtol=1e-4)
        np.testing.assert_allclose(tree.gain, gain * is_split, rtol=1e-4, atol=1e-3)
        np.testing.assert_allclose(tree.value[is_split, 0], rate * weight[is_split], atol=1e-4)
