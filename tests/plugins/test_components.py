"""Components from outside, in training: their parameters, their instances and their faults."""

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost import extend
from support import assert_same_trees, table, train, trees_of

X, y = table(200)
DATA = gb.Dataset(X, y)


@attrs.frozen
class Shifted(gb.Objective):
    gamma: float = gb.parameter(0.0, "Added to the labels.", at_least=0)
    factor: float = 1.0
    default_metric = "rmse"

    def gradients(self, margin, targets):
        return margin - self.factor * targets.label - self.gamma, np.ones_like(margin)


@attrs.frozen
class Constant(gb.Metric):
    alpha: float = 0.0
    higher_is_better = True

    def evaluate(self, prediction, targets):
        return self.alpha


@attrs.frozen
class Stump(extend.TreeUpdater):
    value: float = 1.0
    feature: int = 0
    leaf: int | None = None

    def update(self, earlier, request):
        tree = extend.Tree(
            left=[1, extend.LEAF, extend.LEAF],
            right=[2, extend.LEAF, extend.LEAF],
            feature=[self.feature, 0, 0],
            value=[[0], [0], [self.value]],
            **dict.fromkeys(["threshold", "default_left", "gain", "cover"], np.ones(3)),
        )
        leaves = None if self.leaf is None else np.full(request.data.num_rows, self.leaf)
        return extend.FittedTree(tree, leaves)


@attrs.frozen
class Nudge(extend.LinearUpdater):
    size: float = 1.0

    def update(self, coefficients, request):
        return coefficients + np.float32(self.size)


@pytest.fixture(autouse=True)
def registered():
    entries = [
        (gb.registry.objectives, "shifted", Shifted),
        (gb.registry.metrics, "constant", Constant),
        (gb.registry.updaters, "stump", Stump),
    ]
    for registry, name, component in entries:
        registry.register(name)(component)
    yield
    for registry, name, _ in entries:
        registry.unregister(name)


def test_a_name_that_two_kinds_have_is_refused_with_both_spellings():
    with pytest.raises(gb.ParameterError, match=r"'objective_gamma'.*'booster_gamma' or 'min_"):
        gb.Learner.create(objective="shifted", gamma=3)
    with pytest.raises(gb.ParameterError, match="'gamma' is ambiguous"):
        gb.Learner.create(objective="shifted", objective_gamma=3).set_params(gamma=1)
    with pytest.raises(gb.ParameterError, match=r"'booster_alpha'.*'metric_alpha'"):
        gb.Learner.create(eval_metric="constant", alpha=3)


def test_qualified_names_reach_one_kind_and_are_saved():
    params = {"objective_gamma": 30, "booster_gamma": 2, "metric_alpha": 7, "reg_alpha": 1}
    learner = train(X, y, 1, {"objective": "shifted", "eval_metric": "constant", **params})
    loaded = gb.Learner.load(learner.to_bytes()).update(DATA)
    assert loaded.evaluate({"all": DATA}) == {"all": {"constant": 7}}
    assert_same_trees(loaded, train(X, y, 2, {"objective": Shifted(30), "gamma": 2, "alpha": 1}))
    with pytest.raises(gb.ParameterError, match=r"'objective_gamma' must be .* >= 0"):
        loaded.set_params(objective_gamma=-1)
    with pytest.warns(gb.GraftboostWarning, match="'objective_gamma' has no effect"):
        gb.Learner.create(objective_gamma=1)


def test_a_qualified_name_never_silently_hides_a_plain_one():
    learner = gb.Learner.create(objective="shifted", factor=2).set_params(objective_factor=3)
    assert learner.params == {"objective": "shifted", "objective_factor": 3}
    with pytest.raises(gb.ParameterError, match="no effect while 'objective_factor' is set"):
        learner.set_params(factor=4)


def test_updaters_can_be_instances():
    learner = train(X, y, 1, {"updater": [Stump(value=5), "prune"]})
    loaded = gb.Learner.load(learner.to_bytes()).update(DATA)
    assert [tree.value[2, 0] for tree in trees_of(loaded)] == [5, 5]
    linear = train(X, y, 2, {"booster": "gblinear", "updater": Nudge(0.25)})
    assert (linear.importance() == 0.5).all()
    with pytest.raises(gb.PluginError, match=r"Nudge.*updater=\.\.\."):
        gb.Learner.load(linear.to_bytes())
    with pytest.raises(gb.ParameterError, match="cannot use the updater 'Nudge'"):
        gb.Learner.create(updater=Nudge())


def test_refitting_accepts_nothing_that_would_be_ignored():
    booster = extend.GBTree(updater="stump", refit_leaves=True)
    with pytest.warns(gb.GraftboostWarning, match="'monotone_constraints' has no effect"):
        gb.Learner.create(booster=booster, monotone_constraints=[1])
    with pytest.warns(gb.GraftboostWarning, match="the objective is no formula"):
        gb.Learner.create(refit_leaves=True)


class Spoiling(extend.GBTree):
    def boost(self, model, step):
        step.margin[3] = np.nan
        return model


class Forgetful(extend.GBTree):
    def boost(self, model, step):
        super().boost(model, step)


class Lone(Shifted):
    def gradients(self, margin, targets):
        return margin

    def intercept(self, targets):
        return [0]


class Unlinked(Shifted):
    def inverse_link(self, margin):
        return margin * np.nan


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"updater": Stump(value=np.nan)}, "updater 'stump'.*values"),
        ({"updater": Stump(feature=99)}, "updater 'stump'.*feature out of range"),
        ({"updater": Stump(leaf=0)}, "updater 'stump'.*leaf_of_row"),
        ({"booster": "gblinear", "updater": Nudge(np.nan)}, "updater 'Nudge'.*not finite"),
        ({"booster": Spoiling()}, "booster 'Spoiling'.*row 3 has nan"),
        ({"booster": Forgetful()}, "booster 'Forgetful' must return a Forest"),
        ({"objective": Lone()}, "objective 'Lone'.*two arrays"),
        ({"objective": Unlinked()}, "objective 'Unlinked'.*inverse_link"),
        ({"eval_metric": Constant(np.nan)}, "metric 'Constant'.*NaN"),
        ({"eval_metric": Constant(np.ones(2))}, "metric 'Constant'.*one number"),
    ],
)
def test_a_fault_stops_training_with_the_plugins_name(params, message):
    with pytest.raises(gb.GraftboostError, match=message):
        gb.Learner.create(params).fit(DATA, 1, evals={"all": DATA})


def test_a_subclass_of_gbtree_is_not_swapped_for_dart():
    gb.registry.boosters.register("mine")(Forgetful)
    try:
        with pytest.warns(gb.GraftboostWarning, match="'rate_drop' has no effect"):
            assert "'mine'" in repr(gb.Learner.create(booster="mine", rate_drop=0.1))
    finally:
        gb.registry.boosters.unregister("mine")
