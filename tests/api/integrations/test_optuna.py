import numpy as np
import optuna
import pytest
from sklearn.base import clone

import graftboost as gb
import graftboost.xgboost as xgb
from graftboost.integrations.optuna import PruningCallback, suggest_params
from graftboost.sklearn import GraftRegressor

X = np.random.default_rng(0).normal(size=(400, 3))
y = X[:, 0] * X[:, 1] + X[:, 2]
TRAIN, VALID = (X[:300], y[:300]), (X[300:], y[300:])


# Each trains with the callbacks, and returns the curve that they should have reported.


def _learner(callbacks, **params):
    evals = {"train": gb.Dataset(*TRAIN), "valid": gb.Dataset(*VALID)}
    learner = gb.Learner.create(params).fit(evals["train"], 8, evals=evals, callbacks=callbacks)
    return [*learner.history["valid"].values()][-1]


def _cv(callbacks, **params):
    result = gb.cv(gb.Learner.create(params), gb.Dataset(X, y), 8, 3, callbacks=callbacks)
    return result.history["rmse"]


def _estimator(callbacks, **params):
    model = GraftRegressor(n_estimators=8, early_stopping_rounds=8, callbacks=callbacks, **params)
    return clone(model).fit(X, y).history_["validation"]["rmse"]


def _estimator_with_a_set(callbacks, **params):
    model = GraftRegressor(n_estimators=8, callbacks=callbacks, **params)
    return model.fit(*TRAIN, X_val=VALID[0], y_val=VALID[1]).history_["validation"]["rmse"]


def _xgb_train(callbacks, **params):
    log, evals = {}, [(xgb.DMatrix(*VALID), "valid")]
    xgb.train(params, xgb.DMatrix(*TRAIN), 8, evals=evals, evals_result=log, callbacks=callbacks)
    return log["valid"]["rmse"]


def _xgb_cv(callbacks, **params):
    return list(xgb.cv(params, xgb.DMatrix(X, y), 8, callbacks=callbacks)["test-rmse-mean"])


def _xgb_estimator(callbacks, **params):
    model = xgb.XGBRegressor(n_estimators=8, callbacks=callbacks, **params)
    return model.fit(*TRAIN, eval_set=[VALID]).evals_result()["validation_0"]["rmse"]


FRONTS = [_learner, _cv, _estimator, _estimator_with_a_set, _xgb_train, _xgb_cv, _xgb_estimator]


@pytest.mark.parametrize("train", FRONTS)
def test_the_curve_is_reported_and_a_worse_trial_is_pruned(train):
    pruner = optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=3)
    study, curves = optuna.create_study(pruner=pruner), []

    def objective(trial):
        curves.append(train([PruningCallback(trial)], learning_rate=[0.3, 0.001][trial.number]))
        return curves[-1][-1]

    study.optimize(objective, n_trials=2)
    good, poor = study.trials
    assert good.intermediate_values == pytest.approx(dict(enumerate(curves[0])))
    assert (poor.state, poor.last_step) == (optuna.trial.TrialState.PRUNED, 3)


@pytest.mark.parametrize("train", FRONTS)
def test_every_front_takes_the_search_space(train):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    params = suggest_params(trial := study.ask())
    assert params == trial.params
    assert train([], **params) != train([])


@pytest.mark.parametrize(
    ("metric", "direction", "sign"),
    [("rmse", "maximize", -1), ("r2", "maximize", 1), ("r2", "minimize", -1)],
)
def test_a_score_follows_the_direction_of_the_study(metric, direction, sign):
    study = optuna.create_study(direction=direction)
    curve = _learner([PruningCallback(study.ask(), period=3)], eval_metric=metric)
    assert study.trials[0].intermediate_values == {at: sign * curve[at] for at in (0, 3, 6)}


def test_the_metric_and_the_set_can_be_chosen():
    study = optuna.create_study()
    data, callback = gb.Dataset(X, y), PruningCallback(study.ask(), "mae", data="a")
    learner = gb.Learner.create(eval_metric=["mae", "rmse"])
    learner.fit(data, 2, evals={"a": data, "b": gb.Dataset(*VALID)}, callbacks=[callback])
    assert list(study.trials[0].intermediate_values.values()) == learner.history["a"]["mae"]


def test_the_best_trial_can_be_run_again():
    study = optuna.create_study()
    study.optimize(lambda trial: _learner([], **suggest_params(trial))[-1], n_trials=1)
    trial = study.best_trial
    assert _learner([PruningCallback(trial)], **suggest_params(trial))[-1] == study.best_value


def test_what_cannot_be_watched_is_refused():
    trial = optuna.create_study().ask()
    with pytest.raises(gb.ParameterError, match="no evaluation set"):
        GraftRegressor(n_estimators=2, callbacks=[PruningCallback(trial)]).fit(X, y)
    with pytest.raises(gb.ParameterError, match="No metric named 'auc'"):
        _learner([PruningCallback(trial, "auc")])
    with pytest.raises(gb.ParameterError, match="after_folds"):
        _cv([gb.LearningRateSchedule([0.1] * 8)])
