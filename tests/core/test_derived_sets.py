"""Subsets, joins, changed fields and batches."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
from support import assert_same_trees, table, train

X, y = table(1200, 40)
X[:, 5:] *= np.random.default_rng(0).random((1200, 35)) < 0.03
X[:, 5:] = np.nan_to_num(X[:, 5:])
WEIGHT = np.arange(1200) % 3 + 1.0
FORMS = [np.asarray, scipy.sparse.csr_array]


def fit(data, **params):
    return gb.Learner.create(params).fit(data, 5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rows", [slice(100, 900), y > -0.5, np.arange(1500) * 7 % 1100])
def test_a_subset_trains_as_its_own_rows_would(form, rows):
    whole, own = (
        gb.Dataset(form(X), y, weight=WEIGHT),
        gb.Dataset(X[rows], y[rows], weight=WEIGHT[rows]),
    )
    fit(whole, max_bin=16)
    expected = fit(own, max_bin=16)
    assert_same_trees(expected, fit(whole.subset(rows), max_bin=16))
    np.testing.assert_array_equal(expected.predict(whole.subset(rows)), expected.predict(X[rows]))
    fixed = whole.binned(max_bin=16)
    assert_same_trees(fit(own.binned(fixed), max_bin=16), fit(fixed.subset(rows), max_bin=16))


def test_an_early_slice_of_a_time_column_gets_bins_of_its_own():
    time = np.arange(50_000.0)[:, None]
    wave = np.sin(time[:, 0] / 20)
    learner = gb.Learner.create().fit(gb.Dataset(time, wave).subset(slice(300)), 50)
    np.testing.assert_allclose(learner.predict(time[:300]), wave[:300], atol=0.1)


def test_a_subset_takes_every_field():
    whole = gb.Dataset(X[:6], y[:6], group=[2, 1, 3], weight=[1, 2, 3], base_margin=range(6))
    part = whole.subset([3, 5, 0, 1]).subset(slice(1, None))
    assert (part.group.tolist(), part.weight.tolist()) == ([1, 2], [3, 1, 1])
    assert (part.base_margin.tolist(), part.label.tolist()) == ([5, 0, 1], y[[5, 0, 1]].tolist())
    assert whole.subset([]).num_rows == 0
    for rows in ([6], [0.5], [[0]], [True]):
        with pytest.raises(gb.DataError, match=r"(?i)rows"):
            whole.subset(rows)


def test_fields_can_be_replaced_and_removed():
    data = gb.Dataset(X, y, weight=WEIGHT, group=[600, 600])
    fit(data, max_bin=8)
    expected = train(X, -y, 5, {"max_bin": 8}, weight=WEIGHT)
    assert_same_trees(fit(data.with_fields(label=-y), max_bin=8), expected)
    assert_same_trees(fit(data.with_fields(weight=None), max_bin=8), train(X, y, 5, {"max_bin": 8}))
    assert data.with_fields(qid=np.arange(1200) // 400).group.tolist() == [400] * 3
    with pytest.raises(gb.DataError, match="Did you mean 'weight'"):
        data.with_fields(weights=WEIGHT)


@pytest.mark.parametrize("left", FORMS)
@pytest.mark.parametrize("right", FORMS)
@pytest.mark.parametrize("prepare", [lambda data: data, gb.Dataset.binned], ids=["raw", "binned"])
def test_added_features_equal_one_table(left, right, prepare):
    data = prepare(gb.Dataset(left(X[:, :2]), y))
    fit(data)
    assert data.add_features_from(prepare(gb.Dataset(right(X[:, 2:])))) is data
    assert_same_trees(fit(data), train(X, y, 5))


def test_added_features_are_renamed_and_keep_their_categories():
    frame = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})
    data = (
        gb.Dataset(frame).add_features_from(gb.Dataset(frame)).add_features_from(gb.Dataset(frame))
    )
    data.add_features_from(gb.Dataset([[0], [1]]))
    assert data.feature_names == ("a", "b", "D2_a", "D2_b", "D3_a", "D3_b", "f6")
    assert list(data.schema.levels) == [1, 3, 5]
    with pytest.raises(gb.DataError, match="rows differ"):
        data.add_features_from(gb.Dataset([[0]]))


def test_batches_of_frames_equal_the_whole_frame(tmp_path):
    woods = np.repeat([None, "oak", "elm", "ash", "birch", "elm"], 200)
    frame = pd.DataFrame({"a": X[:, 0], "wood": woods, "b": X[:, 1]})
    label, qid = (y > 0) * 1 + (woods == "elm"), np.arange(1200) // 70
    batches = [
        {"data": frame[rows].iloc[:, :: (-1) ** index], "label": label[rows], "qid": qid[rows]}
        for index, rows in enumerate(
            [slice(0, 150), slice(150, 150), slice(150, 500), slice(500, None)]
        )
    ]
    data = gb.Dataset.from_batches(iter(batches), folder=tmp_path)
    whole = gb.Dataset(frame, label, qid=qid)
    assert data.schema.levels == whole.schema.levels
    assert_same_trees(fit(data, objective="rank:ndcg"), fit(whole, objective="rank:ndcg"))
    assert list(tmp_path.iterdir()) == []


def test_parquet_files_in_batches_equal_the_whole_file(tmp_path):
    frame = pd.DataFrame(
        {"a": X[:, 0], "wood": np.repeat([None, "oak", "elm", "ash"], 300), "y": y}
    )
    frame["y"] += frame["wood"] == "elm"
    paths = [tmp_path / f"{name}.parquet" for name in ("whole", "first", "second")]
    for path, part in zip(paths, (frame, frame[:700], frame[700:]), strict=True):
        part.to_parquet(path)
    data = gb.Dataset.from_parquet(paths[1:], "y", batch_rows=250, folder=tmp_path)
    assert_same_trees(fit(data), fit(gb.Dataset.from_file(paths[0], "y")))


def test_a_batch_may_have_a_weight_for_each_query():
    batch = {"data": X[:3], "group": [1, 2], "weight": [4, 5]}
    assert gb.Dataset.from_batches([batch, batch]).weight.tolist() == [4, 5, 5] * 2


def test_an_iterator_may_refill_its_buffers():
    def batches(features=np.empty((400, 40)), label=np.empty(400, "f4")):  # noqa: B008
        for start in range(0, 1200, 400):
            features[:], label[:] = X[start : start + 400], y[start : start + 400]
            yield features, label

    data = gb.Dataset.from_batches(batches())
    for params in ({}, {"booster": "linear"}):
        np.testing.assert_array_equal(
            fit(data, **params).predict(X), train(X, y, 5, params).predict(X)
        )


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ((X[:, 1:], y), "39 columns"),
        ((X, y[1:]), "covers 1199 rows"),
        ((X, np.c_[y, y]), "shape"),
        ({"data": X}, "earlier batches"),
        ({"data": X, "labels": y}, "no argument 'labels'"),
        ((scipy.sparse.csr_array(X), y), "all be dense"),
        (X, "must be"),
    ],
)
def test_a_bad_batch_is_named(second, message):
    with pytest.raises(gb.DataError, match=f"batch 1: .*{message}"):
        gb.Dataset.from_batches([(X, y), second])
