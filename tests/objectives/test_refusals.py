"""Labels and parameters that an objective cannot take get an error that names them."""

import numpy as np
import pytest

import graftboost as gb
from support import table, train
from support.losses import ONE_COLUMN, fields_for, params_for

X, SIGNAL = table(rows=40)


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("reg:squaredlogerror", -1.0),
        ("reg:logistic", 1.5),
        ("reg:gamma", 0.0),
        ("reg:tweedie", -0.5),
        ("binary:logistic", -1.0),
        ("binary:logitraw", 2.0),
        ("binary:hinge", -1.0),
        ("binary:hinge", 0.5),
        ("count:poisson", -2.0),
        ("survival:cox", 0.0),
        ("multi:softprob", 3.0),
    ],
)
def test_label(name, label):
    labels = fields_for(name, SIGNAL)["label"].astype(float)
    labels[7] = label
    with pytest.raises(gb.DataError, match=f"{name}.*Labels must be.*row 7 has {label}"):
        train(X, labels, 1, params_for(name))


@pytest.mark.parametrize("name", ONE_COLUMN)
def test_several_targets(name):
    fields = fields_for(name, SIGNAL)
    labels = np.column_stack([fields.pop("label", SIGNAL)] * 2)
    with pytest.raises(gb.DataError, match=rf"{name}.*shape is \(40, 2\)"):
        train(X, labels, 1, params_for(name), **fields)


@pytest.mark.parametrize(
    ("lower", "upper", "message"),
    [(-1, 2, "label_lower_bound.*-1"), (0, 0, "label_upper_bound.*0")],
)
def test_aft_bounds(lower, upper, message):
    bounds = {"label_lower_bound": np.full(40, lower), "label_upper_bound": np.full(40, upper)}
    with pytest.raises(gb.DataError, match=message):
        train(X, None, 1, params_for("survival:aft"), **bounds)


def test_aft_without_bounds():
    with pytest.raises(gb.DataError, match="needs label_lower_bound"):
        train(X, np.exp(SIGNAL), 1, params_for("survival:aft"))


def test_cox_without_events():
    with pytest.raises(gb.DataError, match="must include an event"):
        train(X, -np.exp(SIGNAL), 1, params_for("survival:cox"))


@pytest.mark.parametrize("levels", [None, [], [0.7, 0.3], 1.5])
@pytest.mark.parametrize("kind", ["quantile", "expectile"])
def test_levels(kind, levels):
    with pytest.raises(gb.ParameterError, match=f"{kind}_alpha"):
        gb.Learner.create({"objective": f"reg:{kind}error", f"{kind}_alpha": levels})


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("reg:pseudohubererror", "huber_slope", 0),
        ("reg:tweedie", "tweedie_variance_power", 2),
        ("survival:aft", "aft_loss_distribution", "weibull"),
        ("survival:aft", "aft_loss_distribution_scale", 0),
        ("count:poisson", "base_score", 0),
        ("reg:gamma", "base_score", -1),
        ("reg:expectileerror", "base_score", [3, 2, 1]),
    ],
)
def test_parameter(name, parameter, value):
    fields = fields_for(name, SIGNAL)
    with pytest.raises(gb.ParameterError, match=parameter):
        train(X, fields.pop("label", None), 1, params_for(name, **{parameter: value}), **fields)
