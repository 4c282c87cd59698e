import tracemalloc

import attrs
import numpy as np
import pytest
from scipy import sparse

import graftboost as gb
from graftboost.boosters.predictor.packing import pack
from graftboost.boosters.predictor.prediction import add_trees
from graftboost.core.data.features import SparseFeatures
from graftboost.core.model.tree import Member
from support import margins
from support.forests import learner_of, mixed_learner, naive_margins, random_rows, random_tree


@pytest.mark.parametrize("missing", [np.nan, 0, 2])
@pytest.mark.parametrize(("columns", "density"), [(5, 0.6), (60, 0.03), (60, 0)])
@pytest.mark.parametrize("rows", [0, 1, 300])
def test_sparse_rows_predict_as_dense_ones(rows, columns, density, missing):
    rng = np.random.default_rng(0)
    learner, X = mixed_learner(rng, columns), random_rows(rng, rows, columns, [1])
    is_stored = rng.random(X.shape) < density  # Zeros and NaN are among the stored cells.
    matrix = sparse.coo_array((X[is_stored], np.nonzero(is_stored)), X.shape)
    given, dense = (gb.Dataset(data, missing=missing) for data in (matrix, matrix.toarray()))
    for output in ("margin", "leaf"):
        expected = learner.predict(dense, output=output)
        np.testing.assert_array_equal(learner.predict(given, output=output), expected)


def test_a_stored_zero_is_a_value_where_absent_cells_are_missing():
    rng = np.random.default_rng(4)
    learner, X = mixed_learner(rng, 5), random_rows(rng, 200, 5, [1])
    matrix = sparse.csr_array((X[~np.isnan(X)], np.nonzero(~np.isnan(X))), X.shape)
    trees = pack(learner.snapshot().model.members(range(learner.num_rounds)), 5, 3)
    margin = np.full((200, 3), learner.intercept)
    add_trees(trees, SparseFeatures(matrix, absent=np.nan), margin, 1)
    np.testing.assert_array_equal(margin, margins(learner, X))


@pytest.mark.parametrize("width", [10**6, 2**31 - 1])
def test_a_huge_matrix_costs_only_its_cells(width):
    rng, rows = np.random.default_rng(1), 10**6
    trees = [random_tree(rng, 15, 20) for _ in range(3)]
    narrow = sparse.random_array((rows, 20), density=0.1, format="csr", rng=rng) * 4
    places = np.sort(np.append(rng.choice(width - 10, 10, replace=False), width - 1 - np.r_[:10]))
    wide = sparse.csr_array((narrow.data, places[narrow.indices], narrow.indptr), (rows, width))
    moved = [Member(attrs.evolve(tree, feature=places[tree.feature]), 0) for tree in trees]
    learner, data = learner_of(moved, width), gb.Dataset(wide)
    margins(learner, wide[:1])  # Compiling is not to be counted.
    tracemalloc.start()
    found = margins(learner, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    reference = learner_of([Member(tree, 0) for tree in trees], 20)
    np.testing.assert_array_equal(found, margins(reference, narrow.astype("f4").toarray()))


@pytest.mark.parametrize("booster", [{}, {"rate_drop": 0.5}])
def test_a_sparse_evaluation_set_scores_as_a_dense_one(booster):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(600, 30)) * (rng.random((600, 30)) < 0.2)
    y = X[:, :5].sum(axis=1)
    evals = {"dense": gb.Dataset(X, y), "sparse": gb.Dataset(sparse.csr_array(X), y)}
    history = gb.Learner.create(booster).fit(gb.Dataset(X, y), 6, evals=evals).history
    assert history["sparse"] == history["dense"]


@pytest.mark.parametrize("layout", ["f8", "f4", "fortran", "reordered", "reordered sparse"])
def test_wide_tables_give_the_right_columns(layout):
    rng = np.random.default_rng(3)
    learner, X = mixed_learner(rng, 2000), random_rows(rng, 70, 2000, [1])
    names = learner.feature_names = [f"c{column}" for column in range(2000)]
    data = {
        "f8": lambda: X.astype(float),
        "f4": lambda: X,
        "fortran": lambda: np.asfortranarray(X),
        "reordered": lambda: gb.Dataset(X[:, ::-1], feature_names=names[::-1]),
        "reordered sparse": lambda: gb.Dataset(
            sparse.csr_array(X[:, ::-1]), feature_names=names[::-1]
        ),
    }[layout]()
    np.testing.assert_allclose(margins(learner, data), naive_margins(learner, X), atol=1e-4)
