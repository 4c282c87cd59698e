"""Records and small frames must give what the same rows give in a Dataset."""

import collections
import datetime
import decimal
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import graftboost as gb
from graftboost.core.learner.row_reader import RowReader

RANDOM = np.random.default_rng(0)
ROWS = 400
START = pd.Timestamp("2024-01-01")
TABLE = pd.DataFrame(
    {
        "size": np.where(RANDOM.random(ROWS) < 0.1, np.nan, RANDOM.normal(size=ROWS)),
        "count": RANDOM.integers(-1, 5, ROWS),
        "serial": 10**12 + RANDOM.integers(0, 50, ROWS),
        "flag": RANDOM.random(ROWS) < 0.5,
        "city": RANDOM.choice(np.array(["Oslo", "Lima", "São Paulo", None]), ROWS),
        "shop": pd.Categorical(RANDOM.choice([7, 11, 2**40], ROWS)),
        "seen": START + pd.to_timedelta(RANDOM.integers(0, 10**7, ROWS), "us"),
        "sent": START.tz_localize("UTC") + pd.to_timedelta(RANDOM.integers(0, 99, ROWS), "h"),
        "wait": pd.to_timedelta(RANDOM.integers(0, 9999, ROWS), "ms"),
        "opens": [datetime.time(hour) for hour in RANDOM.integers(0, 24, ROWS)],
    }
)
LABEL = RANDOM.normal(size=ROWS)  # Noise, so that deep trees split on every column.
RECORDS = TABLE.to_dict("records")


def fitted(table=TABLE, missing=np.nan, **params):
    return gb.Learner.create(params).fit(gb.Dataset(table, LABEL, missing=missing), 6)


@pytest.fixture(scope="module")
def learner():
    learner = fitted()
    assert learner.importance("weight").all()
    return learner


def in_batch(learner, table):
    return learner.predict(gb.Dataset(table, missing=learner.snapshot().missing))


def one_by_one(learner, rows):
    return np.concatenate([learner.predict(row) for row in rows])


@pytest.mark.parametrize(
    "params", [{}, {"missing": -1}, {"missing": 7}, {"booster": "dart"}, {"linear_tree": True}]
)
def test_records_give_the_bits_of_a_batch(params):
    learner = fitted(**params)
    expected = in_batch(learner, TABLE)
    np.testing.assert_array_equal(one_by_one(learner, RECORDS[:60]), expected[:60], strict=True)
    np.testing.assert_array_equal(learner.predict(RECORDS), expected, strict=True)
    assert learner.predict([]).shape == (0,)


def test_a_linear_model_takes_records():
    table = TABLE[["size", "count", "flag", "serial"]]
    learner = fitted(table, booster="linear")
    found = one_by_one(learner, table[:20].to_dict("records"))
    np.testing.assert_array_equal(found, in_batch(learner, table)[:20])


def test_every_kind_of_output_takes_records(learner):
    data, records = gb.Dataset(TABLE[:5]), RECORDS[:5]
    for options in ({"output": "leaf"}, {"iteration_range": (1, 3)}):
        expected = learner.predict(data, **options)
        np.testing.assert_array_equal(learner.predict(records, **options), expected)
    np.testing.assert_array_equal(learner.explain(records), learner.explain(data))
    np.testing.assert_array_equal(learner.explain(records[0]), learner.explain(data)[:1])
    expected = learner.predict(data.with_fields(base_margin=np.arange(5)))
    np.testing.assert_array_equal(learner.predict(records, base_margin=np.arange(5)), expected)


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: table[table.columns[::-1]],
        lambda table: table.astype({"city": "category", "count": "Int64", "size": "float32"}),
        lambda table: table.to_numpy(),
        pa.Table.from_pandas,
        lambda table: pl.from_pandas(table.astype({"shop": int})),
    ],
)
def test_small_frames_give_the_bits_of_a_batch(convert):
    table = TABLE.drop(columns="opens")
    learner, given = fitted(table), convert(table)
    expected, reader = in_batch(learner, given), RowReader(learner.snapshot().schema, np.nan)
    parts = [given[at : at + 1] for at in range(30)] + [given[30:60]]
    np.testing.assert_array_equal(one_by_one(learner, parts), expected[:60], strict=True)
    assert reader.read(parts[-1]) is not None


def test_nanoseconds_count_in_every_library():
    table = pd.DataFrame({"wait": pd.to_timedelta(np.arange(ROWS), "ns")})
    learner = fitted(table)
    expected = in_batch(learner, table)[:50]
    for rows in (table.to_dict("records"), table, pl.from_pandas(table), pa.table(table)):
        np.testing.assert_array_equal(learner.predict(rows[:50]), expected)


