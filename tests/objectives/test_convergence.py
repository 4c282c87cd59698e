"""Every built-in objective converges from its defaults, whatever the labels' and weights' scale."""

import numpy as np
import pytest

import graftboost as gb
from support import margins, table, train
from support.losses import QUERY_SIZE, fields_for, is_ranking, params_for, repeated

ROWS = 200
# Links do not train, and distributions have test_distributions.py.
NAMES = [it for it in gb.registry.objectives.names() if not it.startswith(("link:", "dist:"))]
VARIANTS = [
    *[params_for(name) for name in NAMES if name != "reg:linear"],
    params_for("survival:aft", aft_loss_distribution="logistic"),
    params_for("survival:aft", aft_loss_distribution="extreme"),
]
each_objective = pytest.mark.parametrize(
    "params", VARIANTS, ids=lambda it: it["objective"] + it.get("aft_loss_distribution", "")
)

X, SIGNAL = table(ROWS, columns=3, missing=0)
# From 1e-6 to 1e6, by the first feature
SPREAD = 10.0 ** (3 * X[:, 0].astype(float))


def data_for(params, label_scale, weight_scale):
    """Return a Dataset whose labels are multiplied by the scale, unless they are classes."""
    name = params["objective"]
    fields = fields_for(name, SIGNAL.astype(float))
    if name == "reg:mape" and label_scale is SPREAD:  # Or the smallest label has all the weight.
        label_scale = SPREAD**0.25
    if not (is_ranking(name) or name.startswith(("binary:", "multi:", "reg:logistic", "reg:xent"))):
        fields = {key: values * label_scale for key, values in fields.items()}
    count = ROWS // QUERY_SIZE if is_ranking(name) else ROWS
    if weight_scale == "spread":
        fields["weight"] = np.random.default_rng(0).permutation(np.geomspace(1e-6, 1e6, count))
    elif weight_scale != 1:
        fields["weight"] = np.full(count, weight_scale)
    return gb.Dataset(X, **fields)


def loss_of(learner, data):
    ((name, score),) = learner.evaluate({"train": data})["train"].items()
    return -score if learner.metrics[name].higher_is_better else score


def loss_of_best_constant(params, data):
    """Try the intercept, and for one output also margins around it and among the labels."""
    start = gb.Learner.create(params).fit(data, 0)
    losses = [loss_of(start, data)]
    if len(start.intercept) == 1:
        amounts = [] if data.label is None else np.quantile(np.abs(data.label), [0.1, 0.5, 0.9])
        for value in [*start.intercept + np.array([-4, -2, -1, 1, 2, 4]), *amounts]:
            if value > -1 or params["objective"] != "reg:squaredlogerror":
                losses.append(loss_of(start, data.with_fields(base_margin=np.full(ROWS, value))))
    return min(losses)


def assert_converges(params, data, rounds):
    learner = gb.Learner.create(params, nthread=1).fit(data, rounds)
    assert np.isfinite(learner.predict(X)).all()
    # Predictions that are exponentials stop at the largest float, which must not be what helped.
    assert np.abs(learner.predict(X)).max() < 1e37
    assert loss_of(learner, data) < loss_of_best_constant(params, data)


@pytest.mark.filterwarnings("ignore:rmsle is undefined")  # For a row of negligible weight
@each_objective
def test_a_thousand_rounds_on_widely_spread_labels_and_weights(params):
    assert_converges({**params, "max_depth": 3}, data_for(params, SPREAD, "spread"), 1000)


@each_objective
@pytest.mark.parametrize(
    ("label_scale", "weight_scale"),
    [(1e-6, 1e6), (1e6, 1e-6), (1e-6, 1e-6), (1e6, 1e6), (SPREAD, 1)],
    ids=["small heavy", "large light", "small light", "large heavy", "spread"],
)
def test_any_units(params, label_scale, weight_scale):
    assert_converges(params, data_for(params, label_scale, weight_scale), 20)


@each_objective
@pytest.mark.parametrize(
    "booster",
    [{"rate_drop": 0.1}, {"booster": "gblinear"}, {"linear_tree": True}, {"eta": 1, "lambda": 0}],
    ids=["dart", "linear", "linear leaves", "whole steps"],
)
def test_any_booster(params, booster):
    assert_converges({**params, **booster}, data_for(params, SPREAD, 1), 30)


@each_objective
def test_whole_weights_are_repeated_rows(params):
    name = params["objective"]
    if name in ("reg:xentlambda", "rank:xendcg"):
        pytest.skip("The weights are exposures, or each copy of a row makes its own draws.")
    fields = fields_for(name, SIGNAL.astype(float))
    weight = counts = np.random.default_rng(0).integers(4, size=ROWS)
    rows = np.repeat(np.arange(ROWS), counts)
    copies = repeated(fields, counts)
    if is_ranking(name):  # Queries are repeated whole, and their weights scaled to a mean of 1.
        weight = np.resize([2, 0, 1, 0, 2], ROWS // QUERY_SIZE)
        rows = np.arange(ROWS).reshape(-1, QUERY_SIZE).repeat(weight, axis=0).ravel()
        copies = {"label": fields["label"][rows], "qid": np.arange(len(rows)) // QUERY_SIZE}
    params = {**params, "max_depth": 3}
    weighted = gb.Learner.create(params).fit(gb.Dataset(X, **fields, weight=weight), 10)
    plain = gb.Learner.create(params).fit(gb.Dataset(X[rows], **copies), 10)
    np.testing.assert_allclose(margins(weighted, X[rows]), margins(plain, X[rows]), atol=1e-4)


@pytest.mark.parametrize(
    "params",
    [{"objective": "binary:logitraw"}, {"objective": "binary:logistic", "scale_pos_weight": 2}],
)
def test_a_very_rare_class_starts_at_its_log_odds(params):
    learner = train(X[:2], [0, 1], 0, params, weight=[1e6, 1])
    assert np.exp(learner.intercept) == pytest.approx(params.get("scale_pos_weight", 1) / 1e6, 1e-3)


def test_gamma_on_spread_labels():
    features = np.random.default_rng(0).normal(size=(1500, 3))
    label = np.random.default_rng(1).gamma(20, np.exp(3 * features[:, 0]))
    prediction = train(features, label, 100, {"objective": "reg:gamma"}).predict(features)
    assert np.abs(np.log(prediction / label)).max() < np.log(2)
