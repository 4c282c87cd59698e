"""Each check of updaters and split rules fails on its fault, and passes sound plugins."""

import itertools
import re

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost import testing
from graftboost.extend import ColumnSample, FittedTree, SplitRule, TreeUpdater

DATA = testing.example_data("real", 200)
DRAWS = itertools.cycle(np.linspace(0.5, 1, 97))
Hist = gb.registry.updaters.get("hist")


def failures(check, params, data=DATA):
    try:
        check(params, data)
    except AssertionError as error:
        return re.findall(r"^\[(.*?)\]", str(error), re.M)
    return []


def grower(after=lambda fitted, request: fitted, **changes):
    class Changed(Hist):
        def update(self, earlier, request):
            return after(super().update(earlier, attrs.evolve(request, **changes)), request)

    return Changed()


def with_tree(**changes):
    def after(fitted, request):
        new = {name: change(getattr(fitted.tree, name)) for name, change in changes.items()}
        return FittedTree(attrs.evolve(fitted.tree, **new), fitted.leaf_of_row)

    return after


def overwriting(fitted, request):
    request.gradients[..., 0] = 0
    return fitted


@pytest.mark.parametrize(
    ("updater", "expected"),
    [
        (grower(sampled=None), ["row sample"]),
        (grower(columns=ColumnSample()), ["column sample"]),
        (grower(parallel_trees=1), ["parallel trees"]),
        (grower(overwriting), ["gradients"]),
        (grower(with_tree(cover=np.ones_like)), ["covers"]),
        (grower(with_tree(value=np.negative)), ["learning"]),
        (grower(with_tree(default_left=np.logical_not)), ["margins", "save and load"]),
        (
            grower(with_tree(value=lambda it: it * next(DRAWS))),
            ["save and load", "determinism", "row sample"],
        ),
    ],
)
def test_a_faulty_updater_fails_the_check_of_its_fault(updater, expected):
    assert failures(testing.check_training, {"updater": updater}) == expected


class Clip(TreeUpdater):
    """No attrs class, so a file cannot hold its instance."""

    grows = False

    def __init__(self, limit=0.1):
        self.limit = limit

    def update(self, earlier, request):
        value = earlier.tree.value.clip(-self.limit, self.limit)
        return FittedTree(attrs.evolve(earlier.tree, value=value), earlier.leaf_of_row)


@pytest.mark.parametrize(
    "params",
    [
        {"updater": grower()},
        {"updater": grower(lambda fitted, request: FittedTree(fitted.tree)), "subsample": 0.5},
        {"updater": grower(), "linear_tree": True},
        {"updater": type("Approx", (gb.registry.updaters.get("approx"),), {})},
        {"updater": ["hist", Clip()]},
        {"updater": ["exact", "prune", Clip(0.2)], "num_parallel_tree": 2},
        {"updater": ["refresh", Clip()], "process_type": "update"},
    ],
)
def test_a_sound_updater_passes(params):
    registry, is_class = gb.registry.updaters, isinstance(params["updater"], type)
    registry.register("tested")(params["updater"] if is_class else Clip)
    try:
        testing.check_training(params | ({"updater": "tested"} if is_class else {}), DATA)
    finally:
        registry.unregister("tested")


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_a_sound_updater_passes_with_classes_and_weights(strategy):
    data = DATA.with_fields(label=np.digitize(DATA.label, [1, 3]), weight=np.arange(200) % 3)
    params = {"objective": "multi:softprob", "multi_strategy": strategy, "updater": grower()}
    testing.check_training(params, data)


def test_a_metric_may_stand_still_while_another_improves():
    params = {"objective": "binary:logistic", "eta": 0.001, "eval_metric": ["error", "logloss"]}
    data = testing.example_data("binary", 200)
    assert failures(testing.check_training, params, data) == []
    assert failures(testing.check_training, {**params, "eta": 0}, data) == ["learning"]


class Counting(SplitRule):
    sums = ("count",)

    def row_sums(self, row):
        return (1.0,)


@attrs.frozen
class Wrapping(SplitRule):
    """Compiled integers wrap around, and Python's do not."""

    base: int = 1

    def is_candidate(self, place, feature):
        return self.base * 2**32 * 2**32 > 0


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (SplitRule(), []),
        (Counting(), ["weights"]),
        (Wrapping(), ["compiled", "splits"]),
        (Wrapping(0), ["splits"]),
    ],
)
def test_a_split_rule_fails_the_check_of_its_fault(rule, expected):
    found = failures(testing.check_split_rule, {"split_rule": rule, "max_depth": 2})
    assert [name for name in found if name != "learning"] == expected
