"""A booster whose model is no forest."""

import base64
import collections
import dataclasses
import json
import pickle

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost import testing
from graftboost.extend import Booster, NamedArrays, feature_values
from support import train, trees_of, xgboost
from support.files import X, in_xgboost, y

DATA = gb.Dataset(X, y)
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Step:
    feature: int
    values: np.ndarray


@attrs.frozen(eq=False)
class Signs:
    steps: tuple[Step, ...] = ()
    extra: object = None

    @property
    def num_rounds(self):
        return len(self.steps)

    def select(self, rounds):
        return attrs.evolve(self, steps=tuple(self.steps[index] for index in rounds))


def sides(data, feature):
    return (feature_values(data)[:, feature] > 0).astype(int)


class BySign(Booster):
    extra = None

    def start(self, num_features, num_outputs):
        return Signs(extra=self.extra)

    def boost(self, model, step):
        side = sides(step.data, feature := model.num_rounds % step.data.num_features)
        gradient, hessian = (np.bincount(side, it) for it in step.gradients(step.margin)[0].T)
        values = np.float32(-0.5 * gradient / hessian)[:, None]
        step.margin[:] += values[side]
        return attrs.evolve(model, steps=(*model.steps, Step(feature, values)))

    def add_margin(self, model, rounds, data, margin, context):
        for step in model.select(rounds).steps:
            margin += step.values[sides(data, step.feature)]


@pytest.fixture(autouse=True)
def registered():
    gb.registry.boosters.register("by-sign")(BySign)
    yield
    gb.registry.boosters.unregister("by-sign")


def fitted(rounds=6):
    return train(X, y, rounds, {"booster": "by-sign"})


def failures(**options):
    with pytest.raises(AssertionError) as caught:
        testing.check_model({"booster": "by-sign"}, DATA, **options)
    return [line[1:].split("]")[0] for line in str(caught.value).splitlines()]


@pytest.mark.parametrize(
    "copied",
    [
        lambda learner: gb.Learner.load(learner.to_bytes()),
        lambda learner: gb.Learner.load(learner.to_bytes("json")),
        lambda learner: gb.Learner.load(learner.view()),
        lambda learner: pickle.loads(pickle.dumps(learner)),
    ],
)
def test_a_copy_predicts_slices_and_trains_on_alike(copied):
    copy = copied(fitted())
    np.testing.assert_array_equal(copy[:2].predict(X), fitted(2).predict(X))
    np.testing.assert_array_equal(copy.fit(DATA, 3).predict(X), fitted(9).predict(X))


def test_all_that_a_model_may_hold_comes_back(monkeypatch):
    arrays = [np.arange(6, dtype=kind).reshape(2, 3).T for kind in ("i1", "u8", "f2", "c8", ">f8")]
    arrays += [
        np.array(["é", "b"]),
        np.array(["2020-01-01"], "M8[s]"),
        np.empty((0, 3)),
        np.array(1),
    ]
    plain = [None, True, 2**70, -np.inf, 0.1, "text", np.float32(0.1), {1: 2, "1": (3,)}, {4}]
    (tree,) = trees_of(train(X, y, 1))
    monkeypatch.setattr(BySign, "extra", (arrays, plain, Pair(1, [2]), tree))
    found = gb.Learner.load(fitted().to_bytes("json")).view().model.extra
    for array, expected in zip(found[0], arrays, strict=True):
        np.testing.assert_array_equal(array, expected)
        assert array.dtype.name == expected.dtype.name
    assert repr(found[1:3]) == repr((plain, Pair(1, [2])))
    np.testing.assert_equal(attrs.asdict(found[3]), attrs.asdict(tree))


@pytest.mark.parametrize("extra", [len, np.array([None]), collections.OrderedDict(a=1)])
def test_what_no_file_can_hold_is_refused_and_the_old_file_stays(extra, monkeypatch, tmp_path):
    fitted(2).save(path := tmp_path / "model.ubj")
    monkeypatch.setattr(BySign, "extra", extra)
    with pytest.raises(gb.ModelFileError, match=r"'by-sign'.*Signs cannot be saved.*'extra"):
        fitted().save(path)
    assert gb.Learner.load(path).num_rounds == 2


def test_the_parts_are_named_by_their_place():
    parts = NamedArrays.of(fitted(2).view().model)
    assert list(parts.arrays) == ["steps/0/values", "steps/1/values"]


@pytest.mark.parametrize(
    "outline",
    [
        ["class", "Signs", {"no such field": 1}],
        ["class", "Popen", {"args": "true"}],
        ["class", "Signs", {"steps": ["array", "absent"]}],
        ["class", "Signs", {"steps": 5}],
        ["tuple", []],
        {"steps": 1},
    ],
)
def test_parts_that_make_no_such_model_are_refused(outline):
    view = attrs.evolve(fitted().view(), model=NamedArrays(outline, {}))
    with pytest.raises(gb.ModelFileError, match="booster 'by-sign' cannot load"):
        gb.Learner.load(view)


def test_any_changed_byte_of_the_model_is_noticed():
    document = json.loads(fitted(2).to_bytes("json"))
    section = document["learner"]["gradient_booster"]["model"]
    content = base64.b64decode(section["named_arrays"])
    for at in range(len(content)):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
            section["named_arrays"] = base64.b64encode(damaged).decode()
            with pytest.raises(gb.ModelFileError, match="damaged"):
                gb.Learner.load(json.dumps(document).encode())


def test_another_booster_and_xgboost_refuse_it():
    content = fitted().to_bytes()
    with pytest.raises(gb.ModelFileError, match="booster 'gbtree' cannot load"):
        gb.Learner.load(content, booster="gbtree")
    with pytest.raises(xgboost().core.XGBoostError, match="needs graftboost"):
        in_xgboost(content)


def test_the_check_passes_a_sound_model():
    testing.check_model({"booster": "by-sign"}, DATA)


def test_the_check_finds_what_cannot_be_saved(monkeypatch):
    monkeypatch.setattr(BySign, "extra", np.array([None]))
    assert failures() == ["named arrays", "save and load"]


def test_the_check_finds_a_wrong_slice(monkeypatch):
    select = Signs.select
    monkeypatch.setattr(
        BySign, "select", lambda self, model, rounds: select(model, range(1, rounds.stop + 1))
    )
    assert failures() == ["slicing"]


def test_the_check_finds_a_round_that_edits_the_earlier_model(monkeypatch):
    boost = BySign.boost

    def shrinking(self, model, step):
        for earlier in model.steps:
            step.margin[:] -= earlier.values[sides(step.data, earlier.feature)] / 2
            earlier.values[:] /= 2
        return boost(self, model, step)

    monkeypatch.setattr(BySign, "boost", shrinking)
    assert "immutability" in failures()


def test_the_check_finds_rounds_that_are_miscounted(monkeypatch):
    monkeypatch.setattr(Signs, "num_rounds", property(lambda model: len(model.steps) + 1))
    assert "rounds" in failures()
