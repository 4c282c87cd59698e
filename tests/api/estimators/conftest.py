"""A plugin objective with a parameter of its own."""

import attrs
import numpy as np
import pytest

import graftboost as gb


@attrs.frozen
class Shifted(gb.Objective):
    shift: float = gb.parameter(0.0, "What the predictions aim above the labels.")

    default_metric = "rmse"

    def gradients(self, margin, targets):
        return margin - targets.label - self.shift, np.ones_like(margin)


@pytest.fixture
def shifted():
    gb.registry.objectives.register("test:shifted")(Shifted)
    yield "test:shifted"
    gb.registry.objectives.unregister("test:shifted")
