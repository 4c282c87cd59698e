import numpy as np

import graftboost as gb
from graftboost import testing

RULE = {"split_rule": "random-threshold"}
RNG = np.random.default_rng(0)
X, PROBE = RNG.uniform(-2, 2, (2, 500, 2))
DATA = gb.Dataset(X, np.sin(X).sum(axis=1) + RNG.normal(size=500))


def test_it_keeps_the_contract():
    testing.check_split_rule({**RULE, "max_depth": 3}, testing.example_data("real"))


def test_a_forest_follows_a_smooth_function_more_closely():
    def error(params):
        forest = gb.Learner.create(params, num_parallel_tree=50, eta=1).fit(DATA, 1)
        return np.std(forest.predict(PROBE) - np.sin(PROBE).sum(axis=1))

    assert error(RULE) < 0.6 * error({})


def test_every_draw_divides_the_nodes_rows():
    line = np.arange(32.0)
    params = {"lambda": 0, "eta": 1, "max_depth": 0, "max_leaves": 32}
    learner = gb.Learner.create(RULE, **params).fit(gb.Dataset(line[:, None], line), 1)
    np.testing.assert_allclose(learner.predict(line[:, None]), line, atol=1e-4)
