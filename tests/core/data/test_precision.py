"""float64 is kept wherever float32 would change the answer, and nowhere else.

The reference is the same data less its offset, which float32 serves.
"""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
from graftboost.extend import feature_values
from support import assert_same_trees, train, trees_of
from support.shards import on_shards, shard_of

ROWS, OFFSET = 2000, 1_700_000_000
RANDOM = np.random.default_rng(0)
NEAR = np.column_stack([RANDOM.integers(1, 41, ROWS), RANDOM.integers(-9, 9, ROWS)]).astype("f8")
FAR = NEAR + np.array([OFFSET, 0])
SIGNAL = NEAR[:, 0] % 2 * 10 + np.sin(NEAR[:, 1]) + RANDOM.normal(size=ROWS) / 10
DEEP = {"max_depth": 8, "eta": 0.5}

HOLDERS = {
    "float64": np.asarray,
    "int64": lambda values: values.astype(np.int64),
    "int32 by columns": lambda values: np.asfortranarray(values, np.int32),
    "list": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "nullable pandas": lambda values: pd.DataFrame(values).astype("Int64"),
    "csr": scipy.sparse.csr_array,
    "csc": scipy.sparse.csc_array,
    "coo of integers": lambda values: scipy.sparse.coo_array(values.astype(np.int64)),
}
DERIVED = {
    "binned": lambda data: data.binned(),
    "binned with raw values": lambda data: data.binned(keep_raw=True),
    "subset": lambda data: data.subset(np.arange(ROWS)),
    "subset of binned": lambda data: data.binned().subset(np.arange(ROWS)),
    "other fields": lambda data: data.with_fields(label=None).with_fields(label=SIGNAL),
}


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-4, rtol=0)


def is_wide(learner):
    return any(tree.is_wide for tree in trees_of(learner))


@pytest.fixture(scope="module")
def expected():
    return train(NEAR, SIGNAL, 6, DEEP).predict(NEAR)


@pytest.mark.parametrize("holder", HOLDERS)
def test_an_offset_in_a_feature_changes_nothing(holder, expected):
    values = HOLDERS[holder](FAR)
    learner = train(values, SIGNAL, 6, DEEP)
    np.testing.assert_array_equal(feature_values(gb.Dataset(values), unrounded=True), FAR)
    assert_close(learner.predict(values), expected)
    assert_close(learner.predict(FAR), expected)


@pytest.mark.parametrize("derive", DERIVED)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_nor_in_a_dataset_made_from_another(form, derive, expected, tmp_path):
    data = DERIVED[derive](gb.Dataset(form(FAR), SIGNAL))
    data.save(tmp_path / "data.gbd")
    for given in (data, gb.Dataset.load(tmp_path / "data.gbd")):
        learner = gb.Learner.create(DEEP).fit(given, 6)
        assert_close(learner.predict(FAR), expected)
        assert_close(learner.reset().predict(given), expected)


@pytest.mark.parametrize(
    "params",
    [
        {"tree_method": "approx"},
        {"tree_method": "exact"},
        {"booster": "dart", "rate_drop": 0.5},
        {"grow_policy": "lossguide", "max_leaves": 40},
        {"max_bin": 8},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"subsample": 0.7, "num_parallel_tree": 2},
        {"monotone_constraints": (1, 0)},
    ],
    ids=str,
)
def test_nor_under_other_settings(params):
    evals = {"valid": gb.Dataset(FAR[:500], SIGNAL[:500])}
    far = gb.Learner.create(DEEP | params).fit(gb.Dataset(FAR, SIGNAL), 4, evals=evals)
    expected = train(NEAR, SIGNAL, 4, DEEP | params).predict(NEAR)
    assert_close(far.predict(FAR), expected)
    error = np.sqrt(np.mean((expected - SIGNAL)[:500] ** 2))
    assert_close(far.history["valid"]["rmse"][-1], error)


def test_every_way_of_predicting_follows_wide_splits():
    gaps = np.where(RANDOM.random(NEAR.shape) < 0.1, np.nan, 0)
    near, far = train(NEAR + gaps, SIGNAL, 4, DEEP), train(FAR + gaps, SIGNAL, 4, DEEP)
    given, plain = (FAR + gaps)[:200], (NEAR + gaps)[:200]
    for copy in (far, gb.Learner.load(far.to_bytes("json")), pickle.loads(pickle.dumps(far))):
        assert_close(copy.predict(given), near.predict(plain))
    assert_close([far.predict(row[None])[0] for row in given], near.predict(plain))
    assert_close(far[1:3].predict(given), near[1:3].predict(plain))
    assert_close(far.explain(given), near.explain(plain))
    assert_close(far.explain(given, interactions=True), near.explain(plain, interactions=True))
    assert (far.predict(given, output="leaf") == near.predict(plain, output="leaf")).all()


def test_forced_bins_of_a_wide_feature():
    learner = train(FAR, NEAR[:, 0] >= 7, 1, {"max_bin": 3, "forced_bins": {0: [OFFSET + 7]}})
    found = learner.predict([[OFFSET + 6.999, 0], [OFFSET + 7, 0]])
    assert found[1] - found[0] > 0.25


def test_two_neighbouring_ids_among_forty():
    ids = RANDOM.choice(np.r_[RANDOM.integers(10**8, 10**9, 38), 500_000_001, 500_000_002], 4000)
    learner = train(ids[:, None], (ids == 500_000_002) * 100.0, 50)
    np.testing.assert_allclose(learner.predict([[500_000_001], [500_000_002]]), [0, 100], atol=1)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_times_within_ten_minutes(zone):
    seconds = RANDOM.uniform(0, 600, ROWS)
    start = pd.Timestamp("2025-03-01 12:00", tz=zone)
    frame, minute = pd.DataFrame({"time": start + pd.to_timedelta(seconds, "s")}), seconds // 60
    assert np.mean((train(frame, minute % 2, 30).predict(frame) > 0.5) != minute % 2) < 0.02


