import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import graftboost as gb
from graftboost import auto
from graftboost.auto.record import ATTRIBUTE, VERSION
from graftboost.auto.statistics import PseudoResiduals, TargetStatistic
from graftboost.core.learner.splitting import Splitter

FIXTURES = Path(__file__).with_name("fixtures")


def orders(rows=1500, seed=0):
    """Late on Sundays, and for half of the pairs of shop and item; neither alone tells."""
    rng = np.random.default_rng(seed)
    shop, item = rng.integers(10, size=(2, rows))
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(2000, size=rows), "D")
    columns = {
        "noise": rng.normal(size=rows),
        "shop": [f"s{at}" for at in shop],
        "item": pd.Categorical(item),
        "day": day,
        "size": rng.choice(["S", "L", None], rows),
    }
    is_late = ((shop + item) % 2 == 0) | (day.day_of_week == 6)
    return pd.DataFrame(columns), np.where(is_late, "late", "on time")


FRAME, LABEL = orders()


@pytest.fixture(scope="module")
def model():
    return auto.fit(FRAME, LABEL, task="classification", num_rounds=30)


def test_pairs_and_calendars_are_learnt(model):
    frame, label = orders(seed=1)
    assert (model.predict_class(frame) == label).mean() > 0.99


def test_statistics_match_a_naive_reference():
    rng = np.random.default_rng(0)
    keys, weight, qid = rng.integers(6, size=90), rng.uniform(1, 2, 90), np.arange(90) // 3
    keys[:2], gradient = 6, rng.normal(size=90)
    data = gb.Dataset(keys[:, None], gradient, weight=weight, qid=qid, feature_types=["c"])
    residuals, splitter = PseudoResiduals.of(gradient, data.targets), Splitter.of(data)
    table, splits = TargetStatistic.learn((0,), data, residuals, qid), splitter.cover(5)
    training = table.out_of_fold(data, data.schema, residuals, splits)
    later = table.look_up(data, data.schema)
    centred = (np.average(gradient, weights=weight) - gradient) / gradient.std()

    def mean(rows):
        shares = weight[rows] / weight.mean()
        return (centred[rows] * shares).sum() / (shares.sum() + 2)

    for row in range(2, 90):
        same, [others] = keys == keys[row], [it.train for it in splits if it.valid[row]]
        assert not others[qid == qid[row]].any()
        np.testing.assert_allclose(training[row], [same.sum(), mean(same & others)], atol=1e-5)
        np.testing.assert_allclose(later[row], [same.sum(), mean(same)], atol=1e-5)
    assert not training[:2, 1].any()  # Two rows are too few.
    assert not later[:2, 1].any()


def test_identifiers_leak_no_labels():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": rng.integers(400, size=1000).astype(str)})
    fitted = auto.fit(frame, rng.integers(2, size=1000), task="classification")
    assert fitted.validation_scores["logloss"] == pytest.approx(np.log(2), abs=0.015)
    assert fitted.predict(frame).std() < 0.1


def test_a_prediction_depends_on_its_row_alone(model):
    frame = FRAME[:20].assign(shop=["new", None, *FRAME["shop"][2:20]])
    expected = model.predict(frame)
    np.testing.assert_array_equal(model.predict(frame.iloc[::-1, ::-1]), expected[::-1])
    np.testing.assert_array_equal(
        [model.predict(frame[at : at + 1])[0] for at in range(20)], expected
    )
    assert model.predict(frame[:0]).shape == (0,)


def test_polars_trains_alike():
    frame = FRAME.drop(columns="item")
    ours, theirs = (
        auto.fit(data, LABEL, task="classification", num_rounds=5).predict(data)
        for data in (frame, pl.from_pandas(frame))
    )
    np.testing.assert_array_equal(ours, theirs)


def test_credit_goes_to_the_users_columns(model):
    frame = FRAME[:50]
    values, pairs = model.explain(frame), model.explain(frame, interactions=True)
    assert (values.shape, pairs.shape) == ((50, 6), (50, 6, 6))
    np.testing.assert_allclose(values.sum(axis=1), model.predict(frame, output="margin"), atol=1e-4)
    np.testing.assert_allclose(pairs.sum(axis=2), values, atol=1e-4)
    gain = model.importance("total_gain")
    assert gain.sum() == pytest.approx(model.learner.importance("total_gain").sum())
    assert gain[1:4].min() > 5 * gain[[0, 4]].max()
    np.testing.assert_allclose(model.importance() * model.importance("weight"), gain)


