"""`graftboost.xgboost.dask` gives what `graftboost.xgboost` gives on one machine."""

import asyncio
import pickle
import sys

import cloudpickle
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client
from sklearn.base import clone
from sklearn.metrics import median_absolute_error

import graftboost.xgboost as xgb
from graftboost.xgboost import dask as dxgb
from support.clusters import spread, table

X, SIGNAL = table()
VALID_X, VALID_SIGNAL = table(600, seed=1)
CLASSES = np.digitize(SIGNAL, [-0.5, 1])
FRAME = pd.DataFrame(X, columns=list("abcde")).assign(kind=pd.Categorical(CLASSES * 5 % 3))
CUTS = [700, 700, 1900]


cloudpickle.register_pickle_by_value(sys.modules[__name__])  # As if this were a notebook.


def log_cosh(margin, matrix):
    gradient = np.tanh(margin - matrix.get_label())
    return gradient, np.maximum(1 - gradient**2, 0.1)


def median_error(prediction, matrix):
    return "median", np.median(np.abs(prediction - matrix.get_label()))


@pytest.mark.parametrize(
    ("params", "options"),
    [
        ({"subsample": 0.7}, {"early_stopping_rounds": 2}),
        ({}, {"obj": log_cosh, "custom_metric": median_error}),
        ({"booster": "dart", "rate_drop": 0.5}, {"obj": log_cosh}),
        ({}, {"callbacks": [xgb.callback.LearningRateScheduler(lambda epoch: 0.5**epoch)]}),
    ],
    ids=["early stopping", "functions", "dart", "schedule"],
)
def test_train(client, params, options, capsys):
    matrix, history = xgb.DMatrix(X, SIGNAL), {}
    evals = [(matrix, "train"), (xgb.DMatrix(VALID_X, VALID_SIGNAL), "valid")]
    expected = xgb.train(params, matrix, 12, evals=evals, evals_result=history, **options)
    printed = capsys.readouterr().out

    matrix = dxgb.DaskQuantileDMatrix(client, spread(client, X, CUTS), spread(client, SIGNAL, CUTS))
    valid = dxgb.DaskDMatrix(client, da.from_array(VALID_X, 250), da.from_array(VALID_SIGNAL, 250))
    found = dxgb.train(
        client, params, matrix, 12, evals=[(matrix, "train"), (valid, "valid")], **options
    )
    assert found["booster"].save_raw("json") == expected.save_raw("json")
    assert found["history"] == history
    assert capsys.readouterr().out == printed


def test_absent_cells_are_missing_and_training_resumes(client):
    sparse = scipy.sparse.csr_matrix(np.nan_to_num(X) * (np.abs(X) > 0.5))
    expected = xgb.train({}, xgb.DMatrix(sparse, SIGNAL), 4)
    matrix = dxgb.DaskDMatrix(None, spread(client, sparse, CUTS), spread(client, SIGNAL, CUTS))
    half = dxgb.train(client, {}, matrix, 2)["booster"]
    assert (
        dxgb.train(client, {}, matrix, 2, xgb_model=half)["booster"].save_raw()
        == expected.save_raw()
    )
    assert half.num_boosted_rounds() == 2


def test_predictions(client):
    booster = xgb.train(
        {"objective": "multi:softprob", "num_class": 3}, xgb.DMatrix(FRAME, CLASSES), 2
    )
    frame, margin = dd.from_pandas(FRAME, 2), np.c_[SIGNAL, -SIGNAL, 0 * SIGNAL]
    for flags in ({}, {"pred_leaf": True, "strict_shape": True}, {"pred_contribs": True}):
        found = dxgb.predict(client, {"booster": booster}, frame, **flags).compute()
        np.testing.assert_array_equal(found, booster.predict(xgb.DMatrix(FRAME), **flags))
    expected = booster.inplace_predict(FRAME, base_margin=margin)
    matrix = dxgb.DaskDMatrix(client, frame, base_margin=da.from_array(margin, 999))
    found = dxgb.predict(client, client.scatter(booster), matrix)
    assert isinstance(found, da.Array)
    np.testing.assert_array_equal(found.compute(), expected)
    found = dxgb.inplace_predict(client, booster, frame, base_margin=da.from_array(margin))
    pd.testing.assert_frame_equal(found.compute(), pd.DataFrame(expected))


