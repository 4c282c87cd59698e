"""The check of a round that moves far: for a plugin's objective, and on a cluster."""

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost.core.contracts.step_guard import _loss_rises
from graftboost.objectives.binary import Logistic
from graftboost.objectives.multiclass import Softprob
from graftboost.objectives.regression import SquaredError
from support import classes_of, margins, table, train
from support.shards import on_shards, shard_of

X, SIGNAL = table(rows=400, columns=3, missing=0)
AMOUNTS = np.exp(5 * X[:, 0] + SIGNAL / 4)
BOOSTERS = [{}, {"rate_drop": 0.1}, {"booster": "gblinear"}, {"linear_tree": True}]


@attrs.frozen
class Gamma(gb.Objective):
    default_metric = "gamma-deviance"

    def gradients(self, margin, targets):
        ratio = targets.label * np.exp(-margin.astype(float))
        return 1 - ratio, ratio

    def step_limits(self, targets):
        return gb.StepLimits(trusted=2, longest=16)

    def inverse_link(self, margin):
        return np.exp(margin)


@attrs.frozen
class LimitedByLabels(Gamma):
    """Each worker would find other limits in its own rows."""

    def step_limits(self, targets):
        return gb.StepLimits(trusted=float(np.log(targets.label[:40]).std()) / 2, longest=16)


@pytest.mark.parametrize("booster", BOOSTERS, ids=str)
def test_a_plugin_with_limits_trains_as_the_built_in_does(booster):
    own, built_in = (
        train(X, AMOUNTS, 60, {"objective": objective, **booster})
        for objective in (Gamma(), "reg:gamma")
    )
    assert own.intercept == pytest.approx(np.log(AMOUNTS.mean()), abs=1e-4)
    errors = [np.abs(margins(it, X) - np.log(AMOUNTS)).mean() for it in (own, built_in)]
    assert errors[0] == pytest.approx(errors[1], rel=0.1)
    assert errors[0] < np.abs(own.intercept - np.log(AMOUNTS)).mean() / 2


@pytest.mark.parametrize(
    ("kind", "label"),
    [(SquaredError, SIGNAL), (Logistic, SIGNAL > 0), (Softprob, classes_of(SIGNAL, 3))],
)
@pytest.mark.parametrize("more", [{}, {"eta": 1, "subsample": 0.5}, {"booster": "gblinear"}])
def test_ordinary_rounds_compute_gradients_once(kind, label, more):
    calls = []

    class Counting(kind):
        def write_pairs(self, *arguments):
            calls.append(None)
            super().write_pairs(*arguments)

    train(X, label, 30, {"objective": Counting(), "base_score": 0.5, **more})
    assert len(calls) == 30


def test_steps_fitted_to_a_small_sample_do_not_add_up_to_noise():
    data = gb.Dataset(X, SIGNAL)
    learner = gb.Learner.create(eta=1, subsample=0.2).fit(data, 100, evals={"train": data})
    assert (np.diff(learner.history["train"]["rmse"]) < 1e-3).all()


def test_a_check_leaves_an_objectives_state_alone():
    params = {"objective": "rank:ndcg", "lambdarank_unbiased": True}
    data = gb.Dataset(X, SIGNAL > 0, group=[10] * 40)
    # The first round's biases depend on no tree. Such steps on such a sample are in doubt.
    checked, plain = (
        gb.Learner.create(params, **more).fit(data, 1).objective_state["clicked_bias"]
        for more in ({"subsample": 0.4, "eta": 0.9}, {})
    )
    np.testing.assert_array_equal(checked, plain)


@pytest.mark.parametrize("corner", [0.003, 0.02, 0.3, 0.7])
@pytest.mark.parametrize("change", [-0.1, 0.1])
def test_a_rise_is_found_from_slopes_wherever_the_minimum_lies(corner, change):
    """The loss falls by 1 up to the corner, and ends `change` above where it began."""

    def slope(share):
        return -1 / corner if share < corner else (1 + change) / (1 - corner)

    assert _loss_rises(slope) == (change > 0)


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "reg:gamma"},
        {"objective": "reg:gamma", "rate_drop": 0.3},
        {"objective": LimitedByLabels()},
        {"objective": "survival:cox", "eta": 1, "subsample": 0.3},
        {"objective": "reg:squaredlogerror", "eta": 1, "lambda": 0},
        {"objective": "reg:expectileerror", "expectile_alpha": [0.1, 0.4, 0.6, 0.9], "eta": 1},
    ],
    ids=str,
)
def test_workers_decide_alike(params):
    order = np.argsort(AMOUNTS)  # So that only some of them have rows that overshoot.
    features, label = X[order], AMOUNTS[order]

    def work(shard):
        data = shard_of(gb.Dataset(features, label), shard)
        return gb.Learner.create(params, nthread=1).fit(data, 6)

    alone = train(features, label, 6, params)
    for learner in on_shards(3, [0, 50, 210, 400], work):
        assert learner.to_bytes("json") == alone.to_bytes("json")


def limited(make_limits):
    class Limited(Gamma):
        def step_limits(self, targets):
            return make_limits()

    return gb.Learner.create(objective=Limited()).fit(gb.Dataset(X, AMOUNTS), 3).predict(X)


@pytest.mark.parametrize("form", [np.array, np.float32, lambda limit: [limit]])
def test_a_limit_may_be_any_form_of_a_number(form):
    found = limited(lambda: gb.StepLimits(form(2), form(16)))
    np.testing.assert_array_equal(found, limited(lambda: gb.StepLimits(2.0, 16.0)))


@pytest.mark.parametrize("limit", [-1, np.nan, [], [[1]], [1, 2]])
def test_an_unusable_limit_is_refused_by_the_objectives_name(limit):
    with pytest.raises(gb.PluginError, match=r"objective 'Limited'.*step limit"):
        limited(lambda: gb.StepLimits(limit))
