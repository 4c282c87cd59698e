import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import graftboost as gb
from support import assert_same_trees, train

PRICES = {"ash": 1.0, "birch": 8.0, "cedar": 3.0, "élm": 20.0, None: -5.0}
COLUMNS = {
    "wood": list(PRICES) * 40,
    "length": [1.5, None, 2.5, 4.0] * 50,
    "knots": [1, 2, None, 4, 5, 6, 7, 8] * 25,
    "dry": [True, None, False, True] * 50,
}
y = np.array([PRICES[wood] for wood in COLUMNS["wood"]]) + np.arange(200) % 8
NAMES = ["ash", "birch", "cedar", "élm"]

FRAMES = {
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "pandas objects": lambda: pd.DataFrame(COLUMNS, dtype=object),
    "pandas nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas arrow": lambda: pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
    "pandas category": lambda: pd.DataFrame(COLUMNS).astype({"wood": "category"}),
    "pandas ordered": lambda: pd.DataFrame(COLUMNS).astype(
        {"wood": pd.CategoricalDtype(NAMES, True)}
    ),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars category": lambda: pl.DataFrame(COLUMNS).cast({"wood": pl.Categorical}),
    "polars enum": lambda: pl.DataFrame(COLUMNS).cast({"wood": pl.Enum(NAMES)}),
    "arrow": lambda: pa.table(COLUMNS),
    "arrow dictionary": lambda: pa.table(
        {**COLUMNS, "wood": pa.array(COLUMNS["wood"]).dictionary_encode()}
    ),
}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_every_kind_of_frame_equals_its_codes(make):
    codes = [np.nan if wood is None else NAMES.index(wood) for wood in COLUMNS["wood"]]
    array = np.array([codes, *list(COLUMNS.values())[1:]], float).T
    expected, found = train(array, y, 5, feature_types=list("cqqq")), train(make(), y, 5)
    assert_same_trees(expected, found)
    assert found.feature_names == tuple(COLUMNS)
    np.testing.assert_array_equal(found.predict(make()), expected.predict(array))


@pytest.fixture(scope="module")
def learner():
    return train(
        pd.DataFrame({"wood": COLUMNS["wood"], "size": 1}), [PRICES[w] for w in COLUMNS["wood"]], 40
    )


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_categories_match_by_name_and_unseen_ones_are_missing(learner, make):
    found = learner.predict(make({"size": [1] * 4, "wood": ["élm", "oak", "cedar", None]}))
    np.testing.assert_allclose(found, [20, -5, 3, -5], atol=0.01)
    np.testing.assert_allclose(learner.predict(make({"wood": [None], "size": [1]})), -5, atol=0.01)


def test_integer_categories_match_by_value():
    frame = pd.DataFrame({"shop": pd.Categorical([10, 20, 30, 40] * 20)})
    learner = train(frame, [1, 9, 2, 7] * 20, 40)
    other = pd.DataFrame({"shop": pd.Categorical([40, 20], categories=[40, 5, 20])})
    np.testing.assert_allclose(learner.predict(other), [7, 9], atol=0.01)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"wood": [1], "size": [1]}, "'wood' was categorical, but in this data it is numeric"),
        (
            {"wood": ["ash"], "size": ["big"]},
            "'size' was numeric, but in this data it is categorical",
        ),
        ({"wood": pd.Categorical([1]), "size": [1]}, "values like 'ash'"),
        ({"wood": ["ash"], "size": [[1, 2]]}, "'size' must hold real numbers"),
        ({"wood": ["ash", 3], "size": [1, 2]}, "'wood'"),
    ],
)
def test_a_column_of_the_wrong_kind_is_refused(learner, columns, message):
    with pytest.raises(gb.DataError, match=message):
        learner.predict(pd.DataFrame(columns))


def cells(frame, **options):
    return gb.Dataset(frame, **options).features.read(slice(None))


def holders(values, kind):
    """The same column in each way that the three libraries have of holding it."""
    table = pa.table({"x": pa.array(values, kind)})
    yield table
    yield pa.concat_tables([table[:1], table[1:]])
    yield table.to_batches()[0]
    yield table.to_pandas()
    yield table.to_pandas(types_mapper=pd.ArrowDtype)
    yield pd.DataFrame({"x": pd.Series(table["x"].to_pylist(), dtype=object)})
    yield pl.from_arrow(table)
    yield pl.from_arrow(table).lazy()