def test_constraints_hold_for_derived_columns():
    def margins(frame, **params):
        fitted = auto.fit(FRAME, LABEL, task="classification", num_rounds=20, params=params)
        return fitted.predict(frame, output="margin")

    days = FRAME.iloc[[0] * 900].assign(day=pd.date_range("2021", periods=900))
    assert (np.diff(margins(days, monotone_constraints={"day": 1})) >= 0).all()
    grid = FRAME.iloc[[0] * 4].assign(
        shop=["s0", "s0", "s1", "s1"], item=pd.Categorical([0, 1] * 2)
    )
    apart = margins(grid, interaction_constraints=[["shop", "day"], ["item", "day"]])
    assert apart[0] - apart[1] == pytest.approx(apart[2] - apart[3], abs=1e-5)


def test_files_and_pickles_keep_everything(model, tmp_path):
    model.save(tmp_path / "model.json")
    for twin in (auto.AutoModel.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.predict_proba(FRAME), model.predict_proba(FRAME))
        np.testing.assert_array_equal(twin.classes, model.classes, strict=True)
        assert twin.feature_names == tuple(FRAME)


@pytest.mark.parametrize(
    "classes", [np.array([False, True]), np.float32([-1, 0.1]), np.array(["2020", "2021"], "M8[D]")]
)
def test_class_labels_keep_their_type(classes):
    fitted = auto.fit([[0], [1]], classes, task="classification", num_rounds=3)
    loaded = auto.AutoModel.load(fitted.learner.to_bytes())
    np.testing.assert_array_equal(loaded.predict_class([[0], [1]]), classes, strict=True)


def test_a_plain_learner_is_right_or_refuses(model):
    learner = gb.Learner.load(model.learner.to_bytes())
    for raw in (FRAME, np.zeros((3, 5))):
        with pytest.raises(gb.DataError, match="columns"):
            learner.predict(raw)
    simple = FRAME[["noise", "size"]]
    fitted = auto.fit(simple, LABEL, task="classification", num_rounds=3)
    learner = gb.Learner.load(fitted.learner.to_bytes())
    np.testing.assert_array_equal(learner.predict(simple), fitted.predict(simple))


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_every_version_opens(version):
    loaded = auto.AutoModel.load(FIXTURES / f"version-{version}.ubj")
    assert json.loads(loaded.learner.attributes[ATTRIBUTE])["version"] == version
    rows = pd.read_csv(FIXTURES / f"version-{version}.csv", parse_dates=["day"])
    rows = rows.astype({"item": "category"})
    chances = rows.pop("late")
    np.testing.assert_allclose(loaded.predict_proba(rows)[:, 0], chances, rtol=1e-5)
    assert loaded.classes.tolist() == ["late", "on time"]
    with pytest.raises(gb.DataError, match="'day' held dates"):
        loaded.predict(rows.assign(day=20240501))


def test_a_dataset_is_read_with_the_marker_of_training():
    marked = FRAME.assign(noise=FRAME["noise"].where(LABEL == "late", -1))
    model = auto.fit(marked, LABEL, task="classification", num_rounds=3, missing=-1)
    np.testing.assert_array_equal(model.predict(gb.Dataset(marked)), model.predict(marked))


def test_derived_columns_have_no_sparse_shap_values(model):
    with pytest.raises(gb.ParameterError, match="leave out 'sparse'"):
        model.explain(FRAME, sparse=True)


def test_derived_columns_have_the_feature_weights_of_their_sources():
    weights = [1, 0, 1, 0, 1]
    model = auto.fit(FRAME, LABEL, task="classification", num_rounds=5, feature_weights=weights)
    assert (model.importance("weight") > 0).tolist() == [True, False, True, False, True]


@pytest.mark.parametrize(
    "change",
    [
        {"version": VERSION + 1},
        {"dates": [9]},
        {"dates": []},
        {"statistics": [[[1], "AAAA", "AAAA"]]},
        {"schema": 3},
        {"classes": [["a", "b", "c"], "<U1"]},
    ],
)
def test_a_damaged_or_newer_record_is_refused(model, change):
    learner = model.learner[:]
    learner.attributes[ATTRIBUTE] = json.dumps(json.loads(learner.attributes[ATTRIBUTE]) | change)
    with pytest.raises(gb.ModelFileError):
        auto.AutoModel.of(learner)
