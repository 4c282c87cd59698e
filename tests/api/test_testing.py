"""Each public check fails on a component with that fault."""

import itertools
import re

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost import extend, testing

DATA = testing.example_data("real")
COUNTER = itertools.count()


@attrs.frozen
class Sound(gb.Objective):
    default_metric = "rmse"

    def gradients(self, margin, targets):
        return margin - targets.label, np.ones_like(margin)


def half_square(margin, targets):
    return (margin - targets.label) ** 2 / 2


def derivatives(function):
    return {"gradients": lambda self, m, t: function(m - t.label, np.ones_like(m), t)}


def failures(check, *arguments, **options):
    try:
        check(*arguments, **options)
    except AssertionError as error:
        return re.findall(r"^\[(.*?)\]", str(error), re.M)
    return []


def failures_of_objective(members, **options):
    gb.registry.objectives.register("tested")(type("Tested", (Sound,), members))
    try:
        options = {"loss": half_square, **options}
        return failures(testing.check_objective, {"objective": "tested"}, DATA, **options)
    finally:
        gb.registry.objectives.unregister("tested")


def weighted(gradient, hessian, targets):
    weight = 1 if targets.weight is None else targets.weight
    return gradient * weight, hessian * weight


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ({}, []),
        ({"predict": lambda self, margin: margin[:1]}, ["shapes"]),
        (derivatives(lambda g, h, _: (np.where(abs(g) > 20, np.nan, g), h)), ["shapes"]),
        (derivatives(lambda g, h, _: (1.02 * g, 1.02 * h)), ["gradient"]),
        (derivatives(lambda g, h, _: (g, 1.02 * h)), ["hessian"]),
        (derivatives(weighted), ["weights"]),
        ({"intercept": lambda self, targets: targets.label.mean()}, ["weights"]),
        ({"link": lambda self, value: 2 * value}, ["link"]),
        ({"intercept": lambda self, targets: [0]}, ["intercept"]),
        ({"inverse_link": lambda self, m: 4 - m, "link": lambda self, v: 4 - v}, ["learning"]),
    ],
)
def test_an_objective_fails_the_check_of_its_fault_alone(members, expected):
    assert failures_of_objective(members) == expected


def test_the_options():
    bounding = derivatives(lambda g, h, _: (g, 1.2 * h))
    assert failures_of_objective(bounding, bounding_hessian=True) == []
    assert failures_of_objective(bounding, skip=["hessian"]) == []
    too_low = derivatives(lambda g, h, _: (g, 0.9 * h))
    assert failures_of_objective(too_low, bounding_hessian=True) == ["hessian"]
    assert failures_of_objective({}, loss=None) == ["gradient"]
    with pytest.raises(gb.ParameterError, match="no check 'hesian'"):
        failures_of_objective({}, skip=["hesian"])


def test_an_objective_that_changes_as_it_is_stored_fails():
    class Forgetful(Sound):
        def __reduce__(self):
            return gb.registry.objectives.get("reg:absoluteerror"), ()

    assert failures(testing.check_training, {"objective": Sound()}, DATA) == []
    assert failures(testing.check_training, {"objective": Forgetful()}, DATA) == ["save and load"]


class Drifting(extend.GBTree):
    def boost(self, model, step):
        model = super().boost(model, step)
        step.margin[:] += 0.01
        return model


class Unexplained(extend.GBTree):
    def contributions(self, *arguments):
        return 2 * super().contributions(*arguments)


class Unseeded(extend.GBTree):
    def boost(self, model, step):
        context = attrs.evolve(step.context, seed=next(COUNTER))
        return super().boost(model, attrs.evolve(step, context=context))


class Remembering(extend.GBTree):
    def boost(self, model, step):
        step.workspace["rounds"] = step.workspace.get("rounds", 0) + 1
        context = attrs.evolve(step.context, seed=step.workspace["rounds"])
        return super().boost(model, attrs.evolve(step, context=context))


@pytest.mark.parametrize(
    ("booster", "expected"),
    [
        (Drifting, ["margins", "save and load"]),
        (Unexplained, ["margins"]),
        (Remembering, ["save and load"]),
        (Unseeded, ["save and load", "determinism"]),
    ],
)
def test_a_faulty_booster_fails(booster, expected):
    gb.registry.boosters.register("tested")(booster)
    try:
        params = {"booster": "tested", "subsample": 0.5}
        assert failures(testing.check_training, params, DATA) == expected
    finally:
        gb.registry.boosters.unregister("tested")


@pytest.mark.parametrize(
    "params",
    [
        {"tree_method": "exact"},
        {"tree_method": "approx"},
        {"updater": "hist,refresh,prune", "subsample": 0.5},
        {"linear_tree": True},
        {"booster": "dart", "rate_drop": 0.3},
        {"booster": "gblinear"},
        {"booster": "gblinear", "updater": "coord_descent"},
    ],
    ids=str,
)
def test_the_built_in_boosters_and_updaters_pass(params):
    testing.check_training(params, DATA)


@pytest.mark.parametrize(
    ("score", "higher_is_better", "expected"),
    [
        (lambda errors, targets: targets.mean(errors), False, []),
        (lambda errors, targets: targets.mean(errors), True, ["direction"]),
        (lambda errors, targets: errors.mean(), False, ["weights"]),
        (
            lambda errors, targets: targets.mean(errors) + errors[-1] / 9,
            False,
            ["weights", "row order"],
        ),
    ],
)
def test_a_metric_fails_the_check_of_its_fault(score, higher_is_better, expected):
    members = {
        "higher_is_better": higher_is_better,
        "evaluate": lambda self, prediction, targets: score(
            abs(prediction - targets.label), targets
        ),
    }
    metric = type("Tested", (gb.Metric,), members)()
    assert failures(testing.check_metric, {"eval_metric": metric}, DATA) == expected
