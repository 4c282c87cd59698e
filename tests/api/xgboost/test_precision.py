"""Labels, margins and features that float32 would blur."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost.xgboost as xgb

STEPS = np.arange(200.0)[:, None] % 40
TIMES, SIGNAL = 1.7e9 + STEPS, STEPS[:, 0] // 4 % 2 * 20
OFFSET = 1.7e9 + 0.25 + SIGNAL
FORMS = [np.asarray, np.int64, pd.DataFrame, scipy.sparse.csr_matrix]


def assert_near(found, expected):
    np.testing.assert_allclose(found, expected, atol=0.1, rtol=0)


class Halves(xgb.DataIter):
    def __init__(self, rows, label):
        super().__init__()
        self.rows, self.label = rows, label

    def reset(self):
        self.remaining = [slice(100, None), slice(100)]

    def next(self, input_data):
        if is_more := bool(self.remaining):
            half = self.remaining.pop()
            input_data(data=self.rows[half], label=self.label[half])
        return is_more


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
@pytest.mark.parametrize("in_batches", [False, True])
def test_features_and_labels_keep_their_digits(kind, form, in_batches, tmp_path):
    rows = form(TIMES)
    data = kind(Halves(rows, OFFSET)) if in_batches else kind(rows, OFFSET)
    booster = xgb.Booster(model_file=xgb.train({}, data, 40).save_raw())
    data.save_binary(tmp_path / "rows")
    for matrix in (data, data.slice(np.arange(200)), xgb.DMatrix(tmp_path / "rows")):
        assert_near(booster.predict(matrix), OFFSET)
        np.testing.assert_array_equal(matrix.get_label(), OFFSET)
    assert_near(booster.predict(kind(rows[4:5])), OFFSET[4:5])
    assert_near(booster.inplace_predict(rows), OFFSET)
    cuts = data.get_quantile_cut()[1][1:-1]
    assert len(np.unique(np.searchsorted(cuts, TIMES, "right"))) == 40


def test_ordinary_data_stays_float32():
    data = xgb.DMatrix(STEPS, SIGNAL / 3, base_margin=SIGNAL / 7)
    found = (data.get_label(), data.get_base_margin(), data.get_data(), data.get_quantile_cut()[1])
    assert {it.dtype for it in (*found, xgb.train({}, data, 1).predict(data))} == {np.dtype("f4")}


def test_a_base_margin_keeps_its_digits():
    margin = 1e7 * np.arange(200) + 0.25
    data = xgb.DMatrix(STEPS)
    data.set_label(margin + SIGNAL)
    data.set_base_margin(margin)
    booster = xgb.train({}, data, 40)
    assert_near(booster.predict(data), margin + SIGNAL)
    assert_near(booster.predict(xgb.DMatrix(STEPS, base_margin=margin)), margin + SIGNAL)
    assert_near(booster.inplace_predict(STEPS, base_margin=margin), margin + SIGNAL)


def test_custom_functions_see_the_digits():
    def objective(margin, data):
        return margin - data.get_label(), np.ones(200)

    def metric(prediction, data):
        return "worst", np.abs(prediction - data.get_label()).max()

    data, scores = xgb.DMatrix(STEPS, OFFSET), {}
    options = {"evals": [(data, "own")], "evals_result": scores, "verbose_eval": False}
    booster = xgb.train(
        {"base_score": 1.7e9 + 1}, data, 40, obj=objective, custom_metric=metric, **options
    )
    assert scores["own"]["worst"][-1] == np.abs(booster.predict(data) - OFFSET).max() < 0.1
    shape = json.loads(booster.save_config())["learner"]["learner_model_param"]
    assert json.loads(shape["base_score"]) == [1.7e9 + 1]


@pytest.mark.parametrize("form", FORMS)
def test_an_estimator_keeps_the_digits(form, tmp_path):
    rows, loaded = form(TIMES), xgb.XGBRegressor()
    model = xgb.XGBRegressor(n_estimators=40).fit(
        rows, OFFSET, eval_set=[(form(TIMES), OFFSET)], verbose=False
    )
    assert model.evals_result()["validation_0"]["rmse"][-1] < 0.1
    model.save_model(tmp_path / "model.json")
    loaded.load_model(tmp_path / "model.json")
    assert_near(loaded.predict(rows), OFFSET)
    assert_near(loaded.intercept_, OFFSET.mean())
    assert_near(loaded.fit(rows, OFFSET, xgb_model=model).predict(rows), OFFSET)


def test_cross_validation_keeps_the_digits():
    assert xgb.cv({}, xgb.DMatrix(TIMES, OFFSET), 40)["test-rmse-mean"].iloc[-1] < 3


def test_thresholds_are_shown_unrounded():
    booster = xgb.train({}, xgb.DMatrix(TIMES, SIGNAL), 5)
    splits = booster.trees_to_dataframe()["Split"].dropna()
    assert splits.between(1.7e9 + 3, 1.7e9 + 36).all()
    edges = booster.get_split_value_histogram("f0", as_pandas=False)[:, 0]
    assert edges.max() == splits.max()


def test_shap_follows_wide_splits_with_background_data():
    pytest.importorskip("shap")
    booster = xgb.train({}, xgb.DMatrix(TIMES, SIGNAL), 5)
    result = xgb.interpret.tree_explainer(booster, TIMES[:40])(TIMES[:40])
    assert_near(result.values.sum(axis=1) + result.base_values, booster.inplace_predict(TIMES[:40]))
