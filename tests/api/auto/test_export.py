"""A Graft estimator's model in other programs."""

import json
import re

import attrs
import numpy as np
import pandas as pd
import pytest
import treelite

import graftboost as gb
from graftboost import plot
from graftboost.auto import AutoModel
from graftboost.auto.arithmetic import Arithmetic
from graftboost.auto.encoding import Encoding
from graftboost.auto.record import ATTRIBUTE, Record
from graftboost.cli.app import run
from graftboost.extend import Calendar, Derivation, Levels, Lookup, Pair, Schema, WeightedSums
from graftboost.formats.onnx.derived import with_derived_columns
from graftboost.formats.onnx.graph import Graph
from graftboost.formats.onnx.inputs import read_inputs
from graftboost.sklearn import GraftClassifier, GraftRegressor
from support import xgboost
from support.exported import assert_close, in_onnx, input_types
from support.files import fitted


def orders(rows, seed):
    rng = np.random.default_rng(seed)
    shop, colour = rng.integers(300 + 30 * seed, size=rows), rng.integers(3, size=rows)
    when = pd.to_datetime(rng.integers(1.6e9, 1.7e9, rows), unit="s")
    X = pd.DataFrame(
        {
            "shop": [f"shop {it}" for it in shop],
            "colour": np.array(["red", "green", "blue"])[colour],
            "when": when,
            "price": rng.normal(size=rows),
        }
    )
    y = np.sin(shop) + (colour == 1) + (when.day_of_week > 4) + (when.hour < 8) + X["price"]
    return X.mask(rng.random(X.shape) < 0.03), y.to_numpy()


(X, y), (NEW, _) = orders(3000, 0), orders(500, 1)


@pytest.fixture(scope="module")
def regressor():
    return GraftRegressor(n_estimators=10, learning_rate=0.3).fit(X, y)


def exported(model, folder):
    model.save(folder / "model.onnx")
    return (folder / "model.onnx").read_bytes()


def test_onnx_takes_the_users_columns_and_derives_the_rest(regressor, tmp_path):
    assert {Calendar, Lookup} <= set(map(type, regressor.model_.view().derivation.steps))
    content = exported(regressor, tmp_path)
    types = {"shop": "string", "colour": "string", "when": "double", "price": "float"}
    assert input_types(content) == types
    assert_close(in_onnx(content, NEW)["prediction"], regressor.predict(NEW))


def with_arithmetic():
    """Return a model of an array, with one derived column of each kind, and its rows."""
    rng = np.random.default_rng(0)
    rows = rng.uniform(1, 3, (500, 3))
    label = 5 * rows[:, 0] / rows[:, 1] + rows[:, 1] * rows[:, 2] + np.sin(rows.sum(axis=1))
    rows[rng.random(rows.shape) < 0.05] = -1
    arithmetic = (
        Arithmetic("ratio", (0, 1), [2, 2], [1, 1]),
        Arithmetic("product", (1, 2), [2, 2], [1, 1]),
        Arithmetic("sums", (0, 1, 2), [2, 2, 2], [1, 1, 1], rng.normal(size=(3, 2))),
    )
    data = gb.Dataset(rows, label, missing=-1)
    encoding = Encoding(schema=data.schema, missing=-1.0, arithmetic=arithmetic)
    learner = gb.Learner.create().fit(encoding.apply(data), 10)
    learner.attributes[ATTRIBUTE] = Record(task="regression", encoding=encoding).to_text()
    return AutoModel.of(learner), rows.copy()


def test_onnx_derives_arithmetic_columns_of_an_array(tmp_path):
    model, rows = with_arithmetic()
    rows[::7, 1] = 0
    assert_close(in_onnx(exported(model, tmp_path), rows)["prediction"], model.predict(rows))


def test_a_dump_names_an_arrays_derived_columns():
    text = "".join(with_arithmetic()[0].learner.dump())
    assert "f0 & f1 (ratio)" in text
    assert not re.search("f[3-9]", text)


def test_a_dump_and_a_plot_show_the_users_columns_and_categories(regressor):
    saved = gb.Learner.load(regressor.model_.learner.to_bytes())
    text = "".join(saved.dump())
    assert "when (day of week)" in text
    listed = {name for names in re.findall(r"colour:{(.*?)}", text) for name in names.split(",")}
    assert listed - {"(other)"}
    assert listed <= {"red", "green", "blue", "(other)"}
    index = next(at for at, tree in enumerate(saved.dump()) if "colour:" in tree)
    drawn = [it.get_text() for it in plot.tree(regressor, index, max_depth=9).texts]
    assert any(re.search(r"colour\s.*(red|green|blue)", it, re.S) for it in drawn)


