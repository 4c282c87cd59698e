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


def graded_queries(grades):
    rng = np.random.default_rng(0)
    sizes = np.append([1, 2, 3, 4, 300], rng.integers(1, 40, 50))
    y = rng.integers(grades, size=sizes.sum())
    y[6:10] = 0
    return y, sizes


@with_and_without_ties
def test_aucpr_of_queries_matches_xgboost(ties):
    y, sizes = graded_queries(2)
    expected = xgboost_score("aucpr", noisy(y, ties), y, group=sizes)
    assert score("aucpr", noisy(y, ties), y, group=sizes) == pytest.approx(expected, abs=1e-9)


@with_and_without_ties
@pytest.mark.parametrize("grades", [2, 5, 1000])
def test_auc_of_queries_is_the_share_of_unequal_pairs_in_order(grades, ties):
    y, sizes = graded_queries(grades)
    prediction, areas = noisy(y / grades, ties), []
    for rows in np.split(np.arange(len(y)), sizes.cumsum()[:-1]):
        leads = np.subtract.outer(prediction[rows], prediction[rows])[y[rows, None] > y[rows]]
        areas += [(np.sign(leads).mean() + 1) / 2] if leads.size else []
    assert score("auc", prediction, y, group=sizes) == pytest.approx(np.mean(areas), abs=1e-7)


@both_areas
def test_a_perfect_ranking_has_an_area_of_one(name):
    X, y = np.array([[3.0], [2], [2.5], [1], [0], [0.5]] * 20), [1, 1, 1, 0, 0, 0] * 20
    learner = gb.Learner.create(eval_metric=name).fit(gb.Dataset(X, X[:, 0]), 20)
    assert learner.evaluate({"d": gb.Dataset(X, y, group=[6] * 20)})["d"][name] == 1
    assert score(name, [0, 1], [0, 1], group=[2]) == 1


@pytest.mark.parametrize("name", ["auc", "aucpr", "ndcg", "map@3", "pre@3"])
def test_weights_of_queries_count_as_repeated_queries(name):
    y, sizes = graded_queries(2)
    prediction, counts = noisy(y, ties=True), np.arange(len(sizes)) % 4
    queries = np.split(np.arange(len(y)), sizes.cumsum()[:-1])
    rows = np.concatenate([queries[index] for index in np.arange(len(sizes)).repeat(counts)])
    expected = score(name, prediction[rows], y[rows], group=sizes.repeat(counts))
    assert score(name, prediction, y, group=sizes, weight=counts) == pytest.approx(expected)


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
