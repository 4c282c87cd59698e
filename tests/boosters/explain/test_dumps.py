"""The readers here share nothing with the writers. Each returns JSON-like nodes by number."""

import html
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import attrs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import graftboost as gb
from graftboost.core.base.errors import ParameterError
from graftboost.core.data.schema import Levels
from graftboost.core.model.tree import Member
from support import classes_of, margins, table, train, train_xgboost
from support.forests import category_fields, from_xgboost, learner_of, random_rows, random_tree

FORMATS = ["text", "json", "dot"]
AWKWARD = [
    'say "hi"',
    "a[0]<3",
    "back\\slash\\",
    "two\nlines",
    "温度 °C 🌡",
    "x:{y}",
    "a,b",
    "&amp;",
]
STRING = r'"(?:[^"\\]|\\.)*"'


def read_json(dump):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    nodes, waiting = {}, [json.loads(dump, parse_constant=refuse)]
    while waiting:
        node = waiting.pop()
        nodes[node["nodeid"]] = node
        waiting += node.get("children", [])
    return nodes


def unquoted(name):
    return json.loads(name) if name.startswith('"') else name


def read_categories(listed):
    return [unquoted(name) for name in re.findall(rf"{STRING}|[^,]+", listed)]


def read_threshold(text):
    digits = re.sub(r"\D", "", text.split("e")[0]).lstrip("0")
    return {"split_condition": float(text), "wide": len(digits) == 17}


def read_text(dump):
    nodes = {}
    question = rf"\[({STRING}|.*?)(?:<([^\]]+)|:\{{(.*)\}})\] yes=(\d+),no=(\d+),missing=(\d+)"
    for line in dump.splitlines():
        number, body = line.strip("\t").split(":", 1)
        if body.startswith("leaf="):
            nodes[int(number)] = {"leaf": json.loads(body[5:].split(",cover=")[0])}
            continue
        name, threshold, listed, *targets = re.match(question, body).groups()
        condition = (
            read_threshold(threshold) if threshold else {"split_condition": read_categories(listed)}
        )
        targets = dict(zip(["yes", "no", "missing"], map(int, targets), strict=True))
        nodes[int(number)] = {"split": unquoted(name), **condition, **targets}
    return nodes


def read_dot(dump):
    nodes = {}
    for number, label in re.findall(rf"^    (\d+) \[ label=({STRING}) \]$", dump, re.M | re.S):
        label = re.sub(r"\\(.)", lambda m: {"n": "\n"}.get(m[1], m[1]), label[1:-1].split("\n")[0])
        label = html.unescape(label)
        if label.startswith("leaf="):
            nodes[int(number)] = {"leaf": json.loads(label[5:])}
        elif label.endswith("}"):
            name, listed = label[:-1].split(":{", 1)
            nodes[int(number)] = {"split": name, "split_condition": read_categories(listed)}
        else:
            name, threshold = label.rsplit("<", 1)
            nodes[int(number)] = {"split": name, **read_threshold(threshold)}
    for number, child, answers in re.findall(r'^    (\d+) -> (\d+) \[label="(.*?)"', dump, re.M):
        nodes[int(number)].update(dict.fromkeys(answers.split(", "), int(child)))
    return nodes


READERS = {"text": read_text, "json": read_json, "dot": read_dot}


def follow(nodes, row):
    """Return the leaf for a row that maps names to numbers, categories, or None if missing."""
    number = 0
    while "leaf" not in (node := nodes[number]):
        value, condition = row[node["split"]], node["split_condition"]
        if value is None:
            number = node["missing"]
        elif isinstance(condition, list):
            number = node["yes" if str(value) in map(str, condition) else "no"]
        elif node.get("wide"):
            number = node["yes" if value < condition else "no"]
        else:
            with np.errstate(over="ignore"):
                number = node["yes" if np.float32(value) < np.float32(condition) else "no"]
    return number


