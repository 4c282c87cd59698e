"""Greedy grouping, beside the same thing done with sets."""

import numpy as np
import pytest

from graftboost.core.matrix.bundling import NO_BUNDLE, find_bundles


def first_fit(order, rows_of, sizes):
    bundles, taken, room = np.full(len(sizes), NO_BUNDLE), [set() for _ in range(256)], [255] * 256
    for feature in order:
        for bundle in range(256):
            if room[bundle] >= sizes[feature] and taken[bundle].isdisjoint(rows_of[feature]):
                bundles[feature] = bundle
                room[bundle] -= sizes[feature]
                taken[bundle].update(rows_of[feature])
                break
    return bundles


@pytest.mark.parametrize(("most_rows", "most_bins"), [(60, 3), (3, 200)], ids=["conflict", "full"])
def test_each_feature_joins_the_first_bundle_that_can_take_it(most_rows, most_bins):
    rng = np.random.default_rng(0)
    lengths, sizes = rng.integers(most_rows, size=900), rng.integers(1, most_bins, 900)
    rows_of = [np.sort(rng.choice(200, length, replace=False)) for length in lengths]
    spans = np.column_stack([np.cumsum(lengths) - lengths, np.cumsum(lengths)])
    found = find_bundles(spans, np.concatenate(rows_of, dtype=np.int32), sizes, 200, 1)
    for bundles, order in zip(
        found, (range(900), np.argsort(-lengths, kind="stable")), strict=True
    ):
        assert (bundles.min(), bundles.max()) == (NO_BUNDLE, 255)
        np.testing.assert_array_equal(bundles, first_fit(order, rows_of, sizes))
