"""The engine of `hist` grows the reference grower's trees, and the reference grows XGBoost's."""

import pickle

import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
from graftboost.updaters.hist import reference
from support import (
    assert_same_trees,
    classes_of,
    margins,
    table,
    train,
    train_xgboost,
    trees_of,
    xgboost_margins,
)

REFERENCE = {"updater": "reference"}
STRUCTURE = ["left", "right", "feature", "threshold", "wide_threshold", "default_left"]
STRUCTURE += ["zero_is_missing", "category_starts", "category_words"]
# The first value of each is the most likely one, so that the engine's shortcuts get their turn.
PARAMETERS = {
    "eta": [0.3, 1],
    "lambda": [1, 0, 20],
    "alpha": [0, 0.7],
    "gamma": [0, 0.5],
    "max_delta_step": [0, 0.6],
    "min_child_weight": [1, 0, 8],
    "min_data_in_leaf": [0, 7],
    "max_bin": [256, 2, 17, 1000],
    "subsample": [1, 0.6],
    "colsample_bytree": [1, 0.7],
    "colsample_bylevel": [1, 0.7],
    "colsample_bynode": [1, 0.5],
    "max_cat_to_onehot": [4, 1, 10],
    "max_cat_threshold": [64, 1, 4],
    "num_parallel_tree": [1, 2],
}
SIZES = [
    {"max_depth": 1},
    {"max_depth": 4},
    {"max_depth": 5, "max_leaves": 11},
    {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 14},
    {"grow_policy": "lossguide", "max_depth": 3},
]
MISSING = [{}, {}, {}, {"zero_as_missing": True}, {"use_missing": False}]


def pick(rng, values):
    return values[rng.integers(len(values))]


def random_problem(rng, rows, columns):
    """Return data and parameters. Each column has its own kind, levels, zeros and gaps."""
    levels = rng.choice([1, 2, 3, 6, 33, 300], columns)
    X = rng.integers(levels, size=(rows, columns)).astype(float)
    is_categorical = rng.random(columns) < 0.25
    X -= ~is_categorical * (levels // rng.choice([2, 1000], columns))
    X[rng.random(X.shape) < rng.choice([0, 0, 0.6, 0.95], columns)] = 0
    y = np.sin(X @ rng.normal(size=columns)) + (X[:, -1] > 1) + 0.3 * rng.normal(size=rows)
    if rng.random() < 0.2 and not is_categorical[-1]:
        X[:, -1] += 1.7e9  # A wide column: float32 would merge its values.
    X[rng.random(X.shape) < rng.choice([0, 0, 0, 0, 0.2, 0.9, 1], columns)] = np.nan

    params = {
        name: values[0] if rng.random() < 0.65 else pick(rng, values[1:])
        for name, values in PARAMETERS.items()
    }
    params |= pick(rng, SIZES) | pick(rng, MISSING)
    if params["subsample"] < 1:
        params["sampling_method"] = pick(rng, ["uniform", "gradient_based"])
    if rng.random() < 0.25:
        params["monotone_constraints"] = list(rng.integers(-1, 2, columns) * ~is_categorical)
    if rng.random() < 0.25:
        params["interaction_constraints"] = [list(rng.choice(columns, 3)) for _ in range(3)]
    if rng.random() < 0.4:
        params["objective"], y = "reg:logistic", 1 / (1 + np.exp(-2 * y))
    fields = {"feature_types": np.where(is_categorical, "c", "q").tolist()}
    if rng.random() < 0.5:
        fields["weight"] = np.append(1, rng.uniform(0.5, 2, rows) * (rng.random(rows) < 0.9))[:rows]
    if rng.random() < 0.4 and params["colsample_bynode"] < 1:
        fields["feature_weights"] = np.append(1, rng.choice([0, 0.2, 1, 5], columns - 1))
    features = scipy.sparse.csr_array(X) if rng.random() < 0.35 else X
    return gb.Dataset(features, y, **fields), params


def assert_engine_grows_the_reference_trees(data, params, rounds=2, threads=1):
    fast = gb.Learner.create(params, nthread=threads).fit(data, rounds)
    plain = gb.Learner.create(params, **REFERENCE).fit(data, rounds)
    for ours, expected in zip(trees_of(fast), trees_of(plain), strict=True):
        for name in STRUCTURE:
            np.testing.assert_array_equal(getattr(ours, name), getattr(expected, name), name)
        for name in ("value", "gain", "cover"):
            np.testing.assert_allclose(getattr(ours, name), getattr(expected, name), 1e-6, 1e-9)
    return trees_of(plain)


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
