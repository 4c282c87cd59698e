import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import graftboost as gb
from graftboost.core.io.files import parquet_batches

FRAME = pd.DataFrame(
    {
        "x": np.arange(100) / 4,
        "wood": ["elm", "ash", None, "oak"] * 25,
        "shop": pd.Categorical([30, 10] * 50),
        "day": pd.date_range("2024-01-01", periods=100, tz="Europe/Paris"),
        "y": np.arange(100) % 3,
        "q": np.arange(100) // 10,
    },
    index=np.arange(100) ** 2,
)


def test_a_file_is_read_like_its_frame(tmp_path):
    FRAME.to_parquet(tmp_path / "all.parquet")
    found = gb.Dataset.from_file(tmp_path / "all.parquet", label="y", qid="q")
    expected = gb.Dataset(FRAME.drop(columns=["y", "q"]), FRAME.y, qid=FRAME.q)
    assert found.schema == expected.schema
    np.testing.assert_array_equal(*(data.features.read(slice(None)) for data in (found, expected)))
    np.testing.assert_array_equal(found.label, expected.label)
    np.testing.assert_array_equal(found.targets.group_starts, expected.targets.group_starts)


def test_the_last_column_is_not_the_saved_index(tmp_path):
    FRAME.to_parquet(tmp_path / "all.parquet")
    assert gb.Dataset.from_file(tmp_path / "all.parquet", -1).label.tolist() == FRAME.q.tolist()


def test_categories_and_classes_are_spelled_as_in_csv(tmp_path):
    frame = pl.DataFrame({"shop": [7.0, np.nan, 1e15], "y": ["b", "a", "b"]})
    frame.cast({"y": pl.Categorical}).write_parquet(tmp_path / "t.pq")
    data = gb.Dataset.from_file(tmp_path / "t.pq", "y", categorical="shop", classes=["b", "a"])
    assert data.schema.levels[0].names == ("1000000000000000", "7")
    assert data.label.tolist() == [0, 1, 0]


def test_batches_are_bounded_and_in_order(tmp_path):
    paths = [tmp_path / "b.parquet", tmp_path / "a.parquet"]
    FRAME[:55].to_parquet(paths[0], row_group_size=20)
    FRAME[55:][FRAME.columns[::-1]].to_parquet(paths[1])
    batches = list(parquet_batches(paths, "y", qid="q", ignore="day", batch_rows=16))
    assert max(len(batch["data"]) for batch in batches) == 16
    table = pa.concat_tables(batch["data"] for batch in batches)
    assert table.column_names == ["x", "wood", "shop"]
    assert table["x"].to_pylist() == FRAME.x.tolist()
    assert np.concatenate([batch["qid"] for batch in batches]).tolist() == FRAME.q.tolist()
    assert np.concatenate([gb.Dataset(**batch).label for batch in batches]).tolist() == list(
        FRAME.y
    )


def test_files_that_do_not_fit_are_refused_before_the_first_batch(tmp_path):
    paths = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    FRAME.to_parquet(paths[0])
    FRAME.drop(columns="wood").to_parquet(paths[1])
    with pytest.raises(gb.DataError, match=r"differ: \['wood'\]"):
        next(parquet_batches(paths, "y"))
    paths[1].write_text("x,y\n1,2\n")
    with pytest.raises(gb.DataError, match="cannot be read as Parquet"):
        next(parquet_batches(paths, "y"))


def test_periods_in_batches_are_read_as_the_model_reads_them(tmp_path):
    months, path = pd.period_range("2001-01", periods=40, freq="M"), tmp_path / "months.parquet"
    pd.DataFrame({"month": months, "y": np.arange(40) // 10}).to_parquet(path)
    counts = gb.Dataset(months.asi8[:, None], np.arange(40) // 10, feature_names=["month"])
    counting, dating = (
        gb.Learner.create().fit(data, 3) for data in (counts, gb.Dataset.from_file(path, "y"))
    )
    expected, batches = counting.predict(counts), gb.Dataset.from_parquet(path, "y")
    np.testing.assert_array_equal(counting.predict(batches), expected)
    np.testing.assert_array_equal(counting.predict(gb.Dataset.from_file(path, "y")), expected)
    with pytest.raises(gb.DataError, match="month"):
        dating.predict(batches)
    batches = gb.Dataset.from_parquet(path, "y", reference=dating)
    np.testing.assert_array_equal(dating.predict(batches), expected)


@pytest.mark.parametrize("frequency", ["Q", "Q-MAR", "W", "h"])
def test_other_periods_are_counts_unless_the_model_has_dates(tmp_path, frequency):
    frame = pd.DataFrame({"t": pd.period_range("2001-01", periods=40, freq=frequency)})
    frame.to_parquet(tmp_path / "t.parquet")
    data = gb.Dataset.from_file(tmp_path / "t.parquet")
    assert data.features.read(slice(None))[:, 0].tolist() == frame.t.array.asi8.tolist()
    model = gb.Learner.create().fit(gb.Dataset(frame, np.arange(40)), 3)
    np.testing.assert_array_equal(model.predict(data), model.predict(frame))
