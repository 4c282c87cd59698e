import numpy as np
import pytest
import scipy.sparse

from graftboost.core.bins import transposing


@pytest.mark.parametrize("shape", [(1, 1), (40, 1), (1, 40), (90, 70)])
@pytest.mark.parametrize("density", [0, 0.1, 1])
@pytest.mark.parametrize("step", [1, 3])
def test_the_columns_are_scipys(shape, density, step, monkeypatch):
    matrix = scipy.sparse.random(*shape, density, "csr", np.float32, 0)
    rows = np.arange(shape[0])[::step]
    expected = matrix[rows].tocsc()
    monkeypatch.setattr(transposing, "_CELLS_PER_THREAD", 1)
    stored = transposing.StoredColumns(matrix, rows, threads=3)
    np.testing.assert_array_equal(stored.starts, expected.indptr)
    np.testing.assert_array_equal(stored.places(), expected.indices)
    np.testing.assert_array_equal(stored.values(), expected.data)
