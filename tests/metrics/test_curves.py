import math

import numpy as np
import pytest

import graftboost as gb
from support.scoring import score, xgboost_score

ROWS = 600

both_areas = pytest.mark.parametrize("name", ["auc", "aucpr"])
with_and_without_ties = pytest.mark.parametrize("ties", [False, True])


def noisy(signal, ties):
    prediction = signal + np.random.default_rng(1).normal(size=signal.shape)
    return (prediction.round() if ties else prediction).astype(np.float32)


@both_areas
@with_and_without_ties
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("form", ["binary", "soft labels", "multi-label", "multi-class"])
def test_matches_xgboost(name, ties, weighted, form):
    rng = np.random.default_rng(0)
    weight = rng.uniform(0, 3, ROWS) * (rng.random(ROWS) < 0.9) if weighted else None
    params = None
    if form == "multi-class":
        y = rng.choice(3, ROWS, p=[0.6, 0.3, 0.1])
        # Rows are drawn from a few, so that ties outlast the softmax that XGBoost applies.
        margin = noisy(np.eye(3)[y], False)
        margin = margin[rng.integers(20, size=ROWS)] if ties else margin
        prediction = np.exp(margin) / np.exp(margin).sum(axis=1, keepdims=True)
        params = {"objective": "multi:softprob", "num_class": 3}
    else:
        y = rng.random((ROWS, 3) if form == "multi-label" else ROWS)
        y = y if form == "soft labels" else y < 0.3
        prediction = margin = noisy(y, ties)
    expected = xgboost_score(name, margin, y, params, weight=weight)
    assert score(name, prediction, y, weight=weight) == pytest.approx(expected, abs=1e-6)


@with_and_without_ties
@pytest.mark.parametrize(("name", "grades"), [("auc", 2), ("auc", 5), ("aucpr", 2)])
def test_queries_match_xgboost(name, grades, ties):
    rng = np.random.default_rng(0)
    sizes = np.append([1, 2, 3, 4, 300], rng.integers(1, 40, 50))
    y = rng.integers(grades, size=sizes.sum())
    y[6:10] = 0
    arguments, weight = (name, noisy(y, ties), y), rng.uniform(0.5, 2, len(sizes))
    expected = xgboost_score(*arguments, group=sizes)
    assert score(*arguments, group=sizes) == pytest.approx(expected, abs=1e-9)
    expected = xgboost_score(*arguments, group=sizes, weight=weight)
    with pytest.warns(gb.GraftboostWarning, match="all queries alike"):
        assert score(*arguments, group=sizes, weight=weight) == pytest.approx(expected, abs=1e-6)


@both_areas
def test_a_query_of_weight_zero_is_left_out(name):
    assert score(name, [3, 2, 1] * 2, [1, 0, 0, 0, 0, 1], group=[3, 3], weight=[2, 0]) == 1


def test_equal_predictions_score_as_chance_does():
    y = np.arange(10) < 3
    for value in (0, np.inf):
        assert score("auc", np.full(10, value), y) == 0.5
        assert score("aucpr", np.full(10, value), y) == pytest.approx(0.3)


@both_areas
def test_absent_classes_are_left_out(name):
    assert score(name, np.eye(3)[[0, 2, 2]], [0, 2, 2]) == 1


@both_areas
@pytest.mark.parametrize("fields", [{}, {"group": [2, 2]}])
def test_an_undefined_area_is_nan_with_a_warning(name, fields):
    with pytest.warns(gb.GraftboostWarning, match="undefined"):
        assert math.isnan(score(name, [1, 2, 3, 4], [1, 1, 1, 1], **fields))


@both_areas
@pytest.mark.parametrize(
    ("prediction", "y", "fields", "message"),
    [
        ([1, 2, 3], [0, 1, 2], {}, "from 0 to 1"),
        ([1, 2, np.nan], [0, 1, 1], {}, "NaN"),
        ([1, 2, 3], np.eye(3), {}, "shape"),
        (np.eye(3), [0, 1, 3], {}, "from 0 to 2"),
        (np.eye(3), [0, 1, 1], {"group": [3]}, "one score"),
    ],
)
def test_bad_input_is_named(name, prediction, y, fields, message):
    with pytest.raises(gb.DataError, match=message):
        score(name, prediction, y, **fields)


def test_aucpr_refuses_grades():
    with pytest.raises(gb.DataError, match="from 0 to 1"):
        score("aucpr", [1, 2, 3], [0, 1, 2], group=[3])
