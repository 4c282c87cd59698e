import numpy as np
import pytest

import graftboost as gb
from graftboost import testing

POWER = "tweedie_variance_power"


def claims(power, rows=20_000, unit=1):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (rows, 2))
    mean, dispersion = np.exp(X[:, 0] + X[:, 1] / 2), 2
    count = rng.poisson(mean ** (2 - power) / (dispersion * (2 - power)))
    amount = rng.gamma(
        count * (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1)
    )
    return gb.Dataset(X, unit * amount)


@pytest.mark.parametrize(("power", "unit"), [(1.2, 1), (1.5, 1000), (1.75, 1)])
def test_it_finds_the_power_that_made_the_data(power, unit):
    learner = gb.Learner.create({POWER: 1.35}, objective="learnt-tweedie", max_depth=2)
    learner.fit(claims(power, unit=unit), 30)
    assert learner.objective_state[POWER] == pytest.approx(power, abs=0.04)


def test_it_keeps_the_contract():
    def loss(margin, targets):
        return 2 * np.exp(margin / 2) + 2 * targets.label * np.exp(-margin / 2)

    testing.check_objective({"objective": "learnt-tweedie"}, claims(1.3, 400), loss=loss)
