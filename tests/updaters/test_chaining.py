"""What a plugin's updater has decided holds for the updaters that run after it."""

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost import formula
from graftboost.extend import LEAF, FittedTree, Tree, TreeUpdater
from support import table, train

Hist = gb.registry.updaters.get("hist")
X, Y = table(600, 3, missing=0)
KEPT = np.arange(600) % 4 == 0


@attrs.frozen
class Absolute(formula.FormulaObjective):
    def loss(self, margin, label):
        return formula.Abs(margin - label)


def hist_with(before=lambda request: request, after=lambda fitted: fitted):
    class Changed(Hist):
        def update(self, earlier, request):
            return after(super().update(earlier, before(request)))

    return Changed()


def masked(request):
    return attrs.evolve(request, sampled=KEPT)


def reweighted(request):
    return attrs.evolve(request, gradients=request.gradients * KEPT[:, None])


@pytest.mark.parametrize("before", [masked, reweighted])
@pytest.mark.parametrize(
    ("later", "params"),
    [
        ([], {"objective": Absolute()}),
        (["prune"], {"objective": Absolute()}),
        (["refresh"], {}),
        ([], {"linear_tree": True}),
    ],
)
def test_later_updaters_keep_to_the_rows_that_the_grower_used(before, later, params):
    params = {"updater": [hist_with(before), *later], "base_score": 0, **params}
    learner = train(X, Y + np.where(KEPT, 0, 10), 20, params)
    assert abs(np.median(learner.predict(X) - Y)) < 0.3


def stump(value, **options):
    @attrs.frozen
    class Stump(TreeUpdater):
        def update(self, earlier, request):
            gradient, hessian = request.gradients[0].sum(axis=0)
            node = {name: [0] for name in ("feature", "threshold", "default_left", "gain")}
            values = [[value(-gradient / hessian)]]
            tree = Tree(left=[LEAF], right=[LEAF], cover=[hessian], value=values, **node)
            return FittedTree(tree, **options)

    return Stump()


def scaled(fitted):
    return attrs.evolve(fitted, tree=attrs.evolve(fitted.tree, value=fitted.tree.value / 30))


@pytest.mark.parametrize("updater", [stump(lambda step: 0.01 * step), hist_with(after=scaled)])
def test_refitting_keeps_the_updaters_rate(updater):
    params = {"updater": updater, "objective": Absolute(), "base_score": 0}
    prediction = train(X, np.full(600, 10.0), 1, params).predict(X)
    np.testing.assert_allclose(prediction, 0.01 * 10, rtol=0.1)


@pytest.mark.parametrize(
    ("updater", "expected"),
    [(stump(lambda step: -0.25), -0.25), (stump(lambda step: 0.25, keeps_values=True), 0.25)],
)
def test_refitting_leaves_values_of_the_updaters_own(updater, expected):
    params = {"updater": updater, "objective": Absolute(), "base_score": 0}
    assert train(X, np.full(600, 10.0), 1, params).predict(X[:1]) == expected


@pytest.mark.parametrize("params", [{}, {"objective": Absolute()}, {"linear_tree": True}])
def test_a_subclass_that_changes_nothing_gives_the_built_in_model(params):
    for updater in (hist_with(), type("Plain", (Hist,), {})()):
        found = train(X, Y, 3, {"updater": updater, **params}).predict(X)
        np.testing.assert_array_equal(found, train(X, Y, 3, params).predict(X))


def test_a_request_tells_the_round_and_the_output():
    seen = []
    updater = hist_with(lambda request: seen.append((request.round, request.output)) or request)
    train(X, np.c_[Y, Y], 2, {"updater": updater})
    assert seen == [(0, 0), (0, 1), (1, 0), (1, 1)]


@pytest.mark.parametrize(
    "updater",
    [
        hist_with(lambda request: attrs.evolve(request, sampled=KEPT[:9])),
        hist_with(lambda request: attrs.evolve(request, sampled=np.arange(600))),
        hist_with(lambda request: attrs.evolve(request, gradients=request.gradients[:, :9])),
        hist_with(after=lambda fitted: fitted.tree),
        hist_with(after=lambda fitted: attrs.evolve(fitted, leaf_of_row=np.zeros(600, int))),
        hist_with(after=lambda fitted: attrs.evolve(fitted, leaf_of_row=np.full(600, -1))),
    ],
)
def test_a_faulty_request_or_result_is_refused_by_name(updater):
    with pytest.raises(gb.PluginError, match="updater 'Changed'"):
        train(X, Y, 1, {"updater": updater})
