"""The estimators' class weights, categorical columns, metrics, kinds of labels and help."""

import inspect
import pickle
import pydoc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn
from sklearn import ensemble, metrics
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GroupKFold, cross_val_predict, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier

import graftboost as gb
from graftboost.sklearn import GraftClassifier, GraftRanker, GraftRegressor
from support import classes_of, table

QUICK = {"n_estimators": 5, "learning_rate": 0.5, "validation_fraction": 0, "n_jobs": 1}
X, y = table(300, 4)
X_new, y_new = table(200, 4, seed=1)
TWO, THREE = classes_of(y, 2), classes_of(y, 3)
NAMES = np.array(["low", "mid", "top"])


@pytest.mark.parametrize("kind", [GraftClassifier, GraftRegressor, GraftRanker])
def test_help_explains_each_parameter(kind):
    names, text = [*inspect.signature(kind).parameters], pydoc.render_doc(kind)
    assert {*inspect.signature(GraftRegressor).parameters} <= {*names}
    assert {*names} - {"kwargs"} == {*kind().get_params()}
    for name in names:
        assert f"{name}: " in kind.__doc__ or f"`{name}`" in kind.__doc__, name
    assert text.count("The L1 penalty") == 1


def test_a_parameter_that_a_pickle_kept_among_the_others_can_be_set():
    model = GraftRegressor.__new__(GraftRegressor)
    model.__setstate__({"version": 1, "attributes": {"kwargs": {"max_leaves": 3, "eta": 0.5}}})
    assert model.max_leaves == 3
    params = clone(model.set_params(max_leaves=7)).get_params()
    assert (params["max_leaves"], params["eta"]) == (7, 0.5)


@pytest.mark.parametrize("class_weight", ["balanced", {"top": 4}])
def test_class_weights_are_row_weights(class_weight):
    label, own = NAMES[np.digitize(y, [0, 1.5])], 1.0 + np.arange(300) % 2
    if class_weight == "balanced":
        factor = np.array([own.sum() / 3 / own[label == name].sum() for name in label])
    else:
        factor = np.where(label == "top", 4, 1)
    valid = {"X_val": X, "y_val": label}
    model = GraftClassifier(class_weight=class_weight, **QUICK).fit(X, label, own, **valid)
    same = GraftClassifier(**QUICK).fit(X, label, own * factor, **valid, sample_weight_val=factor)
    np.testing.assert_allclose(model.predict_proba(X), same.predict_proba(X), atol=1e-6)
    assert model.validation_scores_ == pytest.approx(same.validation_scores_)


@pytest.mark.parametrize(
    ("form", "columns"),
    [
        (lambda frame: frame, ["zip"]),
        (lambda frame: pl.DataFrame(frame.to_dict("list")), "zip"),
        (lambda frame: frame.to_numpy(), [False, True]),
        (lambda frame: scipy.sparse.csr_array(frame.to_numpy()), [1]),
    ],
)
def test_numbers_become_categories(form, columns, tmp_path):
    codes = np.array([-3, 0, 7.5, 90210, 2**24 + 1, 2**24, np.nan])[np.arange(300) % 7]
    frame = pd.DataFrame({"x": X[:, 0], "zip": codes})
    label, declared = y + np.arange(300) % 7 % 2, frame.astype({"zip": "category"})
    expected = GraftRegressor(**QUICK).fit(declared, label).predict(declared[3:6])
    model = GraftRegressor(categorical_features=columns, **QUICK)
    model.fit(form(frame), label, X_val=form(frame[3:6]), y_val=expected).save(tmp_path / "m.json")
    assert model.validation_scores_["rmse"] < 1e-6
    for each in model, GraftRegressor.load(tmp_path / "m.json"):
        np.testing.assert_array_equal(each.predict(form(frame[3:6])), expected)


@pytest.mark.parametrize(
    ("kind", "function", "method", "best"),
    [
        (GraftRegressor, metrics.mean_absolute_error, "predict", min),
        (GraftRegressor, metrics.r2_score, "predict", max),
        (GraftClassifier, metrics.roc_auc_score, "predict_proba", max),
        (GraftClassifier, metrics.f1_score, "predict", max),
        (GraftClassifier, lambda y, p: np.mean(y != p), "predict", min),
        (GraftClassifier, lambda y, p: np.mean((y - p) ** 2), "predict_proba", min),
    ],
)
def test_a_function_chooses_the_rounds_in_its_own_direction(kind, function, method, best):
    label, new = (y, y_new) if kind is GraftRegressor else ((y > 0) * 1, (y_new > 0) * 1)
    model = kind(eval_metric=function, early_stopping_rounds=3, n_estimators=30, eta=0.5, n_jobs=1)
    model.fit(X, label, X_val=X_new, y_val=new)
    name, predicted = function.__name__.strip("<>"), getattr(model, method)(X_new)
    expected = function(new, predicted if predicted.ndim == 1 else predicted[:, 1])
    assert model.validation_scores_ == {name: pytest.approx(expected)}
    assert best(model.history_["validation"][name]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("names", "scorer"),
    [
        (np.array([1, 2]), metrics.get_scorer("recall")),
        (NAMES, metrics.make_scorer(metrics.precision_score, pos_label="low")),
        (NAMES, metrics.get_scorer("balanced_accuracy")),
        (NAMES, lambda estimator, X, y: np.mean(estimator.predict(X) == y)),
    ],
)
def test_a_scorer_scores_as_it_does_in_scikit_learn(names, scorer, tmp_path):
    new = names[(y_new > 1) * 1]
    model = GraftClassifier(eval_metric=scorer, **QUICK)
    model.fit(X, names[TWO], X_val=X_new, y_val=new).save(tmp_path / "m.json")
    assert [*model.validation_scores_.values()] == [pytest.approx(scorer(model, X_new, new))]
    loaded = GraftClassifier.load(tmp_path / "m.json", eval_metric=scorer)
    assert loaded.model_.evaluate(X_new, new) == model.validation_scores_


