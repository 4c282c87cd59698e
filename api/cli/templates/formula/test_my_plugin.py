import numpy as np
import pytest

import graftboost as gb
from graftboost import testing

COUNTS = testing.example_data("count")
EXPOSURE = np.linspace(5, 15, COUNTS.num_rows)
DATA = COUNTS.with_fields(fields={"exposure": EXPOSURE})


def test_the_objective_keeps_its_contract():
    testing.check_objective({"objective": "my-plugin"}, DATA)


def test_rates_times_exposures_add_up_to_the_counts():
    rates = gb.Learner.create(objective="my-plugin").fit(DATA, 10).predict(DATA)
    assert rates @ EXPOSURE == pytest.approx(DATA.label.sum(), rel=0.05)
