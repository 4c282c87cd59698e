"""What the automatic fit keeps from a model, and what it must not lose on the way."""

import base64
import json
import zlib

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
from graftboost import auto
from graftboost.auto.record import ATTRIBUTE
from graftboost.core.data.features import SparseFeatures


def regress(data, label, rounds=30, params=(), **options):
    params = {"nthread": 1, **dict(params)}
    return auto.fit(data, label, task="regression", num_rounds=rounds, params=params, **options)


def error(model, data, label):
    return np.sqrt(np.mean((model.predict(data) - label) ** 2))


@pytest.mark.parametrize("common", [2, 20])
@pytest.mark.parametrize("kind", ["str", "category"])
def test_a_file_holds_nothing_of_a_rare_category(common, kind):
    rng = np.random.default_rng(0)
    names = [f"shop{at % common}" for at in range(400)] + ["ann@x.org"] + ["bob@x.org"] * 4
    frame = pd.DataFrame({"who": pd.Series(names, dtype=kind), "x": rng.normal(size=405)})
    model = regress(frame, rng.normal(size=405) + 9 * (np.arange(405) >= 400), rounds=5)
    text = model.learner.to_bytes("json")
    assert (b"shop1" in text, b"@x.org" in text) == (True, False)
    for _, _, values, *_ in json.loads(model.learner.attributes[ATTRIBUTE])["statistics"]:
        assert np.frombuffer(zlib.decompress(base64.b64decode(values)), "<f4")[::2].min() >= 5
    asked = pd.DataFrame({"who": ["ann@x.org", "bob@x.org", "nobody"], "x": 0.0})
    assert np.ptp(auto.AutoModel.load(text).predict(asked)) == 0


@pytest.mark.parametrize("ids", [np.arange(300), 10**12 + 10 * np.arange(300.0)[::-1]])
def test_a_column_that_numbers_the_rows_is_no_feature(ids):
    rng = np.random.default_rng(0)
    label, order = np.sort(rng.normal(size=300)), rng.permutation(300)
    income = (1e6 * (label + rng.normal(size=300))).round()
    frame = pd.DataFrame({"id": ids, "income": income}).iloc[order]
    assert (regress(frame, label[order]).importance("weight") > 0).tolist() == [False, True]


@pytest.mark.parametrize("digits", [0, 3])
def test_numbers_written_as_text_are_numbers(digits):
    x = np.random.default_rng(0).normal(0, 1000, 900).round(digits)
    frame = pd.DataFrame({"x": [f"{value:.{digits}f}" for value in x]})
    frame.loc[::50, "x"], x[::50] = "N/A", 0
    assert error(regress(frame[:600], x[:600]), frame[600:], x[600:]) < 150


def test_codes_written_in_digits_stay_categories():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(60, size=900), rng.normal(size=60)
    model = regress(pd.DataFrame({"zip": (10_000 + codes).astype(str)}), effects[codes])
    assert 0 in model.schema.levels


@pytest.mark.parametrize("rounds", [60, None])
def test_a_category_that_acts_only_through_an_interaction_is_found(rounds):
    rng, codes = np.random.default_rng(0), np.arange(900) % 12
    frame = pd.DataFrame({"c": [f"c{at}" for at in codes], "x": rng.choice([-1.0, 1.0], 900)})
    label = np.where(codes % 2, 1, -1) * frame["x"].to_numpy() + rng.normal(0, 0.1, 900)
    model = regress(frame[:600], label[:600], rounds, effort="fast")
    assert error(model, frame[600:], label[600:]) < 0.2


def test_a_rare_class_of_many_is_found_from_its_category():
    rng = np.random.default_rng(0)
    codes = rng.integers(60, size=1200)
    frame = pd.DataFrame({"c": [f"c{at}" for at in codes]})
    label = np.where(codes == 7, 11, rng.integers(11, size=1200))
    model = auto.fit(frame, label, task="classification", num_rounds=15, params={"nthread": 1})
    assert ((model.predict_class(frame) == 11) == (codes == 7)).all()


