import numpy as np
import pytest
from sklearn.model_selection import KFold

import graftboost as gb
from support import classes_of, table

X, y = table(300, 4)
DATA = gb.Dataset(X, y)


def learner(**params):
    return gb.Learner.create(nthread=1, **params)


def test_each_fold_is_a_plain_fit_on_the_other_rows():
    template = learner(eval_metric=["mae", "rmse"]).fit(DATA, 20)  # Its model has seen all rows.
    result = gb.cv(template, DATA, 5, folds=3)
    assert template.num_rounds == 20
    assert np.bincount(result.folds).tolist() == [100] * 3
    for fold in range(3):
        held = result.folds == fold
        expected = learner().fit(gb.Dataset(X[~held], y[~held]), 5).predict(X[held])
        np.testing.assert_array_equal(result.predictions[held], expected)
        assert result.fold_scores["mae"][fold] == pytest.approx(np.abs(expected - y[held]).mean())
    assert result.scores["mae"] == pytest.approx(np.abs(result.predictions - y).mean())
    assert result.history["mae"][-1] == result.scores["mae"]


def test_repeated_rows_do_not_flatter():
    rows, noise = np.arange(300).repeat(4), np.random.default_rng(0).normal(size=300)
    data = gb.Dataset(X[rows], noise[rows])
    found, stated, ignored = (gb.cv(learner(), data, 20, 3, each) for each in (None, rows, False))
    assert min(found.scores["rmse"], stated.scores["rmse"]) > 1 > 0.8 > ignored.scores["rmse"]
    assert stated.validation == {"groups": "given", "time": None}


def test_the_earliest_rows_are_only_trained_on():
    result = gb.cv(learner(), DATA, 2, time=-np.arange(300))
    assert (np.diff(result.folds) <= 0).all()
    assert set(result.folds) == {-1, 0, 1, 2, 3, 4}
    np.testing.assert_array_equal(np.isnan(result.predictions), result.folds == -1)


def test_early_stopping_keeps_the_round_of_the_best_mean():
    result = gb.cv(learner(eta=1), DATA, 99, 3, early_stopping_rounds=4)
    curve = result.history["rmse"]
    assert result.num_rounds == np.argmin(curve) + 1 == len(curve) - 4
    shorter = gb.cv(learner(eta=1), DATA, result.num_rounds, 3)
    np.testing.assert_array_equal(result.predictions, shorter.predictions)


def test_a_class_of_one_row_is_always_trained_on():
    label = np.append(classes_of(y, 2)[:-1], 2)
    result = gb.cv(learner(objective="multi:softprob"), gb.Dataset(X, label), 2, 3)
    assert result.predictions.shape == (300, 3)
    assert np.flatnonzero(result.folds < 0).tolist() == [299]


def test_queries_stay_whole():
    data = gb.Dataset(X, classes_of(y, 3), qid=np.arange(300) // 10)
    folds = gb.cv(learner(objective="rank:ndcg"), data, 2).folds.reshape(30, 10)
    assert (folds == folds[:, :1]).all()


def test_folds_may_be_given():
    result = gb.cv(learner(), DATA, 2, KFold(3).split(X))
    np.testing.assert_array_equal(result.folds, np.arange(300) // 100)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, 5), "a Dataset"),
        ((DATA, 0), "num_rounds"),
        ((DATA, 5, 1), "folds"),
        ((DATA, 5, 5, np.arange(300) % 3), "too few rows, groups"),
        ((DATA, 5, [([0, 1], [1, 2])]), "both sides"),
        ((DATA, 5, [([0], [300])]), "pairs of rows"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(gb.GraftboostError, match=message):
        gb.cv(learner(), *arguments)