INSTANTS = [
    dt.datetime(2024, 7, 1, 12, 30, 5, tzinfo=dt.UTC),
    None,
    dt.datetime(1969, 12, 31, 23, 59, 58, tzinfo=dt.UTC),
]
SECONDS = [INSTANTS[0].timestamp(), np.nan, -2]
UNITS = ("s", "ms", "us", "ns")
DAYS = [dt.date(2024, 7, 1), None, dt.date(1969, 12, 31)]
TYPED = [
    *[
        (INSTANTS, pa.timestamp(unit, zone), SECONDS)
        for unit in UNITS
        for zone in (None, "UTC", "Asia/Kolkata")
    ],
    *[
        ([dt.timedelta(2), None, dt.timedelta(0, -3)], pa.duration(unit), [172800, np.nan, -3])
        for unit in UNITS
    ],
    *[(DAYS, kind, [1719792000, np.nan, -86400]) for kind in (pa.date32(), pa.date64())],
    ([dt.time(1, 2, 3), None], pa.time32("s"), [3723, np.nan]),
    ([dt.time(1, 2, 3, 500_000), None], pa.time64("us"), [3723.5, np.nan]),
    ([Decimal("1.25"), None, Decimal("-0.10")], pa.decimal128(9, 2), [1.25, np.nan, -0.1]),
    ([True, None, False], pa.bool_(), [1, np.nan, 0]),
    ([2**64 - 1, None, 3], pa.uint64(), [2.0**64, np.nan, 3]),
    ([-(2**62) - 1, 3], pa.int64(), [-(2.0**62), 3]),
    ([np.float16(1.5), None], pa.float16(), [1.5, np.nan]),
    ([None, None], pa.null(), [np.nan, np.nan]),
    ([None, None], pa.string(), [np.nan, np.nan]),
    ([None, None], pa.timestamp("us"), [np.nan, np.nan]),
    *[(["b", None, "a"], kind, [1, np.nan, 0]) for kind in (pa.large_string(), pa.string_view())],
]


@pytest.mark.parametrize(
    ("values", "kind", "expected"), TYPED, ids=[str(case[1]) for case in TYPED]
)
def test_a_value_is_one_number_whatever_holds_it(values, kind, expected):
    for frame in holders(values, kind):
        np.testing.assert_array_equal(cells(frame)[:, 0], np.float32(expected))


def test_pandas_wrappers_are_read():
    frame = pd.DataFrame(
        {
            "sparse": pd.arrays.SparseArray([0, 2.5]),
            "month": pd.PeriodIndex(["1970-02", None], freq="M"),
            "band": pd.cut([7, 1], [0, 5, 10]),
            "objects": pd.Series([pd.NA, 4], dtype=object),
        }
    )
    np.testing.assert_array_equal(cells(frame), [[0, 31 * 86400, 1, np.nan], [2.5, np.nan, 0, 4]])
    assert gb.Dataset(frame).schema.levels[2].names == ("(0, 5]", "(5, 10]")


def test_arrow_chunks_may_have_different_dictionaries():
    chunks = [pa.array(names).dictionary_encode() for names in (["c", "a"], [None, "b", "c"])]
    found = cells(pa.table({"x": pa.chunked_array(chunks)}))
    np.testing.assert_array_equal(found[:, 0], [2, 0, np.nan, 1, 2])


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_a_frame_may_have_no_rows(make):
    assert cells(make()[:0]).shape == (0, 4)


def test_missing_is_compared_before_rounding_and_spares_codes():
    frame = pd.DataFrame({"id": [2**24, 2**24 + 1], "wood": ["ash", "elm"]})
    np.testing.assert_array_equal(cells(frame, missing=2**24), [[np.nan, 0], [2**24, 1]])
    np.testing.assert_array_equal(cells(frame, missing=0)[:, 1], [0, 1])


@pytest.mark.parametrize("column", [[[1], [2]], [b"a", b"b"], [{"a": 1}, {"a": 2}]])
def test_nested_and_binary_columns_are_refused(column):
    with pytest.raises(gb.DataError, match="'x' is of type"):
        gb.Dataset(pa.table({"x": column}))


TARGETS = {
    "nullable": lambda values: pd.Series(values, dtype="Int64"),
    "boolean": lambda values: pd.Series(values, dtype="boolean"),
    "category": lambda values: pd.Series(pd.Categorical(values, [1, 0])),
    "pandas frame": lambda values: pd.DataFrame({"y": values}, dtype="Float64"),
    "polars": pl.Series,
    "polars frame": lambda values: pl.DataFrame({"y": values}),
    "lazy": lambda values: pl.LazyFrame({"y": values}),
    "arrow array": pa.array,
    "arrow column": lambda values: pa.chunked_array([values]),
    "arrow table": lambda values: pa.table({"y": values}),
}


@pytest.mark.parametrize("make", TARGETS.values(), ids=TARGETS)
def test_targets_may_be_series_or_frames(make):
    given = make([1, 1, 0])
    data = gb.Dataset(np.eye(3), given, weight=given, qid=given)
    assert data.label.tolist() == data.weight.tolist() == [1, 1, 0]
    assert data.targets.group_starts.tolist() == [0, 2, 3]
    for name in ("label", "weight", "qid"):
        with pytest.raises(gb.DataError, match=f"{name} must .* row 1"):
            gb.Dataset(np.eye(3), **{name: make([1, None, 0])})


def test_labels_of_text_are_refused_and_of_several_columns_kept():
    with pytest.raises(gb.DataError, match="text such as 'no'"):
        gb.Dataset(np.eye(2), pl.Series(["yes", "no"]))
    label = pd.DataFrame({"a": [1, 2], "b": [True, False]}).convert_dtypes()
    assert gb.Dataset(np.eye(2), label).label.tolist() == [[1, 1], [2, 0]]
