import numpy as np

import graftboost as gb
from graftboost import testing

DATA = testing.example_data("real")


def test_the_objective_keeps_its_contract():
    def loss(margin, targets):
        return np.log(np.cosh(margin - targets.label))

    testing.check_objective({"objective": "my-plugin"}, DATA, loss=loss, bounding_hessian=True)


def test_the_scale_shrinks_with_the_errors():
    learner = gb.Learner.create(objective="my-plugin").fit(DATA, 20)
    first, last = (model.objective_state["error_scale"] for model in (learner[:1], learner))
    assert last < first / 2
