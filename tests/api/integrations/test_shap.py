import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

import graftboost as gb
import graftboost.xgboost as xgb
from graftboost.integrations.shap import explanation, shap
from graftboost.sklearn import GraftClassifier, GraftRanker, GraftRegressor
from support.shapley import brute_force


def _learner(X, y):
    learner = gb.Learner.create().fit(gb.Dataset(X, y), 5)
    return learner, X, learner.predict(X)


def _numeric(X):
    return X.drop(columns="day").astype({"city": "category"})


def _booster(X, y):
    booster = xgb.train({}, rows := xgb.DMatrix(_numeric(X), y), 5)
    return booster, rows, booster.predict(rows)


def _stopped_early(X, y):
    X, model = _numeric(X), xgb.XGBClassifier(early_stopping_rounds=3, learning_rate=1)
    model.fit(X[:300], y[:300] > 1, eval_set=[(X[300:], y[300:] > 1)], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    return model, X, model.predict(X, output_margin=True)


def _classifier(X, y):
    labels = np.array(["low", "mid", "top"])[np.digitize(y, [0, 2])]
    model = GraftClassifier(n_estimators=5).fit(X, labels)
    return model, X, model.model_.predict(X, output="margin")


def _two_targets(X, y):
    model = GraftRegressor(n_estimators=5).fit(X, np.column_stack([y, -y]))
    return model, X, model.predict(X)


def _ranker(X, y):
    X = X.assign(qid=np.arange(len(X)) // 10)
    model = GraftRanker(n_estimators=5).fit(X, np.digitize(y, [0, 2]))
    return model, X, model.predict(X)


def _sparse(X, y):
    X = scipy.sparse.csr_array(X[["size", "rooms"]].fillna(0).to_numpy())
    return _learner(X, y)


@pytest.mark.parametrize("against_rows", [False, True])
@pytest.mark.parametrize(
    "fit", [_learner, _booster, _stopped_early, _classifier, _two_targets, _ranker, _sparse]
)
def test_values_add_up_to_the_margin(sales, fit, against_rows):
    model, rows, margin = fit(*sales)
    result = explanation(model, rows, background=rows if against_rows else None)
    assert result.shape[:2] == result.data.shape == (500, len(result.feature_names))
    assert_allclose(result.values.sum(axis=1) + result.base_values, margin, atol=1e-4)
    if against_rows:
        assert_allclose(result.base_values[0], margin.mean(axis=0), atol=1e-4)


def test_the_columns_and_values_are_the_users(sales):
    model, X, _ = _classifier(*sales)
    result = explanation(model, X[X.columns[::-1]])
    assert result.feature_names == list(X.columns)
    assert list(result.output_names) == ["class low", "class mid", "class top"]
    assert list(result.display_data[:, 0]) == list(X["city"].fillna("(missing)"))
    assert_array_equal(result.data[:, 0] == -1, X["city"].isna())
    days = X["day"].dt.strftime("%Y-%m-%dT%H:%M:%S").fillna("(missing)")
    assert list(map(str, result.display_data[:, 1])) == list(days)
    assert_allclose(result.data[:, 2:], X[["size", "rooms"]], rtol=1e-6)
    assert_array_equal(result.values[..., 1], model.explain(X)[:, 1, :-1])


def test_derived_columns_get_the_shapley_values_of_the_users_columns(sales):
    X, y = sales
    shops = np.random.default_rng(1).integers(60, size=len(X))
    X = X.drop(columns="city").assign(shop=[f"shop {shop}" for shop in shops])
    model = GraftRegressor(n_estimators=20).fit(X, y + shops % 5 * X["rooms"])
    derived = model.model_.record.encoding.derived_columns()
    assert {sources for sources, _ in derived} == {(0,), (3,)}
    expected = brute_force(model.predict, X[:6], X[6:16])
    assert_allclose(model.explain(X[:6], background=X[6:16]), expected, atol=1e-4)
    result = explanation(model, X[:6], background=X[6:16])
    assert_allclose(result.values, expected[:, :-1], atol=1e-4)


def test_a_base_margin_goes_to_the_base_values(sales):
    (X, y), offset = sales, np.linspace(0, 9, 500)
    model = GraftRegressor(n_estimators=5).fit(X, y, base_margin=offset)
    result = explanation(model, X, base_margin=offset, background=X[:5])
    expected = model.predict(X, base_margin=offset)
    assert_allclose(result.values.sum(axis=1) + result.base_values, expected, atol=1e-4)


def _texts():
    figure = pyplot.gcf()
    figure.canvas.draw()
    texts = " ".join(it.get_text() for it in figure.findobj(pyplot.Text))
    pyplot.close("all")
    return texts


def test_the_plots_of_shap_show_names_and_dates(sales):
    pyplot.switch_backend("agg")
    model, X, _ = _classifier(*sales)
    X = pd.concat([X.dropna()[:1], X[:60]])
    result = explanation(model, X)[:, :, "class top"]
    city, day = X["city"].iloc[0], str(X["day"].iloc[0].date())
    for draw, words in [
        (lambda: shap.plots.beeswarm(result, show=False), ["city", "day", "rooms"]),
        (lambda: shap.plots.bar(result, show=False), ["city", "day", "rooms"]),
        (lambda: shap.plots.waterfall(result[0], show=False), [city, day]),
        (lambda: shap.plots.scatter(result[:, "city"], show=False), ["Lima", "Oslo", "Kyōto"]),
        (lambda: shap.plots.scatter(result[:, "day"], show=False), ["2020.5", "2021.5"]),
        (lambda: shap.plots.scatter(result[:, "size"], color=result, show=False), ["size"]),
    ]:
        draw()
        texts = _texts()
        assert all(word in texts for word in words), texts
    assert json.dumps(city) in shap.plots.force(result[0]).html()
