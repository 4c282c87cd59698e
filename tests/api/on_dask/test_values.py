"""Partitions are read as one table would be, and lose no value."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import graftboost as gb
import graftboost.dask as gbd
from support.clusters import assert_same_model, spread

ROW, CUTS = np.arange(900), [100, 100, 300, 600]
IDS = np.where(ROW < 300, 0, 10**9) + ROW % 10
TABLES = {
    "array": np.c_[IDS],
    "sparse": scipy.sparse.csr_array(np.c_[IDS]),
    "times": pd.DataFrame({"at": pd.to_datetime(IDS, unit="s", utc=True), "town": "north"}),
    "objects": pd.DataFrame({"id": pd.Series(IDS, dtype=object).where(ROW >= 300, None)}),
}


def lazy(rows):
    """Unlike `spread`, return a collection that needs no futures. Dask makes objects text."""
    if hasattr(rows, "iloc"):
        return dd.from_pandas(rows, 3)
    return da.from_array(rows, (300, -1), asarray=False)


def fit(client, learner, features, label, rounds):
    parts = spread(client, features, CUTS), spread(client, label, [450])
    return gbd.fit(client, learner, *parts, rounds)


@pytest.mark.parametrize("features", TABLES.values(), ids=TABLES)
def test_large_ids_and_labels_with_an_offset_survive(client, features):
    label = 1.7e9 + IDS % 2
    found = fit(client, gb.Learner.create(eta=1), features, label, 5)
    assert_same_model(found, gb.Learner.create(eta=1).fit(gb.Dataset(features, label), 5))
    predicted = gbd.predict(client, found, lazy(features))
    assert predicted.dtype == np.float64
    np.testing.assert_allclose(predicted.compute()[300:], label[300:], atol=0.01, rtol=0)


@pytest.mark.parametrize("form", ["str", "category", "int64"])
def test_further_training_learns_categories_that_one_worker_has(client, form):
    old = pd.DataFrame({"shop": pd.Categorical(np.where(ROW % 2, 30, 40))})
    first = gb.Learner.create(eta=1).fit(gb.Dataset(old, ROW % 2), 2)
    shops = np.select([ROW < 100, ROW < 600], [10, old["shop"]], 50)
    new = pd.DataFrame({"shop": shops}).astype(form)
    found = fit(client, first[:], new, shops, 5)
    assert_same_model(found, first[:].fit(gb.Dataset(new, shops), 5))
    np.testing.assert_allclose(found.predict(new), shops, atol=0.01)


def test_a_model_that_was_trained_on_base_margins_predicts_from_them(client):
    features, margin = TABLES["array"], np.c_[ROW, -ROW, 0 * ROW] / 900
    learner = gb.Learner.create(objective="multi:softprob")
    learner.fit(gb.Dataset(features, ROW % 3, base_margin=margin), 2)
    found = gbd.predict(client, learner, lazy(features), base_margin=lazy(margin))
    np.testing.assert_array_equal(found.compute(), learner.predict(features, base_margin=margin))
    with pytest.raises(gb.DataError, match="base_margin"):
        gbd.predict(client, learner, lazy(features))


def test_shap_values_are_sparse_on_request(client):
    matrix = scipy.sparse.random_array((900, 50), density=0.1, format="csr", rng=0)
    learner = gb.Learner.create().fit(gb.Dataset(matrix, matrix.sum(axis=1)), 3)
    for rows in (lazy(matrix), lazy(pd.DataFrame(matrix.toarray()))):
        expected = gbd.explain(client, learner, rows).compute()
        found = gbd.explain(client, learner, rows, sparse=True).compute()
        np.testing.assert_allclose(found.toarray(), expected, atol=1e-6)
    classifier = gb.Learner.create(objective="multi:softprob").fit(gb.Dataset(matrix, ROW % 3), 1)
    with pytest.raises(gb.ParameterError, match="three axes"):
        gbd.explain(client, classifier, lazy(matrix), sparse=True)
