"""Formats that are plugins, and the view of a model that they get."""

import itertools
import json
import re
import zlib

import attrs
import numpy as np
import pytest

import graftboost as gb
from graftboost import testing
from graftboost.core.model.traits import TRAITS
from graftboost.extend import LEAF, Forest, Levels, Member, ModelView, Schema, Tree
from support import train
from support.files import KINDS, X, assert_same_model, fitted, y

UBJ = gb.registry.formats.get("ubj")()
COUNTER = itertools.count()


class Zipped(gb.ModelFormat):
    suffixes = (".zipped",)

    def recognises(self, content):
        return content.startswith(b"ZIPPED")

    def read(self, content):
        return UBJ.read(zlib.decompress(content[6:]))

    def write(self, model):
        return b"ZIPPED" + zlib.compress(UBJ.write(model))


@pytest.fixture
def register():
    names = []

    def add(name="mine", base=Zipped, **members):
        gb.registry.formats.register(name)(type("Mine", (base,), members))
        names.append(name)

    yield add
    for name in names:
        gb.registry.formats.unregister(name)


@pytest.fixture(scope="module")
def learner():
    return train(X, y, 2)


def fail(*arguments):
    raise KeyError("oops")


@pytest.mark.parametrize("kind", KINDS)
def test_a_view_holds_the_whole_model(kind):
    learner, _ = fitted(kind, 2)
    loaded = gb.Learner.load(learner.view())
    assert_same_model(loaded, learner)
    assert loaded.params == learner.params


def test_a_view_is_read_only_and_outlasts_training():
    learner = train(X, y, 2)
    view, expected = learner.view(), learner.predict(X)
    tree = view.model.rounds[0][0].tree
    assert not any(array.flags.writeable for array in (view.intercept, tree.left, tree.value))
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        view.intercept = 0
    view.attributes["mine"] = "1"
    assert not learner.fit(gb.Dataset(X, y), 2).attributes
    np.testing.assert_array_equal(gb.Learner.load(view).predict(X), expected)


@pytest.mark.parametrize(
    ("inverse_link", "name"),
    [
        (lambda margin: (1 + np.tanh(margin / 2)) / 2, "sigmoid"),
        (np.exp, "exp"),
        (lambda margin: margin.clip(0), None),
        (lambda margin: margin.clip(-1e6, 1e6), None),
    ],
)
def test_a_plugins_link_is_named_by_what_it_computes(learner, inverse_link, name):
    view = attrs.evolve(learner.view(), predicts_margins=False, inverse_link=inverse_link)
    assert view.link == name


def test_every_trait_is_documented():
    text = " ".join(ModelView.traits.__doc__.split())
    assert [trait for trait in TRAITS if f"`{trait}`" not in text] == []


@pytest.mark.parametrize("suffix", [".json", ".JSON", "json", ".ubj", "n", ""])
@pytest.mark.parametrize("name", ["a-first", "z-last"])
def test_a_plugin_does_not_take_over_a_built_in_suffix(register, learner, tmp_path, name, suffix):
    register(name, suffixes=(suffix,))
    for file_name, format in {"m.json": "json", "m.ubj": "ubj", "m.model": "ubj"}.items():
        learner.save(tmp_path / file_name)
        assert (tmp_path / file_name).read_bytes() == learner.to_bytes(format)


@pytest.mark.parametrize("members", [{"recognises": fail}, {"__init__": fail}, {"read": fail}])
def test_a_greedy_or_broken_plugin_leaves_our_files_alone(register, learner, tmp_path, members):
    register("a-first", **{"recognises": lambda self, content: True, **members})
    learner.save(tmp_path / "m.json")
    assert_same_model(gb.Learner.load(tmp_path / "m.json"), learner)


def test_a_plugin_may_have_a_longer_suffix_and_json_of_its_own(register, learner, tmp_path):
    register(
        suffixes=(".mine.json",),
        write=lambda self, model: json.dumps({"mine": UBJ.write(model).hex()}).encode(),
        recognises=lambda self, content: content.startswith(b'{"mine"'),
        read=lambda self, content: UBJ.read(bytes.fromhex(json.loads(content)["mine"])),
    )
    learner.save(path := tmp_path / "m.mine.json")
    assert list(json.loads(path.read_bytes())) == ["mine"]
    assert_same_model(gb.Learner.load(path), learner)


def test_rival_plugins_are_named(register, learner, tmp_path):
    register("one")
    register("other")
    with pytest.raises(gb.PluginError, match=r"'one'.*'other'.*format="):
        learner.save(tmp_path / "m.zipped")
    with pytest.raises(gb.PluginError, match=r"'one'.*'other'.*all read"):
        gb.Learner.load(learner.to_bytes("one"))


@pytest.mark.parametrize("name", ["m.pmml", "m.cbm", "m.TXT", "m.pkl", "m.joblib", "m.json.gz"])
def test_the_suffix_of_another_format_never_gets_ubjson_unasked(learner, tmp_path, name):
    with pytest.raises(gb.ParameterError, match="which no format here writes"):
        learner.save(tmp_path / name)
    with pytest.raises(gb.ParameterError, match="which no format here writes"):
        train(X, y, 0).fit(gb.Dataset(X, y), 1, callbacks=[gb.Checkpoint(tmp_path / name)])
    assert not list(tmp_path.iterdir())
    learner.save(tmp_path / name, format="ubj")
    assert_same_model(gb.Learner.load(tmp_path / name), learner)


