import cProfile

import numpy as np
import pytest

import graftboost as gb
from graftboost.boosters.predictor import exact_sum
from graftboost.core.model.tree import Forest
from support import (
    assert_margins_match_xgboost,
    assert_same_trees,
    classes_of,
    margins,
    table,
    train,
)


def weights(learner):
    forest = learner.snapshot().model
    return np.array([member.weight for member in forest.members(range(forest.num_rounds))])


def dropped_by_round(params, rounds):
    """Return the weights before each round, and which of them it changed."""
    data, learner = gb.Dataset(*table(100)), gb.Learner.create(params, max_depth=1)
    learner.update(data)
    for _ in range(rounds):
        before = weights(learner)
        yield before, weights(learner.update(data))[:-1] != before


@pytest.mark.parametrize("normalize_type", ["tree", "forest"])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"num_parallel_tree": 2, "eta": 0.7},
        {"objective": "multi:softprob", "num_class": 3},
        {"objective": "multi:softprob", "num_class": 3, "multi_strategy": "multi_output_tree"},
    ],
    ids=str,
)
def test_dropping_every_tree_equals_xgboost(params, normalize_type):
    X, y = table()
    label = classes_of(y, 3) if "num_class" in params else y
    params = {**params, "rate_drop": 1.0, "normalize_type": normalize_type}
    assert_margins_match_xgboost(X, label, params)


def test_a_round_fits_the_rest_and_rescales_just_the_dropped():
    X, y = table()
    data = gb.Dataset(X, y)
    learner = gb.Learner.create(booster="dart", rate_drop=0.4, base_score=0).fit(data, 12)
    before, parts = weights(learner), [margins(learner[index], X) for index in range(12)]
    after = weights(learner.update(data))
    dropped = after[:-1] != before
    count = dropped.sum()
    assert 0 < count < 12
    assert not dropped[:count].all()
    np.testing.assert_allclose(after[:-1][dropped], before[dropped] * count / (count + 0.3))
    rest = np.sum(parts, axis=0, where=~dropped[:, None])
    expected = train(X, y - rest, 1, {"base_score": 0}).predict(X) / (count + 0.3)
    np.testing.assert_allclose(margins(learner[12], X), expected, atol=1e-5)


def test_without_dropout_it_is_gbtree():
    X, y = table()
    expected = train(X, y).predict(X)
    for params in ({"booster": "dart"}, {"rate_drop": 1, "skip_drop": 1}):
        np.testing.assert_allclose(train(X, y, 10, params).predict(X), expected, atol=1e-5)


def test_dropout_parameters_select_dart():
    assert "'dart'" in repr(gb.Learner.create(booster="gbtree", one_drop=True))
    assert "'gbtree'" in repr(gb.Learner.create(one_drop=True).set_params(one_drop=None))


def test_one_drop_and_skip_drop():
    counts = [d.sum() for _, d in dropped_by_round({"one_drop": True, "skip_drop": 0.3}, 300)]
    assert set(counts) == {0, 1}
    assert np.mean(counts) == pytest.approx(0.7, abs=0.08)


@pytest.mark.parametrize(
    ("sample_type", "ratio"), [("uniform", (0.85, 1.15)), ("weighted", (2, 99))]
)
def test_how_often_heavy_and_light_trees_are_dropped(sample_type, ratio):
    rounds = list(dropped_by_round({"rate_drop": 0.1, "sample_type": sample_type}, 300))
    heavy = np.concatenate([before > np.median(before) for before, _ in rounds])
    dropped = np.concatenate([dropped for _, dropped in rounds])
    assert dropped.mean() == pytest.approx(0.1, abs=0.02)
    assert ratio[0] < dropped[heavy].mean() / dropped[~heavy].mean() < ratio[1]


