"""No metric silently scores what it is not defined for."""

import numpy as np
import pytest
from scipy import stats

import graftboost as gb
from support.losses import targets_of

X = np.zeros((4, 1))


def score(name, prediction, params=None, **fields):
    (metric,) = gb.Learner.create(params, eval_metric=name).metrics.values()
    return metric.evaluate(np.array(prediction, np.float32), targets_of(**fields))


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("rmsle", -1.0),
        ("mape", 0.0),
        ("logloss", 2.0),
        ("error", -1.0),
        ("poisson-nloglik", -1.0),
        ("gamma-nloglik", 0.0),
        ("gamma-deviance", 0.0),
        ("tweedie-nloglik@1.5", -1.0),
        ("cox-nloglik", 0.0),
    ],
)
def test_label(name, label):
    with pytest.raises(gb.DataError, match=f"Labels must be.*row 1 has {label}"):
        score(name, [0.5, 0.5], label=[1, label])


@pytest.mark.parametrize(
    "name",
    [
        "logloss",
        "poisson-nloglik",
        "gamma-nloglik",
        "gamma-deviance",
        "tweedie-nloglik",
        "cox-nloglik",
        "aft-nloglik",
    ],
)
def test_margins_in_place_of_predictions(name):
    fields = dict.fromkeys(["label", "label_lower_bound", "label_upper_bound"], (1, 1))
    with pytest.raises(gb.DataError, match=r"must predict.*row 1 has -0\.5"):
        score(name, [0.5, -0.5], **fields)


def test_margins_in_place_of_class_probabilities():
    with pytest.raises(gb.DataError, match="must predict probabilities"):
        score("mlogloss", [[0.5, 0.5], [3, 0.1]], label=[0, 1])


def test_logitraw_is_scored_by_its_probabilities():
    margin, label = [-2, 0.2, 20, 30], [0, 1, 0, 1]
    data = gb.Dataset(X, label, base_margin=margin)
    learner = gb.Learner.create(
        objective="binary:logitraw", eval_metric=["logloss", "error", "auc"]
    )
    scores = learner.fit(data, 0).evaluate({"all": data})["all"]
    logloss = np.logaddexp(0, [-2, -0.2, 20, -30]).mean()
    assert scores == pytest.approx({"logloss": logloss, "error": 0.25, "auc": 0.75})
    np.testing.assert_allclose(learner.predict(data), margin)


def test_error_threshold_meant_for_margins():
    with pytest.raises(gb.DataError, match="every row in class 1"):
        score("error@0", [0.2, 0.8], label=[0, 1])
    assert score("error@0", [-0.2, 0.8], label=[0, 1]) == 0


def test_rmsle_below_minus_one():
    with pytest.warns(gb.GraftboostWarning, match="undefined"):
        assert score("rmsle", [-3], label=[0]) == pytest.approx(-np.log(1e-6))


@pytest.mark.parametrize("time", [1.0, 1e6, 1e13])
def test_aft_loss_tells_predictions_apart_in_any_unit_of_time(time):
    bounds = {"label_lower_bound": [time], "label_upper_bound": [time]}
    for ratio in (1, 5):
        expected = -stats.lognorm.logpdf(time, 1, scale=ratio * time)
        assert score("aft-nloglik", [ratio * time], **bounds) == pytest.approx(expected)


def test_cox_without_events():
    with pytest.raises(gb.DataError, match="must include an event"):
        score("cox-nloglik", [1, 2], label=[-1, -2])


@pytest.mark.parametrize("name", ["aft-nloglik", "interval-regression-accuracy"])
def test_intervals_are_needed(name):
    with pytest.raises(gb.DataError, match="label_lower_bound"):
        score(name, [1, 2], label=[1, 2])


@pytest.mark.parametrize("kind", ["quantile", "expectile"])
def test_levels_must_match_the_outputs(kind):
    with pytest.raises(gb.DataError, match="each of the levels"):
        score(kind, [1, 2], {f"{kind}_alpha": [0.1, 0.9]}, label=[1, 2])


def test_gamma_deviance_in_tiny_units():
    expected = score("gamma-deviance", [1, 4], label=[2, 2])
    tiny = score("gamma-deviance", [1e-9, 4e-9], label=[2e-9, 2e-9])
    assert tiny == pytest.approx(expected, rel=0.05)


def test_tweedie_of_power_one_is_poisson_less_a_constant():
    label, mean = np.array([0, 1, 1]), [0.5, 2, 3]
    expected = -stats.poisson.logpmf(label, mean).mean()
    assert score("tweedie-nloglik@1", mean, label=label) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("objective", "metric", "parameter", "value"),
    [
        ("reg:pseudohubererror", "mphe", "huber_slope", 3.0),
        ("reg:quantileerror", "quantile", "quantile_alpha", (0.1, 0.7)),
        ("reg:expectileerror", "expectile", "expectile_alpha", (0.8,)),
        ("reg:tweedie", "tweedie-nloglik", "tweedie_variance_power", 1.23456789),
        ("survival:aft", "aft-nloglik", "aft_loss_distribution", "extreme"),
        ("survival:aft", "aft-nloglik", "aft_loss_distribution_scale", 0.3),
    ],
)
def test_parameters_follow_the_objective(objective, metric, parameter, value):
    instance = gb.registry.objectives.get(objective)(**{parameter: value})
    for choice in (None, metric):
        (built,) = gb.Learner.create(objective=instance, eval_metric=choice).metrics.values()
        assert getattr(built, parameter) == value
