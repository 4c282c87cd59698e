"""Early stopping that goes on from `xgb_model`, and the cost of dart's rounds."""

import pickle

import numpy as np
import pytest

import graftboost.xgboost as xgb
from graftboost.boosters.predictor import packing
from support import xgboost

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 12))
Y = X[:, 0] + 2 * RANDOM.normal(size=400)
BOOSTERS = [{}, {"rate_drop": 0.3}, {"booster": "gblinear", "eta": 0.3}]


def squared_error(margin, data):
    return margin - data.get_label(), np.ones_like(margin)


def cubic(prediction, data):
    return "cubic", np.mean(np.abs(prediction - data.get_label()) ** 3)


def fit(params, rounds=60, library=xgb, valid=slice(100, None), **options):
    train, valid = (library.DMatrix(X[rows], Y[rows]) for rows in (slice(100), valid))
    options = {"early_stopping_rounds": 4, "verbose_eval": False, **options}
    return library.train({"nthread": 1, **params}, train, rounds, evals=[(valid, "v")], **options)


class Copier(xgb.callback.TrainingCallback):
    def __init__(self, copy_of):
        self.copy_of, self.copies = copy_of, []

    def after_iteration(self, model, epoch, evals_log):
        self.copies.append(self.copy_of(model))


@pytest.mark.parametrize("options", [{}, {"obj": squared_error, "custom_metric": cubic}], ids=len)
@pytest.mark.parametrize(
    "copy_of", [xgb.Booster.save_raw, lambda it: pickle.loads(pickle.dumps(it))]
)
@pytest.mark.parametrize("params", BOOSTERS, ids=str)
def test_early_stopping_resumes_exactly_from_every_round(params, copy_of, options):
    straight = fit(params, callbacks=[copier := Copier(copy_of)], **options)
    assert len(copier.copies) == straight.best_iteration + 5
    assert sorted(straight.attributes()) == ["best_iteration", "best_score"]
    for done, checkpoint in enumerate(copier.copies, 1):
        resumed = fit(params, 60 - done, xgb_model=checkpoint, **options)
        assert resumed.save_raw("json") == straight.save_raw("json")


@pytest.mark.parametrize("params", BOOSTERS, ids=str)
def test_a_run_whose_rounds_ran_out_goes_on_to_the_same_model(params):
    straight = fit(params)
    first = fit(params, straight.best_iteration + 3)
    assert fit(params, xgb_model=first).save_raw("json") == straight.save_raw("json")


def test_a_run_that_has_stopped_gets_more_rounds_and_keeps_its_best():
    first = fit({})
    second = fit({}, xgb_model=first)
    assert second.num_boosted_rounds() == first.num_boosted_rounds() + 4
    assert second.attributes() == first.attributes()


def test_a_schedule_counts_from_each_call_as_in_xgboost_and_can_be_shifted_to_resume():
    def rate(epoch):
        return 0.9 * 0.8**epoch

    def run(rounds, schedule, library=xgb, params=(), **options):
        callbacks = [library.callback.LearningRateScheduler(schedule)]
        return library.train(
            dict(params), library.DMatrix(X, Y), rounds, callbacks=callbacks, **options
        )

    for library in (xgb, xgboost()):
        asked = []
        run(
            2, lambda at, log=asked: log.append(at) or 0.1, library, xgb_model=run(3, rate, library)
        )
        assert asked == [0, 1]
    start = run(4, rate).save_raw()
    resumed = run(5, lambda at: rate(4 + at), params={"eta": rate(3)}, xgb_model=start)
    assert resumed.save_raw("json") == run(9, rate).save_raw("json")


def test_other_rows_start_afresh():
    first = fit({})
    assert fit({}, 3, xgb_model=first, valid=slice(100)).best_iteration > first.best_iteration + 4


def test_a_checkpoint_of_xgboost_resumes(tmp_path):
    theirs = xgboost()
    saver = theirs.callback.TrainingCheckPoint(tmp_path, interval=1)
    straight = fit({"eta": 0.1}, library=theirs, callbacks=[saver])
    path = tmp_path / f"model_{straight.best_iteration}.ubj"  # It names the best round before.
    assert fit({"eta": 1}, xgb_model=path).best_iteration == straight.best_iteration


def test_a_score_that_another_callback_logs_can_be_watched():
    class Logger(xgb.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            evals_log["v"].setdefault("mine", []).append(abs(epoch - 5))

    stopper = xgb.callback.EarlyStopping(rounds=2, metric_name="mine")
    options = {"callbacks": [Logger(), stopper], "early_stopping_rounds": None}
    first = fit({}, **options)
    assert first.attributes() == {"best_iteration": "5", "best_score": "0.0"}
    assert fit({}, xgb_model=first, **options).best_iteration == 8 + 5


def test_own_functions_do_not_make_a_dart_round_walk_all_trees(monkeypatch):
    sizes, pack = [], packing._pack
    monkeypatch.setattr(packing, "_pack", lambda m, *rest: sizes.append(len(m)) or pack(m, *rest))
    fit({"one_drop": 1}, 20, obj=squared_error, custom_metric=cubic, early_stopping_rounds=None)
    assert max(sizes) == 1
