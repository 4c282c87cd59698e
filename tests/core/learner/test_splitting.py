"""The Splitter finds dependent rows, and only those, and keeps them apart as it says."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
from graftboost.core.learner.splitting import Splitter

ROWS = 1200
rng = np.random.default_rng(0)
NOISE = rng.normal(size=(ROWS, 8))
PERSON = rng.permutation(np.arange(ROWS) // 4)
OWN = NOISE[PERSON, 0] + rng.normal(size=ROWS)[PERSON]  # A label that is much a person's own
PLAIN = NOISE[:, 0] + rng.normal(size=ROWS)
WALK = rng.normal(size=ROWS).cumsum() + NOISE[:, 0]
HOURS = pd.date_range("2024-01-01", periods=ROWS, freq="h")
FRAME = pd.DataFrame(NOISE[:, :3], columns=list("abc"))
SHUFFLE = rng.permutation(ROWS)
GRID = rng.integers(3, size=(ROWS, 4))
SPARSE = scipy.sparse.random(ROWS, 900, 0.02, format="csr", random_state=0)


def splitter(X, y, **options):
    return Splitter.of(gb.Dataset(X, y), has_classes=np.asarray(y).dtype == bool, **options)


@pytest.mark.parametrize("label", [OWN, OWN > 0], ids=["values", "classes"])
@pytest.mark.parametrize(
    "X",
    [
        pytest.param(NOISE[PERSON], id="exact"),
        pytest.param(NOISE[PERSON] + 0.02 * NOISE, id="noise in every cell"),
        pytest.param(np.c_[NOISE[PERSON], NOISE[:, :2]], id="columns that vary"),
        pytest.param(np.c_[np.arange(ROWS), NOISE[PERSON]], id="numbered"),
        pytest.param(SPARSE[PERSON], id="sparse"),
    ],
)
def test_copies_stay_together(X, label):
    found = splitter(X, label)
    assert found.description["groups"] is not None
    for split in found.splits(0.2, 5) + found.cover(3):
        assert np.isin(PERSON[split.valid], PERSON[split.train]).mean() < 0.02
        assert 0.15 < split.valid.mean() < 0.4


def test_visits_of_a_patient_stay_together():
    patient = np.arange(ROWS) // 30
    X = FRAME.assign(age=rng.integers(30, 90, 40)[patient], sex=patient % 3 == 0)
    for split in splitter(X, rng.normal(size=40)[patient] + 0.3 * X.a).splits(0.2, 5):
        assert not set(patient[split.valid]) & set(patient[split.train])


WRITTEN = ("%m/%d/%Y %H:%M", "%d.%m.%y %H:%M:%S", "%Y/%m/%d %I:%M %p")
MONTHS = pd.date_range("2015-01-01", periods=ROWS // 20, freq="MS").repeat(20)


@pytest.mark.parametrize(
    ("X", "y", "time", "source"),
    [
        (FRAME.assign(at=HOURS), PLAIN, HOURS, "column 'at'"),
        (FRAME.assign(at=HOURS[::-1]), PLAIN, HOURS[::-1], "column 'at'"),
        (FRAME.assign(at=HOURS.astype(str)), PLAIN, HOURS, "column 'at'"),
        *(
            (
                FRAME.assign(at=HOURS[SHUFFLE].strftime(it)),
                WALK[SHUFFLE],
                HOURS[SHUFFLE],
                "column 'at'",
            )
            for it in WRITTEN
        ),
        (FRAME.assign(at=MONTHS.strftime("%d/%m/%Y")), PLAIN, MONTHS, "column 'at'"),
        (FRAME.assign(at=HOURS[SHUFFLE]), WALK[SHUFFLE], HOURS[SHUFFLE], "column 'at'"),
        (FRAME.assign(day=np.arange(ROWS) // 9), PLAIN, np.arange(ROWS) // 9, "column 'day'"),
        (NOISE, WALK, np.arange(ROWS), "row order"),
    ],
    ids=["sorted", "latest first", "text", *WRITTEN, "months", "shuffled", "numbers", "no column"],
)
def test_a_table_in_time_is_judged_on_its_future(X, y, time, source):
    found = splitter(X, y)
    assert found.description == {"groups": None, "time": source}
    for split in found.folds(4) + found.cover(4):
        assert time[split.train].max() < time[split.valid].min()


BY_LABEL, BY_FEATURE = PLAIN.argsort(), NOISE[:, 0].argsort()
BIRTHS = pd.date_range("1950-01-01", periods=ROWS, freq="15D")


@pytest.mark.parametrize(
    ("X", "y"),
    [
        pytest.param(NOISE, PLAIN, id="independent"),
        pytest.param(SPARSE, PLAIN, id="sparse"),
        pytest.param(GRID, GRID.sum(axis=1) + 0.0, id="few distinct rows"),
        pytest.param(GRID, GRID.sum(axis=1) + PLAIN, id="few distinct rows and noise"),
        pytest.param(NOISE[BY_LABEL], PLAIN[BY_LABEL], id="sorted labels"),
        pytest.param(NOISE[BY_LABEL], PLAIN[BY_LABEL] > 0, id="sorted classes"),
        pytest.param(NOISE[BY_FEATURE], np.sin(3 * NOISE[BY_FEATURE, 0]), id="sorted feature"),
        pytest.param(FRAME.assign(d=BIRTHS), PLAIN + np.linspace(0, 2, ROWS), id="birth dates"),
        pytest.param(FRAME.assign(at=HOURS[SHUFFLE]), PLAIN, id="dates that do not matter"),
        pytest.param(FRAME.assign(shop=PERSON.astype(str)), OWN, id="a category"),
    ],
)
def test_ordinary_tables_raise_no_alarm(X, y):
    assert splitter(X, y).description == {"groups": None, "time": None}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("mean", [0.06, 30], ids=["rare counts", "large counts"])
def test_the_rows_of_a_category_are_no_copies(seed, mean):
    rng = np.random.default_rng(seed)
    region = rng.integers(60, size=15_000)
    X = pd.DataFrame({"region": region.astype(str), "x": rng.normal(size=len(region))})
    counts = rng.poisson(mean * np.exp(rng.normal(0, 0.5, 60))[region])
    assert splitter(X, counts).description == {"groups": None, "time": None}


def test_false_turns_the_search_off():
    found = splitter(FRAME.iloc[PERSON].assign(at=HOURS), OWN, groups=False, time=False)
    assert found.description == {"groups": None, "time": None}


@pytest.mark.parametrize("groups", [np.arange(ROWS) % 20, np.arange(ROWS) // 10])
def test_stated_groups_and_time_both_hold(groups):
    for split in splitter(FRAME.assign(g=groups), PLAIN, groups="g", time=HOURS).folds(4):
        assert not set(groups[split.valid]) & set(groups[split.train])
        assert HOURS[split.train].max() < HOURS[split.valid].min()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "aa"}, "'aa', which the data lacks"),
        ({"groups": True}, "name of a column"),
        ({"groups": [1, 2]}, "each of the 1200 rows"),
        ({"groups": np.zeros(ROWS)}, "one group"),
        ({"groups": [None, *PERSON[1:]]}, "must not be missing"),
        ({"time": ["soon"] * ROWS}, "numbers, dates"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(gb.GraftboostError, match=message):
        splitter(FRAME, PLAIN, **options)
