"""Each metric gives XGBoost's score for the same margins."""

import numpy as np
import pytest

import graftboost as gb
from support import table, xgboost, xgboost_margins
from support.losses import (
    MULTI_TARGET,
    OBJECTIVE_OF_METRIC,
    fields_for,
    params_for,
    two_columns,
    weights_for,
)

X, SIGNAL = table(rows=500, columns=4)

# XGBoost insists on the suffix.
PAIRS = [
    (metric.replace("tweedie-nloglik", "tweedie-nloglik@1.3"), objective)
    for metric, objective in OBJECTIVE_OF_METRIC.items()
]
CASES = [
    *[(metric, objective, {}) for metric, objective in PAIRS],
    ("error@0.7", "binary:logistic", {}),
    ("error", "binary:hinge", {}),
    ("logloss", "reg:logistic", {}),
    ("mlogloss", "multi:softmax", {}),
    ("rmsle", "reg:squaredlogerror", {}),
    ("mphe", "reg:pseudohubererror", {"huber_slope": 2.5}),
    ("quantile", "reg:squarederror", {"quantile_alpha": 0.3}),
    ("quantile", "reg:quantileerror", {"quantile_alpha": [0.49, 0.5, 0.51]}),  # Margins cross.
    ("expectile", "reg:squarederror", {"expectile_alpha": 0.8}),
    *[
        (
            "aft-nloglik",
            "survival:aft",
            {"aft_loss_distribution": noise, "aft_loss_distribution_scale": 0.7},
        )
        for noise in ("normal", "logistic", "extreme")
    ],
]


def assert_parity(metric, params, fields):
    params, fields = {**params, "eval_metric": metric}, dict(fields)
    label = fields.pop("label", None)
    # Scored during training, as afterwards XGBoost's aft-nloglik forgets its scale.
    matrix, history = xgboost().DMatrix(X, label, **fields), {}
    reference = xgboost().train(
        {"nthread": 1, "max_depth": 3, **params},
        matrix,
        3,
        evals=[(matrix, "all")],
        evals_result=history,
        verbose_eval=False,
    )
    expected = history["all"][metric][-1]
    data = gb.Dataset(X, label, base_margin=xgboost_margins(reference, X), **fields)
    score = gb.Learner.create(params).fit(data, 0).evaluate({"all": data})["all"][metric]
    assert score == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize(("metric", "objective", "more"), CASES, ids=str)
def test_score(metric, objective, more, weighted):
    fields = fields_for(objective, SIGNAL)
    if weighted and metric != "cox-nloglik":  # XGBoost's ignores weights.
        fields["weight"] = weights_for(fields)
    assert_parity(metric, params_for(objective, **more), fields)


@pytest.mark.parametrize(
    ("metric", "objective", "more"), [case for case in CASES if case[1] in MULTI_TARGET], ids=str
)
def test_several_targets(metric, objective, more):
    fields = two_columns(objective, SIGNAL)
    assert_parity(metric, params_for(objective, **more), {**fields, "weight": weights_for(fields)})


def test_cox_with_tied_times():
    label = fields_for("survival:cox", SIGNAL)["label"]
    tied = np.sign(label) * np.ceil(3 * np.abs(label))
    assert_parity("cox-nloglik", params_for("survival:cox"), {"label": tied})
