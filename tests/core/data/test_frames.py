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
        ({"wood": ["ash"], "size": pd.to_datetime(["2020-01-01"])}, "'size' is of type Datetime"),
        ({"wood": ["ash", 3], "size": [1, 2]}, "'wood'"),
    ],
)
def test_a_column_of_the_wrong_kind_is_refused(learner, columns, message):
    with pytest.raises(gb.DataError, match=message):
        learner.predict(pd.DataFrame(columns))
