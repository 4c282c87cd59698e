"""Every tree updater keeps the columns and labels that float32 would merge."""

import attrs
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
from graftboost import formula
from support import assert_same_trees, margins, table, train, trees_of

EXACT = {"tree_method": "exact"}
INTERPOLATE = {**EXACT, "max_depth": 0, "eta": 1, "lambda": 0, "min_child_weight": 0}
EPOCH = 1.7e9


@attrs.frozen
class Pinball(formula.FormulaObjective):
    def loss(self, margin, label):
        return formula.Max(0.5 * (label - margin), 0.5 * (margin - label))


CHAINS = [
    {},
    {"tree_method": "approx"},
    {"tree_method": "exact", "gamma": 0.5},
    {"tree_method": "exact", "subsample": 0.7},
    {"updater": "hist,refresh,prune", "gamma": 0.5},
    {"updater": "exact,refresh"},
    {"linear_tree": True},
    {"linear_tree": True, "tree_method": "exact"},
    {"objective": Pinball()},
    {"rate_drop": 0.1},
]


def seconds():
    """Return a column of 100 whole seconds beside an ordinary one, and a label that needs both."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(100, size=600), rng.integers(4, size=600)].astype(np.float64)
    return X, np.sign(np.sin(X[:, 0] / 7 + 0.1)) + X[:, 1] / 2


@pytest.mark.parametrize("params", CHAINS, ids=str)
def test_an_offset_in_a_column_costs_nothing(params):
    X, y = seconds()
    shifted = X + np.r_[EPOCH, 0]
    data = gb.Dataset(shifted, y)
    learner = gb.Learner.create(params).fit(data, 25)
    assert trees_of(learner)[0].is_wide
    assert (
        np.std(learner.predict(shifted) - y) < np.std(train(X, y, 25, params).predict(X) - y) + 0.02
    )
    np.testing.assert_allclose(margins(learner, data), margins(learner, shifted), atol=1e-5)


@pytest.mark.parametrize("params", CHAINS, ids=str)
def test_an_offset_in_the_labels_costs_nothing(params):
    X, y = seconds()
    plain, shifted = (train(X, y + offset, 25, params).predict(X) - offset for offset in (0, EPOCH))
    assert np.std(shifted - y) < np.std(plain - y) + 0.02
    assert abs(np.mean(shifted - y)) < abs(np.mean(plain - y)) + 0.02


@pytest.mark.parametrize("updater", ["refresh", "refresh,prune", "linear_leaves"])
def test_revising_keeps_and_follows_wide_splits(updater):
    X, y = seconds()
    X[:, 0] += EPOCH
    learner = train(X, y, 1, {"eta": 1, "lambda": 0, "max_depth": 8})
    learner.set_params(process_type="update", updater=updater, max_depth=None, verbosity=0)
    learner.set_params(max_depth=0).fit(gb.Dataset(X, y), 1)
    assert trees_of(learner)[0].is_wide
    assert np.corrcoef(learner.predict(X), y)[0, 1] > 0.99


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(
    "values",
    [
        2**24 + np.arange(300),
        np.r_[np.arange(298), 2**40, 2**40 + 1],
        np.r_[0, np.nan, -EPOCH - np.arange(149) / 4, EPOCH + np.arange(149) / 1000],
        np.r_[np.linspace(-1, 1, 290), 48.1 + np.arange(10) * 1e-9],
        np.arange(-150, 150) * 1e-60,
    ],
    ids=["ids", "one pair", "both signs", "a cluster", "tiny"],
)
def test_exact_tells_all_values_apart(values, form):
    X, y = form(values[:, None]), np.random.default_rng(0).normal(size=len(values))
    np.testing.assert_allclose(train(X, y, 1, INTERPOLATE).predict(X), y, atol=1e-3)


def test_exact_grows_the_tree_of_the_column_without_its_offset():
    X, y = seconds()
    X[::9, 0] = np.nan
    plain, shifted = (train(X + np.r_[offset, 0], y, 3, EXACT) for offset in (0, EPOCH))
    assert not any(tree.is_wide for tree in trees_of(plain))
    for one, other in zip(trees_of(plain), trees_of(shifted), strict=True):
        np.testing.assert_array_equal(one.value, other.value)
        is_wide = ~np.isnan(other.wide_threshold)
        np.testing.assert_array_equal(other.wide_threshold[is_wide] - EPOCH, one.threshold[is_wide])


def test_exact_takes_chance_collisions_and_arithmetic_noise_for_one_value():
    X, y = table(400, 3, levels=0)
    X = X.astype(np.float64)
    X[:3, 0] = X[3:6, 0] * (1 + 1e-9)
    X[:, 1] = np.where(y > 0, 0.1 + 0.2, 0.3)
    assert_same_trees(train(X, y, 1, INTERPOLATE), train(X.astype("f4"), y, 1, INTERPOLATE))


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
@pytest.mark.parametrize("offset", [EPOCH, -EPOCH])
def test_missing_goes_as_zero_at_a_wide_split(method, offset):
    X, y = seconds()
    learner = train(X + np.r_[offset, 0], y, 5, {"tree_method": method})
    np.testing.assert_array_equal(learner.predict(X * [np.nan, 1]), learner.predict(X * [0, 1]))
