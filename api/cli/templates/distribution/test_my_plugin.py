import numpy as np

import graftboost as gb
from graftboost import testing

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2000, 2))
DATA = gb.Dataset(X, RANDOM.laplace(X[:, 0], np.exp(X[:, 1] / 3)))


def test_the_objective_keeps_its_contract():
    testing.check_objective({"objective": "my-plugin"}, DATA)


def test_the_scale_follows_its_feature():
    predicted = gb.Learner.create(objective="my-plugin").fit(DATA, 60).predict_distribution(X)
    assert np.corrcoef(np.log(predicted.parameters["scale"]), X[:, 1])[0, 1] > 0.8
