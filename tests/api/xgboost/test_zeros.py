"""Dense data, and the same numbers as a sparse matrix."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
import graftboost.xgboost as xgb
from graftboost.sklearn import GraftRegressor
from support import train, train_xgboost, xgboost

RNG = np.random.default_rng(0)
DENSE = (RNG.integers(-3, 4, (400, 3)) * (RNG.random((400, 3)) < 0.6)).astype(np.float32)
SPARSE = scipy.sparse.csr_matrix(DENSE)
Y = DENSE[:, 0] + 5 * (DENSE == 0).sum(axis=1)
GAPS = np.where(np.arange(400)[:, None] % 7 == [0, -1, -1], np.nan, DENSE)
Y_OF_GAPS = Y - 20 * np.isnan(GAPS[:, 0])


def fit(data, label=Y, kind=xgb.DMatrix, params=None, **options):
    return xgb.train({"max_depth": 3, **(params or {})}, kind(data, label), 4, **options)


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
@pytest.mark.parametrize("own", [DENSE, SPARSE], ids=["dense", "sparse"])
def test_either_form_predicts_alike_even_after_saving(own, kind):
    trained = fit(own, kind=kind)
    expected = trained.predict(kind(own, Y))
    explained = trained.predict(xgb.DMatrix(own), pred_contribs=True)
    loaded = xgb.Booster(model_file=trained.save_raw())
    for booster in (trained, loaded, pickle.loads(pickle.dumps(trained)), trained[:]):
        assert booster.attributes() == {}
        for rows in (DENSE, SPARSE, SPARSE.tocsc(), pd.DataFrame(DENSE)):
            for found in (booster.inplace_predict(rows), booster.predict(xgb.DMatrix(rows))):
                np.testing.assert_array_equal(found, expected)
            values = booster.predict(xgb.DMatrix(rows), pred_contribs=True)
            np.testing.assert_allclose(values, explained, atol=1e-5)


@pytest.mark.parametrize(
    ("own", "other"), [(DENSE, SPARSE), (SPARSE, DENSE)], ids=["dense", "sparse"]
)
def test_scoring_and_further_training_read_the_other_form_alike(own, other):
    scores, evals = {}, [(xgb.DMatrix(own, Y), "own"), (xgb.DMatrix(other, Y), "other")]
    first = fit(own, evals=evals, evals_result=scores, verbose_eval=False)
    assert scores["own"] == scores["other"]
    straight, mixed = (fit(rows, xgb_model=first) for rows in (own, other))
    for rows in (own, other):
        np.testing.assert_allclose(
            mixed.inplace_predict(rows), straight.inplace_predict(own), atol=1e-4
        )


def test_category_codes_and_a_native_model_take_absent_cells_for_zeros():
    codes, types = np.abs(DENSE), ["c"] * 3
    sparse = scipy.sparse.csr_matrix(codes)
    layer = xgb.train({}, xgb.DMatrix(codes, Y, feature_types=types), 3)
    for booster in (layer, xgb.Booster.from_learner(train(codes, Y, 3, feature_types=types))):
        np.testing.assert_array_equal(
            booster.inplace_predict(sparse), booster.inplace_predict(codes)
        )


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
def test_absent_cells_are_refused_where_training_had_zeros_and_gaps(kind):
    booster = fit(GAPS, Y_OF_GAPS, kind)
    with pytest.raises(gb.DataError, match=r"column 0.*absent cells may be either"):
        booster.inplace_predict(SPARSE)
    is_clear = DENSE[:, 0] != 0  # The other columns had no gaps.
    np.testing.assert_array_equal(
        booster.inplace_predict(SPARSE[is_clear]), booster.inplace_predict(DENSE[is_clear])
    )
    np.testing.assert_array_equal(
        booster.inplace_predict(SPARSE, missing=0), booster.inplace_predict(DENSE, missing=0)
    )


def test_gaps_that_further_training_brings_count_too():
    with pytest.raises(gb.DataError, match="may be either"):
        fit(GAPS, Y_OF_GAPS, xgb_model=fit(DENSE)).inplace_predict(SPARSE)


def test_absent_cells_are_missing_where_training_had_gaps_and_no_zeros():
    holed = np.where(DENSE == 0, np.nan, DENSE)
    booster = fit(holed)
    np.testing.assert_array_equal(booster.inplace_predict(SPARSE), booster.inplace_predict(holed))


def test_dense_zeros_are_refused_where_training_had_stored_zeros_and_absent_cells():
    cells = SPARSE.copy()
    cells.data[(cells.indices == 0) & (cells.data == 1)] = 0
    booster = fit(cells)
    with pytest.raises(gb.DataError, match=r"column 0.*stored zeros or absent"):
        booster.inplace_predict(DENSE)
    is_clear = DENSE[:, 0] != 0
    np.testing.assert_array_equal(
        booster.inplace_predict(DENSE[is_clear]), booster.inplace_predict(SPARSE[is_clear])
    )


def test_a_model_of_sparse_data_reads_dense_zeros_alike_outside_this_layer(tmp_path):
    model = xgb.XGBRegressor(n_estimators=4).fit(SPARSE, Y)
    model.save_model(path := tmp_path / "model.json")
    expected, learner = model.predict(SPARSE), model.get_booster().learner
    twins = [gb.Learner.load(path), GraftRegressor.load(path), pickle.loads(pickle.dumps(learner))]
    for twin in (learner, *twins):
        for rows in (DENSE, SPARSE, pd.DataFrame(DENSE)):
            np.testing.assert_array_equal(twin.predict(rows), expected)
        for row in range(8):  # Repeated calls of a few rows take a quicker path.
            assert twin.predict(DENSE[[row]]) == expected[row]


def test_a_learner_refuses_dense_zeros_once_it_has_trained_on_stored_zeros():
    cells = SPARSE.copy()
    cells.data[(cells.indices == 0) & (cells.data == 1)] = 0
    for learner in (fit(cells).learner, fit(SPARSE).learner.fit(gb.Dataset(cells, Y), 2)):
        with pytest.raises(gb.DataError, match="stored zeros or absent"):
            gb.Learner.load(learner.to_bytes()).predict(DENSE)


def test_bins_of_the_other_form():
    dense, sparse = xgb.QuantileDMatrix(DENSE, Y), xgb.QuantileDMatrix(SPARSE, Y)
    from_dense, from_sparse = (xgb.train({}, data, 3) for data in (dense, sparse))
    later = xgb.QuantileDMatrix(SPARSE, Y, ref=dense)
    np.testing.assert_array_equal(from_dense.predict(later), from_dense.predict(dense))
    later = xgb.QuantileDMatrix(DENSE, Y, ref=sparse)
    np.testing.assert_array_equal(from_sparse.predict(later), from_sparse.predict(sparse))


def test_a_model_of_xgboosts_reads_both_forms_as_xgboost_does():
    theirs = train_xgboost(SPARSE, Y, 4)
    booster = xgb.Booster(model_file=theirs.save_raw())
    for rows in (DENSE, SPARSE):
        expected = theirs.predict(xgboost().DMatrix(rows))
        np.testing.assert_allclose(booster.inplace_predict(rows), expected, atol=1e-5)


def test_shap_with_background_data_reads_zeros_as_the_model_does():
    pytest.importorskip("shap")
    booster = fit(SPARSE)
    result = xgb.interpret.tree_explainer(booster, DENSE[:30])(DENSE[:9])
    total = result.values.sum(axis=1) + result.base_values
    np.testing.assert_allclose(total, booster.inplace_predict(SPARSE[:9]), atol=1e-4)


def test_batches_that_spell_zero_both_ways_are_refused():
    class Batches(xgb.DataIter):
        def reset(self):
            self.remaining = [DENSE, SPARSE]

        def next(self, input_data):
            if is_more := bool(self.remaining):
                input_data(data=self.remaining.pop(), label=Y)
            return is_more

    with pytest.raises(gb.DataError, match="Some batches are dense"):
        xgb.DMatrix(Batches())
