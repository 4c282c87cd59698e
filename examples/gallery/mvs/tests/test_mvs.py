import numpy as np
import pytest

import graftboost as gb
from graftboost import extend, testing


def test_a_small_sample_loses_much_less_than_a_uniform_one():
    data = testing.example_data("binary", rows=30_000)
    train, test = data.subset(np.arange(22_000)), data.subset(np.arange(22_000, 30_000))

    def loss(**params):
        learner = gb.Learner.create(params, objective="binary:logistic", max_depth=4, eta=0.1)
        return learner.fit(train, 100).evaluate({"test": test})["test"]["logloss"]

    whole = loss()
    assert loss(row_sampler="mvs", subsample=0.05) - whole < (loss(subsample=0.05) - whole) / 2


@pytest.mark.parametrize(("rows", "unit"), [(10_000, 1), (50_000, 1e-25)])
def test_it_draws_the_share_asked_for_and_every_large_gradient(rows, unit):
    pairs = np.ones((1, rows, 2), np.float32)
    pairs[0, :, 0] = unit * np.random.default_rng(0).standard_t(2, rows)
    data = gb.Dataset(np.zeros((rows, 1)))
    request = extend.SampleRequest(data, pairs, None, 0, 0, extend.Context(), {})
    weights = gb.registry.samplers.get("mvs")(subsample=0.3).sample(request)
    assert np.mean(weights > 0) == pytest.approx(0.3, abs=0.015)
    assert (weights[abs(pairs[0, :, 0]) > 10 * unit] == 1).all()


def test_it_keeps_the_contract():
    testing.check_sampler({"row_sampler": "mvs"}, testing.example_data())
