import numpy as np
import pytest

from graftboost.core.matrix.ordering import ROW_SHIFT, grouped_by_row, sorted_by_bin


@pytest.mark.parametrize("count", [0, 1, 5000])
@pytest.mark.parametrize("bins", [1, 300, 2**14 - 1, 2**14, 2**28, 2**32 - 1])
def test_sparse_bins_come_out_as_a_comparing_sort_gives_them(bins, count):
    rng = np.random.default_rng(0)
    rows, own_bins = rng.integers(70, size=count), rng.integers(bins, size=count)
    own_bins[:1] = bins - 1
    found = rows << ROW_SHIFT | own_bins
    sizes, sparse_bins = grouped_by_row(sorted_by_bin(found, bins), 75)
    np.testing.assert_array_equal(sizes, np.bincount(rows, minlength=75))
    np.testing.assert_array_equal(sparse_bins, own_bins[np.lexsort((own_bins, rows))])
