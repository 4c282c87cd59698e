import itertools

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost import extend, testing

DATA = testing.example_data(rows=200)


@pytest.mark.parametrize("params", [{}, {"rate_drop": 0.3}, {"booster": "linear"}])
def test_built_in_boosters_pass_the_checks(params):
    testing.check_booster(params, DATA)


@attrs.frozen
class Constant(extend.Booster):
    """A sound booster whose model is a sum of constants."""

    @attrs.define
    class Model:
        steps: list

        @property
        def num_rounds(self):
            return len(self.steps)

        def select(self, rounds):
            return type(self)([self.steps[index] for index in rounds])

    def start(self, num_features, num_outputs):
        return self.Model([])

    def boost(self, model, step):
        move = -self.mean(step.gradients(step.margin)[0, :, 0], step) / 4
        step.margin[:] += move
        return self.Model([*model.steps, move])

    def mean(self, gradient, step):
        return float(gradient.mean())

    def add_margin(self, model, rounds, data, margin, context):
        for index in rounds:
            margin += model.steps[index]


class Editing(Constant):
    def boost(self, model, step):
        model.steps = super().boost(model, step).steps
        return model


class Stale(Constant):
    def catch_up(self, earlier, model, data, margin, context):
        return True


class IgnoringRounds(Constant):
    def add_margin(self, model, rounds, data, margin, context):
        super().add_margin(model, range(model.num_rounds), data, margin, context)


class Remembering(Constant):
    def mean(self, gradient, step):
        return float(gradient.mean()) / next(step.workspace.setdefault("count", itertools.count(1)))


class Boasting(Constant):
    @gb.shardwise
    def boost(self, model, step):
        return super().boost(model, step)


class Forgetful(Constant):
    def mean(self, gradient, step):
        step.state["count"] = next(step.workspace.setdefault("count", itertools.count()))
        return float(gradient.mean())


FAULTY = {
    "immutability": Editing,
    "evaluation": Stale,
    "slices": IgnoringRounds,
    "workspace": Remembering,
    "shards": Boasting,
    "learnt state": Forgetful,
}


def test_a_booster_with_a_model_of_its_own_passes_the_checks():
    testing.check_booster({"booster": Constant(), "base_score": 0}, DATA)


@pytest.mark.parametrize("check", FAULTY)
def test_the_checks_find_a_faulty_booster(check):
    with pytest.raises(AssertionError, match=rf"(?m)^\[{check}\] (?!\w+Error)"):
        testing.check_booster({"booster": FAULTY[check](), "base_score": 0}, DATA)


@pytest.mark.parametrize(
    ("boost", "message"),
    [
        (lambda model, step: None, "must return a Model"),
        (lambda model, step: step.margin.fill(np.nan) or model, "finite"),
    ],
)
def test_a_faulty_round_is_refused_by_name_and_loses_nothing(boost, message):
    class Mine(Constant):
        def boost(self, model, step):
            return boost(model, step) if model.num_rounds == 2 else super().boost(model, step)

    learner = gb.Learner.create(booster=Mine(), base_score=0)
    with pytest.raises(gb.GraftboostError, match=f"booster 'Mine'.*{message}"):
        learner.fit(DATA, 5)
    expected = gb.Learner.create(booster=Constant(), base_score=0).fit(DATA, 2)
    np.testing.assert_array_equal(learner.predict(DATA), expected.predict(DATA))


def test_dropout_leaves_the_margin_of_the_weights_that_it_was_given():
    @attrs.frozen
    class HalvingTheLast(extend.DropoutBooster):
        def updater_names(self):
            return ("hist",)

        def boost(self, model, step):
            dropped = {(model.num_rounds - 1, 0): 0.5} if model.rounds else {}
            return self.boost_without(model, step, dropped, lambda: self.fit_trees(model, step))

    learner = gb.Learner.create(booster=HalvingTheLast()).fit(DATA, 3)
    assert [it.weight for (it,) in learner.snapshot().model.rounds] == [0.5, 0.5, 1]
    testing.check_booster({"booster": HalvingTheLast()}, DATA, skip="save and load")


def test_a_booster_that_only_holds_a_gbtree_gets_its_samplers():
    @attrs.frozen
    class Holding(extend.Booster):
        trees: extend.GBTree = attrs.Factory(extend.GBTree)

        def updater_names(self):
            return self.trees.updater_names()

        def start(self, *shape):
            return self.trees.start(*shape)

        def boost(self, model, step):
            return self.trees.boost(model, step)

        def add_margin(self, *arguments):
            self.trees.add_margin(*arguments)

    own, built_in = (
        gb.Learner.create(booster=it, subsample=0.5, colsample_bytree=0.5).fit(DATA, 3)
        for it in (Holding(), "gbtree")
    )
    np.testing.assert_array_equal(own.predict(DATA), built_in.predict(DATA))