def test_times_a_microsecond_apart():
    ticks = np.arange(400) % 10
    frame = pd.DataFrame({"time": pd.Timestamp("2025-03-01") + pd.to_timedelta(ticks, "us")})
    np.testing.assert_allclose(train(frame, ticks % 2, 30).predict(frame), ticks % 2, atol=0.05)


def test_small_differences_between_fractions():
    column = 1 + NEAR[:, :1] * 1e-9
    assert_close(
        train(column, SIGNAL, 6).predict(column), train(NEAR[:, :1], SIGNAL, 6).predict(NEAR[:, :1])
    )


def test_data_that_float32_serves_gives_the_float32_model():
    tenths = RANDOM.integers(30, size=ROWS)
    values = np.column_stack(
        [
            RANDOM.normal(size=ROWS),
            np.where(NEAR[:, 1] > 0, tenths / 10, tenths * 0.1),  # Equal, but for rounding noise
            OFFSET + RANDOM.uniform(0, 3e7, ROWS),  # A year of timestamps
            RANDOM.integers(1, 30, ROWS) * 10**9 + 1,  # Large, and far apart
        ]
    )
    label = 3e5 + 1e5 * np.sin((values / values.std(axis=0)).sum(axis=1))
    learner = train(values, label, 10)
    assert_same_trees(learner, train(values.astype("f4"), label.astype("f4"), 10))
    assert learner.predict(values).dtype == np.float32


def test_a_split_that_float32_can_make_is_an_ordinary_one():
    values = FAR[:, :1] + 1e6 * (NEAR[:, 1:] > 0)
    assert not is_wide(train(values, NEAR[:, 1] > 0, 3))
    assert is_wide(train(values, SIGNAL, 3))


@pytest.mark.parametrize("holder", [np.asarray, pd.DataFrame, scipy.sparse.csr_array])
def test_integers_that_float64_merges_are_refused(holder):
    integers = NEAR.astype(np.int64)
    with pytest.raises(gb.DataError, match=r"beyond 2\*\*53"):
        gb.Dataset(holder(integers + np.array([2**60, 0])), SIGNAL)
    apart = holder(integers * np.array([2**55, 1]))
    assert_close(train(apart, SIGNAL, 3).predict(apart), train(NEAR, SIGNAL, 3).predict(NEAR))


@pytest.mark.parametrize(
    "params", [{}, {"booster": "dart", "rate_drop": 0.3}, {"booster": "linear"}]
)
@pytest.mark.parametrize("outputs", [1, 2])
def test_an_offset_in_the_labels_changes_nothing(params, outputs):
    label = SIGNAL if outputs == 1 else np.column_stack([SIGNAL, -SIGNAL])
    expected = train(NEAR, label, 8, params).predict(NEAR)
    data = gb.Dataset(NEAR, OFFSET + label)
    learner = gb.Learner.create(params).fit(data, 8, evals={"train": data})
    for copy in (learner, gb.Learner.load(learner.to_bytes()), pickle.loads(pickle.dumps(learner))):
        assert_close(copy.predict(NEAR) - OFFSET, expected)
    assert_close([learner.predict(row[None])[0] - OFFSET for row in NEAR[:9]], expected[:9])
    assert_close(learner.explain(NEAR[:50]).sum(axis=-1) - OFFSET, expected[:50])
    assert_close(learner.history["train"]["rmse"][-1], np.sqrt(np.mean((expected - label) ** 2)))


@pytest.mark.parametrize("is_later", [False, True])
def test_labels_close_to_a_large_base_margin(is_later):
    margin = RANDOM.uniform(1e9, 2e9, ROWS)
    data = gb.Dataset(NEAR, margin + SIGNAL, base_margin=None if is_later else margin)
    learner = gb.Learner.create().fit(data.with_fields(base_margin=margin), 8)
    expected = train(NEAR, SIGNAL, 8, {"base_score": 0}).predict(NEAR)
    assert_close(learner.predict(NEAR, base_margin=margin) - margin, expected)


def test_a_subset_of_labels_that_lie_close_together():
    label = np.r_[OFFSET + SIGNAL[:40], RANDOM.uniform(0, OFFSET, ROWS - 40)]
    whole = gb.Dataset(NEAR, label)
    assert whole.label.dtype == np.float32
    np.testing.assert_array_equal(whole.subset(slice(40)).label, label[:40])


def test_further_training_on_labels_with_an_offset():
    learner = train(NEAR, np.full(ROWS, OFFSET), 0).fit(gb.Dataset(NEAR, OFFSET + SIGNAL), 8)
    expected = train(NEAR, SIGNAL, 8, {"base_score": 0}).predict(NEAR)
    assert_close(learner.predict(NEAR) - OFFSET, expected)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_workers_agree_on_what_is_wide(form):
    values = FAR.copy()
    values[:10, 0] = 0  # All that one worker has, so its own rows look narrow.
    data = gb.Dataset(form(values), OFFSET + SIGNAL)

    def fit(given):
        return gb.Learner.create(DEEP, nthread=1).fit(given, 3)

    for found in on_shards(3, [0, 10, 900, ROWS], lambda shard: fit(shard_of(data, shard))):
        assert_same_trees(found, fit(data))
        assert is_wide(found)
