"""A list of objects with one layout takes a quicker way, which must change nothing."""

import contextlib

import numpy as np
import pytest

import graftboost as gb
from graftboost.formats.xgboost import ubjson
from support import train_xgboost
from support.files import X, y


def objects(count=20):
    return [
        {
            "values": np.arange(index % 3, dtype=">f4").data,
            "none": np.empty(0, ">i4"),
            "id": index,
            "inner": {"name": "é" * (index % 2), "empty": {}},
        }
        for index in range(count)
    ]


def outcome(content):
    with contextlib.suppress(gb.ModelFileError):
        return repr(ubjson.decode(content))


def outcomes(contents, monkeypatch):
    quicker = list(map(outcome, contents))
    monkeypatch.setattr(ubjson, "_object_like", lambda *arguments: None)
    return quicker, list(map(outcome, contents))


@pytest.mark.parametrize("odd", [{}, {"id": "text"}, {"more": 1}, {"values": np.arange(2)}])
def test_a_list_is_written_as_its_objects_are(odd):
    listed = objects()
    listed[7] |= odd
    content = ubjson.encode(listed)
    assert content[11:] == b"".join(map(ubjson.encode, listed))
    expected = [{**it, "values": np.asarray(it["values"])} for it in listed]
    np.testing.assert_equal(ubjson.decode(content), expected)


def test_xgboosts_trees_take_the_quicker_way(monkeypatch):
    content = bytes(train_xgboost(X, y, 30, {"max_depth": 1}).save_raw())
    calls, read = [], ubjson._object
    monkeypatch.setattr(ubjson, "_object", lambda *given: calls.append(1) or read(*given))
    ubjson.decode(content)
    assert len(calls) < 20
    quicker, slower = outcomes([content], monkeypatch)
    assert quicker == slower != [None]


def test_damage_gives_what_the_slower_way_gives(monkeypatch):
    content = ubjson.encode(objects(3))
    damaged = [content[:size] for size in range(1, len(content))]
    damaged += [
        content[:at] + new + content[at + len(new) :]
        for at in range(len(content))
        for new in (b"\1", b"\xff" * 8)
    ]
    quicker, slower = outcomes(damaged, monkeypatch)
    assert quicker == slower
