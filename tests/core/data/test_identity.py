"""A value means the same to a model, whatever brings it."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graftboost as gb
from graftboost.core.data.identity import match_names
from support import assert_same_trees, train

GAP = -5  # The label of rows without a value


def model_of(values):
    """Return a model, read from its file, that predicts each value's place in the list."""
    column = pd.Series(values).reindex(range(len(values) + 1))
    if not isinstance(values, pd.Categorical):
        column = pd.Series(values).convert_dtypes().reindex(column.index)
    frame = pd.concat([column.to_frame("x")] * 20, ignore_index=True)
    return gb.Learner.load(train(frame, [*range(len(values)), GAP] * 20, 40).to_bytes())


def places(model, data):
    return model.predict(data).round().tolist()


@pytest.mark.parametrize(
    ("known", "name", "place"),
    [
        (["ash", "Ash", " ash"], "Ash", 1),
        (["ash", "Ash", " ash"], " ash", 2),
        (["ash", "Ash"], "ASH", -1),
        (["ash", "New York"], " new\u00a0york\t", 1),
        (["\u00e9lm", "elm"], "e\u0301lm", 0),
        (["1", "2"], 2.0, 1),
        (["1", "01"], "01", 1),
        (["1", "01"], "1.0", -1),
        ([1, 2000], "2e3", 1),
        ([-1, 1], "\u22121", 0),
        ([False, True], "TRUE", 1),
        ([0.1, 0.2], float(np.float32(0.2)), 1),
        ([float(np.float32(0.1))], "0.1", 0),
        ([0.1], 0.1000000001, -1),
        ([2**24 + 1], 2**24, -1),
        ([2**60, 2**60 + 1], str(2**60 + 1), 1),
        ([str(2**60)], str(2**60 + 1), -1),
        (["2024-05-01 00:00:00"], "2024-05-01", 0),
        (["2024-05-01 02:00:00+02:00"], "2024-05-01T00:00Z", 0),
        (["1.5", "15"], "1-5", -1),
        (["[0, 10)", "(0, 10]"], "(0.0, 10.0]", 1),
    ],
)
def test_an_exact_name_wins_and_another_must_fit_just_one(known, name, place):
    assert match_names([name], known).tolist() == [place]


@given(st.lists(st.text("abAB ", max_size=3), unique=True), st.text("abAB ", max_size=3))
def test_matching_agrees_with_a_naive_search(known, name):
    alike = [it for it in known if it.lower().replace(" ", "") == name.lower().replace(" ", "")]
    found = name if name in known else alike[0] if len(alike) == 1 else None
    assert match_names([name], known)[0] == (-1 if found is None else known.index(found))


@given(st.lists(st.text() | st.integers() | st.floats(allow_nan=False), max_size=5), st.text())
def test_any_text_can_be_looked_up(known, name):
    assert -1 <= match_names([name], known)[0] < len(known)


DAYS = pd.date_range("2024-05-01", periods=3)
SPELLINGS = {
    "case": (["ash", "elm", "oak"], ["ASH", "Elm", "oak"]),
    "spaces": ([" ash", " elm", "oak"], ["ash", "elm ", " oak"]),
    "float32 in training": (np.float32([0.1, 0.2, 0.3]), [0.1, 0.2, 0.3]),
    "float32 later": ([0.1, 0.2, 0.3], np.float32([0.1, 0.2, 0.3])),
    "floats": ([1, 2, 3], [1.0, 2.0, 3.0]),
    "text of floats": ([1, 2, 3], ["1.0", "2.0", "3.0"]),
    "numbers for text": (["01", "02", "3"], [1, 2, 3]),
    "large IDs": ([10**9, 10**9 + 1, 10**9 + 2], [1e9, 1e9 + 1, 1e9 + 2]),
    "infinity": ([1, 2, np.inf], [1, 2, np.inf]),
    "dates": (DAYS, DAYS),
    "text of dates": (DAYS, ["2024-05-01", "2024-05-02", "2024-05-03"]),
}


@pytest.mark.parametrize(("known", "given"), SPELLINGS.values(), ids=SPELLINGS)
def test_a_category_is_found_however_it_is_spelt_and_held(known, given):
    model, frame = model_of(pd.Categorical(known)), pd.DataFrame({"x": given})
    for data in (frame, frame.astype("category"), pl.from_pandas(frame), pa.table(frame)):
        assert places(model, data) == [0, 1, 2]
        assert places(model, gb.Dataset.from_batches([{"data": data}])) == [0, 1, 2]


