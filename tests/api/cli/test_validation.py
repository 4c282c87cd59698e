"""--group, --time and --coverage."""

import numpy as np
import pandas as pd
import pytest

from graftboost.sklearn import GraftClassifier, GraftRegressor
from support import table

X, SIGNAL = table(rows=300, columns=3)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
    shop=[f"s{row % 30}" for row in range(300)],
    at=np.random.default_rng(0).permutation(pd.date_range("2024-01-01", periods=300)),
    y=SIGNAL,
)


@pytest.mark.parametrize("more", ["--effort fast", "--ignore shop --ignore at"])
def test_groups_and_time_are_heeded_and_told(cli, more):
    FRAME.to_csv("data.csv", index=False)
    options = f"data.csv --label y --group shop --time at --rounds 3 {more}"
    group, time = ("given", "given") if "ignore" in more else ("column 'shop'", "column 'at'")
    for command in (f"train {options} --out m.ubj", "inspect m.ubj", f"cv {options} --folds 2"):
        assert f"whole: {group}.\nValidation holds out the future: {time}." in cli(command)


def test_cv_keeps_groups_whole(cli):
    own = np.random.default_rng(0).normal(size=30)[np.arange(300) % 30]
    FRAME.assign(y=own).to_csv("data.csv", index=False)
    plain, grouped = (
        float(
            cli(f"cv data.csv --label y --rounds 20 --folds 2 {more}").split("mean")[1].split()[1]
        )
        for more in ("--time-limit 600", "--group shop")
    )
    assert grouped > 1.5 * plain


def test_intervals_and_sets_are_those_of_the_estimators(cli):
    FRAME[["a", "b", "y"]].assign(kind=np.where(SIGNAL > 0, "up", "down")).to_parquet("d.parquet")
    for label, other, kind, method, columns in (
        ("y", "kind", GraftRegressor, "predict_interval", ["lower", "upper"]),
        ("kind", "y", GraftClassifier, "predict_set", ["in_set_down", "in_set_up"]),
    ):
        cli(f"train d.parquet --label {label} --ignore {other} --rounds 9 --out m.ubj")
        cli("predict m.ubj d.parquet --coverage 0.8 --out found.parquet")
        expected = getattr(kind.load("m.ubj"), method)(FRAME[["a", "b"]], 0.8)
        np.testing.assert_array_equal(pd.read_parquet("found.parquet")[columns], expected)
