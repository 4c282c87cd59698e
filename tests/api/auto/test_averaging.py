"""The default model: an average of candidates, some of which take arithmetic columns."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

import graftboost as gb
from graftboost import auto
from graftboost.auto import plan, search
from graftboost.auto.arithmetic import Arithmetic


def slanted(rows, seed=0):
    """A signal that needs a ratio and a slanting line, and a column of noise."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(1, 3, (rows, 5)), columns=[*"abcd", "noise"])
    signal = 2 * frame["a"] / frame["b"] + frame["c"] - frame["d"]
    return frame, signal.to_numpy() + rng.normal(0, 0.1, rows)


FRAME, LABEL = slanted(200)
NEW, NEW_LABEL = slanted(1000, seed=1)
QUICK = {"nthread": 1, "eta": 0.4}


def regress(params=(), data=FRAME, label=LABEL, **options):
    return auto.fit(data, label, task="regression", params={**QUICK, **dict(params)}, **options)


@pytest.fixture(scope="module")
def model():
    return regress()


def test_arithmetic_beats_the_columns_alone_and_the_score_is_honest(model):
    fast, score = regress(effort="fast"), model.evaluate(NEW, NEW_LABEL)["rmse"]
    assert score < 0.8 * fast.evaluate(NEW, NEW_LABEL)["rmse"]
    assert 0.9 * score < model.validation_scores["rmse"] < 1.6 * score
    plain = gb.Learner.load(fast.learner.to_bytes())
    np.testing.assert_array_equal(plain.predict(NEW), fast.predict(NEW))


def test_the_average_is_saved_and_explained(model):
    for twin in (auto.AutoModel.load(model.learner.to_bytes()), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.predict(NEW), model.predict(NEW))
    values = model.explain(NEW[:100])
    np.testing.assert_allclose(values.sum(axis=1), model.predict(NEW[:100]), atol=1e-4)
    assert np.corrcoef(values[:, 2], NEW["c"][:100])[0, 1] > 0.9
    assert np.corrcoef(values[:, 3], NEW["d"][:100])[0, 1] < -0.9
    assert np.abs(values[:, 4]).mean() < 0.2 * np.abs(values[:, :4]).mean()


def test_one_forest_is_the_weighted_sum_of_its_models(monkeypatch):
    averaged, parts = search.averaged, []

    def noting(models, *others):
        parts.extend(models)
        return averaged(models, *others)

    monkeypatch.setattr(search, "averaged", noting)
    monkeypatch.setattr(auto.uncertainty, "finished", lambda model, *_, **__: model)
    label = np.digitize(LABEL, [1.7, 2.7])
    fitted = auto.fit(FRAME, label, task="classification", params=QUICK, effort="fast")
    assert {snapshot.model.rounds[0][0].tree.num_outputs for snapshot, _ in parts} == {1, 3}
    learner = fitted.learner[:]
    margins = [weight * learner.restore(it).predict(NEW, output="margin") for it, weight in parts]
    np.testing.assert_allclose(fitted.predict(NEW, output="margin"), sum(margins), atol=1e-4)
    assert {len(members) for members in fitted.learner.snapshot().model.rounds} == {3}


def test_constraints_hold_in_the_average():
    rising = regress({"monotone_constraints": {"b": -1, "noise": 1}})
    assert rising.record.encoding.arithmetic
    for name, sign in (("b", -1), ("noise", 1)):
        steps = [rising.predict(NEW[:50].assign(**{name: at})) for at in np.linspace(1, 3, 15)]
        assert (sign * np.diff(steps, axis=0)).min() >= -1e-6
    for params in ({"interaction_constraints": [["a", "c"], ["b", "d"]]}, {"max_depth": 1}):
        apart = regress(params)
        grid = [apart.predict(NEW[:20].assign(a=a, b=b)) for a in (1.0, 3.0) for b in (1.0, 3.0)]
        np.testing.assert_allclose(grid[0] - grid[1], grid[2] - grid[3], atol=1e-4)


def test_derived_columns_do_not_make_noise_look_predictable():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(150, 30))).assign(c=rng.choice([*"abcdefghijkl"], 150))
    label = rng.normal(size=150)
    assert regress(data=frame, label=label).validation_scores["rmse"] > 0.96 * label.std()


@pytest.mark.parametrize("options", [{"effort": "best"}, {"callbacks": [gb.Callback()]}])
def test_a_time_limit_ends_the_search_with_a_usable_model(monkeypatch, options):
    clock = itertools.count()  # Each look at it takes a second.
    monkeypatch.setattr(plan, "monotonic", lambda: next(clock))
    fitted = regress(time_limit=20, **options)
    assert next(clock) < 30
    assert fitted.evaluate(NEW, NEW_LABEL)["rmse"] < 0.6 * NEW_LABEL.std()


def test_arithmetic_is_missing_where_it_is_not_finite():
    cells = np.float32([[1, 2], [1, 0], [np.nan, 4], [3e38, 3e38]])
    results = [
        Arithmetic(kind, (0, 1), [1, 1], [1, 1], [[1], [2]]).compute(cells)[:, 0]
        for kind in ("product", "ratio", "sums")
    ]
    nan = np.nan
    np.testing.assert_array_equal(results, [[2, 0, nan, nan], [0.5, nan, nan, 1], [2, -2, 6, nan]])