def test_large_ids_are_found_after_float32_has_rounded_them():
    ids = [100_000_001, 200_000_003, 300_000_007]
    model, rounded = model_of(pd.Categorical(ids)), pd.DataFrame({"x": np.float32(ids)})
    for data in (rounded, rounded.astype("category"), pl.from_pandas(rounded), rounded.to_numpy()):
        assert places(model, data) == [0, 1, 2]
    assert places(model, rounded.astype(float)) == [GAP] * 3  # These are other IDs.
    assert places(model_of(pd.Categorical(rounded["x"])), pd.DataFrame({"x": ids})) == [0, 1, 2]
    with pytest.raises(gb.DataError, match="As float32, 100000000 may be any of several"):
        model_of(pd.Categorical([100_000_000, 100_000_001])).predict(rounded)


def test_only_what_fits_no_one_category_is_unseen():
    model = model_of(pd.Categorical(["ash", "Ash", "elm"]))
    found = places(model, pd.DataFrame({"x": ["Ash", "ash", "ASH", "ELM", "oak"]}))
    assert found == [1, 0, GAP, 2, GAP]


@pytest.mark.parametrize(
    ("known", "given"),
    [
        ([1, 2, 10**9, 10**9 + 1], ["1", " 2.0", "1e9", "1000000001"]),
        ([1, 2, 3], pd.Categorical([1, 2, 3], [3, "unused", 2, 1])),
        ([False, True], ["false", "True"]),
        (DAYS, ["2024-05-01", "2024-05-02 00:00", "2024-05-03T00:00:00"]),
        (DAYS, DAYS.astype("category")),
        (DAYS.tz_localize("UTC"), DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo").astype(str)),
    ],
)
def test_numbers_and_dates_may_come_as_categories(known, given):
    assert places(model_of(known), pd.DataFrame({"x": given})) == list(range(len(known)))


ZONED = DAYS.tz_localize("America/Denver")


@pytest.mark.parametrize(
    ("known", "given", "message"),
    [
        (ZONED, DAYS, "held dates with a time zone"),
        (DAYS, ZONED, "held dates without a time zone"),
        (ZONED, DAYS.astype(str), "with a time zone, but .* like '2024-05-01'"),
        (pd.Categorical(ZONED), pd.Categorical(DAYS), "time zone"),
        (pd.Categorical(ZONED), DAYS, "time zone"),
        (DAYS, ["01/05/2024"], "like '01/05/2024'"),
        (DAYS, [20240501], "it holds numbers"),
        (DAYS - DAYS[0], DAYS, "held durations"),
        ([1, 2, 3], ["1", "two"], "like 'two'"),
        (pd.Categorical([2**60, 2**60 + 1]), [2.0**60], "too large"),
    ],
)
def test_what_cannot_be_told_is_refused(known, given, message):
    model = model_of(known)
    for again in (model, pickle.loads(pickle.dumps(model))):
        with pytest.raises(gb.DataError, match=message):
            again.predict(pd.DataFrame({"x": given}))


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT])
@pytest.mark.parametrize("values", [[Decimal("1.5"), 2], ["ash", "elm"], list(DAYS.date[:2])])
def test_a_column_of_objects_is_judged_by_its_values_and_not_its_gaps(gap, values):
    late = pd.DataFrame({"x": pd.Series([gap] * 200 + values, dtype=object)})
    early = gb.Dataset(late[::-1])
    for data in (gb.Dataset(late), gb.Dataset(late.to_numpy())):
        assert data.schema.levels == early.schema.levels
        cells = data.features.read_wide(slice(None))
        np.testing.assert_array_equal(cells, early.features.read_wide(slice(None))[::-1])
        assert np.isnan(cells).sum() == 200


def test_dates_with_and_without_a_zone_do_not_mix():
    mixed = pd.Series([dt.datetime(2024, 5, 1), dt.datetime(2024, 5, 1, tzinfo=dt.UTC)])
    with pytest.raises(gb.DataError, match="mixes dates with a time zone"):
        gb.Dataset(mixed.to_frame("x"))
    with pytest.raises(gb.DataError, match=r"batch 1.*time zone"):
        gb.Dataset.from_batches({"data": pd.DataFrame({"x": own})} for own in (DAYS, ZONED))