def test_an_estimator_with_a_function_pickles():
    model = GraftRegressor(eval_metric=metrics.r2_score, **QUICK).fit(X, y)
    scores = pickle.loads(pickle.dumps(model)).model_.evaluate(X, y)
    assert scores == {"r2_score": pytest.approx(model.score(X, y))}


@pytest.mark.parametrize(
    "label",
    [
        NAMES[TWO],
        TWO == 1,
        TWO * 2.0 - 1,
        pd.Series(NAMES[THREE]),
        pd.Series(pd.Categorical(NAMES[THREE], NAMES[::-1])),
        pd.Series(THREE * 5, dtype="Int64"),
        pl.Series(NAMES[THREE]),
    ],
    ids=["text", "bool", "signs", "strings", "categorical", "nullable", "polars"],
)
def test_wrappers_and_scorers_take_each_kind_of_label(label):
    model = GraftClassifier(**QUICK)
    scoring = ["accuracy", "neg_log_loss", "roc_auc_ovr", "f1_macro"]
    scores = cross_validate(model, X, label, cv=2, scoring=scoring, error_score="raise")
    assert scores["test_roc_auc_ovr"].min() > 0.7
    for wrapper in (
        CalibratedClassifierCV(model, cv=2),
        OneVsRestClassifier(model),
        ensemble.VotingClassifier([("a", model)], voting="soft"),
        ensemble.StackingClassifier([("a", model)], cv=2),
        ensemble.BaggingClassifier(model, 2, random_state=0),
    ):
        assert wrapper.fit(X, label).score(X, label) > 0.6


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, lambda label: label == 1])
@pytest.mark.parametrize("count", [2, 3])
def test_wrappers_and_scorers_take_several_label_columns(form, count):
    label = form(np.c_[TWO, THREE == 0, THREE == 2][:, :count])
    model = GraftClassifier(**QUICK).fit(X, label)
    for name in ("roc_auc", "average_precision"):
        expected = getattr(metrics, f"{name}_score")(label, model.predict_proba(X))
        assert metrics.get_scorer(name)(model, X, label) == expected
    assert metrics.get_scorer("f1_micro")(model, X, label) > 0.8
    chances = cross_val_predict(model, X, label, cv=2, method="predict_proba")
    assert metrics.roc_auc_score(label, chances) > 0.7
    for wrapper in (
        MultiOutputClassifier(model),
        ClassifierChain(model),
        OneVsRestClassifier(model),
        ensemble.StackingClassifier([("a", model)], model, cv=2),
    ):
        plain = np.nan_to_num(X), np.asarray(label)  # Some wrappers take nothing else.
        assert wrapper.fit(*plain).score(*plain) > 0.6


def test_a_splitter_s_groups_are_routed_to_fit():
    with sklearn.config_context(enable_metadata_routing=True):
        options = {"params": {"groups": np.arange(300) // 9}, "return_estimator": True}
        result = cross_validate(GraftRegressor(**QUICK), X, y, cv=GroupKFold(2), **options)
    assert result["estimator"][0].validation_ == {"groups": "given", "time": None}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"class_weight": {7: 2}}, "class_weight"),
        ({"class_weight": "even"}, "class_weight"),
        ({"categorical_features": ["zip"]}, "'zip', which the data lacks"),
        ({"categorical_features": [True]}, "4 values"),
        ({"eval_metric": 3}, "eval_metric"),
    ],
)
def test_mistakes_are_named(params, message):
    with pytest.raises(gb.GraftboostError, match=message):
        GraftClassifier(**QUICK, **params).fit(X, TWO)


@pytest.mark.parametrize(
    ("names", "metric", "positive"),
    [
        (np.array([1, 2]), "sklearn@f1", 1),
        (NAMES, lambda y, p: metrics.f1_score(y, p, pos_label="low"), "low"),
        (NAMES, lambda y, p: ("f1", metrics.f1_score(y == "low", p == "low"), True), "low"),
    ],
)
def test_a_metric_that_names_a_class_gets_the_labels(names, metric, positive, tmp_path):
    new = names[(y_new > 1) * 1]
    model = GraftClassifier(eval_metric=metric, **QUICK).fit(X, names[TWO], X_val=X_new, y_val=new)
    expected = metrics.f1_score(new, model.predict(X_new), pos_label=positive)
    assert [*model.validation_scores_.values()] == [pytest.approx(expected)]
    model.save(tmp_path / "m.json")
    loaded = GraftClassifier.load(tmp_path / "m.json", eval_metric=metric)
    assert loaded.model_.evaluate(X_new, new) == model.validation_scores_


def test_no_records_give_no_predictions():
    model = GraftClassifier(**QUICK).fit(pd.DataFrame(X).add_prefix("x"), TWO)
    assert (model.predict([]).shape, model.predict_proba([]).shape) == ((0,), (0, 2))
