import numpy as np

import graftboost as gb
from graftboost import testing


def test_the_model_keeps_its_contract():
    testing.check_model({"booster": "my-plugin"}, testing.example_data("real"))


def test_it_chooses_the_feature_that_matters():
    X = np.random.default_rng(0).normal(size=(200, 5))
    learner = gb.Learner.create(booster="my-plugin").fit(gb.Dataset(X, 2 * X[:, 3]), 5)
    loaded = gb.Learner.load(learner.to_bytes())
    assert {feature for feature, _ in loaded.view().model.rounds} == {3}
