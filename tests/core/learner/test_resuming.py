"""Early stopping and schedules, stopped anywhere and resumed."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import graftboost as gb
from support import train_xgboost
from support.files import assert_same_model

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 12))
Y = X[:, 0] + 2 * RANDOM.normal(size=400)
RANKS = {"label": 1.0 * (Y > 0.5), "qid": np.arange(400) // 10}
KINDS = {
    "gbtree": ({}, {"label": Y}),
    "dart": ({"rate_drop": 0.3, "sample_type": "weighted"}, {"label": Y}),
    "dart, offset": ({"rate_drop": 0.3}, {"label": Y + 1000}),
    "dart, float64": ({"rate_drop": 0.3}, {"label": Y + 1.7e9}),
    "dart, classes": ({"rate_drop": 0.2, "num_class": 3}, {"label": np.digitize(Y, [-1, 1])}),
    "linear": ({"booster": "linear", "eta": 0.3, "tolerance": 1e-9}, {"label": Y}),
    "linear, float64": ({"booster": "linear", "eta": 0.3}, {"label": Y + 1.7e9}),
    "debiased": ({"objective": "rank:ndcg", "lambdarank_unbiased": True}, RANKS),
}


def fit(learner, kind, rounds=60, **options):
    train, valid = (
        gb.Dataset(X[rows], **{name: field[rows] for name, field in KINDS[kind][1].items()})
        for rows in (slice(100), slice(100, None))
    )
    return learner.fit(train, rounds - learner.num_rounds, evals={"valid": valid}, **options)


def new(kind):
    return gb.Learner.create(KINDS[kind][0])


class Copier(gb.Callback):
    def __init__(self, copy_of):
        self.copy_of, self.copies = copy_of, []

    def after_round(self, training):
        self.copies.append(self.copy_of(training.learner))


def through_file(learner):
    return gb.Learner.load(learner.to_bytes())


def through_pickle(learner):
    return pickle.loads(pickle.dumps(learner))


def assert_same_outcome(resumed, straight, first_round):
    assert_same_model(resumed, straight)
    assert resumed.attributes == straight.attributes
    for metric, scores in straight.history["valid"].items():
        assert resumed.history.get("valid", {}).get(metric, []) == scores[first_round:]


@pytest.mark.parametrize("copy_of", [through_file, through_pickle])
@pytest.mark.parametrize("kind", KINDS)
def test_early_stopping_resumes_exactly_from_every_round(kind, copy_of):
    copier = Copier(copy_of)  # Listed first, it still sees each round's verdict.
    straight = fit(new(kind), kind, callbacks=[copier, gb.EarlyStopping(4)])
    assert len(copier.copies) == straight.num_rounds + 4
    assert sorted(straight.attributes) == ["best_iteration", "best_score"]
    for done, learner in enumerate(copier.copies, 1):
        assert_same_outcome(fit(learner, kind, early_stopping_rounds=4), straight, done)


def test_dart_resumed_past_its_best_round(tmp_path):
    saver = gb.Checkpoint(tmp_path / "{rounds}.json", 25)
    straight = fit(new("dart"), "dart", early_stopping_rounds=30, callbacks=[saver])
    assert straight.num_rounds < 25
    resumed = fit(gb.Learner.load(tmp_path / "25.json"), "dart", early_stopping_rounds=30)
    assert_same_outcome(resumed, straight, 25)


def test_each_of_two_stoppers_keeps_its_own_best_round():
    stoppers = [
        gb.EarlyStopping(9, metric="mae", min_delta=0.2),
        gb.EarlyStopping(9, metric="rmse"),
    ]
    learner, copier = new("dart").set_params(eval_metric=["mae", "rmse"]), Copier(through_file)
    straight = fit(learner, "dart", callbacks=[*stoppers, copier])
    assert len(copier.copies) == 10 < straight.num_rounds + 9
    for done, learner in enumerate(copier.copies, 1):
        assert_same_outcome(fit(learner, "dart", callbacks=stoppers), straight, done)


@pytest.mark.parametrize("kind", ["dart", "linear"])
def test_an_interrupt_between_a_round_and_its_score_loses_no_best_round(kind, monkeypatch):
    straight, evaluate = fit(new(kind), kind, early_stopping_rounds=6), gb.Learner.evaluate

    def interrupted(learner, evals):
        if learner.num_rounds == straight.num_rounds + 3:
            raise KeyboardInterrupt
        return evaluate(learner, evals)

    monkeypatch.setattr(gb.Learner, "evaluate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit(learner := new(kind), kind, early_stopping_rounds=6)
    monkeypatch.undo()
    assert learner.num_rounds == straight.num_rounds + 2
    fit(learner, kind, early_stopping_rounds=6)
    assert_same_outcome(learner, straight, straight.num_rounds + 2)


@pytest.mark.parametrize(
    "note", ["{", "[]", '{"watched": ["", "rmse", 0], "index": 1, "score": 1, "weights": 3}']
)
def test_a_damaged_note_means_a_fresh_count(note):
    fit(new("dart"), "dart", early_stopping_rounds=4, callbacks=[copier := Copier(copy.copy)])
    learner = copier.copies[-1]
    learner.attributes["best_rounds"] = note
    assert fit(learner, "dart", early_stopping_rounds=4).num_rounds > len(copier.copies)


def test_a_checkpoint_listed_first_ends_with_the_delivered_model(tmp_path):
    callbacks = [gb.Checkpoint(tmp_path / "last.ubj"), gb.EarlyStopping(4)]
    learner = fit(new("dart"), "dart", callbacks=callbacks)
    assert (tmp_path / "last.ubj").read_bytes() == learner.to_bytes()


def test_early_stopping_watches_scores_as_earlier_callbacks_leave_them():
    class BestAtSeven(gb.Callback):
        def after_round(self, training):
            training.scores["valid"]["rmse"] = abs(training.round - 7)

    learner = fit(new("gbtree"), "gbtree", callbacks=[BestAtSeven(), gb.EarlyStopping(3)])
    assert (learner.best_iteration, learner.best_score) == (7, 0)


def test_the_default_metric_does_not_stand_in_for_one_that_the_file_lost():
    class Cubic(gb.MeanMetric):
        def losses(self, prediction, targets):
            return np.abs(prediction - targets.label) ** 3

    copier, learner = Copier(gb.Learner.to_bytes), gb.Learner.create(eval_metric=Cubic())
    straight = fit(learner, "gbtree", early_stopping_rounds=4, callbacks=[copier])
    with pytest.warns(gb.GraftboostWarning, match="Cubic"):
        loaded = gb.Learner.load(copier.copies[-2])
    with pytest.raises(gb.ParameterError, match="Set 'eval_metric'"):
        fit(loaded, "gbtree", early_stopping_rounds=4)
    fit(loaded.set_params(eval_metric=Cubic()), "gbtree", early_stopping_rounds=4)
    assert_same_outcome(loaded, straight, len(copier.copies) - 1)


def test_a_checkpoint_of_format_version_1_keeps_its_count():
    learner = gb.Learner.load(Path(__file__).parent / "fixtures" / "version-1-checkpoint.ubj")
    best, done = int(learner.attributes["best_iteration"]), learner.num_rounds
    fit(learner, "gbtree", early_stopping_rounds=4)
    assert learner.best_iteration == best < done - 1
    assert len(learner.history["valid"]["rmse"]) == best + 5 - done


@pytest.mark.parametrize("own", [{}, {"eta": 0.05}], ids=str)
@pytest.mark.parametrize("copy_of", [through_file, through_pickle, copy.copy, lambda it: it[:]])
def test_a_checkpoint_keeps_the_learners_own_rate(own, copy_of):
    learner, copier = new("dart").set_params(own), Copier(copy_of)
    params, schedule = learner.params, gb.LearningRateSchedule(lambda index: 1 / (1 + index))
    fit(learner, "dart", 6, callbacks=[schedule, copier])
    assert copier.copies[2].params == learner.params == params
    assert_same_model(fit(copier.copies[2], "dart", 6, callbacks=[schedule]), learner)


def test_an_error_under_a_schedule_gives_the_rate_back():
    learner = gb.Learner.create(eta=0.05)
    with pytest.raises(gb.ParameterError, match="eta"):
        fit(learner, "gbtree", 3, callbacks=[gb.LearningRateSchedule([1, 1, -1])])
    assert through_file(learner.set_params(eta=0.2)).params == {"eta": 0.2}


def test_a_training_parameter_of_xgboost_that_is_refused_costs_no_other():
    booster = train_xgboost(X, Y, 2, {"max_depth": 2, "eta": 0.25, "eval_metric": "mae"})
    snapshot = bytes(booster.__getstate__()["handle"]).replace(b"mae", b"odd")
    with pytest.warns(gb.GraftboostWarning, match="'eval_metric' is left out"):
        params = gb.Learner.load(snapshot).params
    assert (params["max_depth"], params["eta"], "eval_metric" in params) == (2, 0.25, False)
