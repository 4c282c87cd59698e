"""Labels such as 1.7e9 ± 20 train and score as they do without their offset."""

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost import formula as f
from graftboost import testing
from support import table, train
from support.losses import params_for

OFFSET = 1.7e9
X, SIGNAL = table(rows=400, columns=3, missing=0)
LABEL = 20 * SIGNAL.astype(float)


@attrs.frozen
class Pinball(f.FormulaObjective):
    def loss(self, margin, label):
        return f.Max(0.8 * (label - margin), 0.2 * (margin - label))


@attrs.frozen
class Cauchy(f.FormulaObjective):
    def loss(self, margin, label):
        return f.log(1 + ((margin - label) / 30) ** 2)


@attrs.frozen
class Asymmetric(gb.Objective):
    default_metric = "rmse"

    def gradients(self, margin, targets):
        cost = np.where(margin < targets.label, 3.0, 1.0)
        return cost * (margin - targets.label), cost


@attrs.frozen
class Huber(gb.Objective):
    """A Newton step from zero lands nowhere near large labels."""

    default_metric = "mae"

    def gradients(self, margin, targets):
        return np.clip(margin - targets.label, -20, 20), np.ones(len(margin))


BUILT_IN = [
    params_for(f"reg:{kind}error")
    for kind in ("squared", "absolute", "pseudohuber", "quantile", "expectile")
]
OWN = [{"objective": kind()} for kind in (Pinball, Cauchy, Asymmetric, Huber)]


@pytest.mark.parametrize(
    "booster", [{}, {"rate_drop": 0.1}, {"booster": "gblinear"}, {"linear_tree": True}], ids=str
)
@pytest.mark.parametrize("params", [*BUILT_IN, *OWN], ids=lambda it: str(it["objective"]))
def test_an_offset_costs_no_accuracy(params, booster):
    def loss(offset):
        data = gb.Dataset(X, LABEL + offset)
        learner = gb.Learner.create(params, **booster).fit(data, 30)
        (score,) = learner.evaluate({"train": data})["train"].values()
        return score

    assert loss(OFFSET) == pytest.approx(loss(0), rel=0.2)


@pytest.mark.parametrize("metric", ["rmse", "mae", "mphe", "quantile", "expectile"])
def test_metrics_keep_the_digits(metric):
    params = {"eval_metric": metric, "max_depth": 3}
    params |= {f"{metric}_alpha": 0.7} if metric.endswith("ile") else {}
    near, far = (
        train(X, label, 5, params).evaluate({"train": gb.Dataset(X, label)})["train"][metric]
        for label in (LABEL, LABEL + OFFSET)
    )
    assert far == pytest.approx(near, rel=1e-5)


@pytest.mark.parametrize("kind", [Asymmetric, Pinball])
def test_the_public_checks_take_such_labels(kind):
    def loss(margin, targets):
        error = margin - targets.label
        return np.where(error < 0, 3, 1) * error**2 / 2

    own = {"loss": loss} if kind is Asymmetric else {}
    testing.check_objective({"objective": kind()}, gb.Dataset(X, LABEL + OFFSET), **own)


@pytest.mark.parametrize(
    "name", ["reg:gamma", "reg:tweedie", "count:poisson", "reg:squaredlogerror"]
)
def test_losses_of_ratios_learn_from_such_labels_too(name):
    error = train(X, LABEL + OFFSET, 60, {"objective": name}).predict(X) - (LABEL + OFFSET)
    assert error.std() < 0.1 * LABEL.std()
