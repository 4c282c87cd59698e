"""What every registered metric must satisfy."""

import numpy as np
import pytest

import graftboost as gb
from graftboost import testing
from support import table
from support.losses import (
    OBJECTIVE_OF_METRIC,
    OBJECTIVE_OF_OTHER_METRIC,
    QUERY_SIZE,
    build,
    fields_for,
    params_for,
    targets_of,
)

# Scores of distributions are tested with those, in tests/objectives/test_distributions.py.
NAMES = [name for name in gb.registry.metrics.names() if name not in ("crps", "log-score")]
ORDERING = ["ndcg", "map", "pre", "auc", "aucpr", "average-precision", "ams"]
SUITABLE = OBJECTIVE_OF_METRIC | OBJECTIVE_OF_OTHER_METRIC
# Precision over whole queries, or a threshold that keeps every row, would not depend on the order.
SUFFIXES = {"pre": "@5", "ams": "@0.15"}

X, SIGNAL = table(rows=400)


def setting(name):
    """Return an objective that suits a metric, and the parameters of both."""
    objective = "binary:logistic" if name in ORDERING else SUITABLE[name]
    return objective, params_for(objective, eval_metric=name + SUFFIXES.get(name, ""), max_depth=4)


def case(name):
    """Return a metric, its targets' fields, and a fitted model's predictions."""
    objective, params = setting(name)
    fields = fields_for(objective, SIGNAL)
    learner = gb.Learner.create(params).fit(gb.Dataset(X, **fields), 10)
    prediction = build(objective).inverse_link(learner.predict(X, output="margin"))
    prediction.flags.writeable = False
    if name in ORDERING:
        fields["qid"] = np.arange(len(X)) // QUERY_SIZE
    (metric,) = learner.metrics.values()
    return metric, fields, prediction


@pytest.mark.parametrize("name", NAMES)
def test_the_public_checks(name):
    objective, params = setting(name)
    fields, skip = fields_for(objective, SIGNAL), ["weights"] * (name == "xentlambda")
    if name in ORDERING:  # Weights are per query.
        fields["qid"], skip = np.arange(len(X)) // QUERY_SIZE, ["weights", "row order"]
    testing.check_metric(params, gb.Dataset(X, **fields), skip=skip)


@pytest.mark.parametrize("name", NAMES)
def test_weights_of_one_change_nothing(name):
    metric, fields, prediction = case(name)
    weighted = metric.evaluate(prediction, targets_of(**fields, weight=np.ones(len(X))))
    assert weighted == pytest.approx(metric.evaluate(prediction, targets_of(**fields)), rel=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_one_prediction_for_two_labels_is_refused(name):
    metric, fields, prediction = case(name)
    if "label" in fields:
        fields["label"] = np.column_stack([fields["label"]] * 2)
    else:
        prediction = np.column_stack([prediction] * 2)
    with pytest.raises(gb.DataError):
        metric.evaluate(prediction, targets_of(**fields))