@pytest.mark.parametrize(
    ("key", "value", "same"),
    [
        ("city", " OSLO", "Oslo"),
        ("city", "Sa\u0303o Paulo", "São Paulo"),
        ("city", np.str_("Lima"), "Lima"),
        ("city", "Atlantis", None),
        ("city", pd.NA, None),
        ("shop", "11", 11),
        ("shop", 11.0, 11),
        ("shop", float(2**40), 2**40),
        ("shop", 12, None),
        ("size", "0.25", 0.25),
        ("size", decimal.Decimal("0.25"), 0.25),
        ("size", np.float32(0.25), 0.25),
        ("flag", "true", True),
        ("seen", "2024-01-01T00:00:04.5", START + pd.Timedelta("4.5s")),
        ("seen", datetime.date(2024, 1, 1), START),
        ("seen", np.datetime64("2024-01-01T00:00:03"), START + pd.Timedelta("3s")),
        ("seen", pd.NaT, None),
        ("sent", "2024-01-02T03:00:00+02:00", pd.Timestamp("2024-01-02 01:00", tz="UTC")),
    ],
)
def test_a_value_may_be_spelt_in_any_way_that_a_table_allows(learner, key, value, same):
    expected = in_batch(learner, TABLE.assign(**{key: same}))[:40]
    records = [{**record, key: value} for record in RECORDS[:40]]
    np.testing.assert_array_equal(one_by_one(learner, records), expected)
    mixed = [*records[:20], *({**record, key: same} for record in records[20:])]
    np.testing.assert_array_equal(learner.predict(mixed), expected)


def test_records_may_have_come_through_json(learner):
    records = json.loads(json.dumps(RECORDS[:40], default=str))
    for record, original in zip(records, RECORDS, strict=False):
        record.update(wait=original["wait"], opens=original["opens"])
    np.testing.assert_array_equal(one_by_one(learner, records), in_batch(learner, TABLE)[:40])


def test_text_is_read_as_the_training_file_wrote_it(tmp_path):
    lines = [f"{1000 + at},5;{'ab'[at % 2] if at % 5 else 'NA'};{at * 7 % 11}" for at in range(99)]
    path = tmp_path / "rows.csv"
    path.write_text("\n".join(["price;kind;y", *lines]))
    data = gb.Dataset.from_file(path, label="y")
    learner = gb.Learner.create().fit(data, 5)
    records = [dict(zip(("price", "kind"), line.split(";"), strict=False)) for line in lines]
    np.testing.assert_array_equal(one_by_one(learner, records[:20]), learner.predict(data)[:20])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"City": "Oslo"}, r"does not know: \['City'\]"),
        ({"size": "large"}, "key 'size'.*'large'"),
        ({"size": [1, 2]}, "key 'size'.*list of dicts"),
        ({"size": START}, "key 'size'.*dates"),
        ({"size": 10**400}, "key 'size'"),
        ({"size": 1j}, "key 'size'"),
        ({"seen": 17}, "key 'seen'.*numbers"),
        ({"seen": START.tz_localize("UTC")}, "key 'seen'.*zone"),
        ({"sent": "2024-01-02"}, "key 'sent'"),
        ({"city": 3}, "key 'city'"),
        ({"shop": "north"}, "key 'shop'"),
    ],
)
def test_a_wrong_key_or_value_is_named(learner, change, message):
    for records in ({**RECORDS[0], **change}, [RECORDS[1], {**RECORDS[0], **change}]):
        with pytest.raises(gb.GraftboostError, match=message):
            learner.predict(records)


def test_an_absent_key_is_named(learner):
    record = {key.replace("city", "cty"): value for key, value in RECORDS[0].items()}
    with pytest.raises(gb.DataError, match=r"Record 1 .*'cty'.*mean 'city'.*lacks .*'city'"):
        learner.predict([RECORDS[0], record])
    del record["cty"]
    with pytest.raises(gb.DataError, match=r"lacks the keys \['city'\]"):
        learner.predict(collections.defaultdict(int, record))
    with pytest.raises(TypeError, match="Record 1 is a list"):
        learner.predict([RECORDS[0], [1, 2]])


def test_records_need_feature_names():
    values = TABLE[["size", "count"]].to_numpy()
    with pytest.raises(gb.DataError, match="no names"):
        fitted(values).predict({"size": 1, "count": 2})
    numbered = fitted(pd.DataFrame(values))
    assert numbered.predict({1: 2, 0: 0.5}) == numbered.predict([[0.5, 2]])


def test_threads_share_one_model():
    learner = fitted()
    with ThreadPoolExecutor(8) as pool:
        found = np.concatenate(list(pool.map(learner.predict, RECORDS)))
    np.testing.assert_array_equal(found, in_batch(learner, TABLE))


@pytest.mark.parametrize(
    "spell", [str, pd.Timedelta.isoformat, lambda it: str(it.to_pytimedelta())]
)
@pytest.mark.parametrize("wait", ["1500ms", "26h 3min 0.25s", "-90min", "0s"])
def test_durations_and_times_of_day_may_be_text(spell, wait):
    reader = RowReader(gb.Dataset(TABLE).schema, np.nan)
    typed = {**RECORDS[0], "wait": pd.Timedelta(wait), "opens": datetime.time(14, 30), "seen": None}
    text = {**typed, "wait": spell(typed["wait"]), "opens": "14:30", "seen": ""}
    np.testing.assert_array_equal(reader.read(text), reader.read(typed))
    learner = fitted()
    assert learner.predict(gb.Dataset(pd.DataFrame([text]))) == learner.predict(typed)


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"seen": "2024-01-01T00:00Z"}, "drop the zone"),
        ({"sent": "2024-01-01T00:00"}, "the zone that they are in"),
        ({"wait": "P1M"}, "P1DT2H30M"),
        ({"opens": "noon"}, "14:30:00"),
    ],
)
def test_a_time_that_cannot_be_read_gets_advice(change, advice):
    with pytest.raises(gb.DataError, match=advice):
        fitted().predict({**RECORDS[0], **change})
