"""Tables, training and comparisons that many tests share."""

import os
from pathlib import Path

import numpy as np
import pytest

import graftboost as gb

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("GRAFTBOOST_DATA", ROOT.parent / "shared" / "data"))


def table(rows=2000, columns=6, levels=40, missing=0.1, seed=0):
    """Return features and a noisy signal of about unit size.

    With `levels`, each column has that few distinct values, so XGBoost's bins are ours too.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    if levels:
        X = rng.integers(levels, size=(rows, columns)) / levels * 4 - 2
    a, b, c = (X[:, column % columns] for column in range(3))
    y = np.sin(2 * a) + 0.5 * a * b + 0.4 * c + 0.3 * rng.normal(size=rows)
    X[rng.random(X.shape) < missing] = np.nan
    return X.astype(np.float32), y.astype(np.float32)


def classes_of(y, count):
    """Cut a signal into equally frequent classes."""
    return np.digitize(y, np.quantile(y, np.arange(1, count) / count))


def train(X, y=None, rounds=10, params=None, **fields):
    return gb.Learner.create(params).fit(gb.Dataset(X, y, **fields), rounds)


def margins(learner, X):
    return learner.predict(X, output="margin")


def trees_of(learner):
    forest = learner.snapshot().model
    return [member.tree for member in forest.members(range(forest.num_rounds))]


def assert_same_trees(first, second):
    """Bit for bit."""
    np.testing.assert_array_equal(first.intercept, second.intercept)
    for one, other in zip(trees_of(first), trees_of(second), strict=True):
        for field in one.__attrs_attrs__:
            np.testing.assert_array_equal(getattr(one, field.name), getattr(other, field.name))


def xgboost():
    return pytest.importorskip("xgboost", "3.4", reason="XGBoost 3.4 needs Python 3.12")


def train_xgboost(X, y=None, rounds=10, params=None, **fields):
    xgb = xgboost()
    return xgb.train({"nthread": 1, **(params or {})}, xgb.DMatrix(X, y, **fields), rounds)


def xgboost_margins(booster, X, **fields):
    return booster.predict(xgboost().DMatrix(X, **fields), output_margin=True)


def assert_margins_match_xgboost(X, y, params, rounds=10, probe=None, **fields):
    """Train both libraries alike, and compare margins on `probe` (by default the training rows).

    Where a numeric column had no missing value in training, XGBoost is given zeros for them.
    """
    reference = train_xgboost(X, y, rounds, params, **fields)
    learner = train(X, y, rounds, params, **fields)
    probe = X if probe is None else probe
    types = {name: fields[name] for name in fields if name.startswith("feature_")}
    theirs = probe
    if probe is not X and params.get("default_direction", "learn") == "learn":
        is_numeric = np.not_equal(fields.get("feature_types", "q"), "c")
        theirs = np.where(np.isnan(probe) & is_numeric & ~np.isnan(X).any(axis=0), 0, probe)
    expected = xgboost_margins(reference, theirs, **types)
    np.testing.assert_allclose(margins(learner, probe), expected, atol=1e-3, rtol=0)
    return learner, reference


def shared_data(file_name):
    """Return the path of a real data set, or skip where there are none."""
    path = DATA / file_name
    if not path.exists():
        pytest.skip("the real data sets are absent; set GRAFTBOOST_DATA")
    return path
