"""The XGBoost-style estimators in scikit-learn's tools, and where they depart from XGBoost's."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss, mean_absolute_error, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import graftboost as gb
from graftboost.xgboost.interpret import tree_explainer
from graftboost.xgboost.sklearn import XGBClassifier, XGBRanker, XGBRegressor, XGBRFRegressor
from support import classes_of, table

QUICK = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1}
(X, y), (X_val, y_val) = table(300, 4, levels=0), table(150, 4, levels=0, seed=1)
two, three = classes_of(y, 2), classes_of(y, 3)


def test_calibration_and_parallel_search_over_an_unnamed_parameter():
    pipeline = make_pipeline(StandardScaler(), XGBClassifier(**QUICK))
    grid = {"xgbclassifier__min_split_loss": [1e6, 0]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2).fit(X, three)
    assert search.best_params_ == {"xgbclassifier__min_split_loss": 0}
    calibrated = CalibratedClassifierCV(XGBClassifier(**QUICK), cv=2).fit(X, two)
    assert log_loss(two, calibrated.predict_proba(X)) < 0.55


@pytest.mark.parametrize(
    "objective",
    ["binary:logitraw", "reg:squarederror", "rank:pairwise", "multi:softmax", "multi:softprob"],
)
def test_predict_proba_gives_probabilities_that_predict_follows(objective):
    model = XGBClassifier(objective=objective, learning_rate=1, **QUICK).fit(X, two)
    chances = model.predict_proba(X)
    assert chances.shape == (300, 2)
    assert chances.min() >= 0
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_array_equal(model.predict(X), chances.argmax(axis=1))
    assert roc_auc_score(two, chances[:, 1]) > 0.75


def test_a_classifier_can_be_refitted_on_fewer_classes():
    model = XGBClassifier(**QUICK).fit(X, three, eval_set=[(X, three)], verbose=False).fit(X, two)
    assert model.predict_proba(X).shape == (300, 2)
    assert not hasattr(model, "evals_result_")


def test_a_classifier_of_no_rounds_has_no_preference():
    chances = XGBClassifier(n_estimators=0).fit(X, three).predict_proba(X)
    np.testing.assert_allclose(chances, np.full((300, 3), 1 / 3), atol=1e-6)


def test_a_replaced_objective_is_announced():
    with pytest.warns(gb.GraftboostWarning, match="'binary:hinge' cannot take 3 classes"):
        XGBClassifier(objective="binary:hinge", **QUICK).fit(X, three)


def test_a_plugin_objective_works_by_name_and_is_never_replaced(shifted):
    model = clone(XGBRegressor(objective=shifted, shift=3.0, **QUICK)).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean() + 3, abs=0.3)
    ranker = XGBRanker(objective=shifted, **QUICK).fit(X, three, group=[300])
    assert np.corrcoef(ranker.predict(X), three)[0, 1] > 0.7
    with pytest.raises(ValueError, match="num_class"):
        XGBClassifier(objective=shifted, **QUICK).fit(X, three)


@pytest.mark.parametrize(
    "params",
    [{"max_depth": 4}, {"booster": "dart", "rate_drop": 0.3}, {"booster": "gblinear"}],
    ids=str,
)
def test_predictions_are_those_that_early_stopping_scored(params):
    model = XGBRegressor(
        learning_rate=0.7, early_stopping_rounds=4, eval_metric="mae", n_jobs=1, **params
    )
    model.fit(X[:80], y[:80], eval_set=[(X_val, y_val)], verbose=False)
    assert model.best_iteration + 1 < len(model.evals_result()["validation_0"]["mae"])
    assert mean_absolute_error(y_val, model.predict(X_val)) == pytest.approx(model.best_score, 1e-5)


@pytest.mark.parametrize("start", ["estimator", "booster", "file"])
def test_resumed_training_equals_straight_training(start, tmp_path):
    params = {**QUICK, "subsample": 0.6, "random_state": 3}
    half = XGBRegressor(**params).fit(X, y)
    half.save_model(path := tmp_path / "half.json")
    source = {"estimator": half, "booster": half.get_booster(), "file": path}[start]
    resumed = XGBRegressor(**params).fit(X, y, xgb_model=source)
    whole = XGBRegressor(**{**params, "n_estimators": 16}).fit(X, y)
    np.testing.assert_array_equal(resumed.predict(X_val), whole.predict(X_val))
    assert half.get_booster().num_boosted_rounds() == 8


def test_a_model_that_goes_on_with_other_rows_is_scored_as_it_predicts():
    first = XGBRegressor(**QUICK).fit(X, y)
    model = XGBRegressor(eval_metric="mae", **QUICK)
    model.fit(X_val[:40], y_val[:40], xgb_model=first, eval_set=[(X, y)], verbose=False)
    logged = model.evals_result()["validation_0"]["mae"][-1]
    assert logged == pytest.approx(mean_absolute_error(y, model.predict(X)), 1e-5)


def test_columns_in_another_order_are_refused():
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="feature_names mismatch"):
        XGBRegressor(**QUICK).fit(frame, y).predict(frame.iloc[:, ::-1])


def test_a_function_as_the_metric_gets_the_evaluation_weights():
    weight = np.where(y > 1, 25.0, 1.0)
    model = XGBRegressor(eval_metric=mean_absolute_error, **QUICK)
    model.fit(X, y, eval_set=[(X, y)], sample_weight_eval_set=[weight], verbose=False)
    logged = model.evals_result()["validation_0"]["mean_absolute_error"][-1]
    assert logged == pytest.approx(np.average(np.abs(y - model.predict(X)), weights=weight))


def test_each_row_of_coefficients_is_one_class_s():
    model = XGBClassifier(booster="gblinear", n_estimators=5, n_jobs=1).fit(X, three)
    margins = model.predict(np.vstack([np.zeros(4), np.eye(4)]), output_margin=True)
    np.testing.assert_allclose(model.coef_.T, margins[1:] - margins[0], atol=1e-6)


def test_a_ranker_s_function_is_averaged_by_the_queries_weights():
    model = XGBRanker(eval_metric=lambda y_true, y_pred: len(y_true), **QUICK)
    sets = {"eval_set": [(X, three)], "eval_group": [[100, 200]]}
    model.fit(X, three, group=[300], sample_weight_eval_set=[[3, 1]], **sets)
    assert model.evals_result()["validation_0"]["<lambda>"][-1] == 125


def test_a_ranker_scores_the_rounds_up_to_the_best():
    frame = pd.DataFrame(X).assign(qid=np.arange(300) // 15)
    model = XGBRanker(early_stopping_rounds=2, **QUICK)
    model.fit(frame, three, eval_set=[(frame, 2 - three)], verbose=False)
    assert model.score(frame, 2 - three) == pytest.approx(model.best_score)
    assert model.best_score > model.evals_result()["validation_0"]["ndcg@32"][-1]
    error = mean_absolute_error(three, model.predict(frame))
    assert model.set_params(eval_metric="mae").score(frame, three) == pytest.approx(error)


def test_shap_explains_the_rounds_that_predict():
    pytest.importorskip("shap")
    model = XGBClassifier(learning_rate=1, early_stopping_rounds=3, n_jobs=1)
    model.fit(X, two, eval_set=[(X_val, y_val > 0)], verbose=False)
    explanation = tree_explainer(model)(X_val)
    total = explanation.values.sum(axis=1) + explanation.base_values
    np.testing.assert_allclose(total, model.predict(X_val, output_margin=True), atol=1e-4)


def test_feature_weights_reach_the_column_sampling():
    params = {**QUICK, "colsample_bytree": 0.25}
    model = XGBRegressor(feature_weights=[0, 0, 0, 1], **params).fit(X, y)
    assert model.feature_importances_.tolist() == [0, 0, 0, 1]
    with pytest.warns(UserWarning, match="deprecated"):
        model = XGBRegressor(**params).fit(X, y, feature_weights=[0, 1, 0, 0])
    assert model.feature_importances_.tolist() == [0, 1, 0, 0]


def test_a_subclass_adds_parameters():
    class Shallow(XGBRegressor):
        def __init__(self, *, max_depth=1, min_split_loss=0.0, **kwargs):
            super().__init__(max_depth=max_depth, **kwargs)
            self.min_split_loss = min_split_loss

    model = clone(Shallow(n_estimators=2, n_jobs=1))
    assert model.fit(X, y).apply(X).max() == 2
    assert model.set_params(min_split_loss=1e6).fit(X, y).apply(X).max() == 0


def test_a_generator_gives_each_fit_its_own_seed():
    model = XGBRegressor(subsample=0.5, random_state=np.random.default_rng(0), **QUICK)
    assert (model.fit(X, y).predict(X) != model.fit(X, y).predict(X)).any()


def test_parameters_for_the_next_fit_leave_the_model_alone():
    model = XGBRegressor(**QUICK).fit(X, y)
    before = model.predict(X)
    model.set_params(objective="reg:logistic", base_score=0.9, booster="gblinear", n_jobs=2)
    np.testing.assert_array_equal(model.predict(X), before)
    assert model.get_booster().learner.params["n_jobs"] == 2


def test_a_forest_says_that_it_ignores_num_parallel_tree():
    with pytest.warns(FutureWarning, match="deprecated"):
        model = XGBRFRegressor(num_parallel_tree=3, **QUICK)
    with pytest.warns(gb.GraftboostWarning, match="num_parallel_tree"):
        assert model.fit(X, y).apply(X).shape == (300, 8)


def test_a_file_of_another_kind_is_refused_and_changes_nothing(tmp_path):
    XGBClassifier(**QUICK).fit(X, two).save_model(tmp_path / "model.json")
    model = XGBRegressor(**QUICK).fit(X, y)
    before = model.predict(X)
    with pytest.raises(TypeError, match="holds a classifier"):
        model.load_model(tmp_path / "model.json")
    np.testing.assert_array_equal(model.predict(X), before)


def test_a_pickle_of_version_1_opens():
    stored = (Path(__file__).parent / "fixtures" / "version-1-xgb.pickle").read_bytes()
    model, rows, expected = pickle.loads(stored)
    assert model.get_params()["eta"] == 0.5
    assert len(model.evals_result()["validation_0"]["mlogloss"]) == 2
    rows = pd.DataFrame(rows, columns=model.feature_names_in_)
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-6)
