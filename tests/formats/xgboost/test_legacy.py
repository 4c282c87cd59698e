"""XGBoost's binary models. Each fixture is named for the release that wrote it."""

import base64
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import graftboost as gb
from graftboost.core.base.errors import ModelFileError
from support import margins, xgboost

FOLDER = Path(__file__).parent / "legacy_models"
NAMES = sorted(path.name for path in FOLDER.iterdir() if path.suffix != ".npz")
HEADER, BOOSTER_HEADER, TREE_HEADER, NODE, STATISTICS = 136, 160, 148, 20, 16


load = gb.Learner.load


def content_of(name):
    return (FOLDER / name).read_bytes()


def rows_of(name):
    return np.load((FOLDER / name).with_suffix(".npz"))["X"]


def assert_predicts_as(learner, name):
    expected = np.load((FOLDER / name).with_suffix(".npz"))
    np.testing.assert_allclose(
        learner.predict(expected["X"]), expected["prediction"], atol=1e-5, rtol=0
    )


def patched(content, offset, layout, *values):
    content = bytearray(content)
    struct.pack_into(f"<{layout}", content, offset, *values)
    return bytes(content)


def booster_at(content):
    return content.index(b"gbtree") + len(b"gbtree")


def string(text):
    return struct.pack("<Q", len(text)) + text


