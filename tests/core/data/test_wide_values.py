"""Values that float32 would merge survive frames, batches and joins."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import graftboost as gb
from support import assert_same_trees, train

IDS = np.r_[np.arange(50), 10**9 + np.arange(50)].repeat(20)[:, None]
y = IDS[:, 0] % 2
NOTHING = np.zeros(IDS.shape)


def in_two_batches(features, label=y):
    return gb.Dataset.from_batches(
        [(features[:1000], label[:1000]), (features[1000:], label[1000:])]
    )


def after_nothing(left, right):
    return gb.Dataset(left, y).add_features_from(gb.Dataset(right))


FRAME = pd.DataFrame({"id": IDS[:, 0]})
SPARSE = scipy.sparse.csr_array(IDS)
WAYS = {
    "with_fields": lambda: gb.Dataset(IDS).with_fields(label=y),
    "objects": lambda: gb.Dataset(IDS.astype(object), y),
    "pandas": lambda: gb.Dataset(FRAME, y),
    "pandas nullable": lambda: gb.Dataset(FRAME.convert_dtypes(), y),
    "pandas objects": lambda: gb.Dataset(FRAME.astype(object), y),
    "polars": lambda: gb.Dataset(pl.from_pandas(FRAME).lazy(), y),
    "decimals": lambda: gb.Dataset(pl.from_pandas(FRAME).cast(pl.Decimal(12, 0)), y),
    "arrow": lambda: gb.Dataset(pa.table(FRAME), y),
    "seconds": lambda: gb.Dataset(FRAME.astype("M8[s]"), y),
    "second batch": lambda: in_two_batches(IDS),
    "second batch of a frame": lambda: in_two_batches(FRAME),
    "second sparse batch": lambda: in_two_batches(SPARSE),
    "joined": lambda: after_nothing(NOTHING, FRAME),
    "joined to sparse": lambda: after_nothing(scipy.sparse.csr_array(NOTHING, dtype="f4"), IDS),
    "sparse joined": lambda: after_nothing(NOTHING, SPARSE),
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_large_ids_survive_every_way_in(way):
    data = way()
    model = gb.Learner.create().fit(data, 50)
    rows = np.c_[NOTHING, IDS][:, -data.num_features :]
    np.testing.assert_allclose(model.predict(rows), y, atol=0.2)
    np.testing.assert_array_equal(model.predict(way()), model.predict(rows))


def test_a_label_with_an_offset_may_begin_in_a_later_batch():
    label = np.where(IDS[:, 0] < 50, 2.0**31, 2.0**31 + y)
    found = gb.Learner.create().fit(in_two_batches(IDS, label), 10)
    assert_same_trees(found, train(IDS, label))
    assert found.intercept[0] == pytest.approx(2**31 + 0.25, abs=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda ids: pl.DataFrame({"id": ids}),
        lambda ids: pa.table({"id": ids}),
        lambda ids: pd.DataFrame({"id": ids}, copy=False),
    ],
)
def test_a_frame_s_ids_are_copied(make):
    ids = IDS[:, 0].copy()
    data = gb.Dataset(make(ids), y)
    ids += 1
    np.testing.assert_array_equal(data.features.read_wide(slice(None)), IDS)


HUGE = [2**60, None, 2**60 + 1]


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"id": [2**60, 0, 2**60 + 1]}),
        pd.DataFrame({"id": pd.array(HUGE, "Int64")}),
        pd.DataFrame({"id": HUGE}, dtype=object),
        pl.DataFrame({"id": HUGE}),
        pa.table({"id": HUGE}),
        np.array([HUGE], object).T,
        pd.DataFrame({"id": [10**20, None, 10**20 + 1]}, dtype=object),
        pa.table({"id": pa.array([10**20, None, 10**20 + 1], pa.decimal128(38))}),
        pl.DataFrame({"id": pl.Series([10**20, None, 10**20 + 1], dtype=pl.Int128)}),
    ],
)
def test_integers_that_float64_would_merge_are_refused(data):
    with pytest.raises(gb.DataError, match=r"beyond 2\*\*53"):
        gb.Dataset(data, [0, 1, 2])
