"""A QuantileDMatrix keeps bins, and reads its source again for a model that splits inside them."""

import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
import graftboost.xgboost as xgb
from graftboost.core.matrix import binned
from graftboost.xgboost import source

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 3)) * (RNG.random((900, 3)) < 0.8)
Y = X[:, 0] * X[:, 1] + X[:, 2]
OLD, NEW = slice(600), slice(600, None)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(kind=pd.Categorical(np.sign(Y).astype(str)))
FORMS = {
    "array": X,
    "columns": np.asfortranarray(X, np.float32),
    "timestamps": X + 1.7e9,
    "sparse": scipy.sparse.csr_matrix(X),
    "frame": FRAME,
    "nullable": FRAME.astype({"a": "Float64"}),
    "list": X.tolist(),
}


class Halves(xgb.DataIter):
    def reset(self):
        self.remaining = [slice(600, 700), slice(700, None)]

    def next(self, input_data):
        if is_more := bool(self.remaining):
            rows = self.remaining.pop(0)
            input_data(data=X[rows], label=Y[rows])
        return is_more


def first_model(data=X, params=None, **options):
    return xgb.train(params or {}, xgb.QuantileDMatrix(data[OLD], Y[OLD], **options), 3)


@pytest.fixture
def all_is_large(monkeypatch):
    monkeypatch.setattr(source, "SMALL_BYTES", 0)


def test_a_quantile_matrix_is_binned_once(monkeypatch):
    calls, encode = [], binned.encode
    monkeypatch.setattr(binned, "encode", lambda *given: calls.append(1) or encode(*given))
    xgb.train({}, xgb.QuantileDMatrix(X, Y), 2)
    assert len(calls) == 1


@pytest.mark.parametrize("params", [{}, {"rate_drop": 0.5}], ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_another_models_results_are_those_of_a_dmatrix(form, params):
    data = FORMS[form]
    booster = first_model(data, params)
    bins, values = (kind(data[NEW], Y[NEW]) for kind in (xgb.QuantileDMatrix, xgb.DMatrix))
    for options in ({}, {"pred_leaf": True}, {"pred_contribs": True}):
        found, expected = (booster.predict(it, **options) for it in (bins, values))
        np.testing.assert_array_equal(found, expected)
    assert booster.eval(bins) == booster.eval(values)
    np.testing.assert_array_equal(
        booster.predict(bins.slice([7, 2])), booster.predict(values)[[7, 2]]
    )
    found, expected = (xgb.train(params, it, 3, xgb_model=booster) for it in (bins, values))
    assert found.save_raw("json") == expected.save_raw("json")


def test_sources_that_need_more_than_reading(tmp_path):
    sparse, booster = FORMS["sparse"], first_model()
    path = tmp_path / "rows"
    xgb.DMatrix(X[NEW], Y[NEW]).save_binary(path)
    for bins in (
        xgb.QuantileDMatrix(sparse[NEW], Y[NEW]),
        xgb.QuantileDMatrix(X[NEW], ref=xgb.QuantileDMatrix(X, Y)),
        xgb.QuantileDMatrix(path),
        xgb.QuantileDMatrix(Halves()),
        xgb.ExtMemQuantileDMatrix(Halves(str(tmp_path / "cache"))),
    ):
        np.testing.assert_array_equal(booster.predict(bins), booster.inplace_predict(X[NEW]))
    for booster in (first_model(sparse), first_model(missing=0)):
        found = booster.predict(xgb.QuantileDMatrix(X[NEW], Y[NEW]))
        np.testing.assert_array_equal(found, booster.inplace_predict(sparse[NEW]))


@pytest.mark.parametrize("form", ["array", "columns", "frame"])
def test_a_large_slice_lasts_as_long_as_its_table(form, all_is_large):
    data = FORMS[form].copy()
    booster, bins = first_model(data), xgb.QuantileDMatrix(data[:299:-2], Y[:299:-2])
    np.testing.assert_array_equal(booster.predict(bins), booster.inplace_predict(data[:299:-2]))
    del data
    with pytest.raises(gb.DataError, match="has been freed"):
        booster.predict(bins)


@pytest.mark.parametrize("form", ["array", "sparse", "frame", "nullable"])
def test_large_data_is_freed_and_its_own_model_does_without(form, all_is_large):
    data = FORMS[form].copy()
    bins, alive = xgb.QuantileDMatrix(data, Y), weakref.ref(data)
    del data
    assert alive() is None
    booster = xgb.train({}, bins, 2, xgb_model=xgb.train({}, bins, 2))
    np.testing.assert_array_equal(booster.predict(bins), booster.inplace_predict(FORMS[form]))


@pytest.mark.parametrize("form", ["array", "sparse", "frame"])
def test_an_edited_source_is_refused(form):
    data = FORMS[form].copy()
    bins = xgb.QuantileDMatrix(data, Y)
    (data.iloc if form == "frame" else data)[np.flatnonzero(X[:, 1])[33], 1] += 1e-3
    with pytest.raises(gb.DataError, match="has changed"):
        first_model(FORMS[form]).predict(bins)
