import subprocess
import sys

import numpy as np
import pytest

import graftboost as gb
from graftboost import testing

BINARY, REAL = testing.example_data("binary"), testing.example_data("real")
LOSSES = {"focal": BINARY, "gaussian": REAL}


@pytest.mark.parametrize("name", LOSSES)
def test_the_losses_keep_their_contract(name):
    testing.check_objective({"objective": name}, LOSSES[name])


@pytest.mark.parametrize(
    "params",
    [
        {"multi_strategy": "multi_output_tree", "subsample": 0.8},
        {"booster": "bootstrap"},
        {"booster": "bootstrap", "updater": "hist,prune"},
        {"booster": "gblinear"},
        {"booster": "gblinear", "updater": "coord_descent"},
        {"booster": "dart", "rate_drop": 0.2},
        {"tree_method": "exact"},
        {"tree_method": "approx"},
        {"linear_tree": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_trains_with_each_booster_and_updater(name, params):
    testing.check_training({"objective": name, **params}, LOSSES[name])


def test_the_gaussian_is_the_same_in_any_unit():
    metres, microns = (
        gb.Learner.create(objective="gaussian").fit(REAL.with_fields(label=REAL.label * unit), 5)
        for unit in (1, 2**20)
    )
    np.testing.assert_allclose(microns.predict(REAL) / 2**20, metres.predict(REAL), atol=1e-3)


def test_focal_loss_that_does_not_fade_is_log_loss():
    focal = gb.Learner.create(objective="focal", objective_gamma=0).fit(BINARY, 5)
    logistic = gb.Learner.create(objective="binary:logistic").fit(BINARY, 5)
    np.testing.assert_allclose(focal.predict(BINARY), logistic.predict(BINARY), atol=1e-5)


def test_a_new_process_predicts_probabilities(tmp_path):
    params = {"objective": "focal", "objective_gamma": 1, "booster": "bootstrap"}
    learner = gb.Learner.create(params).fit(BINARY, 5)
    learner.save(tmp_path / "model.ubj")
    code = "import graftboost as gb; print(gb.Learner.load('model.ubj').predict([[1, 0, 0, 0]])[0])"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert 0 < np.float32(printed) == learner.predict([[1, 0, 0, 0]])[0] < 1


def test_gini_keeps_its_contract():
    testing.check_metric({"eval_metric": "gini"}, REAL)


def test_gini_follows_from_the_auc_and_is_maximised():
    learner = gb.Learner.create(objective="focal", eval_metric=["auc", "gini"], max_depth=1)
    evals = {"valid": BINARY.subset(slice(300, None))}
    learner.fit(BINARY.subset(slice(300)), 100, evals=evals, early_stopping_rounds=3)
    scores = learner.history["valid"]
    np.testing.assert_allclose(scores["gini"], 2 * np.array(scores["auc"]) - 1)
    assert learner.best_score == max(scores["gini"]) > scores["gini"][0]


def test_the_seed_matters():
    params = {"booster": "bootstrap"}
    first, second = (gb.Learner.create(params, seed=seed).fit(REAL, 2) for seed in (1, 2))
    assert (first.predict(REAL) != second.predict(REAL)).any()
