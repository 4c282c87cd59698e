"""Held-out losses on real data, beside XGBoost's. Run with -s to see them."""

import numpy as np
import pandas as pd
import pytest

import graftboost as gb
from support import shared_data, xgboost

AFT = {"objective": "survival:aft"}


def rate(frame):
    return {"label": frame.target / frame.weight, "weight": frame.weight}


def signed_time(frame):
    return {"label": frame.target.where(frame.event == 1, -frame.target)}


def bounds(frame):
    upper = frame.target.where(frame.event == 1, np.inf)
    return {"label_lower_bound": frame.target, "label_upper_bound": upper}


def abundances(frame):
    return {"label": frame.filter(like="target")}


@pytest.mark.parametrize(
    ("name", "fields_of", "metric", "params"),
    [
        ("flchain", signed_time, "cox-nloglik", {"objective": "survival:cox"}),
        ("flchain", bounds, "aft-nloglik", AFT),
        # From the default of half a day, neither library converges in so few rounds with these.
        *[
            (
                "flchain",
                bounds,
                "aft-nloglik",
                {**AFT, "aft_loss_distribution": noise, "base_score": 4000},
            )
            for noise in ("logistic", "extreme")
        ],
        ("bemtpl97", rate, "poisson-nloglik", {"objective": "count:poisson"}),
        (
            "ausprivauto",
            rate,
            "tweedie-nloglik@1.5",
            {"objective": "reg:tweedie", "eta": 0.02, "max_depth": 2},
        ),
        ("water_quality", abundances, "rmse", {"objective": "reg:squarederror"}),
        ("water_quality", abundances, "mae", {"objective": "reg:absoluteerror"}),
    ],
)
def test_held_out_loss(name, fields_of, metric, params):
    frame = pd.read_parquet(shared_data(f"{name}.parquet")).sample(frac=1, random_state=0)
    for column in frame.select_dtypes("category"):
        frame[column] = frame[column].cat.codes
    features = [column for column in frame if not column.startswith(("target", "event", "weight"))]
    cut = len(frame) * 3 // 4

    def split(make):
        for part in (frame[:cut], frame[cut:]):
            fields = {key: values.to_numpy(float) for key, values in fields_of(part).items()}
            yield make(part[features].to_numpy(np.float32), **fields)

    params, history = (
        {"nthread": 1, "max_depth": 3, "eta": 0.1, **params, "eval_metric": metric},
        {},
    )
    train, test = split(xgboost().DMatrix)
    xgboost().train(
        params, train, 60, evals=[(test, "test")], evals_result=history, verbose_eval=False
    )
    train, test = split(gb.Dataset)
    learner = gb.Learner.create(params).fit(train, 0)
    start = learner.evaluate({"test": test})["test"][metric]
    ours = learner.fit(train, 60).evaluate({"test": test})["test"][metric]
    theirs = history["test"][metric][-1]
    print(f"\n{name} {params}: from {start:.5g} to {ours:.5g}; XGBoost {theirs:.5g}")
    assert ours == pytest.approx(theirs, rel=0.03)
    assert ours < start
