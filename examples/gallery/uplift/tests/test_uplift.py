import numpy as np
import pytest

import graftboost as gb
from graftboost import testing

PARAMS = {"objective": "uplift", "max_depth": 2}


def trial(rows):
    """Feature 0 moves the label most, but only feature 1 changes the effect."""
    rng = np.random.default_rng(0)
    X, treated = rng.uniform(-1, 1, (rows, 3)), rng.random(rows) < 0.3
    effect = np.where(X[:, 1] > 0, 1.0, -0.5)
    y = 5 + 2 * X[:, 0] + effect * treated + rng.normal(0, 0.5, rows)
    return X, effect, gb.Dataset(X, y, fields={"treatment": treated})


def test_it_keeps_the_contract():
    testing.check_split_rule(PARAMS, trial(600)[2])


def test_it_finds_the_effect_where_the_plain_gain_finds_the_label():
    X, effect, data = trial(20_000)
    found = gb.Learner.create(PARAMS).fit(data, 15).predict(X)
    plain = gb.Learner.create(max_depth=2).fit(data, 15).predict(X)
    assert np.abs(found - effect).mean() < 0.1
    assert abs(np.corrcoef(found, X[:, 0])[0, 1]) < 0.1 < 0.9 < np.corrcoef(plain, X[:, 0])[0, 1]


@pytest.mark.parametrize(("value", "message"), [(2, "0 or 1"), (1, "both treated")])
def test_other_treatments_are_refused(value, message):
    data = trial(100)[2].with_fields(fields={"treatment": np.full(100, value)})
    with pytest.raises(gb.DataError, match=message):
        gb.Learner.create(PARAMS).fit(data, 1)