@pytest.mark.parametrize(
    ("members", "error", "words"),
    [
        ({"write": fail}, gb.PluginError, "KeyError"),
        ({"write": lambda self, model: "text"}, gb.PluginError, "bytes; got str"),
        ({"write": lambda self, model: {}}, gb.PluginError, "bytes; got dict"),
        ({"supports": ("vector leaves",)}, gb.ModelFileError, "with: categories"),
    ],
)
def test_a_failure_to_write_names_the_plugin(register, tmp_path, members, error, words):
    register(**members)
    (path := tmp_path / "m.zipped").write_bytes(b"earlier")
    with pytest.raises(error, match=f"format 'mine' from .*{words}"):
        fitted("codes", 1)[0].save(path)
    assert path.read_bytes() == b"earlier"


def stump(first_output=0, weight=1.0, schema=None, intercept=0, **changes):
    nodes = {"left": [1, LEAF, LEAF], "right": [2, LEAF, LEAF], "value": [[0], [-1], [1]]}
    nodes |= dict.fromkeys(["feature", "threshold", "default_left", "gain", "cover"], (0, 0, 0))
    forest = Forest(1, 1, ((Member(Tree(**nodes | changes), first_output, weight),),))
    return ModelView(model=forest, intercept=intercept, schema=schema or Schema(num_features=1))


def test_a_reader_builds_a_model_from_three_fields(register):
    register(read=lambda self, content: stump(weight=2, intercept=10))
    assert gb.Learner.load(b"ZIPPED").predict([[-1], [1], [np.nan]]).tolist() == [8, 12, 12]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"left": [3, LEAF, LEAF]}, "child out of range"),
        ({"left": [0, LEAF, LEAF]}, "not after its parent"),
        ({"left": [2, LEAF, LEAF]}, "reached twice"),
        ({"right": [2, 2, LEAF]}, "leaf with a child"),
        ({"feature": [1, 0, 0]}, "feature out of range"),
        ({"feature": [-1, 0, 0]}, "feature out of range"),
        ({"threshold": [np.nan, 0, 0]}, "threshold of NaN"),
        ({"gain": [0]}, "one entry for each"),
        ({"category_words": [1], "category_starts": [0, 1, 1, 1]}, "no Levels"),
        ({"first_output": 1}, "outputs"),
        ({"weight": np.inf}, "not finite"),
        ({"intercept": np.nan}, "intercept"),
        ({"schema": Schema(num_features=2)}, "2 columns"),
        ({"schema": Schema(num_features=1, levels={0: Levels(3, ("a",))})}, "names do not fit"),
    ],
)
def test_what_a_plugin_reads_from_a_damaged_file_is_checked(register, changes, words):
    register(read=lambda self, content: stump(**changes))
    with pytest.raises(gb.ModelFileError, match=f"format 'mine' from .*{words}"):
        gb.Learner.load(b"ZIPPED")


def test_a_failure_to_read_names_the_plugin(register, learner):
    register()
    with pytest.raises(gb.ModelFileError, match=r"format 'mine' from .*truncated"):
        gb.Learner.load(learner.to_bytes("mine")[:-9])
    register("other", read=lambda self, content: None, recognises=lambda self, content: True)
    with pytest.raises(gb.PluginError, match=r"format 'other' from .*must read a ModelView"):
        gb.Learner.load(b"other")


def lenient(self, content):
    return Zipped.read(self, content) if content.endswith(b"END") else stump_of_four()


def stump_of_four():
    view = stump()
    model = attrs.evolve(view.model, num_features=4)
    return attrs.evolve(view, model=model, schema=Schema(num_features=4))


def writing(before=lambda model: model, after=lambda: b""):
    return lambda self, model: Zipped.write(self, before(model)) + after()


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ({}, []),
        ({"write": writing(after=lambda: b"%d" % next(COUNTER))}, ["writing"]),
        ({"suffixes": (".json",)}, ["suffixes"]),
        ({"write": writing(lambda it: attrs.evolve(it, intercept=0))}, ["predictions"]),
        ({"write": writing(lambda it: attrs.evolve(it, missing=np.nan))}, ["traits"]),
        ({"supports": ("cats",)}, ["traits"]),
        ({"recognises": lambda self, content: True}, ["recognition"]),
        ({"recognises": lambda self, content: False}, ["recognition"]),
        ({"read": lenient, "write": writing(after=lambda: b"END")}, ["damage"]),
        ({"read": gb.ModelFormat.read}, ["predictions"]),
    ],
)
def test_a_format_fails_the_check_of_its_fault(register, members, expected):
    register(**members)
    skip = [] if expected in ([], ["traits"]) else ["traits"]
    try:
        testing.check_format("mine", {}, testing.example_data(), skip=skip)
        found = []
    except AssertionError as error:
        found = re.findall(r"^\[(.*?)\]", str(error), re.M)
    assert found == expected