def test_pandas_na_in_an_array_of_objects_is_missing():
    frame = pd.DataFrame({"count": np.arange(200) % 9, "share": np.linspace(0, 1, 200)})
    frame = frame.convert_dtypes()
    frame.loc[::5, "count"] = pd.NA
    model = train(frame, frame["count"].fillna(GAP))
    np.testing.assert_array_equal(model.predict(frame.to_numpy()), model.predict(frame))


def test_text_in_an_array_of_objects_is_numbers_unless_it_is_identifiers():
    cells = np.array([["1.5", "1", str(2**60)], ["2", "01", str(2**60 + 1)]], object)
    assert gb.Dataset(cells).feature_types == ("float", "c", "c")


@pytest.mark.parametrize(
    ("known", "cells", "expected"),
    [
        ([4, 6, 8], [8, 4, 6, 12, np.nan], [2, 0, 1, GAP, GAP]),
        ([4, 6, 8], [12], [GAP]),
        ([1, 2, 3], [1, 2], [0, 1]),
        ([1, 2, 3], [1, 2, 3], [0, 1, 2]),
        ([0, 1, 2], [2, 0], [2, 0]),
        (["ash", "elm", "oak"], [2, 0], [2, 0]),
    ],
)
def test_an_array_holds_numbered_categories_and_the_codes_of_others(known, cells, expected):
    model = model_of(pd.Categorical(known))
    assert places(model, np.c_[cells]) == expected
    assert [places(model, np.c_[[cell]])[0] for cell in cells] == expected


@pytest.mark.parametrize("cells", [[1], [1, 2], [1, 8]])
def test_codes_of_numbered_categories_must_be_marked(cells):
    model = model_of(pd.Categorical([4, 6, 8]))
    with pytest.raises(gb.DataError, match=r"'x' .* 1 is none of them, and may be a category's"):
        model.predict(np.c_[cells])
    marked = gb.Dataset(np.c_[cells], feature_types=["c"])
    assert places(model, marked) == [cell if cell < 3 else GAP for cell in cells]


@pytest.mark.parametrize("has_gap", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        pd.cut([1, 12, 25], [0, 10, 20, 30]),
        pd.interval_range(0, 3),
        pd.period_range("2024Q1", periods=3, freq="Q"),
    ],
    ids=["cut", "intervals", "periods"],
)
def test_intervals_and_periods_survive_conversion(values, has_gap):
    model = model_of(values)
    frame = pd.DataFrame({"x": values}).reindex(range(3 + has_gap))
    objects = frame.astype(object)
    for data in (frame, objects, frame.to_numpy(), pa.table(frame), pl.from_pandas(frame)):
        assert places(model, data) == [0, 1, 2, GAP][: len(frame)]


def test_an_integer_in_a_constraint_is_a_name_or_a_place_but_never_either():
    cells = np.random.default_rng(0).uniform(-3, 3, size=(500, 3))
    label, frame = np.sin(3 * cells[:, 2]) + cells[:, 2], pd.DataFrame(cells, columns=[1, 2, 3])
    expected = train(cells, label, params={"monotone_constraints": (0, 0, 1)})
    for key in (3, "3"):
        assert_same_trees(train(frame, label, params={"monotone_constraints": {key: 1}}), expected)
    for params in ({"monotone_constraints": {1: 1}}, {"interaction_constraints": [[1, 2]]}):
        with pytest.raises(gb.ParameterError, match=r"constraints', 1 may be a column's name or"):
            train(frame, label, params=params)


def test_lazy_features_and_labels_must_keep_their_order():
    events = pl.LazyFrame({"customer": np.arange(400) % 100, "spent": np.arange(400.0)})
    totals = events.group_by("customer").agg(x=pl.col("spent").sum(), y=pl.col("spent").max())
    x, y = totals.select("x"), totals.select("y")
    for arguments in ((x, y), (x, np.zeros(100)), (np.zeros((100, 1)), y)):
        with pytest.raises(gb.DataError, match="Collect it once"):
            gb.Dataset(*arguments)
    assert gb.Dataset(x).num_rows == 100
    kept = events.filter(pl.col("spent") > 9).rename({"spent": "sort"})
    assert gb.Dataset(kept.select("customer"), kept.select("sort")).label[0] == 10
