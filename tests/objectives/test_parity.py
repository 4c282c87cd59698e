"""Each objective trains the model that XGBoost trains."""

import numpy as np
import pytest

from support import assert_margins_match_xgboost, table, xgboost
from support.losses import (
    MULTI_TARGET,
    OBJECTIVES,
    fields_for,
    params_for,
    two_columns,
    weights_for,
)

X, SIGNAL = table(rows=600, columns=4, levels=12)

VARIANTS = [
    *[(name, {}) for name in OBJECTIVES if name != "reg:linear"],
    ("reg:squarederror", {"scale_pos_weight": 3}),
    ("binary:logistic", {"scale_pos_weight": 3}),
    ("binary:logitraw", {"scale_pos_weight": 3}),
    ("reg:pseudohubererror", {"huber_slope": 2.5}),
    ("reg:quantileerror", {"quantile_alpha": 0.3}),
    ("reg:expectileerror", {"expectile_alpha": 0.8}),
    ("reg:tweedie", {"tweedie_variance_power": 1.0}),
    ("reg:tweedie", {"tweedie_variance_power": 1.85}),
    ("count:poisson", {"max_delta_step": 0.1}),
    ("count:poisson", {"max_delta_step": 0}),
    ("survival:aft", {"aft_loss_distribution_scale": 0.6}),
    ("survival:aft", {"aft_loss_distribution": "logistic", "aft_loss_distribution_scale": 0.6}),
    ("survival:aft", {"aft_loss_distribution": "extreme", "aft_loss_distribution_scale": 1.3}),
]


def assert_parity(params, fields):
    fields = dict(fields)
    label = fields.pop("label", None)
    learner, reference = assert_margins_match_xgboost(
        X, label, {"max_depth": 3, **params}, 8, **fields
    )
    expected = reference.predict(xgboost().DMatrix(X))
    assert learner.predict(X).dtype == expected.dtype
    np.testing.assert_allclose(learner.predict(X), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("start", ["estimated", "base_score"])
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize(("name", "more"), VARIANTS, ids=str)
def test_margins_and_predictions(name, more, weighted, start):
    params, fields = params_for(name, **more), fields_for(name, SIGNAL)
    if weighted and name != "survival:cox":  # XGBoost leaves weights out of the risk sets.
        fields["weight"] = weights_for(fields)
    if start == "base_score":
        has_gaps = np.size(params.get("expectile_alpha")) > 1
        params["base_score"] = "[-0.4,0.1,0.9]" if has_gaps else 0.3
    assert_parity(params, fields)


@pytest.mark.parametrize("name", [name for name in MULTI_TARGET if name != "reg:linear"])
def test_several_targets(name):
    fields = two_columns(name, SIGNAL)
    assert_parity(params_for(name), {**fields, "weight": weights_for(fields)})


@pytest.mark.parametrize("name", ["reg:squarederror", "reg:gamma"])
def test_scale_pos_weight_in_regression(name):
    label = np.ceil(np.exp(0.5 * SIGNAL))
    assert_parity(params_for(name, scale_pos_weight=3), {"label": label})
