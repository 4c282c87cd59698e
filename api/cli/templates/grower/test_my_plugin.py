import numpy as np

import graftboost as gb
from graftboost import testing


def test_the_updater_keeps_its_contract():
    testing.check_training({"updater": "my-plugin"}, testing.example_data("real"))


def test_it_grows_the_stumps_that_hist_does():
    X = np.random.default_rng(0).normal(size=(300, 3))
    data = gb.Dataset(X, X[:, 0] + np.abs(X[:, 1]))
    own, built_in = (
        gb.Learner.create(params).fit(data, 5).predict(X)
        for params in ({"updater": "my-plugin"}, {"max_depth": 1})
    )
    np.testing.assert_allclose(own, built_in, atol=1e-4)
