"""ONNX Runtime predicts from our ONNX files as we do."""

import functools
import sys

import attrs
import lightgbm
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
import graftboost.xgboost as xgb
from graftboost import testing
from graftboost.extend import LEAF, GBTree, Levels
from graftboost.formats.onnx import trees
from support import classes_of, train, train_xgboost
from support.exported import assert_close, in_onnx, input_types
from support.files import FRAME, KINDS, X, fitted, with_trees, with_unseen_codes, y

RNG = np.random.default_rng(0)
ODD = np.where(RNG.random(X.shape) < 0.2, RNG.choice([np.inf, -np.inf, 0, 1e38], X.shape), X)


def assert_same(learner, rows):
    found = in_onnx(learner.to_bytes("onnx"), rows)
    expected = learner.predict(rows)
    assert_close(found["margin"], learner.predict(rows, output="margin"))
    assert_close(found["prediction"], expected)
    assert found["prediction"].dtype == expected.dtype


def test_the_contract():
    def predict(content, rows):
        return in_onnx(content, rows)["prediction"]

    testing.check_format("onnx", {}, testing.example_data(), predict=predict)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rounds", [0, 4])
def test_every_kind_of_model(kind, rounds):
    learner, rows = fitted(kind, rounds)[0], KINDS[kind][1]["data"]
    for part in (rows, rows[:1]):
        assert_same(learner, part)
    assert len(in_onnx(learner.to_bytes("onnx"), rows[:0])["prediction"]) == 0


@pytest.mark.parametrize(
    "params",
    [
        {"booster": "rf", "subsample": 0.6},
        {"gamma": 1e9},
        {"tree_method": "exact", "gamma": 1},
        {"grow_policy": "lossguide", "max_leaves": 100, "max_depth": 0},
        {"linear_tree": True, "rate_drop": 0.5},
        {"linear_tree": True, "multi_strategy": "multi_output_tree"},
    ],
    ids=str,
)
def test_other_trees_on_extreme_values(params):
    learner = train(X, np.c_[y, y * y], 4, params)
    assert_same(learner, np.float32(np.where(ODD == 1e38, 3, ODD)))
    for member in learner.view().model.rounds[0]:  # Values right on the thresholds
        assert_same(learner, np.tile(member.tree.threshold[:, None], 4))


@functools.cache
def view_with_outputs(count):
    return train(X, np.c_[3 * y, y * y / 9, -y][:, :count], 2).view()


@pytest.mark.parametrize(
    "name", [it.name for it in gb.registry.objectives.offers() if it.provider == "graftboost"]
)
def test_the_link_of_every_built_in_objective(name):
    params, outputs = {"objective": name}, 3 if name.startswith("multi:") else 1
    for word in ("quantile", "expectile"):
        if word in name:
            params[f"{word}_alpha"], outputs = [0.1, 0.5, 0.9], 3
    if name.startswith("dist:"):
        outputs = len(gb.registry.objectives.get(name).output_names)
    assert_same(gb.Learner.load(attrs.evolve(view_with_outputs(outputs), params=params)), X)


def test_a_frame_has_an_input_for_each_column_and_an_array_one(tmp_path):
    train(FRAME, y, 2).save(tmp_path / "m.onnx")
    expected = {"colour": "string", "size": "float", "x": "float"}
    assert input_types((tmp_path / "m.onnx").read_bytes()) == expected
    named = train(X, y, 2, feature_names=list("abcd"))
    assert input_types(named.to_bytes("onnx")) == {"X": "float"}
    with pytest.raises(gb.ModelFileError, match="can only be written"):
        gb.Learner.load(tmp_path / "m.onnx")


def test_columns_may_have_the_names_of_outputs_and_nodes():
    frame = pd.DataFrame(X, columns=["margin", "prediction", "constant_0", "Concat_0"])
    learner = train(frame, y, 2)
    assert_close(in_onnx(learner.to_bytes("onnx"), frame)["prediction_"], learner.predict(frame))


