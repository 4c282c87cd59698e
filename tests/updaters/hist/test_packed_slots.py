"""Packed slots and their float32 screening give the trees of the exact search, bit for bit."""

import numpy as np
import pytest

import graftboost as gb
from graftboost.updaters.hist.cpu import engine
from support import assert_same_trees


def assert_same_without_packing(monkeypatch, fit, packs=True):
    packed, finish = [], engine.Engine.finish

    def watched(self, learning_rate):
        fitted = finish(self, learning_rate)
        packed.append(self.plan.value.is_packed.any())
        return fitted

    monkeypatch.setattr(engine.Engine, "finish", watched)
    screened = fit()
    assert any(packed) == packs
    packed.clear()
    monkeypatch.setattr(engine, "count_packable_tiles", lambda *given: 0)
    assert_same_trees(screened, fit())
    assert not any(packed)


def mixed_table(rng, rows):
    """Columns of all lengths, with gaps, copies, mirror images, rare values and categories."""
    X = rng.normal(size=(rows, 30)).astype(np.float32)
    X[:, 10:20] = np.floor(X[:, 10:20] * np.geomspace(0.3, 40, 10))
    y = np.sin(X[:, :12] @ rng.normal(size=12) / 2) + rng.normal(size=rows) / 3
    X[:, 1::4][rng.random((rows, 8)) < 0.15] = np.nan
    X[:, 20], X[:, 21], X[:, 22] = X[:, 0], -X[:, 2], X[:, 1]
    X[:, 24:29] *= rng.random((rows, 5)) < 0.03
    X[:, 29] = rng.integers(12, size=rows)
    return X, y + X[:, 29] % 3 / 3 + np.nan_to_num(X[:, 24])


@pytest.mark.parametrize("rows", [11_000, 60_000])
@pytest.mark.parametrize(
    "params",
    [
        {"nthread": 1},
        {"objective": "binary:logistic", "subsample": 0.7, "colsample_bytree": 0.6},
        {"colsample_bynode": 0.3, "min_child_weight": 40, "lambda": 0},
        {"min_child_weight": 0, "lambda": 3000, "gamma": 0.01},
        {"min_child_weight": 0.05, "lambda": 0, "force_row_wise": True},
        {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 200, "force_col_wise": True},
        {"base_score": 20, "eta": 0.01},  # All gradients are large and alike.
    ],
    ids=str,
)
def test_screening_drops_no_best_split(rows, params, monkeypatch):
    X, y = mixed_table(np.random.default_rng(rows), rows)
    data = gb.Dataset(X, y > 0 if "objective" in params else y, feature_types=["q"] * 29 + ["c"])
    learner = lambda: gb.Learner.create({"max_depth": 10, **params}).fit(data, 3)  # noqa: E731
    assert_same_without_packing(monkeypatch, learner)


@pytest.mark.parametrize("rows", [8191, 8192])
@pytest.mark.parametrize("sign", [1, -1])
def test_sums_at_the_limit_of_32_bits(rows, sign, monkeypatch):
    """Each row takes nearly all of its 18 bits, and some hessians are negative."""
    rng = np.random.default_rng(0)
    data = gb.Dataset(rng.normal(size=(rows, 200)), np.zeros(rows))
    gradient, hessian = sign * rng.uniform(0.9999, 1, rows) - sign * 1e-7, np.full(rows, 0.999999)
    gradient[:20], hessian[20:30] = -gradient[:20], -0.5
    params = {"max_depth": 5, "lambda": 0, "base_score": 0}
    assert_same_without_packing(
        monkeypatch, lambda: gb.Learner.create(params).boost(data, gradient, hessian)
    )


@pytest.mark.parametrize(
    "params", [{"min_child_weight": 0, "lambda": 0}, {"lambda": 1e30}, {"alpha": 1}], ids=str
)
def test_penalties_that_screening_cannot_bound_are_searched_exactly(params, monkeypatch):
    data = gb.Dataset(*mixed_table(np.random.default_rng(0), 11_000))
    assert_same_without_packing(monkeypatch, lambda: gb.Learner.create(params).fit(data, 1), False)
