import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb

ROWS = 20_000
rng = np.random.default_rng(0)
step = np.arange(ROWS) % 40
MERGED = {
    "tiny": step * 1e-60,
    "epoch seconds": 1.8e9 + step,
    "fractions of epoch seconds": 1.8e9 + rng.random(ROWS) * 600,
    "shuffled ids": 10**9 + rng.permutation(ROWS),
    "ids beyond float64": 2**60 + step,
    "ids with gaps": np.where(step < 10, np.nan, 1e9 + np.arange(ROWS)),
    "two values": 2**24 + step % 2,
    "one burst among days": 1.8e9 + np.append(np.arange(40), 86400 * np.arange(160)).repeat(100),
}
KEPT = {
    "normal": rng.normal(size=ROWS),
    "sorted": np.linspace(1, 1.01, ROWS),
    "wide range": rng.lognormal(0, 8, ROWS),
    "latitude": 37.77 + rng.normal(0, 0.005, ROWS),
    "rounding noise": step * 0.1 + rng.integers(9, size=ROWS) * 0.1,
    "money": rng.lognormal(17, 1, ROWS).round(),
    "counter": np.arange(ROWS),
    "hourly epoch seconds": 1_800_000_000 + 3600 * np.arange(ROWS),
    "gaps": np.full(ROWS, np.nan),
    "infinite": np.where(step < 5, np.inf, step * 1e300),
}
HOLDERS = [
    np.asarray,
    pd.DataFrame,
    *[getattr(scipy.sparse, f"{kind}_array") for kind in ("csr", "csc", "coo", "lil")],
]


def beside_others(column):
    return np.column_stack([step.astype(column.dtype), column])


@pytest.mark.parametrize("name", MERGED)
def test_merged_values_get_one_warning_that_names_the_column(name):
    for hold in HOLDERS:
        data = hold(beside_others(MERGED[name]))
        with pytest.warns(
            gb.GraftboostWarning, match="float32 precision.* of column 'b' equal"
        ) as told:
            gb.Dataset(data, step, feature_names=["a", "b"])
        assert len(told) == 1
        assert told[0].filename == __file__
        gb.Dataset(data)  # As in predict


@pytest.mark.parametrize("name", KEPT)
def test_ordinary_values_get_none(name):
    for hold in HOLDERS:
        assert gb.Dataset(hold(beside_others(KEPT[name])), step).num_rows == ROWS


def spanning(seconds):
    offsets = pd.to_timedelta(rng.integers(seconds, size=ROWS), "s")
    return pd.DataFrame({"at": pd.Timestamp("2025-03-01") + offsets})


@pytest.mark.parametrize("params", [{"max_bin": 4096}, {"tree_method": "exact"}], ids=str)
def test_times_get_one_where_training_asks_for_finer_splits_than_float32_has(params):
    day = gb.Dataset(spanning(86400), step)
    gb.Learner.create().update(day)
    gb.Learner.create(params).update(gb.Dataset(spanning(3650 * 86400), step))
    with pytest.warns(gb.GraftboostWarning, match="float32 precision.*'at'"):
        gb.Learner.create(params).update(day)


def test_times_get_one_only_if_they_span_too_little():
    for days in (1, 30, 3650):
        gb.Dataset(spanning(days * 86400), step)
    with pytest.warns(gb.GraftboostWarning, match="'at'"):
        gb.Dataset(spanning(600), step)
