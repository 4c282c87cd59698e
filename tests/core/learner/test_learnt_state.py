"""Each component's learnt state stays with the round that left it."""

import copy
import pickle

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost import extend
from graftboost.core.model.states import StateHistory
from support import assert_same_trees, table

X, Y = table(300)
TRAIN, VALID = gb.Dataset(X[:200], Y[:200]), gb.Dataset(X[200:], Y[200:])


def counted(state):
    state["count"] = state.get("count", 0) + 1
    return int(state["count"])


@attrs.frozen(kw_only=True)
class Counting(extend.GBTree):
    def boost(self, model, step):
        if counted(step.state) % 2:
            step.state["odd"] = np.arange(step.state["count"])  # It comes, goes and changes shape.
        else:
            del step.state["odd"]
        return super().boost(model, step)


@attrs.frozen
class Rows(extend.RowSampler):
    def sample(self, request):
        return request.draw(0.5 + 0.5 / counted(request.state))


@attrs.frozen
class Columns(extend.ColumnSampler):
    def sample(self, request):
        return extend.ColumnSample(features=np.arange(6) != counted(request.state) % 6)


@attrs.frozen(kw_only=True)
class Grower(gb.registry.updaters.get("hist")):
    def update(self, earlier, request):
        scale = np.float32([1 + 1 / counted(request.state), 1])
        return super().update(earlier, attrs.evolve(request, gradients=request.gradients * scale))


KINDS = {
    "booster": (gb.registry.boosters, Counting),
    "row_sampler": (gb.registry.samplers, Rows),
    "column_sampler": (gb.registry.samplers, Columns),
    "updater": (gb.registry.updaters, Grower),
}
PARAMS = {role: f"counting-{role}" for role in KINDS}


@pytest.fixture(autouse=True)
def registered():
    for role, (registry, kind) in KINDS.items():
        registry.register(PARAMS[role])(kind)
    yield
    for role, (registry, _) in KINDS.items():
        registry.unregister(PARAMS[role])


def trained(rounds, **options):
    return gb.Learner.create(PARAMS).fit(TRAIN, rounds, **options)


def assert_state_is_after(learner, rounds):
    roles = ("booster", "row_sampler", "column_sampler", "updater 0")
    expected = {role: {"count": rounds} for role in roles}
    if rounds % 2:
        expected["booster"]["odd"] = np.arange(rounds)
    np.testing.assert_equal(learner.states, expected)


COPIES = {
    "json": lambda learner: gb.Learner.load(learner.to_bytes("json")),
    "ubjson": lambda learner: gb.Learner.load(learner.to_bytes()),
    "view": lambda learner: gb.Learner.load(learner.view()),
    "pickle": lambda learner: pickle.loads(pickle.dumps(learner)),
    "copy": copy.deepcopy,
}


@pytest.mark.parametrize("way", COPIES)
@pytest.mark.parametrize("kept", [2, 3, 5])
def test_a_copy_has_the_state_of_every_round_and_resumes_from_it(way, kept):
    loaded = COPIES[way](trained(5))
    assert_state_is_after(loaded, 5)
    part = loaded[:kept]
    assert_state_is_after(part, kept)
    assert_same_trees(part.fit(TRAIN, 8 - kept), trained(8))
    assert_state_is_after(part, 8)


def test_a_slice_has_the_state_that_its_last_round_left():
    learner = trained(7)
    assert_state_is_after(learner[2:5], 5)
    assert_state_is_after(learner[1::2], 6)
    assert_state_is_after(learner[1::2][:2], 4)


def test_early_stopping_keeps_the_state_of_the_best_round():
    learner = trained(100, evals={"valid": VALID}, early_stopping_rounds=4)
    best = int(np.argmin(learner.history["valid"]["rmse"])) + 1
    assert len(learner.history["valid"]["rmse"]) == best + 4
    assert_state_is_after(learner, best)


def test_a_checkpoint_from_after_the_best_round_still_stops_with_its_state(tmp_path):
    options = {"evals": {"valid": VALID}, "early_stopping_rounds": 4}
    checkpoint = gb.Checkpoint(tmp_path / "{rounds}.ubj", period=1)
    straight = trained(100, callbacks=[checkpoint], **options)
    resumed = gb.Learner.load(tmp_path / f"{straight.num_rounds + 2}.ubj")
    assert_state_is_after(resumed, straight.num_rounds + 2)
    assert_same_trees(resumed.fit(TRAIN, 100, **options), straight)
    assert_state_is_after(resumed, straight.num_rounds)


def test_a_round_that_fails_teaches_nothing(monkeypatch):
    learner = trained(3)
    monkeypatch.setattr(Grower, "update", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        learner.update(TRAIN)
    assert_state_is_after(learner, 3)


def test_a_round_that_is_taken_again_teaches_once():
    calls = []

    @attrs.frozen
    class Watched(Rows):
        def sample(self, request):
            calls.append(counted(request.state))

    data = gb.Dataset(X, np.where(np.arange(300) == 0, 1e6, 1.0))
    params = {"objective": "reg:gamma", "base_score": 1e9, "eta": 1, "reg_lambda": 0}
    learner = gb.Learner.create(params, row_sampler=Watched()).fit(data, 3)
    assert len(calls) > 3
    assert learner.states["row_sampler"]["count"] == 3


def test_another_component_does_not_inherit_a_state():
    learner = trained(3)
    loaded = gb.Learner.load(learner.to_bytes(), sampling_method="uniform")
    for changed in (loaded, learner.set_params(row_sampler="uniform", eta=0.1)):
        assert changed.states.keys() == {"booster", "column_sampler", "updater 0"}


@pytest.mark.parametrize("value", ["text", None, np.nan, [[1], [1, 2]]])
def test_a_state_that_cannot_be_saved_is_refused_by_name(value):
    @attrs.frozen
    class Careless(extend.RowSampler):
        def sample(self, request):
            request.state["note"] = value

    with pytest.raises(gb.PluginError, match=r"row sampler 'Careless'.*'note'"):
        gb.Learner.create(row_sampler=Careless()).fit(TRAIN, 1)


def test_a_long_history_is_pickled():
    history = StateHistory()
    for count in range(1, 3000):
        history = history.with_round(count, {"booster": {"count": count}})
    assert pickle.loads(pickle.dumps(history)).after(1234).latest["booster"]["count"] == 1234