@pytest.mark.parametrize("name", NAMES)
def test_a_model_predicts_and_explains(name):
    learner, X = gb.Learner.load(FOLDER / name), rows_of(name)
    assert_predicts_as(learner, name)
    np.testing.assert_allclose(learner.explain(X).sum(axis=-1), margins(learner, X), atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_todays_xgboost_reads_a_model_that_we_saved_again(name, tmp_path):
    xgb, learner, X = xgboost(), gb.Learner.load(FOLDER / name), rows_of(name)
    learner.save(tmp_path / "model.ubj")
    booster = xgb.Booster({"nthread": 1}, model_file=tmp_path / "model.ubj")
    np.testing.assert_allclose(booster.predict(xgb.DMatrix(X)), learner.predict(X), atol=1e-5)


def test_a_model_is_sliced_and_trained_further():
    learner, X = gb.Learner.load(FOLDER / "0.90-binary.bin"), rows_of("0.90-binary.bin")
    before, data = margins(learner, X), gb.Dataset(X, X[:, 2] > 0)
    loss = learner.evaluate({"new": data})["new"]["logloss"]
    learner.fit(data, 3)
    assert learner.evaluate({"new": data})["new"]["logloss"] < loss
    np.testing.assert_allclose(margins(learner[:3], X), before, atol=1e-6)


def test_a_snapshots_configuration_gives_the_width_of_a_forest():
    learner = gb.Learner.load(FOLDER / "1.2.1-forest.snapshot")
    assert [len(members) for members in learner.snapshot().model.rounds] == [6, 6, 6]


def test_attributes_are_the_users_alone():
    note = gb.Learner.load(FOLDER / "0.90-attributes.bin").attributes["note"]
    assert note == 'café "quoted"\n\ttab\\'
    assert gb.Learner.load(FOLDER / "3.0.5-dart.bin").attributes == {}
    poisson = load(content_of("0.90-poisson.bin").replace(string(b"0.7"), string(b"0.25")))
    assert poisson.attributes == {}
    assert float(poisson.params["max_delta_step"]) == 0.25


def with_buffer(content):
    content = patched(content, booster_at(content) + 16, "q", 7)
    return patched(content, 4 + 12, "i", 1) + bytes(range(7 * 8))


def with_leaf_vector(content):
    tree = booster_at(content) + BOOSTER_HEADER
    (nodes,) = struct.unpack_from("<i", content, tree + 4)
    end = tree + TREE_HEADER + nodes * (NODE + STATISTICS)
    vector = struct.pack("<Q", nodes) + bytes(4 * nodes)
    return patched(content[:end], tree + 20, "i", 1) + vector + content[end:]


def with_metrics(content):
    return patched(content, 16, "i", 1) + struct.pack("<Q", 2) + string(b"mae") + string(b"rmse")


VARIANTS = {
    "base64": ("0.4-binary.bin", lambda old: b"bs64\t" + base64.b64encode(old[4:]) + b"\n"),
    "base64 in lines": ("0.4-binary.bin", lambda old: b"bs64\t" + base64.encodebytes(old[4:])),
    "prediction buffer": ("0.4-binary.bin", with_buffer),
    "empty prediction buffer": ("0.4-binary.bin", lambda old: patched(old, 4 + 12, "i", 1)),
    "longer header": ("0.4-binary.bin", lambda old: old[:140] + bytes(4) + old[140:]),
    "leaf vector": ("0.90-binary.bin", with_leaf_vector),
    "metrics": ("0.90-poisson.bin", with_metrics),
    "magic added": ("0.90-attributes.bin", lambda old: b"binf" + old),
    "magic removed": ("3.0.5-dart.bin", lambda old: old[4:]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_of_the_layout(variant):
    name, change = VARIANTS[variant]
    assert_predicts_as(load(change(content_of(name))), name)


@pytest.mark.parametrize("start", [b'{"', b"{L", b"{ ", b"{i", b" {", b"{}", b"{\x80"])
def test_an_intercept_whose_bytes_look_like_another_format(start):
    content = start + content_of("0.90-pruned.bin")[2:]
    assert load(content).intercept == struct.unpack_from("<f", content)


@pytest.mark.parametrize(
    ("offset", "layout", "value", "message"),
    [
        (0, "i", 2**31 - 1, "bytes for 2147483647 trees"),
        (0, "i", -1, "count of -1"),
        (BOOSTER_HEADER, "i", 2, "2 roots"),
        (BOOSTER_HEADER + 4, "i", 2**30, "bytes for the nodes of tree 0"),
        (BOOSTER_HEADER + 4, "i", -5, "count of -5"),
        (BOOSTER_HEADER + TREE_HEADER + 4, "i", 1000, "child"),
        (BOOSTER_HEADER + TREE_HEADER + NODE + 4, "i", 0, "cycle|child|branch"),
        (BOOSTER_HEADER + TREE_HEADER + 12, "I", 5, "feature"),
    ],
)
def test_damage_is_named(offset, layout, value, message):
    content = content_of("0.90-binary.bin")
    with pytest.raises(ModelFileError, match=message):
        load(patched(content, booster_at(content) + offset, layout, value))


def in_spark_wrapper(kind, model):
    """As Java's DataOutputStream writes it."""
    columns = [kind, "features", "label", "prediction", *["raw"] * (kind == "_cls_")]
    texts = b"".join(struct.pack(">H", len(text)) + text.encode() for text in columns)
    return texts + struct.pack(">iidd", 2, 2, 0.5, 0.5) * (kind == "_cls_") + model


@pytest.mark.parametrize("kind", ["_cls_", "_reg_"])
def test_a_model_in_sparks_wrapper(kind):
    content = in_spark_wrapper(kind, content_of("0.90-binary.bin"))
    assert_predicts_as(gb.Learner.load(content), "0.90-binary.bin")
    for size in (9, 30, 200):
        with pytest.raises(ModelFileError, match="Spark's wrapper"):
            gb.Learner.load(content[:size])


def test_a_folder_from_spark_and_its_metadata_are_named(tmp_path):
    for part in ("metadata", "data"):
        (tmp_path / part).mkdir()
    (tmp_path / "metadata" / "part-00000").write_text('{"class": "x", "sparkVersion": "3.5.0"}\n')
    (tmp_path / "data" / "XGBoostClassificationModel").write_bytes(content_of("0.90-binary.bin"))
    with pytest.raises(
        ModelFileError, match=r"folder that Spark saved.*XGBoostClassificationModel"
    ):
        gb.Learner.load(tmp_path)
    with pytest.raises(ModelFileError, match="metadata of a model that Spark saved"):
        gb.Learner.load(tmp_path / "metadata" / "part-00000")


def test_bytes_after_the_model_are_refused():
    with pytest.raises(ModelFileError, match="more bytes follow"):
        load(content_of("3.0.5-dart.bin") * 2)


@pytest.mark.parametrize("name", NAMES)
def test_a_truncated_file_is_refused(name):
    content = content_of(name)
    for size in {*range(0, len(content), 37), *range(len(content) - 110, len(content))}:
        with pytest.raises(ModelFileError):
            load(content[:size])


@pytest.mark.parametrize("name", NAMES)
def test_a_mutated_file_is_refused_or_usable(name):
    content, X, rng = content_of(name), rows_of(name), np.random.default_rng(0)
    load(content).explain(X)
    # Most of a file is reserved zeros, which nothing reads.
    places = np.flatnonzero(np.convolve(np.frombuffer(content, np.uint8) > 0, np.ones(9), "same"))
    words = [struct.pack("<i", value) for value in (0, 1, 2, -1, 2**16, 2**31 - 1, -(2**31))]
    refused = 0
    tracemalloc.start()
    try:
        for _ in range(100):
            at = rng.choice(places)
            options = [rng.bytes(1), rng.bytes(4), words[rng.integers(len(words))], b""]
            new = options[rng.integers(len(options))]
            try:
                learner = load(content[:at] + new + content[at + max(1, len(new)) :])
            except gb.GraftboostError:  # A damaged objective passes for an absent plugin.
                refused += 1
                continue
            if learner.num_features == X.shape[1]:
                assert len(margins(learner, X)) == len(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert refused > 10
    assert peak < 50e6
