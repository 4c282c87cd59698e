"""What every registered metric must satisfy."""

import numpy as np
import pytest

import graftboost as gb
from support import table
from support.losses import (
    OBJECTIVE_OF_METRIC,
    QUERY_SIZE,
    build,
    fields_for,
    params_for,
    repeated,
    targets_of,
)

NAMES = gb.registry.metrics.names()
ORDERING = ["ndcg", "map", "pre", "auc", "aucpr", "ams"]
# Precision over whole queries, or a threshold that keeps every row, would not depend on the order.
SUFFIXES = {"pre": "@5", "ams": "@0.15"}

X, SIGNAL = table(rows=400)


def case(name):
    """Return a metric, its targets' fields, and a fitted model's predictions."""
    objective = "binary:logistic" if name in ORDERING else OBJECTIVE_OF_METRIC[name]
    fields = fields_for(objective, SIGNAL)
    params = params_for(objective, eval_metric=name + SUFFIXES.get(name, ""), max_depth=4)
    learner = gb.Learner.create(params).fit(gb.Dataset(X, **fields), 10)
    prediction = build(objective).inverse_link(learner.predict(X, output="margin"))
    prediction.flags.writeable = False
    if name in ORDERING:
        fields["qid"] = np.arange(len(X)) // QUERY_SIZE
    (metric,) = learner.metrics.values()
    return metric, fields, prediction


@pytest.mark.parametrize("name", NAMES)
def test_direction_prefers_good_predictions(name):
    metric, fields, prediction = case(name)
    good = metric.evaluate(prediction, targets_of(**fields))
    bad = metric.evaluate(np.random.default_rng(0).permutation(prediction), targets_of(**fields))
    assert isinstance(good, float)
    assert np.isfinite([good, bad]).all()
    assert good > bad if metric.higher_is_better else good < bad


@pytest.mark.parametrize("name", NAMES)
def test_weights_of_one_change_nothing(name):
    metric, fields, prediction = case(name)
    weighted = metric.evaluate(prediction, targets_of(**fields, weight=np.ones(len(X))))
    assert weighted == pytest.approx(metric.evaluate(prediction, targets_of(**fields)), rel=1e-9)


# Ranking weights are per query, and cox-nloglik uses none.
@pytest.mark.parametrize("name", [name for name in NAMES if name not in [*ORDERING, "cox-nloglik"]])
def test_weights_are_repeated_rows(name):
    metric, fields, prediction = case(name)
    counts = np.arange(len(X)) % 7 % 4
    copies = targets_of(**repeated(fields, counts))
    expected = metric.evaluate(np.repeat(prediction, counts, axis=0), copies)
    weighted = metric.evaluate(prediction, targets_of(**fields, weight=counts))
    assert weighted == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ORDERING])
def test_order_of_rows_does_not_matter(name):
    metric, fields, prediction = case(name)
    backwards = targets_of(**{key: values[::-1] for key, values in fields.items()})
    expected = metric.evaluate(prediction, targets_of(**fields))
    assert metric.evaluate(prediction[::-1], backwards) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_one_prediction_for_two_labels_is_refused(name):
    metric, fields, prediction = case(name)
    if "label" in fields:
        fields["label"] = np.column_stack([fields["label"]] * 2)
    else:
        prediction = np.column_stack([prediction] * 2)
    with pytest.raises(gb.DataError):
        metric.evaluate(prediction, targets_of(**fields))
