import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import graftboost as gb
from graftboost import xgboost as xgb

ROWS = np.arange(12)
X = np.c_[ROWS, ROWS % 3].astype(float)
# Each follows from the first feature, so that any mix-up of rows shows. float32 would round "time".
FIELDS = {"time": 1.7e9 + ROWS, "label": np.c_[ROWS, -ROWS]}


def assert_paired(data, rows):
    assert data.features.read(slice(None))[:, 0].tolist() == list(rows)
    assert set(data.targets.fields) == set(FIELDS)
    for name, values in FIELDS.items():
        np.testing.assert_array_equal(data.targets.fields[name], values[rows])


def test_fields_are_read_only_float64_copies():
    treated = ROWS % 2 == 0
    data = gb.Dataset(X, ROWS, fields={"treatment": treated})
    treated[:] = False
    kept = data.targets.fields["treatment"]
    assert (kept.dtype, kept.sum(), data.num_features) == (np.float64, 6, 2)
    with pytest.raises(ValueError, match="read-only"):
        kept[0] = 5
    with pytest.raises(TypeError):
        data.fields["other"] = kept


@pytest.mark.parametrize(
    "table", [pd.DataFrame, pl.DataFrame, pa.table, lambda it: pd.DataFrame(it).to_records(False)]
)
def test_a_table_gives_a_field_for_each_column(table):
    data = gb.Dataset(X, fields=table({"a": ROWS, "b": ROWS > 3}))
    assert {name: it.sum() for name, it in data.fields.items()} == {"a": 66, "b": 8}


def test_an_absent_field_is_named_with_those_present():
    fields = gb.Dataset(X, fields={"treated": ROWS}).targets.fields
    assert "treatment" not in fields
    with pytest.raises(gb.DataError, match=r"^The data has no field 'treatment'.*\['treated'\]"):
        fields["treatment"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"t": ROWS[:5]}, "length of field 't' is 5"),
        ({"t": 1}, "field 't' must have the shape"),
        ({"t": np.where(ROWS == 7, np.nan, 1)}, "field 't' must be finite.*row 7"),
        ({"t": pd.Series(["a"] * 12)}, "field 't' must hold real numbers"),
        ({"t": ROWS + 2**60}, "field 't' must be below"),
        ({3: ROWS}, "name of a field must be text"),
        (ROWS, "fields must be a dict"),
    ],
)
def test_bad_fields_are_refused(fields, cause):
    with pytest.raises(gb.DataError, match=cause):
        gb.Dataset(X, fields=fields)
    with pytest.raises(gb.DataError):
        gb.Dataset.from_batches([{"data": X, "fields": fields}])


def test_fields_follow_their_rows(tmp_path):
    data = gb.Dataset(X, ROWS, fields=FIELDS)
    assert_paired(data.subset([7, 7, 2]), [7, 7, 2])
    assert_paired(xgb.DMatrix.from_dataset(data).slice([5, 1]).dataset, [5, 1])
    data.save(tmp_path / "data")
    parts = [slice(0, 5), slice(5, 12)]
    batches = [
        {"data": X[at], "fields": {name: it[at] for name, it in FIELDS.items()}} for at in parts
    ]
    for copy in (
        data.with_fields(label=None),
        data.binned(keep_raw=True),
        pickle.loads(pickle.dumps(data)),
        gb.Dataset.load(tmp_path / "data", folder=tmp_path),
        gb.Dataset.from_batches(batches),
    ):
        assert_paired(copy, ROWS)


def test_with_fields_adds_changes_and_removes():
    data = gb.Dataset(X, fields={"a": ROWS, "b": ROWS, "c": ROWS})
    changed = data.with_fields(fields={"a": None, "b": -ROWS, "d": ROWS})
    assert {name: it[1] for name, it in changed.fields.items()} == {"b": -1, "c": 1, "d": 1}
    assert not data.with_fields(fields=None).fields


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_columns_of_a_file_become_fields_and_no_features(tmp_path, name):
    frame = pd.DataFrame({"x": ROWS, "y": ROWS, "Treated": ROWS > 3, "time": 1.7e9 + ROWS})
    path = tmp_path / name
    getattr(frame, f"to_{path.suffix[1:]}")(path, index=False)
    readers = [gb.Dataset.from_file] + [gb.Dataset.from_parquet] * (path.suffix == ".parquet")
    for read in readers:
        for fields, key in ((["treated", -1], "treated"), ({"t": 2, "time": "time"}, "t")):
            data = read(path, "y", fields=fields)
            assert data.feature_names == ("x",)
            assert {name: it[5] for name, it in data.fields.items()} == {key: 1, "time": 1.7e9 + 5}
        with pytest.raises(gb.DataError, match="no column 'dose' for fields"):
            read(path, "y", fields="dose")
        with pytest.raises(gb.ParameterError, match="fields must be"):
            read(path, "y", fields=[ROWS])


def test_fields_are_read_again_with_their_file_unless_replaced(tmp_path):
    (tmp_path / "train.csv").write_text("x,y,a,b\n5,1,1,1\n-9,2,1,1\n")
    (tmp_path / "later.csv").write_text("x,y,a,b\n1,1,5,7\n-9,2,6,8\n")
    train = gb.Dataset.from_file(tmp_path / "train.csv", "y", fields=["a", "b"], na_values=["-9"])
    later = gb.Dataset.from_file(tmp_path / "later.csv", "y", fields=["a", "b"])
    found = later.subset([1]).with_fields(fields={"b": [3], "c": [4]}).aligned_to(train.schema)
    assert np.isnan(found.features.read(slice(None))).all()
    assert {name: it[0] for name, it in found.fields.items()} == {"a": 6, "b": 3, "c": 4}