def assert_dumps_predict(learner, data, rows, format, with_stats=False):
    forest = learner.snapshot().model
    members = forest.members(range(forest.num_rounds))
    margin = np.tile(learner.intercept, (len(rows), 1))
    leaves = learner.predict(data, output="leaf").T
    dumps = learner.dump(format, with_stats=with_stats)
    for member, dump, expected in zip(members, dumps, leaves, strict=True):
        nodes = READERS[format](dump)
        found = [follow(nodes, row) for row in rows]
        assert_array_equal(found, expected)
        values = np.float32([nodes[leaf]["leaf"] for leaf in found])
        margin[:, member.outputs] += values.reshape(len(rows), -1)
    assert_array_equal(margin, margins(learner, data).reshape(margin.shape))


def rows_of(X, names, categories=None):
    def cell(feature, value):
        if np.isnan(value):
            return None
        return categories[feature][int(value)] if feature in (categories or {}) else value

    return [{name: cell(at, row[at]) for at, name in enumerate(names)} for row in X]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("params", [{}, {"rate_drop": 0.3}, {"tree_method": "approx"}], ids=str)
def test_dumps_predict_with_wide_splits_and_float64_margins(params, format):
    X, y = table(300, columns=2)
    steps = np.arange(300) % 30
    X = np.column_stack([2**24 + steps, 1.7e9 + steps[::-1] % 7 / 8, X.astype(float) / 3])
    learner = train(X, 1.7e9 + y + steps % 4 + steps[::-1] % 7, 4, params)
    assert learner.snapshot().model.wide_features() == {0, 1}
    # The values next to the training rows' show any threshold that is off by a rounding.
    rows = np.vstack([X, np.nextafter(X, 0), X + 0.5])
    assert_dumps_predict(learner, rows, rows_of(rows, ["f0", "f1", "f2", "f3"]), format)


@pytest.mark.parametrize("format", FORMATS)
def test_a_dump_holds_no_control_character_of_a_name(format):
    names = ["a\x1b\0", "b\ufffe\r", "c\ud800\x85"]
    frame = pd.DataFrame({names[0]: pd.Categorical(pd.Index(names * 9, dtype=object))})
    (dump,) = train(frame, np.arange(27) % 3, 1).dump(format)
    assert re.sub("[\n\t]", "", dump).isprintable()
    assert READERS[format](dump)[0]["split"] in (names[0], json.dumps(names[0]))


def awkward_learner():
    rng = np.random.default_rng(0)
    categories = {1: (*AWKWARD, "", " ", "\t\u2028", *map("c{}".format, range(29))), 2: range(40)}
    members = [
        Member(random_tree(rng, 40, 8, 1, categories), 5, 0.37),
        Member(random_tree(rng, 0, 8), 1),
        Member(random_tree(rng, 40, 8, 6, categories), 0, 1.7),
        Member(random_tree(rng, 40, 8, 1, categories), 0),
    ]
    types = ("int", "c", "c", "i", "q", "float", "i", "int")
    levels = {1: Levels(40, categories[1]), 2: Levels(40)}
    learner = learner_of(members, 8, 6, 0.5, names=tuple(AWKWARD), types=types, levels=levels)
    return learner, categories


@pytest.mark.parametrize("with_stats", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_dumps_say_what_predict_does(format, with_stats):
    learner, categories = awkward_learner()
    X = random_rows(np.random.default_rng(1), 400, 8, categories)
    X[:20, 3:6], X[20:40, 5:] = np.inf, -np.inf
    assert_dumps_predict(learner, X, rows_of(X, AWKWARD, categories), format, with_stats)


@pytest.mark.parametrize("format", FORMATS)
def test_dumps_of_a_trained_model_say_what_it_does(format):
    X, y = table(300, levels=None)
    X[:, 3] *= 1e-41
    X[:, 4] *= 1e30
    learner = train(X, y, 4, {"booster": "dart", "rate_drop": 0.5})
    assert_dumps_predict(learner, X, rows_of(X, [f"f{at}" for at in range(6)]), format)


@pytest.mark.parametrize("format", FORMATS)
def test_a_frames_categories_are_named(format):
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=(200, 3))
    frame = pd.DataFrame(
        {
            "word": np.array(AWKWARD)[codes[:, 0]],
            "year": pd.Categorical(2000 + codes[:, 1]),
            "band": pd.cut(codes[:, 2], [-1, 0, 1, 2, 3]),
        }
    )
    learner = gb.Learner.create().fit(gb.Dataset(frame, (codes % 2).sum(1)), 2)
    assert_dumps_predict(learner, frame, frame.to_dict("records"), format)


