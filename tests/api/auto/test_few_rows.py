"""A Graft model must give a record, or a few rows, the bits that it gives them in a batch."""

import attrs
import numpy as np
import pandas as pd
import pytest

import graftboost as gb
from graftboost.auto.arithmetic import Arithmetic
from graftboost.auto.few_rows import RowEncoder
from graftboost.core.learner.row_reader import RowReader
from graftboost.sklearn import GraftClassifier, GraftRanker, GraftRegressor

RANDOM = np.random.default_rng(0)
ROWS = 1500
SHOP, ITEM = RANDOM.integers(0, 40, (2, ROWS))
TABLE = pd.DataFrame(
    {
        "price": RANDOM.lognormal(size=ROWS),
        "size": np.where(RANDOM.random(ROWS) < 0.1, np.nan, RANDOM.lognormal(size=ROWS)),
        "shop": [None if shop == 3 else f"shop {shop}" for shop in SHOP],
        "item": pd.Categorical(ITEM * 11),
        "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(0, 9999, ROWS), "h"),
    }
)
SIGNAL = np.sin(SHOP) + np.cos(ITEM) + TABLE["sold"].dt.hour / 12 + np.log(TABLE["price"])
LATER = TABLE[:40].assign(
    price=[0, np.inf, 1e30, -1e300, *TABLE["price"][:36]],
    shop=["unseen", *TABLE["shop"][:39]],
    sold=[*TABLE["sold"][:39], pd.NaT],
)
RECORDS = LATER.to_dict("records")


@pytest.fixture(scope="module")
def classifier():
    classes = np.array(["low", "mid", "high"])[np.digitize(SIGNAL, [0.5, 1.5])]
    return GraftClassifier(effort="fast", n_estimators=10).fit(TABLE, classes)


def test_every_kind_of_derived_column_has_the_bits_of_a_batch(classifier):
    weights = RANDOM.normal(size=(2, 3))
    arithmetic = (
        Arithmetic("ratio", (1, 0), [0, 0], [1, 1]),
        Arithmetic("sums", (0, 1), [1.1, 0.3], [1, 1], weights),
        Arithmetic("product", (0, 0), [0, 0], [1, 1]),
    )
    encoding = attrs.evolve(classifier.model_.record.encoding, arithmetic=arithmetic)
    assert encoding.dates
    assert encoding.statistics
    cells = RowReader(encoding.schema, np.nan).read(RECORDS)
    expected = encoding.apply(gb.Dataset(LATER)).features.read_wide(slice(None))
    np.testing.assert_array_equal(RowEncoder(encoding).encode(cells), expected)


def test_a_classifier_takes_records_and_rows(classifier):
    batch = gb.Dataset(LATER)
    expected = classifier.model_.predict_proba(batch)
    for rows in (RECORDS, [LATER[at : at + 1] for at in range(40)]):
        found = np.concatenate([classifier.predict_proba(row) for row in rows])
        np.testing.assert_array_equal(found, expected, strict=True)
    np.testing.assert_array_equal(classifier.predict_proba(RECORDS * 9), np.tile(expected, (9, 1)))
    assert classifier.predict(RECORDS).tolist() == classifier.model_.predict_class(batch).tolist()
    np.testing.assert_array_equal(classifier.explain(RECORDS), classifier.model_.explain(batch))
    with pytest.raises(gb.DataError, match=r"'prize'.*'price'"):
        classifier.predict({**{k: v for k, v in RECORDS[0].items() if k != "price"}, "prize": 1})


@pytest.mark.parametrize("columns", [["price", "size"], list(TABLE)])
def test_a_regressor_takes_records_with_its_missing_marker(columns):
    table = TABLE[columns].fillna({"size": -9})
    model = GraftRegressor(effort="fast", n_estimators=10, missing=-9).fit(table, SIGNAL)
    records = table[:60].to_dict("records")
    found = np.concatenate([model.predict(record) for record in records])
    np.testing.assert_array_equal(found, model.predict(table)[:60], strict=True)


def test_a_ranker_ignores_the_query_of_a_record():
    table = TABLE.assign(qid=np.arange(ROWS) // 30)
    model = GraftRanker(effort="fast", n_estimators=5).fit(table, np.digitize(SIGNAL, [0, 1, 2]))
    found = model.predict(table[:30].to_dict("records"))
    np.testing.assert_array_equal(found, model.predict(table)[:30])
