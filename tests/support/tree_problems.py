"""Random tables and tree parameters, and the comparison of `hist` with the reference grower."""

import numpy as np
import scipy.sparse

import graftboost as gb
from support import trees_of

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