def test_a_dump_lists_the_spare_category_where_it_goes_right():
    view = fitted("names", 1)[0].view()
    code = int(view.model.rounds[0][0].tree.right_categories(0)[-1])
    names = view.schema.levels[0].names
    levels = {**view.schema.levels, 0: Levels(code + 1, names[:code], has_spare=True)}
    schema = attrs.evolve(view.schema, levels=levels)
    root = json.loads(gb.Learner.load(attrs.evolve(view, schema=schema)).dump("json")[0])
    assert (root["split"], root["split_condition"][-1]) == ("colour", "(other)")


@pytest.mark.parametrize(
    ("label", "params"),
    [
        (np.where(y > 1, "yes", "nö"), {}),
        (y > 1, {"objective": "binary:logitraw"}),
        (np.where(y > 1, 2.0, -1.0), {"objective": "binary:hinge"}),
        (np.digitize(y, [0, 2]) * 10, {"objective": "multi:softmax"}),
        (np.c_[y > 0, y > 2].astype(int), {}),
    ],
    ids=["text", "logits", "hinge", "classes", "several labels"],
)
def test_onnx_gives_a_classifiers_labels_and_probabilities(label, params, tmp_path):
    model = GraftClassifier(n_estimators=4, learning_rate=0.5, **params).fit(X[:600], label[:600])
    found = in_onnx(exported(model, tmp_path), NEW)
    assert_close(found["probabilities"], model.predict_proba(NEW))
    assert repr(found["label"].tolist()) == repr(model.predict(NEW).tolist())


def test_a_saved_estimator_converts_but_its_learner_is_refused(regressor, tmp_path):
    regressor.save(saved := tmp_path / "saved.ubj")
    assert run(["convert", str(saved), str(tmp_path / "converted.onnx")]) == 0
    assert (tmp_path / "converted.onnx").read_bytes() == exported(regressor, tmp_path)
    with pytest.raises(gb.ModelFileError, match="derived features"):
        gb.Learner.load(saved).to_bytes("onnx")


def derived_in_onnx(step, cells):
    schema, graph = Schema(num_features=cells.shape[1]), Graph(["X"])
    table = read_inputs(graph, schema, {0} if cells.dtype == np.float64 else (), [])
    table = with_derived_columns(table, Derivation(schema=schema, steps=(step,)))
    features = range(cells.shape[1], len(table.places))
    graph.output("derived", table.columns(features), len(features))
    return in_onnx(graph.to_bytes(), cells)["derived"]


def test_the_calendar_over_five_centuries():
    days = pd.date_range("1690-01-01", "2200-01-01", freq="13D", unit="s")
    times = days.append([days - pd.Timedelta(seconds=1), pd.DatetimeIndex([pd.NaT])])
    seconds = (times - pd.Timestamp(0)).total_seconds().to_numpy()[:, None]
    expected = np.c_[times.hour, times.day_of_week, times.day, times.day_of_year]
    np.testing.assert_array_equal(derived_in_onnx(Calendar(0, True), seconds), expected)
    midnights = np.float32(seconds[: len(days)])  # Rounding must not move them to the day before.
    found = derived_in_onnx(Calendar(0, False), midnights)
    np.testing.assert_array_equal(found, expected[: len(days)])


def test_arithmetic_is_rounded_as_numpy_rounds_it():
    rng = np.random.default_rng(0)
    odd = rng.choice([np.nan, np.inf, 0, 3e38], (500, 2))
    cells = np.float32(np.where(rng.random((500, 2)) < 0.2, odd, rng.normal(size=(500, 2))))
    centres, weights = np.float32([0.1, -2]), np.float32(rng.normal(size=(2, 3)))
    with np.errstate(all="ignore"):
        terms = np.where(np.isfinite(cells), cells - centres, 0)[:, :, None] * weights
        steps = {
            Pair("product", (0, 1)): cells[:, :1] * cells[:, 1:],
            Pair("ratio", (1, 0)): cells[:, 1:] / cells[:, :1],
            WeightedSums((0, 1), centres, weights): terms[:, 0] + terms[:, 1],
        }
    for step, expected in steps.items():
        finite = np.where(np.isfinite(expected), expected, np.nan)
        np.testing.assert_array_equal(derived_in_onnx(step, cells), finite)


@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_xgboost_and_treelite_refuse_a_file_whose_features_are_derived(suffix, tmp_path):
    xgb, path = xgboost(), tmp_path / f"model.{suffix}"
    plain = GraftRegressor(n_estimators=2).fit(X[["price"]], y)
    plain.save(path)
    assert xgb.Booster(model_file=path).num_features() == 1
    assert treelite.frontend.load_xgboost_model(path).num_feature == 1

    derived = GraftRegressor(n_estimators=2).fit(X[["shop", "price"]], y)
    assert derived.model_.view().traits & {"derived features", "float64 thresholds"} == {
        "derived features"
    }
    derived.save(path)
    with pytest.raises(xgb.core.XGBoostError, match="needs graftboost"):
        xgb.Booster(model_file=path)
    with pytest.raises(treelite.TreeliteError):
        treelite.frontend.load_xgboost_model(path)