@pytest.mark.parametrize(
    ("names", "unseen", "kind"),
    [
        ([f"é {it}" for it in range(70)], "new", "string"),
        (["", "a", "b"], "new", "string"),
        ([5, -1, 0, 1000], 7, "float"),
        ([0.1, 0.2, 0.3], 0.4, "double"),
        ([2**40, 2**40 + 1, 3], 2**40 + 2, "double"),
        ([2**60, 2**60 + 1, 3], 2**60 + 2, "int64"),
    ],
)
def test_categories_by_name_with_missing_and_unseen_ones(names, unseen, kind, monkeypatch):
    monkeypatch.setattr(trees, "_MOST_ADDED_COLUMNS", 20)
    codes = RNG.integers(-(kind != "int64"), len(names), len(X))
    frame = pd.DataFrame({"x": X[:, 0], "c": pd.Categorical.from_codes(codes, names)})
    learner = train(frame, y + np.sin(codes * 2), 8)
    assert input_types(learner.to_bytes("onnx"))["c"] == kind
    frame["c"] = frame["c"].cat.rename_categories({names[1]: unseen})
    assert_same(learner, frame)


def test_codes_that_are_no_category_count_as_missing():
    learner, rows = with_unseen_codes()
    rows[1::7, 0] += 0.5
    assert_same(learner, rows)
    assert_same(gb.Learner.load(learner.to_bytes()), rows)


def test_an_array_with_text_has_an_input_for_each_column():
    rows = FRAME[["colour", "x"]].to_numpy(object)
    learner, frame = train(rows, y, 2), pd.DataFrame(rows, columns=["f0", "f1"])
    assert_close(in_onnx(learner.to_bytes("onnx"), frame)["prediction"], learner.predict(rows))


def test_imported_models_keep_their_rules():
    frame = FRAME.mask(RNG.random(FRAME.shape) < 0.1).assign(z=np.round(X[:, 1]))
    frame["colour"] = frame["colour"].cat.rename_categories(list("abcde"))
    label = y + frame["colour"].isna() * 2 + (frame["z"] == 0)
    params = {"verbose": -1, "num_threads": 1, "min_data_per_group": 5, "zero_as_missing": True}
    theirs = lightgbm.train(params, lightgbm.Dataset(frame, label), 4)
    from_lightgbm = gb.Learner.load(theirs.model_to_string().encode())
    from_xgboost = gb.Learner.load(train_xgboost(frame, label, 4).save_raw())
    assert "zero as missing" in from_lightgbm.view().traits
    assert "unseen categories apart" in from_xgboost.view().traits
    frame["colour"] = frame["colour"].cat.rename_categories({"b": "new"})
    for learner in (from_lightgbm, from_xgboost):
        assert_same(learner, frame)

    codes = np.where(RNG.random(X.shape) < 0.1, np.nan, classes_of(y, 6)[:, None])
    theirs = train_xgboost(codes, y + np.isnan(codes[:, 0]), 4, feature_types=["c"] * 4)
    assert_same(gb.Learner.load(theirs.save_raw()), codes * 1.5 - 1)


@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
def test_columns_and_labels_that_need_float64(booster):
    seconds = np.nan_to_num(X[:, 0]) * 20
    times = pd.to_datetime(1.7e9 + np.float64(seconds), unit="s").round("s")
    frame = pd.DataFrame({"when": times, "id": 2.0**40 + np.float64(X[:, 1]), "x": X[:, 2]})
    learner = train(frame, 1e9 + np.float64(y), 5, {"booster": booster})
    content = learner.to_bytes("onnx")
    assert [input_types(content)[name] for name in ("when", "id")] == ["double"] * 2
    found, expected = in_onnx(content, frame)["prediction"], learner.predict(frame)
    assert np.ptp(expected) > 0.5
    # The terms of the linear model cancel from 1e11, where float64 has steps of 1e-5.
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 if booster == "gbtree" else 1e-3)


