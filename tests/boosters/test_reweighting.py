"""`Forest.reweighted`, and a booster that reweights all its trees in every round."""

import pickle

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost import extend, testing

DATA = testing.example_data(rows=200)


@attrs.frozen(kw_only=True)
class Langevin(extend.GBTree):
    """Shrinks the model before each round, and adds noise to the gradients."""

    kept: float = 0.9
    keeps_exact_margins = False

    def boost(self, model, step):
        def noisy(margin):
            pairs = step.gradients(margin)
            random = np.random.default_rng([step.context.seed, model.num_rounds])
            pairs[..., 0] += random.normal(0, 0.1, pairs.shape[:2])
            return pairs

        def add(total, added, _):
            return self.kept * total + added

        start, place = step.starting_margin(), (step.data, step.workspace, step.context)
        step.margin[:] = start + self.kept * self.fold_rounds(add, 0, model, *place)
        grown = super().boost(model, attrs.evolve(step, gradients=noisy))
        step.margin[:] = start + self.fold_rounds(add, 0, grown, *place)
        return self.select(grown, range(grown.num_rounds))

    def select(self, model, rounds):
        return model.select(rounds).reweighted(self.kept ** np.arange(len(rounds))[::-1])


def forest():
    return gb.Learner.create(num_parallel_tree=2).fit(DATA, 3).snapshot().model


def weights(rounds):
    return [[member.weight for member in members] for members in rounds]


def test_a_booster_that_shrinks_its_model_passes_the_checks():
    testing.check_booster({"booster": Langevin()}, DATA)


def test_reweighted_rounds_act_as_a_tuple():
    plain = forest()
    rounds, expected = plain.reweighted([3, 4, 5]).rounds, [[3, 3], [4, 4], [5, 5]]
    assert weights(rounds) == weights(pickle.loads(pickle.dumps(rounds))) == expected
    assert rounds[-1] is rounds[2]
    assert rounds[:] == rounds == tuple(rounds)
    assert weights(rounds + plain.rounds[:1]) == [*expected, [1, 1]]
    assert weights(plain.rounds[:1] + rounds) == [[1, 1], *expected]
    assert weights(plain.rounds) == [[1, 1]] * 3


def test_a_model_of_named_arrays_may_hold_a_reweighted_forest():
    plain = forest()
    assert (
        extend.NamedArrays.of(plain.reweighted(1)).outline == extend.NamedArrays.of(plain).outline
    )


@pytest.mark.parametrize("unusable", [[1, 2], np.nan])
def test_unusable_weights_are_refused(unusable):
    with pytest.raises(gb.PluginError, match="3 rounds needs one finite weight"):
        forest().reweighted(unusable)


def test_a_round_of_a_random_forest_makes_no_more_members_than_earlier_ones(monkeypatch):
    made, make = [], extend.Member.__init__
    monkeypatch.setattr(extend.Member, "__init__", lambda *given: made.append(make(*given)))
    learner, evals, counts = gb.Learner.create(booster="rf"), {"new": DATA.with_fields()}, []
    for _ in range(4):
        learner.fit(DATA, 20, evals=evals)
        counts.append(len(made))
    assert 0 < counts[3] - counts[2] <= counts[1] - counts[0]