@pytest.mark.parametrize("count", [4, 30])
def test_an_unseen_category_scores_as_an_average_one(count):
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(count, size=1500), np.linspace(-1, 1, count)
    frame = pd.DataFrame({"c": [f"c{at}" for at in codes], "x": rng.normal(size=1500)})
    model = regress(frame, effects[codes] + frame["x"] + rng.normal(0, 0.3, 1500), rounds=100)
    assert abs(model.predict(frame.assign(c="new")).mean() - model.predict(frame).mean()) < 0.25


@pytest.mark.parametrize(
    "params",
    [{"objective": "count:poisson"}, {"objective": "reg:squarederror"}, {"num_parallel_tree": 2}],
)
def test_an_offset_keeps_the_intercept(params, tmp_path):
    rng = np.random.default_rng(0)
    features, exposure = rng.normal(size=(2000, 2)), rng.uniform(0.2, 1, 2000)
    counts, offset = rng.poisson(0.1 * exposure), np.log(exposure)
    callbacks = [gb.Checkpoint(tmp_path / "{rounds}.ubj", 1)]
    regress(features, counts, 2, {"eta": 0.01, **params}, base_margin=offset, callbacks=callbacks)
    total = gb.Learner.load(tmp_path / "1.ubj").predict(features, base_margin=offset).sum()
    assert total == pytest.approx(counts.sum(), rel=0.01)


def test_a_long_run_under_an_offset_keeps_the_total():
    rng = np.random.default_rng(0)
    features, counts, offset = rng.normal(size=(2000, 2)), rng.poisson(0.1, 2000), np.zeros(2000)
    params = {"objective": "count:poisson", "eta": 0.5, "lambda": 0}
    model = regress(features, counts, 40, params, base_margin=offset)
    assert model.predict(features, base_margin=offset).sum() == pytest.approx(
        counts.sum(), rel=1e-3
    )


def test_sparse_rows_with_a_category_stay_sparse():
    rng, rows = np.random.default_rng(0), np.arange(400)
    dense = np.zeros((400, 50), np.float32)
    dense[:, 0], dense[rows, 1 + rows % 49] = rng.integers(20, size=400), 1
    options = {"label": dense[:, 0] % 3, "rounds": 5, "feature_types": ["c"] + ["q"] * 49}
    model = regress(sparse := scipy.sparse.csr_array(dense), **options)
    assert isinstance(model.encode(sparse).features, SparseFeatures)
    np.testing.assert_array_equal(model.predict(sparse), regress(dense, **options).predict(dense))


def test_dates_as_text_give_the_model_of_dates():
    hours = np.random.default_rng(0).permutation(400) * 7
    dates = pd.DataFrame({"at": pd.Timestamp("2024") + pd.to_timedelta(hours, "h")})
    label, texts = 1.0 * (dates["at"].dt.hour > 12), dates.astype(str)
    model = regress(texts, label)
    assert error(model, texts, label) < 0.1
    np.testing.assert_array_equal(model.predict(texts), regress(dates, label).predict(dates))
    for rows in (dates, {"at": 0.0}):
        with pytest.raises(gb.DataError, match="Load it with that estimator"):
            model.learner.predict(rows)


@pytest.mark.parametrize("form", ["{:,.0f}", "${:.2f}", "{:.1f}%"])
def test_amounts_as_text_are_refused_and_not_dropped(form):
    amounts = np.random.default_rng(0).uniform(10, 9000, 200)
    frame = pd.DataFrame({"price": list(map(form.format, amounts))})
    with pytest.raises(gb.DataError, match="'price' holds amounts as text"):
        regress(frame, amounts)
    assert np.ptp(regress(frame.astype("category"), amounts).predict(frame)) == 0


def test_numbers_as_text_can_be_constrained():
    sizes = np.arange(300) % 6
    frame, rising = pd.DataFrame({"size": sizes.astype(str)}), {"monotone_constraints": {"size": 1}}
    predicted = regress(frame, sizes - 3.0 * (sizes == 3), params=rising).predict(frame[:6])
    assert np.diff(predicted).min() >= 0 < np.ptp(predicted)
    with pytest.raises(gb.ParameterError, match="cannot order"):
        regress(frame + "x", sizes, params=rising)
