"""The same programs, run on XGBoost's estimators and on ours."""

import inspect

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.metrics import mean_absolute_error
from sklearn.utils import get_tags

from graftboost.xgboost import sklearn as ours
from support import classes_of, table, xgboost

pytestmark = pytest.mark.filterwarnings("ignore:.*XGBRF.*deprecated:FutureWarning")

NAMES = [name for name in ours.__all__ if name.startswith("XGB")]
QUICK = {"n_estimators": 5, "max_depth": 3, "n_jobs": 1}
(X, y), (X_val, y_val) = table(600, 4, levels=12), table(200, 4, levels=12, seed=1)
two, three, qid = classes_of(y, 2), classes_of(y, 3), np.arange(600) // 20
weight = 1.0 + np.arange(600) % 3
frame = pd.DataFrame(X, columns=list("abcd"))
woods = frame.assign(wood=pd.Categorical(np.array(["ash", "elm", "oak"])[three]))
queries = frame.assign(qid=qid)


def squared(y_true, y_pred, sample_weight=None):
    scale = 1.0 if sample_weight is None else sample_weight
    return (y_pred - y_true) * scale, np.ones_like(y_pred) * scale


def softmax(y_true, y_pred):
    chances = np.exp(y_pred) / np.exp(y_pred).sum(axis=1, keepdims=True)
    return chances - np.eye(3)[y_true.astype(int)], 2 * chances * (1 - chances)


UNSAMPLED = {"subsample": 1, "colsample_bynode": 1, "reg_lambda": 1}
CASES = {
    "model": ("XGBModel", {"objective": "count:poisson"}, X, three, {}),
    "regressor": ("XGBRegressor", {"max_cat_to_onehot": 2}, woods, y, {"sample_weight": weight}),
    "targets": ("XGBRegressor", {}, X, np.column_stack([y, two]), {}),
    "sparse": ("XGBRegressor", {}, scipy.sparse.csr_matrix(np.nan_to_num(X)), y, {}),
    "marker": ("XGBRegressor", {"missing": -9}, np.nan_to_num(X, nan=-9), y, {}),
    "codes": ("XGBRegressor", {"feature_types": ["q", "c"]}, np.c_[X[:, 0], three], y, {}),
    "keyword": ("XGBRegressor", {"eta": 0.1, "tree_method": "exact"}, X, y, {}),
    "function": ("XGBRegressor", {"objective": squared}, X, y, {"sample_weight": weight}),
    "binary": ("XGBClassifier", {"scale_pos_weight": 2}, frame, two > 0, {}),
    "classes": ("XGBClassifier", {}, X, three, {}),
    "softmax": ("XGBClassifier", {"objective": "multi:softmax"}, X, three, {}),
    "hinge": ("XGBClassifier", {"objective": "binary:hinge"}, X, two, {}),
    "logits": ("XGBClassifier", {"objective": softmax}, X, three, {}),
    "labels": ("XGBClassifier", {}, X, np.column_stack([two, three > 1]), {}),
    "ranker": ("XGBRanker", {"objective": "rank:pairwise"}, queries, three, {}),
    "groups": ("XGBRanker", {}, X, three, {"group": [20] * 30, "sample_weight": weight[:30]}),
    "forest": ("XGBRFRegressor", UNSAMPLED, X, y, {}),
    "forest of classes": ("XGBRFClassifier", UNSAMPLED, X, three, {}),
}


def fitted(library, case):
    name, params, data, label, options = CASES[case]
    return getattr(library, name)(**QUICK, **params).fit(data, label, **options)


def assert_alike(mine, theirs):
    assert (mine.shape, mine.dtype) == (theirs.shape, theirs.dtype)
    np.testing.assert_allclose(mine, theirs, atol=1e-3)


def arguments(function):
    found = inspect.signature(function).parameters.values()
    ours_alone = ("fields", "fields_eval_set")
    return [(it.name, it.kind, repr(it.default)) for it in found if it.name not in ours_alone]


@pytest.mark.parametrize("name", NAMES)
def test_signatures_parameters_and_tags(name):
    mine, theirs = getattr(ours, name), getattr(xgboost(), name)
    for member in ["__init__", *(found for found in dir(theirs) if not found.startswith("_"))]:
        if isinstance(getattr(theirs, member), property):
            assert isinstance(getattr(mine, member), property), member
        else:
            assert arguments(getattr(mine, member)) == arguments(getattr(theirs, member)), member
    for method in "get_params", "get_xgb_params":
        np.testing.assert_equal(getattr(mine(eta=1), method)(), getattr(theirs(eta=1), method)())
    assert get_tags(mine()) == get_tags(theirs())


@pytest.mark.parametrize("case", CASES)
def test_fitted_estimators_agree(case):
    mine, theirs, data = fitted(ours, case), fitted(xgboost(), case), CASES[case][2]
    for options in {}, {"output_margin": True, "iteration_range": (0, 1)}:
        assert_alike(mine.predict(data, **options), theirs.predict(data, **options))
    if hasattr(theirs, "predict_proba"):
        assert_alike(mine.predict_proba(data), theirs.predict_proba(data))
        assert_alike(mine.classes_, theirs.classes_)
    assert_alike(mine.apply(data), theirs.apply(data))
    assert_alike(mine.feature_importances_, theirs.feature_importances_)
    assert_alike(mine.intercept_, theirs.intercept_)
    for name in "objective", "n_features_in_", "feature_names_in_", "coef_", "best_score":
        np.testing.assert_equal(getattr(mine, name, None), getattr(theirs, name, None))


