"""Damaged files get a quick error of ours, or else are models that can be used."""

import contextlib
import copy
import functools
import json
import random
import struct
import tracemalloc
import warnings

import numpy as np
import pytest

import graftboost as gb
from graftboost.formats.xgboost import ubjson
from support.files import FIXTURES

OWN = sorted(path for path in FIXTURES.glob("version-*/*") if path.suffix != ".npz")
FOREIGN = [
    FIXTURES / "xgboost-3.4.1" / "categorical_vector_leaf.json",
    FIXTURES / "xgboost-3.4.1" / "categorical_strings.ubj",
    FIXTURES / "xgboost-1.3.3" / "dart.snapshot",
    FIXTURES / "xgboost-1.3.3" / "pruned.json",
]
ODD_VALUES = [-1, 0, 1, 2, 99, 2**31 - 1, 2**40, 10**30, 0.5, 1e300, float("nan"), None, True]
ODD_VALUES += ["", "x", "0", "-1", "2147483647", "1e99", "[1,2]", [], [[1]], ["a"], {}, {"a": 1}]
each_file = pytest.mark.parametrize("path", OWN + FOREIGN, ids=lambda path: path.name)


def load_and_use(content):
    with warnings.catch_warnings(), contextlib.suppress(gb.GraftboostError):
        warnings.simplefilter("ignore", gb.GraftboostWarning)
        learner = gb.Learner.load(content)
        if learner.num_features < 100 and len(learner.intercept) < 100:
            warnings.simplefilter("ignore", RuntimeWarning)  # Values may be huge.
            learner.predict(np.arange(3 * learner.num_features).reshape(3, -1))


@each_file
def test_truncation(path):
    content = path.read_bytes()
    for size in [*range(20), *random.Random(0).sample(range(len(content)), 30), len(content) - 1]:
        with pytest.raises(gb.ModelFileError):
            gb.Learner.load(content[:size])


@each_file
def test_changed_bytes(path):
    draw, content = random.Random(path.name), path.read_bytes()
    for _ in range(60):
        changed = bytearray(content)
        for _ in range(draw.choice([1, 1, 4])):
            at = draw.randrange(len(changed))
            changed[at : at + draw.choice([0, 1, 1, 1, 8])] = [draw.choice(b"019-\0\x7f\xff[{LA")]
        load_and_use(changed)


def places(value):
    for key in value if isinstance(value, dict) else range(min(4, len(value))):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@each_file
def test_changed_values(path):
    content, draw = path.read_bytes(), random.Random(path.name)
    if content.startswith(b"{L"):
        content = json.dumps(ubjson.decode(content), default=np.ndarray.tolist)
    for _ in range(80):
        document = json.loads(content)
        attributes = document.get("Model", document)["learner"]["attributes"]
        facts = json.loads(attributes.get("graftboost", "{}"))
        in_facts = facts and draw.random() < 0.3
        holder, key = draw.choice(list(places(facts if in_facts else document)))
        if draw.random() < 0.2:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(draw.choice(ODD_VALUES))
        if in_facts:
            attributes["graftboost"] = json.dumps(facts)
        load_and_use(json.dumps(document).encode())


def put(key, node, value):
    return lambda tree: tree[key].__setitem__(node, value)


def detached_cycle(tree):
    left = tree["left_children"]
    left[0], left[1] = left[1], left[0]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (put("left_children", 0, 500), "Node 0 of tree 1 has a child out of range"),
        (put("left_children", 0, 2**32 + 1), "child out of range"),
        (put("right_children", 0, -1), "child out of range"),
        (put("left_children", 1, 0), "cycle"),
        (put("left_children", 1, 2), "two parents"),
        (detached_cycle, "cycle"),
        (put("left_children", 1, -1), "no parent"),
        (put("split_indices", 0, 4), "feature out of range"),
        (put("split_conditions", 0, float("nan")), "NaN"),
        (put("split_conditions", -1, float("inf")), "not finite"),
        (put("split_type", 0, 1), "lists no categories|'words'"),
        (lambda tree: tree["default_left"].pop(), "tree 1: 'default_left' has"),
        (lambda tree: tree["tree_param"].update(num_nodes="2000000000"), "2000000000 are needed"),
    ],
)
def test_the_error_says_what_is_wrong(change, complaint):
    document = json.loads((FIXTURES / "version-1" / "dart.json").read_bytes())
    change(document["learner"]["gradient_booster"]["gbtree"]["model"]["trees"][1])
    with pytest.raises(gb.ModelFileError, match=complaint):
        gb.Learner.load(json.dumps(document).encode())


_KEY = b"{L" + struct.pack(">q", 7) + b"learner"
_count = functools.partial(struct.pack, ">q")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "empty"),
        (b'{"learner":' + b"[" * 200_000, "nested"),
        (_KEY + b"[" * 200_000, "nested"),
        (_KEY + b"[$d#L" + _count(2**40), "beyond"),
        (_KEY + b"[$Z#L" + _count(2**40), "no numeric type"),
        (_KEY + b"[#L" + _count(2**30), "beyond"),
        (_KEY + b"SL" + _count(-5), "beyond"),
        (b'{"other": 1}', "no model"),
    ],
    ids=range(8),
)
def test_absurd_files_cost_no_memory(content, complaint):
    gb.Learner.load(OWN[0])  # Imports are not what is measured.
    tracemalloc.start()
    try:
        with pytest.raises(gb.ModelFileError, match=complaint):
            gb.Learner.load(content)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
