import numpy as np
import pytest
import scipy.sparse

from graftboost.core.bins.transposing import by_column


@pytest.mark.parametrize("shape", [(1, 1), (40, 1), (1, 40), (90, 70)])
@pytest.mark.parametrize("density", [0, 0.1, 1])
@pytest.mark.parametrize("step", [1, 3])
def test_the_columns_are_scipys(shape, density, step):
    matrix = scipy.sparse.random(*shape, density, "csr", np.float32, 0)
    rows = np.arange(shape[0])[::step]
    expected = matrix[rows].tocsc()
    for ours, theirs in zip(
        by_column(matrix, rows), (expected.indptr, expected.indices, expected.data), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)
