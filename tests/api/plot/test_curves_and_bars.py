import numpy as np
import pytest

import graftboost as gb
from graftboost import plot
from graftboost.plot.text import number
from support import classes_of, table, train, train_xgboost
from support.drawings import axes, texts

X, y = table(400)
TRAIN, VALID = gb.Dataset(X[:200], y[:200]), gb.Dataset(X[200:], y[200:])


def widths(bars):
    return [bar.get_width() for bar in bars]


@pytest.mark.parametrize(("metric", "power"), [(None, 2), ("mae", 1)])
def test_curves_are_the_errors_after_each_round(metric, power):
    learner = gb.Learner.create(eval_metric=["mae", "rmse"])
    learner.fit(TRAIN, 5, evals={"train": TRAIN, "valid": VALID})
    ax = plot.learning_curves(learner, metric, ax=axes())
    for line, rows in zip(ax.lines, (slice(200), slice(200, None)), strict=True):
        errors = np.abs([learner[: stop + 1].predict(X[rows]) - y[rows] for stop in range(5)])
        expected = (errors**power).mean(axis=1) ** (1 / power)
        np.testing.assert_allclose(line.get_xydata(), np.c_[range(5), expected], rtol=1e-5)
    assert texts(ax.get_legend().get_texts()) == ["train", "valid"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Round", metric or "rmse")


@pytest.mark.parametrize(("earlier", "xlabel"), [(0, "Round"), (2, "Round of the latest fit")])
def test_the_best_round_is_marked_at_the_lowest_point(earlier, xlabel):
    learner = gb.Learner.create().fit(TRAIN, earlier)
    learner.fit(TRAIN, 100, evals={"valid": VALID}, early_stopping_rounds=3)
    ax = plot.learning_curves(learner, ax=axes())
    scores = ax.lines[0].get_ydata()
    assert ax.lines[1].get_xdata()[0] == np.argmin(scores) == len(scores) - 4
    expected = [f"valid: {min(scores):.4g}", f"best round: {earlier + np.argmin(scores)}"]
    assert (texts(ax.get_legend().get_texts()), ax.get_xlabel()) == (expected, xlabel)


def test_scores_may_come_without_a_model():
    ax = plot.learning_curves({"valid": {"auc": [0.6, 0.8]}}, ax=axes())
    assert ax.lines[0].get_xydata().tolist() == [[0, 0.6], [1, 0.8]]


def test_curves_need_scores():
    with pytest.raises(gb.ParameterError, match="by set and metric"):
        plot.learning_curves({"auc": [0.6, 0.8]})
    with pytest.raises(gb.ParameterError, match="no scores"):
        plot.learning_curves(train(X, y, 1))
    with pytest.raises(gb.ParameterError, match=r"one of \['rmse'\]"):
        plot.learning_curves(gb.Learner.create().fit(TRAIN, 1, evals={"valid": VALID}), "auc")


@pytest.mark.parametrize("kind", [None, "total_gain", "cover", "weight"])
def test_bars_are_xgboosts_scores_from_the_top_down(kind):
    booster = train_xgboost(X, classes_of(y, 3), 3, {"num_class": 3})
    scores = booster.get_score(importance_type=kind or "gain")
    ax = plot.importance(gb.Learner.load(booster.save_raw()), kind, max_features=4, ax=axes())
    top = sorted(scores, key=scores.get, reverse=True)[:4]
    assert texts(ax.get_yticklabels()) == top
    assert widths(ax.patches) == pytest.approx([scores[name] for name in top], rel=1e-4)
    assert [bar.get_center()[1] for bar in ax.patches] == pytest.approx(ax.get_yticks())
    assert ax.yaxis_inverted()
    assert "top 4 of 6" in ax.get_title()


def test_a_linear_model_has_signed_bars_for_each_output():
    slopes = np.array([[1, 0.5], [-4, 3], [0, -2]])
    rows = np.random.default_rng(0).normal(size=(300, 3))
    learner = train(rows, rows @ slopes, 60, {"booster": "linear"})
    ax = plot.importance(learner, ax=axes())
    assert texts(ax.get_yticklabels()) == ["f1", "f2", "f0"]
    np.testing.assert_allclose(list(map(widths, ax.containers)), slopes[[1, 2, 0]].T, atol=1e-3)
    assert texts(ax.get_legend().get_texts()) == ["output 0", "output 1"]
    ax = plot.importance(learner, output=1, ax=axes())
    assert texts(ax.texts) == ["3", "-2", "0.5"]


def test_trees_have_no_importance_by_output():
    with pytest.raises(gb.ParameterError, match="covers all outputs"):
        plot.importance(train(X, classes_of(y, 3), 1, {"num_class": 3}), output=1)


def test_numbers_are_short():
    values = [-0.0, 0.012345, 999.7, -4567.2, 9999, 45678, 999_999, -4.567e9, 1e15]
    expected = ["0", "0.0123", "1,000", "-4,567", "10k", "45.7k", "1M", "-4.57B", "1e+15"]
    assert list(map(number, values)) == expected
