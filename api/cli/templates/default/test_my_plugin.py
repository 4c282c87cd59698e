import numpy as np

import graftboost as gb
from graftboost import testing

DATA = testing.example_data("real")


def test_the_objective_keeps_its_contract():
    testing.check_objective({"objective": "my-plugin"}, DATA)


def test_the_metric_keeps_its_contract():
    testing.check_metric({"eval_metric": "my-plugin-within"}, DATA)


def test_a_costly_shortfall_is_rare():
    learner = gb.Learner.create(objective="my-plugin", shortfall_cost=20).fit(DATA, 5)
    assert np.mean(learner.predict(DATA) < DATA.label) < 0.3