@pytest.mark.parametrize("case", ["numeric", "classes", "pruned", "categorical", "vector", "leaf"])
def test_xgboost_dumps_its_models_letter_for_letter_alike(case):
    X, y = table(500, levels=None)
    params, fields = {"max_depth": 4}, {}
    if case == "classes":
        y, params = classes_of(y, 3), {"objective": "multi:softprob", "num_class": 3}
    elif case == "pruned":
        params = {"tree_method": "exact", "gamma": 3}
    elif case == "categorical":
        X[:, 0] = np.round(X[:, 0].clip(-2, 2) * 10 + 20)
        fields = {"feature_types": ["c"] + ["q"] * 5, "feature_names": [*"abcd", "e:f", "温 度"]}
    elif case == "vector":
        y, params = np.c_[y, y**2], {"multi_strategy": "multi_output_tree"}
    elif case == "leaf":
        params = {"gamma": 1e9}
    booster = train_xgboost(X, y, 3, params, **fields)
    learner = from_xgboost(booster)
    for format in FORMATS:
        for with_stats in (False, True):
            expected = booster.get_dump(dump_format=format, with_stats=with_stats)
            assert learner.dump(format, with_stats=with_stats) == expected


def test_a_tree_deeper_than_the_recursion_limit():
    rng = np.random.default_rng(0)
    tree = random_tree(rng, 1500, 2, chain=True)
    tree = attrs.evolve(tree, threshold=np.arange(tree.num_nodes))
    learner, X = learner_of([Member(tree, 0)], 2), np.float32([[1, 1], [2500, 2600], [4000, 4000]])
    for format in ("text", "dot"):
        assert_dumps_predict(learner, X, rows_of(X, ["f0", "f1"]), format)
    (dump,) = learner.dump("json")
    assert dump.count('"children": [') == dump.count("]}") == 1500


def test_json_stays_valid_with_statistics_that_are_not_finite():
    tree = attrs.evolve(random_tree(np.random.default_rng(0), 1, 1), gain=[np.nan] * 3)
    tree = attrs.evolve(tree, cover=[np.inf] * 3)
    root = read_json(learner_of([Member(tree, 0)], 1).dump("json", with_stats=True)[0])[0]
    assert root["gain"] is None
    assert root["cover"] > float(np.finfo(np.float32).max)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_names_as_they_are():
    def drawn(learner):
        command = ["dot", "-Tsvg"]
        run = subprocess.run(command, input=learner.dump("dot")[0].encode(), capture_output=True)
        assert run.returncode == 0, run.stderr
        root = ElementTree.fromstring(run.stdout).find(".//*[@id='node1']")
        return "\n".join(line.text for line in root.findall("{*}text"))

    stump = attrs.evolve(random_tree(np.random.default_rng(0), 1, 1), threshold=[2] * 3)
    for name in AWKWARD:
        assert drawn(learner_of([Member(stump, 0)], 1, names=(name,))) == f"{name}<2"
    wide = attrs.evolve(stump, **category_fields(3, {0: range(5000)}))
    assert drawn(learner_of([Member(wide, 0)], 1)) == f"f0:{{{','.join(map(str, range(5000)))}}}"


def test_a_model_without_trees_and_an_unknown_format():
    assert learner_of([], 2).dump() == []
    with pytest.raises(ParameterError, match="'yaml'"):
        learner_of([], 2).dump("yaml")