@pytest.mark.parametrize("marker", [0, -999.9])
@pytest.mark.parametrize("as_given", [np.asarray, lambda rows: pd.DataFrame(rows).add_prefix("c")])
def test_a_missing_marker(marker, as_given):
    rows = as_given(np.nan_to_num(X, nan=marker))
    assert_same(train(rows, y + np.isnan(X[:, 0]), 3, missing=marker), rows)


def test_a_model_of_sparse_data_by_xgboosts_rules():
    dense = np.nan_to_num(X) * (X != 0)
    sparse, label = scipy.sparse.csr_array(dense), y + (dense[:, 0] == 0)

    def trained():
        return gb.Learner.load(xgb.train({}, xgb.DMatrix(sparse, label), 3).save_raw())

    assert "dense zeros as missing" in trained().view().traits
    assert_same(trained(), dense)
    sparse.data[::5] = 0
    with pytest.raises(gb.ModelFileError, match="stored zeros"):
        trained().to_bytes("onnx")


@pytest.mark.parametrize("base_score", [None, 2.0])
def test_a_base_margin_is_an_input(base_score):
    offset = np.float32(RNG.normal(size=len(y)))
    learner = train(X, y, 3, {"base_score": base_score}, base_margin=offset)
    content = learner.to_bytes("onnx")
    found = in_onnx(content, X, base_margin=offset[:, None])["prediction"]
    assert_close(found, learner.predict(X, base_margin=offset))
    assert ("base_margin" in input_types(content)) == (base_score is None)
    if base_score:
        assert_same(learner, X)


def test_rounding_does_not_build_up_over_thousands_of_trees():
    view = train(X, y + 50, 10, {"eta": 0.002, "max_depth": 2}).view()
    forest = attrs.evolve(view.model, rounds=view.model.rounds * 300)
    learner = gb.Learner.load(attrs.evolve(view, model=forest))
    found = in_onnx(learner.to_bytes("onnx"), X)["prediction"]
    np.testing.assert_allclose(found, learner.predict(X), rtol=0, atol=1e-5)


def test_nodes_that_the_root_does_not_lead_to_are_left_out():
    def cut(tree):
        left, right = tree.left.copy(), tree.right.copy()
        left[1] = right[1] = LEAF
        return attrs.evolve(tree, left=left, right=right)

    assert_same(with_trees(train(X, y, 3), cut), X)


class Clipped(gb.registry.objectives.get("reg:squarederror")):
    def inverse_link(self, margin):
        return margin.clip(0)


class Halved(GBTree):
    def add_margin(self, model, rounds, data, margin, context):
        super().add_margin(model, rounds, data, margin, context)
        margin /= 2


def with_levels(levels):
    view = fitted("codes", 0)[0].view()
    schema = attrs.evolve(view.schema, levels={0: levels})
    return gb.Learner.load(attrs.evolve(view, schema=schema))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: train(X, y, 1, {"objective": Clipped()}), "link of"),
        (lambda: train(X, y, 1, {"booster": Halved()}), "own prediction"),
        (lambda: train(FRAME.rename(columns={"x": ""}), y, 1), "name is empty"),
        (lambda: with_levels(Levels(2, ("a", "b"), may_be_cut=True)), "cut their names"),
        (lambda: with_levels(Levels(3, (1, "1", "a"))), "the same text"),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(make, words, tmp_path):
    with pytest.raises(gb.ModelFileError, match=words):
        make().save(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_without_the_package_the_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    for module in [name for name in sys.modules if name.startswith("graftboost.formats.onnx.")]:
        if not module.endswith(".format"):
            monkeypatch.delitem(sys.modules, module)
    with pytest.raises(gb.ModelFileError, match='extra "onnx"'):
        train(X, y, 1).save(tmp_path / "m.onnx")
