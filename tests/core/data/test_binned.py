import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import graftboost as gb
from graftboost.core.context import Context
from graftboost.core.data.binned import binned
from graftboost.core.data.edges import find_edges


def edges_of(column, bins, weight=None):
    data = gb.Dataset(np.c_[column], weight=weight)
    return find_edges(data.features, data.weight, bins, 1)[0]


def masses(column, edges, weight=None):
    return np.bincount(np.searchsorted(edges, np.float32(column), side="right"), weight)


@given(
    arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2, max_side=70),
        elements=st.floats(width=32, allow_infinity=False),
    ),
    st.sampled_from([2, 5, 256]),
)
def test_each_code_is_the_bin_that_holds_its_value(X, max_bin):
    bins = binned(gb.Dataset(X), max_bin, Context())
    for place, column in enumerate(bins.columns):
        values = X[:, column["feature"]]
        limits = bins.limits[column["offset"] :][: column["size"]]
        codes = bins.words[column["panel"], :, column["word"]] >> column["shift"] & column["mask"]
        expected = np.where(np.isnan(values), 0, np.searchsorted(limits, values, side="right"))
        np.testing.assert_array_equal(codes, expected)
        assert len(limits) - 1 == max(1, min(max_bin, len(set(values[~np.isnan(values)]))))
        if place < len(bins.by_column):
            np.testing.assert_array_equal(bins.by_column[place], expected)


def test_few_values_each_get_a_bin():
    assert edges_of([3, 1, np.nan, 2, 2, -0.0, 0.0], 4).tolist() == [1, 2, 3]


def test_bins_hold_equal_weight_even_when_drawn_from_a_sample():
    column = np.sort(np.random.default_rng(0).lognormal(size=400_000))
    for weight in (None, np.linspace(0, 1, len(column))):
        found = masses(column, edges_of(column, 20, weight), weight)
        np.testing.assert_allclose(found / found.sum(), np.full(20, 0.05), rtol=0.06)


def test_a_frequent_value_takes_one_bin_and_leaves_the_rest_to_others():
    column = np.r_[np.zeros(90_000), np.random.default_rng(0).normal(size=10_000)]
    found = np.sort(masses(column, edges_of(column, 101)))
    assert len(found) == 101
    assert found[-1] < 90_100
    assert 50 < found[0] <= found[-2] < 150
