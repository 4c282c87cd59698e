"""Matrices with no rows, dropout in prediction, and parameters that only describe the model."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graftboost as gb
import graftboost.xgboost as xgb
from support import table, xgboost

X, Y = table(rows=200, columns=4, levels=8)
DROPOUT = {"rate_drop": 0.5, "one_drop": True, "base_score": 0}


@pytest.mark.parametrize("kind", ["DMatrix", "QuantileDMatrix"])
@pytest.mark.parametrize(
    "params", [{}, {"objective": "multi:softprob", "num_class": 3}, {"booster": "gblinear"}]
)
def test_no_rows_teach_nothing(kind, params):
    empty, full = getattr(xgb, kind)(X[:0], Y[:0]), xgb.DMatrix(X, Y > 0)
    earlier = xgb.train(params, full, 2)
    with pytest.warns(gb.GraftboostWarning, match="Empty dataset"):
        fresh, later = (xgb.train(params, empty, 3, xgb_model=it) for it in (None, earlier))
    assert (fresh.num_boosted_rounds(), later.num_boosted_rounds()) == (3, 5)
    assert_array_equal(later.predict(full), earlier.predict(full))
    assert_array_equal(fresh.predict(full, output_margin=True), 0.5)
    assert len(fresh.predict(empty)) == 0
    theirs = xgboost().Booster(model_file=later.save_raw())
    assert theirs.num_boosted_rounds() == 5
    assert_allclose(theirs.predict(xgboost().DMatrix(X)), later.predict(full), atol=1e-5)
    assert xgb.train(params, full, 1, xgb_model=later).num_boosted_rounds() == 6


def test_no_rows_have_no_score():
    model = xgb.XGBClassifier(n_estimators=2)
    with pytest.warns(gb.GraftboostWarning, match="Empty dataset"):
        model.fit(X, Y > 0, eval_set=[(X[:0], Y[:0]), (X, Y > 0)], verbose=False)
    empty, full = (curves["logloss"] for curves in model.evals_result().values())
    assert np.isnan(empty).all()
    assert np.isfinite(full).all()
    assert model.get_booster().predict(xgb.DMatrix(pd.DataFrame())).shape == (0,)


@pytest.mark.parametrize("kind", ["XGBRegressor", "XGBClassifier"])
def test_an_estimator_fits_no_rows(kind):
    with pytest.warns(gb.GraftboostWarning, match="Empty dataset"):
        model = getattr(xgb, kind)(n_estimators=2).fit(X[:0], Y[:0])
    assert len(set(model.predict(X))) == 1


def test_gradients_at_a_training_prediction_give_the_objectives_model():
    data = xgb.DMatrix(X, Y)
    booster, expected = xgb.Booster(DROPOUT, [data]), xgb.train(DROPOUT, data, 6)
    for index in range(6):
        margin = booster.predict(data, output_margin=True, training=True)
        assert index == 0 or np.abs(margin - booster.predict(data)).max() > 0.01
        booster.boost(data, index, grad=margin - Y, hess=np.ones(len(Y)))
    assert_allclose(booster.predict(data), expected.predict(data), atol=1e-5)
    with pytest.raises(gb.ParameterError, match=r"predict\(training=True\)"):
        booster.boost(data, 6, grad=booster.predict(data) - Y, hess=np.ones(len(Y)))


@pytest.mark.parametrize("params", [{"rate_drop": 1}, {"rate_drop": 1, "skip_drop": 1}, {}])
def test_a_training_prediction_is_xgboosts_where_no_draw_matters(params):
    found = []
    for module in (xgb, xgboost()):
        booster = module.train({"base_score": 1, **params}, data := module.DMatrix(X, Y), 3)
        found.append(booster.predict(data, training=True))
    assert_allclose(*found, atol=1e-4)


def test_parameters_that_xgboost_takes_in_silence():
    params = {"num_feature": 4, "num_output_group": 1, "updater_seq": "prune", "use_rmm": False}
    for module in (xgb, xgboost()):
        data = module.DMatrix(X, Y)
        with warnings.catch_warnings(action="error"):
            booster = module.train(params, data, 2)
        assert_array_equal(booster.predict(data), module.train({}, data, 2).predict(data))


def test_num_feature_gives_a_booster_its_width():
    for module in (xgb, xgboost()):
        data = module.DMatrix(X, Y)
        assert_array_equal(module.Booster({"num_feature": 4}).predict(data), 0.5)
        with pytest.raises(ValueError, match="Number of columns does not match"):
            module.train({"num_feature": 5}, data, 1)
        with pytest.raises(ValueError, match="Number of columns does not match"):
            module.Booster({"num_feature": 5}).update(data, 0)


def test_shap_values_against_a_background():
    model = xgb.XGBRegressor(n_estimators=3).fit(X, Y)
    values, bias = xgb.interpret.shap_values(model, X, X_background=X[:7])
    assert_allclose(bias, model.predict(X[:7]).mean(), atol=1e-5)
    assert_allclose(values.sum(axis=1) + bias, model.predict(X), atol=1e-5)