def test_resumed_training_equals_straight_training():
    X, y = table()
    params = {"rate_drop": 0.3, "subsample": 0.8}
    resumed = gb.Learner.create(params)
    for rounds in (1, 1, 7, 11):
        resumed.fit(gb.Dataset(X, y), rounds)
    straight = train(X, y, 20, params)
    assert_same_trees(resumed, straight)
    np.testing.assert_array_equal(resumed.predict(X), straight.predict(X))


def test_early_stopping_returns_the_weights_that_it_scored():
    data, (X, y) = gb.Dataset(*table(150)), table(300, seed=1)
    valid = gb.Dataset(X, y)
    learner = gb.Learner.create(rate_drop=0.3, eta=0.8)
    learner.fit(data, 200, evals={"valid": valid}, early_stopping_rounds=10)
    assert len(learner.history["valid"]["rmse"]) == learner.num_rounds + 10
    assert np.sqrt(np.mean((learner.predict(X) - y) ** 2)) == pytest.approx(
        learner.best_score, 1e-5
    )
    np.testing.assert_array_equal(learner.predict(valid), learner.predict(X))


@pytest.mark.parametrize("offset", [0, 1000, 1.7e9])
def test_a_round_handles_only_the_dropped_and_the_new_trees(monkeypatch, offset):
    data, valid = (gb.Dataset(X, y + offset) for X, y in (table(100), table(100, seed=1)))
    learner = gb.Learner.create(one_drop=True).fit(data, 30, evals={"valid": valid})
    listed, members = [], Forest.members

    def counted(forest, rounds):
        listed.append(len(found := members(forest, rounds)))
        return found

    walked, pack = [], exact_sum.pack
    monkeypatch.setattr(Forest, "members", counted)
    monkeypatch.setattr(exact_sum, "pack", lambda m, *rest: walked.append(len(m)) or pack(m, *rest))
    learner.update(data).evaluate({"valid": valid})
    assert (walked, max(listed)) == ([1, 1, 1, 1], 1)


def test_a_round_makes_no_more_calls_in_a_larger_model():
    data, evals = gb.Dataset(*table(100)), {"valid": gb.Dataset(*table(100, seed=1))}
    learner, calls = gb.Learner.create(one_drop=True, max_depth=1, nthread=1), []
    for rounds in (10, 300):
        learner.fit(data, rounds, evals=evals)
        with cProfile.Profile() as profile:
            learner.fit(data, 10, evals=evals, early_stopping_rounds=10)
        calls.append(sum(entry.callcount for entry in profile.getstats()))
    assert calls[1] < 1.05 * calls[0]


def test_a_score_does_not_depend_on_the_models_scored_before():
    data, evals = gb.Dataset(*table(100)), {"valid": gb.Dataset(*table(100, seed=1))}
    learner = gb.Learner.create(rate_drop=0.3).fit(data, 5, evals=evals)
    early, scores = learner.snapshot(), learner.evaluate(evals)
    learner.fit(data, 20, evals=evals)
    assert learner[:].evaluate(evals) == learner.evaluate(evals)
    assert learner.restore(early).evaluate(evals) == scores


def test_what_dropout_cannot_do_is_refused():
    X, y = table(50)
    with pytest.raises(gb.ParameterError, match="without the dropped trees"):
        gb.Learner.create(rate_drop=0.1).boost(gb.Dataset(X), y, np.ones(50))
    with pytest.raises(gb.ParameterError, match="cannot be combined with dropout"):
        gb.Learner.create(rate_drop=0.1, process_type="update")


@pytest.mark.parametrize("offset", [0, 300, 3000, 1e4, 1.7e9])
def test_scores_do_not_drift_from_predictions(offset):
    (X, y), (X_valid, y_valid) = table(150), table(150, seed=1)
    valid, learner = gb.Dataset(X_valid, y_valid + offset), gb.Learner.create(rate_drop=0.1)
    learner.fit(gb.Dataset(X, y + offset), 80, evals={"valid": valid})
    error = learner.predict(X_valid).astype(float) - valid.label
    assert learner.history["valid"]["rmse"][-1] == pytest.approx(np.mean(error**2) ** 0.5, 2e-6)
