"""Predicting on a GPU, and arrays that are there already."""

import copy

import numpy as np
import pytest
import scipy.sparse

import graftboost as gb
from graftboost.core.data import device_features
from graftboost.core.data.features import Features
from support import assert_same_trees, classes_of, margins, table, train, trees_of
from support.devices import Foreign, needs_device, rows

pytestmark = needs_device

X, Y = table(rows(70, 5000), 3)
CODED = np.column_stack([np.floor(X[:, 0] * 2 + 4), X[:, 1:]])
SMALL = {"max_depth": 2, "max_bin": 8}


def on_gpu(learner):
    return copy.copy(learner).set_params(device="cuda")


@pytest.mark.parametrize(
    "learner",
    [
        lambda: train(CODED, Y, 3, {"max_depth": 3}, feature_types=["c", "q", "q"]),
        lambda: train(CODED, classes_of(Y, 3), 2, {**SMALL, "objective": "multi:softprob"}),
        lambda: train(CODED, Y, 2, {**SMALL, "zero_as_missing": True, "linear_tree": True}),
    ],
    ids=["categories", "classes", "linear leaves"],
)
def test_predictions_are_the_cpus(learner):
    learner = learner()
    for options in [{}, {"output": "leaf"}, {"iteration_range": (1, 2), "output": "margin"}]:
        expected = learner.predict(CODED, **options)
        np.testing.assert_array_equal(on_gpu(learner).predict(CODED, **options), expected)


def test_sparse_rows():
    matrix = scipy.sparse.csr_array(np.where(X > 0, X, 0))
    learner = train(matrix, Y, 3, SMALL)
    np.testing.assert_array_equal(margins(on_gpu(learner), matrix), margins(learner, matrix))


def test_a_table_too_large_to_keep_goes_in_parts(monkeypatch):
    learner = train(X, Y, 2, SMALL)
    expected = margins(learner, X)
    monkeypatch.setattr(device_features, "_MOST_SHARE_OF_FREE_MEMORY", 0)
    monkeypatch.setattr(Features, "block_rows", 1)
    np.testing.assert_array_equal(margins(on_gpu(learner), X), expected)


def test_no_rows():
    assert on_gpu(train(X, Y, 1, SMALL)).predict(X[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("values", "missing"),
    [(X, np.nan), (np.asfortranarray(np.nan_to_num(X, nan=9.1), np.float64), np.float32(9.1))],
    ids=["float32", "float64 by column"],
)
def test_foreign_arrays_train_and_predict_in_place(values, missing):
    """Copying them to the host would warn."""
    learner = train(Foreign(values), Foreign(Y), 1, {**SMALL, "device": "cuda"}, missing=missing)
    expected = train(values, Y, 1, SMALL, missing=missing)
    assert_same_trees(learner, expected)
    np.testing.assert_array_equal(learner.predict(Foreign(values)), expected.predict(values))


def test_a_wide_column_of_a_foreign_array():
    values = np.round(10 * X).astype(np.float64) + 1.7e9
    learner = train(Foreign(values), Y, 1, {**SMALL, "device": "cuda"})
    expected = train(values, Y, 1, SMALL)
    assert trees_of(learner)[0].is_wide
    assert_same_trees(learner, expected)
    for given in (values, Foreign(values)):
        np.testing.assert_array_equal(learner.predict(given), expected.predict(values))


def test_an_edit_to_any_cell_of_a_foreign_array_is_noticed():
    data = gb.Dataset(values := Foreign(X), Y)
    learner = gb.Learner.create(SMALL, device="cuda").fit(data, 1)
    values.memory[1:2] = np.r_[X[1, :2], 7][None].astype(np.float32)
    with pytest.raises(gb.DataError, match="was changed"):
        learner.predict(data)


def test_foreign_arrays_with_categories_bundles_and_entries():
    rng = np.random.default_rng(0)
    rare = (rng.random((len(X), 30)) < 0.05) * rng.integers(1, 4, (len(X), 30))
    values = np.column_stack([CODED, rare]).astype(np.float32)
    label, types = Y + rare[:, :9].sum(axis=1), ["c"] + ["q"] * 32
    fields = {"feature_types": types, "weight": CODED[:, 0] != 3}
    for params in [SMALL, {**SMALL, "enable_bundle": False}]:
        learner = train(Foreign(values), label, 1, {**params, "device": "cuda"}, **fields)
        assert_same_trees(learner, train(values, label, 1, params, **fields))


def test_a_subset_of_a_foreign_array():
    parts = [gb.Dataset(values, Y).subset(slice(5, 45)) for values in (Foreign(X), X)]
    learner = gb.Learner.create(SMALL, device="cuda").fit(parts[0], 1)
    assert_same_trees(learner, gb.Learner.create(SMALL).fit(parts[1], 1))


def test_the_cpu_says_that_it_copies_a_foreign_array():
    data = gb.Dataset(Foreign(X), Y)
    gb.Learner.create(SMALL, device="cuda", max_depth=1).fit(data, 1)  # Its bins are of no use.
    with pytest.warns(gb.GraftboostWarning, match="on cuda:0, but is needed on the host"):
        learner = gb.Learner.create(SMALL).fit(data, 1)
    assert_same_trees(learner, train(X, Y, 1, SMALL))


def test_bad_foreign_arrays_are_refused():
    with pytest.raises(gb.DataError, match=r"column 1.*infinite"):
        train(Foreign(np.where(X > [9, 1.5, 9], np.float32("inf"), X)), Y, 1, {"device": "cuda"})
    with pytest.raises(gb.DataError, match="real numbers"):
        gb.Dataset(Foreign(X.astype(np.complex64)))
    with pytest.raises(gb.DataError, match="one or two dimensions"):
        gb.Dataset(Foreign(X[None]))
    data = gb.Dataset(values := Foreign(X), Y)
    values.memory[0] = 7
    with pytest.raises(gb.DataError, match="was changed"):
        gb.Learner.create(device="cuda").fit(data, 1)


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_real_libraries(library):
    module = pytest.importorskip(library)
    move = module.asarray if library == "cupy" else lambda array: module.tensor(array).cuda()
    learner = train(move(X)[:, :2], move(Y), 3, {"device": "cuda"})
    assert_same_trees(learner, train(X[:, :2], Y, 3))


@pytest.mark.parametrize("dtype", [np.float16, np.int32, np.bool_])
def test_other_types_become_float32(dtype):
    values = np.nan_to_num(X * 3).astype(dtype)
    features = gb.Dataset(Foreign(values), missing=1).features
    expected = gb.Dataset(values, missing=1).features.read(slice(None))
    np.testing.assert_array_equal(features.read(np.arange(len(X))), expected)
