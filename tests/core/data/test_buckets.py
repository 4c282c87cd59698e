"""Bucket numbers compare as the float64 values do."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from graftboost.core.data.buckets import Buckets, as_wide_thresholds

quick = settings(max_examples=150, deadline=None, derandomize=True)


def with_neighbours(values):
    with np.errstate(over="ignore"):
        return np.concatenate([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)])


@quick
@given(st.lists(st.floats(allow_nan=False), min_size=1), st.lists(st.floats()))
def test_every_comparison_with_a_threshold_is_kept(thresholds, others):
    thresholds = np.array(thresholds)
    values, buckets = with_neighbours(np.r_[thresholds, others, 0]), Buckets.at({3: thresholds})
    numbers, limits = buckets.numbers(3, values), buckets.numbers(3, thresholds)
    np.testing.assert_array_equal(numbers[:, None] < limits, values[:, None] < thresholds)
    np.testing.assert_array_equal(np.sign(numbers), np.sign(values))
    np.testing.assert_array_equal(buckets.least_values(3, limits), thresholds)


@quick
@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1))
def test_a_float32_threshold_has_a_float64_one_that_splits_alike(thresholds):
    thresholds = np.array(thresholds, np.float32)
    wide = as_wide_thresholds(thresholds)
    values = with_neighbours(wide)[:, None]
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(values < wide, values.astype(np.float32) < thresholds)
