"""A scikit-learn scorer, or a plugin's metric, works wherever a metric's name does."""

import pickle

import attrs
import numpy as np
import pytest
from sklearn import metrics

import graftboost as gb
from graftboost import xgboost as xgb
from support import classes_of, table

X, y = table(300, 4)
WEIGHT = 1.0 + np.arange(300) % 3
TWO, THREE = classes_of(y, 2), classes_of(y, 3)
F2 = metrics.make_scorer(metrics.fbeta_score, beta=2)


@attrs.frozen
class Agreement(gb.Metric):
    higher_is_better = True

    def evaluate(self, prediction, targets):
        return np.mean((prediction > 0.5) == targets.label)


@pytest.mark.parametrize(
    ("objective", "label", "scoring", "function"),
    [
        ("reg:squarederror", y, "r2", metrics.r2_score),
        ("reg:squarederror", TWO, "r2", metrics.r2_score),
        ("binary:logistic", TWO, "roc_auc", metrics.roc_auc_score),
        ("binary:logistic", TWO, "f1", lambda y, p, **w: metrics.f1_score(y, p > 0.5, **w)),
        ("binary:logitraw", TWO, "f1", lambda y, p, **w: metrics.f1_score(y, p > 0, **w)),
        ("binary:logistic", np.c_[TWO, THREE == 1], "roc_auc", metrics.roc_auc_score),
        ("multi:softmax", THREE, "accuracy", metrics.accuracy_score),
        ("multi:softprob", THREE, "neg_log_loss", lambda y, p, **w: -metrics.log_loss(y, p, **w)),
    ],
)
def test_a_scorer_gives_what_its_function_does(objective, label, scoring, function):
    data = gb.Dataset(X, label, weight=WEIGHT)
    learner = gb.Learner.create(objective=objective, eval_metric=metrics.get_scorer(scoring))
    learner.set_params(max_depth=2, nthread=1).fit(data, 3)
    expected = function(label, learner.predict(X), sample_weight=WEIGHT)
    for each in learner, gb.Learner.load(learner.to_bytes()):
        assert each.evaluate({"all": data})["all"] == {
            f"sklearn@{scoring}": pytest.approx(expected)
        }


@pytest.mark.parametrize(
    ("metric", "name"),
    [(F2, "fbeta_score"), ("sklearn@recall", "sklearn@recall"), (Agreement(), "Agreement")],
)
def test_early_stopping_cv_and_pickles(metric, name):
    params = {"objective": "binary:logistic", "eval_metric": ["logloss", metric], "nthread": 1}
    train, evals = gb.Dataset(X[:200], TWO[:200]), {"new": gb.Dataset(X[200:], TWO[200:])}
    learner = gb.Learner.create(params).fit(train, 50, evals=evals, early_stopping_rounds=3)
    assert learner.best_iteration == np.argmax(learner.history["new"][name])
    assert pickle.loads(pickle.dumps(learner)).evaluate(evals) == learner.evaluate(evals)
    loaded = gb.Learner.load(learner.to_bytes(), eval_metric=params["eval_metric"])
    assert loaded.evaluate(evals) == learner.evaluate(evals)
    result = gb.cv(learner, train, 50, 2, early_stopping_rounds=3)
    assert result.num_rounds == np.argmax(result.history[name]) + 1

    theirs = xgb.XGBClassifier(eval_metric=metric, early_stopping_rounds=3, n_jobs=1)
    theirs.fit(X[:200], TWO[:200], eval_set=[(X[200:], TWO[200:])], verbose=False)
    assert theirs.best_iteration == np.argmax(theirs.evals_result()["validation_0"][name])


def test_a_function_that_only_shares_a_name_is_not_taken_for_scikit_learn_s():
    def r2_score(y, prediction):
        return 7.0

    learner = gb.Learner.create(eval_metric=metrics.make_scorer(r2_score), nthread=1)
    data = gb.Dataset(X, y)
    assert learner.fit(data, 1).evaluate({"all": data})["all"] == {"r2_score": 7}


def test_a_misspelt_scorer_is_refused_at_once():
    with pytest.raises(gb.ParameterError, match="f1_macro"):
        gb.Learner.create(eval_metric="sklearn@f1_makro")
