import io
import sys

import numpy as np
import pytest
from sklearn import metrics

import graftboost as gb
from support import assert_same_trees, table, trees_of

X, y = table(200)
VALID_X, VALID_Y = table(300, seed=1)


def fit(rounds=100, params=None, **arguments):
    data, valid = gb.Dataset(X, y > 0), gb.Dataset(VALID_X, VALID_Y > 0)
    learner = gb.Learner.create(params, objective="binary:logistic")
    return learner.fit(data, rounds, evals={"train": data, "valid": valid}, **arguments)


@pytest.mark.parametrize(
    ("name", "best_of", "score"),
    [("logloss", np.argmin, metrics.log_loss), ("auc", np.argmax, metrics.roc_auc_score)],
)
def test_early_stopping_returns_the_model_that_it_scored(name, best_of, score):
    learner = fit(params={"eval_metric": ["error", name]}, early_stopping_rounds=5)
    scores = learner.history["valid"][name]
    assert learner.best_iteration == best_of(scores) == len(scores) - 6 == learner.num_rounds - 1
    assert learner.best_score == pytest.approx(score(VALID_Y > 0, learner.predict(VALID_X)), 1e-6)
    assert_same_trees(learner, fit(learner.num_rounds))
    assert learner.update(gb.Dataset(X, y > 0)).best_iteration is None


def test_the_best_round_is_kept_when_the_rounds_run_out():
    learner = fit(40, early_stopping_rounds=1000)
    assert learner.num_rounds == np.argmin(learner.history["valid"]["logloss"]) + 1 < 40


def test_early_stopping_options_and_reuse():
    assert fit(30, callbacks=[gb.EarlyStopping(2, data="train")]).num_rounds == 30
    assert fit(30, callbacks=[gb.EarlyStopping(2, min_delta=5)]).num_rounds == 1
    stopper = gb.EarlyStopping(3, metric="logloss")
    slow = {"eta": 0.05, "eval_metric": ["logloss", "error"]}
    expected = fit(params=slow, callbacks=[stopper])
    fit(callbacks=[stopper])
    assert_same_trees(expected, fit(params=slow, callbacks=[stopper]))


@pytest.mark.parametrize("params", [{}, {"rate_drop": 0.3}, {"booster": "linear"}], ids=str)
def test_early_stopping_in_two_parts_equals_one(params):
    straight = fit(60, params, early_stopping_rounds=5)
    data, evals = gb.Dataset(X, y > 0), {"valid": gb.Dataset(VALID_X, VALID_Y > 0)}
    for first in (2, straight.num_rounds, straight.num_rounds + 2):
        part = gb.Learner.load(fit(first, params, early_stopping_rounds=5).to_bytes())
        part.fit(data, 60 - part.num_rounds, evals=evals, early_stopping_rounds=5)
        np.testing.assert_array_equal(part.predict(X), straight.predict(X))


def test_a_checkpoint_past_the_best_round_keeps_the_count_on_the_same_set_alone(tmp_path):
    saver = gb.Checkpoint(tmp_path / "{rounds}.ubj", period=1)
    straight = fit(early_stopping_rounds=5, callbacks=[saver])
    path, data = tmp_path / f"{straight.num_rounds + 3}.ubj", gb.Dataset(X, y > 0)
    same, other = (
        gb.Learner.load(path).fit(data, 9, evals={"valid": valid}, early_stopping_rounds=5)
        for valid in (gb.Dataset(VALID_X, VALID_Y > 0), gb.Dataset(VALID_X, VALID_Y < 0))
    )
    assert_same_trees(same, straight)
    assert len(same.history["valid"]["logloss"]) == 2
    assert other.num_rounds > straight.num_rounds + 3


def test_early_stopping_needs_something_to_watch():
    with pytest.raises(gb.ParameterError, match="at least one evaluation set"):
        gb.Learner.create().fit(gb.Dataset(X, y), early_stopping_rounds=3)
    with pytest.raises(gb.ParameterError, match="no metric 'auc'"):
        fit(callbacks=[gb.EarlyStopping(3, metric="auc")])
    with pytest.raises(gb.ParameterError, match=">= 1"):
        fit(early_stopping_rounds=0)


def test_the_order_of_calls():
    calls = []

    class Recorder(gb.Callback):
        def before_training(self, training):
            calls.append(training.rounds)

        def before_round(self, training):
            calls.append(training.round)

        def after_round(self, training):
            calls.append(list(training.scores))
            return training.round == 1

        def after_training(self, training):
            calls.append("after")

        def close(self):
            calls.append("close")

    assert fit(9, callbacks=[Recorder()]).num_rounds == 2
    assert calls == [range(9), 0, ["train", "valid"], 1, ["train", "valid"], "after", "close"]


@pytest.mark.parametrize("rates", [[0.3, 0, 0.1], lambda index: [0.3, 0, 0.1][index]])
def test_a_learning_rate_schedule(rates):
    learner = fit(3, {"learning_rate": 0.9}, callbacks=[gb.LearningRateSchedule(rates)])
    assert learner.params["eta"] == 0.9
    first, second, third = trees_of(learner)
    np.testing.assert_array_equal(first.value, trees_of(fit(1))[0].value)
    assert not second.value.any()
    np.testing.assert_allclose(3 * third.value, trees_of(fit(2))[1].value, rtol=1e-5)


def test_scores_are_printed_each_period_and_at_the_end(capsys):
    learner = fit(6, callbacks=[gb.PrintScores(4)])
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["[0]", "[4]", "[5]"]
    assert lines[-1].endswith(f"valid-logloss: {learner.history['valid']['logloss'][-1]:.6g}")


@pytest.mark.parametrize(
    ("place", "arguments", "is_shown"),
    [
        ("terminal", {}, True),
        ("notebook", {}, True),
        ("pipe", {}, False),
        ("pipe", {"progress": True}, True),
        ("terminal", {"progress": False}, False),
        ("terminal", {"params": {"verbosity": 0}}, False),
    ],
)
def test_where_the_progress_bar_shows(place, arguments, is_shown, monkeypatch):
    fit(1)
    stream = io.StringIO()
    stream.isatty = lambda: place == "terminal"
    monkeypatch.setattr(sys, "stderr", stream)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", object())
    fit(3, **arguments)
    assert ("3/3" in stream.getvalue() and "valid-logloss" in stream.getvalue()) == is_shown