@pytest.mark.filterwarnings("ignore:.*deprecated in XGBoost")
@pytest.mark.parametrize(
    ("name", "label", "params"),
    [
        (
            "XGBRegressor",
            SIGNAL,
            {"eval_metric": median_absolute_error, "early_stopping_rounds": 1},
        ),
        ("XGBClassifier", CLASSES, {}),
        ("XGBRanker", CLASSES, {}),
        ("XGBRFRegressor", SIGNAL, {}),
        ("XGBRFClassifier", CLASSES > 0, {}),
    ],
)
def test_estimators(client, name, label, params):
    frame = FRAME.assign(qid=np.arange(len(X)) // 17) if name == "XGBRanker" else FRAME
    expected = getattr(xgb, name)(n_estimators=3, **params)
    expected.fit(frame, label, eval_set=[(frame, label)], verbose=False)
    lazy, labels = dd.from_pandas(frame, 2), da.from_array(label, 1000)
    found = clone(getattr(dxgb, f"Dask{name}")(n_estimators=3, **params))
    found.client = client
    found.fit(lazy, labels, eval_set=[(lazy, labels)], verbose=False)
    found = pickle.loads(pickle.dumps(found))
    assert found.evals_result() == expected.evals_result()
    for method in ("predict", "apply", "predict_proba"):
        if hasattr(expected, method):
            np.testing.assert_array_equal(
                getattr(found, method)(lazy).compute(), getattr(expected, method)(frame)
            )


def test_an_asynchronous_client(client):
    features, label = da.from_array(X, 2000), da.from_array(SIGNAL, 2000)

    async def run():
        async with Client(
            client.scheduler.address, asynchronous=True, set_as_default=False
        ) as other:
            result = await dxgb.train(other, {}, await dxgb.DaskDMatrix(other, features, label), 2)
            model = await dxgb.DaskXGBRegressor(n_estimators=2)
            model.client = other
            await model.fit(features, label)
            lazy = [await dxgb.predict(other, result, features), await model.predict(features)]
            return await other.gather(other.compute(lazy))

    expected = xgb.train({}, xgb.DMatrix(X, SIGNAL), 2).inplace_predict(X)
    np.testing.assert_array_equal(asyncio.run(run()), [expected] * 2)


def test_mistakes_are_named(client):
    features, label = da.from_array(X), da.from_array(SIGNAL)
    with pytest.raises(xgb.core.XGBoostError, match="max_bin"):
        dxgb.train(client, {}, dxgb.DaskQuantileDMatrix(client, features, label, max_bin=16))
    with pytest.raises(xgb.core.XGBoostError, match="'exact'"):
        dxgb.train(client, {"tree_method": "exact"}, dxgb.DaskDMatrix(client, features, label))
    with pytest.raises(TypeError, match="Dask array or frame"):
        dxgb.DaskDMatrix(client, X, SIGNAL)


@pytest.mark.parametrize("params", [{"eta": 1}, {"eta": 1, "rate_drop": 0.3}], ids=str)
def test_early_stopping_resumes_past_its_best_round(client, params, tmp_path):
    train, valid = (
        dxgb.DaskDMatrix(client, *(spread(client, values, [200]) for values in pair))
        for pair in ((X[:400], SIGNAL[:400]), (VALID_X, VALID_SIGNAL))
    )
    options = {"evals": [(valid, "v")], "early_stopping_rounds": 4, "custom_metric": median_error}
    saver = xgb.callback.TrainingCheckPoint(tmp_path, interval=1)
    straight = dxgb.train(client, params, train, 40, callbacks=[saver], **options)["booster"]
    checkpoint = tmp_path / f"model_{straight.best_iteration + 2}.ubj"
    resumed = dxgb.train(client, params, train, 40, xgb_model=checkpoint, **options)
    assert resumed["booster"].save_raw("json") == straight.save_raw("json")
    assert len(resumed["history"]["v"]["median"]) == 2


def test_a_model_of_sparse_partitions_reads_dense_ones_alike(client):
    dense = np.nan_to_num(X).round()
    label = dense[:, 0] + 3 * (dense[:, 0] == 0)
    rows, labels = da.from_array(dense, (700, -1)), da.from_array(label, 700)
    sets = [
        (dxgb.DaskDMatrix(client, data, labels), name)
        for data, name in [(rows.map_blocks(scipy.sparse.csr_matrix), "sparse"), (rows, "dense")]
    ]
    result = dxgb.train(client, {}, sets[0][0], 3, evals=sets, verbose_eval=False)
    assert result["history"]["dense"] == result["history"]["sparse"]
    expected = result["booster"].inplace_predict(scipy.sparse.csr_matrix(dense))
    np.testing.assert_array_equal(dxgb.inplace_predict(client, result, rows).compute(), expected)


def test_a_model_with_a_base_margin_predicts_lazily(client):
    rows, label = da.from_array(X, (700, -1)), da.from_array(SIGNAL, 700)
    model = dxgb.DaskXGBRegressor(n_estimators=2).fit(rows, label, base_margin=label / 2)
    expected = model.get_booster().inplace_predict(X, base_margin=SIGNAL / 2)
    np.testing.assert_array_equal(model.predict(rows, base_margin=label / 2).compute(), expected)
    found = dxgb.inplace_predict(client, model.get_booster(), rows, base_margin=label / 2)
    np.testing.assert_array_equal(found.compute(), expected)
