import graftboost_nesterov
import numpy as np
import pytest

import graftboost as gb
from graftboost import testing

PARAMS = {"booster": "nesterov", "eta": 0.01, "max_depth": 3}
DATA = testing.example_data(rows=2000)
TRAIN, VALID = DATA.subset(np.arange(1000)), DATA.subset(np.arange(1000, 2000))


def test_it_does_in_50_rounds_what_takes_plain_boosting_over_200():
    def error(rounds, **more):
        return gb.Learner.create(PARAMS, **more).fit(TRAIN, rounds).evaluate({"v": VALID})["v"]

    assert error(50)["rmse"] < error(200, booster="gbtree")["rmse"]


def test_it_is_the_papers_recurrence():
    data = gb.Dataset([[0], [1]], [0, 10])  # Each tree moves each row by eta times its residual.
    learner = gb.Learner.create(PARAMS, base_score=0, reg_lambda=0).fit(data, 20)
    fitted, ahead, now = 0, 0, 1
    for index in range(20):
        earlier, fitted = fitted, ahead + 0.01 * (10 - ahead)
        following = (1 + np.sqrt(1 + 4 * now**2)) / 2
        ahead, now = fitted + (now - 1) / following * (fitted - earlier), following
        found = learner.predict([[1]], iteration_range=(0, index + 1))
        assert found == pytest.approx(fitted, rel=1e-4)


def test_each_round_is_added_once_for_each_data_set(monkeypatch):
    rounds, advance = [], graftboost_nesterov.advance

    def counting(carry, added, index):
        rounds.append(index)
        return advance(carry, added, index)

    monkeypatch.setattr(graftboost_nesterov, "advance", counting)
    gb.Learner.create(PARAMS).fit(TRAIN, 30, evals={"train": TRAIN, "valid": VALID})
    assert sorted(rounds) == sorted(2 * list(range(30)))


def test_early_stopping_keeps_the_weights_of_the_best_round():
    learner = gb.Learner.create(PARAMS)
    learner.fit(TRAIN, 300, evals={"valid": VALID}, early_stopping_rounds=5)
    assert learner.num_rounds == len(learner.history["valid"]["rmse"]) - 5
    straight = gb.Learner.create(PARAMS).fit(TRAIN, learner.num_rounds)
    loaded = gb.Learner.load(learner.to_bytes())
    np.testing.assert_array_equal(loaded.predict(VALID), straight.predict(VALID))


def test_it_keeps_the_contract():
    testing.check_booster(PARAMS, testing.example_data())