@pytest.mark.parametrize("case", ["regressor", "classes", "labels", "ranker", "model"])
@pytest.mark.parametrize("writer", ["ours", "theirs"])
def test_either_library_loads_the_other_s_files(case, writer, tmp_path):
    name, _, data, _, _ = CASES[case]
    written = fitted(ours if writer == "ours" else xgboost(), case)
    written.save_model(path := tmp_path / "model.ubj")
    mine, theirs = getattr(ours, name)(), getattr(xgboost(), name)()
    for loaded in mine, theirs:
        loaded.load_model(path)
        assert_alike(loaded.predict(data), written.predict(data))
        assert loaded.get_booster().attr("scikit_learn") is None
    assert written.get_booster().attributes() == {}
    params, expected = mine.get_params(), theirs.get_params()
    assert params.pop("base_score") == pytest.approx(expected.pop("base_score"), abs=1e-6)
    np.testing.assert_equal(params, expected)


def test_early_stopping_on_a_weighted_function(capsys):
    def run(library):
        model = library.XGBRegressor(
            learning_rate=0.9,
            max_depth=3,
            early_stopping_rounds=3,
            eval_metric=["mae", mean_absolute_error],
            n_jobs=1,
        )
        sets, weights = [(X, y), (X_val, y_val)], [None, weight[:200]]
        model.fit(X, y, eval_set=sets, sample_weight_eval_set=weights, verbose=4)
        return model, [line.split(":")[0] for line in capsys.readouterr().out.splitlines()]

    (mine, my_log), (theirs, their_log) = run(ours), run(xgboost())
    assert my_log == their_log
    assert mine.best_iteration == theirs.best_iteration < 30
    assert mine.best_score == pytest.approx(theirs.best_score, abs=1e-4)
    for name, curves in theirs.evals_result().items():
        assert list(mine.evals_result()[name]) == list(curves)
        np.testing.assert_allclose([*mine.evals_result()[name].values()], [*curves.values()], 1e-3)
    assert_alike(mine.predict(X_val), theirs.predict(X_val))
    assert_alike(mine.apply(X_val), theirs.apply(X_val))


@pytest.mark.parametrize("metric", [None, ["ndcg", "ndcg@3"], mean_absolute_error])
def test_rankers_score_alike(metric):
    def score(library):
        model = library.XGBRanker(eval_metric=metric, **QUICK)
        return model.fit(queries, three).score(queries, two)

    assert score(ours) == pytest.approx(score(xgboost()), abs=1e-4)


def test_linear_coefficients():
    params = {"booster": "gblinear", "updater": "coord_descent", "n_estimators": 5, "n_jobs": 1}
    mine, theirs = (library.XGBRegressor(**params).fit(X, y) for library in (ours, xgboost()))
    for name in "coef_", "intercept_", "feature_importances_":
        assert_alike(getattr(mine, name), getattr(theirs, name))


@pytest.mark.parametrize(
    ("program", "error"),
    [
        (lambda xgb: xgb.XGBClassifier().fit(X, three + 1), ValueError),
        (lambda xgb: xgb.XGBClassifier().fit(X, np.array(["a", "b"])[two]), ValueError),
        (lambda xgb: xgb.XGBClassifier().classes_, AttributeError),
        (lambda xgb: xgb.XGBRegressor().fit(X, None), ValueError),
        (lambda xgb: xgb.XGBRegressor().evals_result(), ValueError),
        (lambda xgb: xgb.XGBRegressor(eval_metric=[3]).fit(X, y), TypeError),
        (lambda xgb: xgb.XGBRegressor(eval_metric=[max, min]).fit(X, y), NotImplementedError),
        (lambda xgb: xgb.XGBRegressor(objective=softmax).fit(X, y, sample_weight=two), ValueError),
        (lambda xgb: xgb.XGBRegressor(enable_categorical=False).fit(woods, y), ValueError),
        (
            lambda xgb: xgb.XGBModel().fit(X, y, eval_set=[(X, y)], base_margin_eval_set=[]),
            ValueError,
        ),
        (lambda xgb: fitted(xgb, "binary").predict(frame.iloc[:, ::-1]), ValueError),
        (lambda xgb: fitted(xgb, "groups").score(X, three), ValueError),
        (lambda xgb: xgb.XGBRanker().fit(X, three), ValueError),
        (lambda xgb: xgb.XGBRanker().fit(queries, three, qid=qid), ValueError),
        (lambda xgb: xgb.XGBRanker().fit(queries, three, eval_set=[(frame, three)]), ValueError),
        (lambda xgb: xgb.XGBRanker(objective=squared), ValueError),
        (lambda xgb: xgb.XGBRanker(objective="reg:logistic"), ValueError),
        (lambda xgb: xgb.XGBRFRegressor(early_stopping_rounds=1).fit(X, y), NotImplementedError),
    ],
)
def test_both_refuse(program, error):
    for library in ours, xgboost():
        with pytest.raises(error):
            program(library)
