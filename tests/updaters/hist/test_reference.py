"""The engine of `hist` grows the reference grower's trees, and the reference grows XGBoost's."""

import pickle

import numpy as np
import pytest

import graftboost as gb
from graftboost.updaters.hist import reference
from support import (
    assert_same_trees,
    classes_of,
    margins,
    table,
    train,
    train_xgboost,
    xgboost_margins,
)
from support.tree_problems import (
    REFERENCE,
    SIZES,
    assert_engine_grows_the_reference_trees,
    pick,
    random_problem,
)


@pytest.mark.parametrize("seed", range(120))
def test_the_same_trees_on_random_shapes_and_parameters(seed):
    rng = np.random.default_rng(seed)
    rows, columns = pick(rng, [1, 3, 63, 65, 129, 257, 600, 2000]), pick(rng, [1, 2, 7, 9, 33])
    data, params = random_problem(rng, rows, columns)
    assert_engine_grows_the_reference_trees(data, params, threads=1 + seed % 3)


@pytest.mark.parametrize("size", SIZES[1:], ids=str)
def test_the_same_trees_on_large_data_with_18_bit_gradients(size, monkeypatch):
    X, y = table(40_000, 12, levels=None)
    monkeypatch.setattr(reference, "GRADIENT_BITS", 18)
    trees = assert_engine_grows_the_reference_trees(gb.Dataset(X, y), size, threads=3)
    assert trees[0].num_leaves >= 8


def test_the_same_trees_without_any_limit():
    X, y = table(150, 3)
    trees = assert_engine_grows_the_reference_trees(gb.Dataset(X, y), {"max_depth": 0, "lambda": 0})
    assert trees[0].num_leaves > 100


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "multi:softprob"},
        {"objective": "reg:absoluteerror"},
        {"booster": "dart", "rate_drop": 0.5},
        {"linear_tree": True},
    ],
    ids=str,
)
def test_it_works_with_other_components(params):
    X, y = table(400)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    data = gb.Dataset(X, classes_of(y, 3), weight=weight)
    assert_engine_grows_the_reference_trees(data, {**params, "max_depth": 3}, rounds=3)


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 4, "alpha": 0.5, "gamma": 0.3, "min_child_weight": 5},
        {"grow_policy": "lossguide", "max_leaves": 12, "max_delta_step": 0.8},
        {"max_depth": 3, "monotone_constraints": "(1,0,-1)"},
        {"max_depth": 3, "interaction_constraints": "[[0, 1], [2, 3]]"},
    ],
    ids=str,
)
def test_it_agrees_with_xgboost(params):
    X, y = table(1000)
    X[:, 3] = np.random.default_rng(1).integers(9, size=len(y))
    y, types = y + X[:, 3] % 3, {"feature_types": list("qqqcqq")}
    expected = xgboost_margins(train_xgboost(X, y, 4, params, **types), X, **types)
    learner = train(X, y, 4, params | REFERENCE, **types)
    np.testing.assert_allclose(margins(learner, X), expected, atol=1e-4)


def test_training_resumes_from_a_file_or_a_pickle():
    data, params = gb.Dataset(*table(200)), {"max_depth": 2, "subsample": 0.7, **REFERENCE}
    begun = gb.Learner.create(params).fit(data, 2)
    for resumed in (gb.Learner.load(begun.to_bytes()), pickle.loads(pickle.dumps(begun))):
        assert_same_trees(resumed.fit(data, 1), gb.Learner.create(params).fit(data, 3))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("multi_strategy", "multi_output_tree"),
        ("cat_smooth", 1),
        ("cat_l2", 1),
        ("min_data_per_group", 5),
    ],
)
def test_what_it_leaves_out_is_refused_by_name(name, value):
    X, y = table(50)
    with pytest.raises(gb.ParameterError, match=f"'reference' does not support '?{name}"):
        train(X, np.c_[y, -y], 1, {name: value, **REFERENCE})
