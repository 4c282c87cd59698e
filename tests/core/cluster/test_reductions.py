import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graftboost.core.cluster.draws import draw_rows
from graftboost.core.cluster.histograms import ReduceScatter
from graftboost.core.cluster.shard import Shard
from support.shards import on_shards, on_workers

ROWS = 5000
CUTS = st.lists(st.integers(0, ROWS), min_size=4, max_size=9).map(lambda at: [0, *sorted(at), ROWS])
RANDOM = np.random.default_rng(0)
VALUES = RANDOM.normal(size=(ROWS, 3)) * 10.0 ** RANDOM.integers(-6, 6, (ROWS, 3))
GROUPS = RANDOM.integers(0, 7, ROWS)


def reductions(shard):
    rows = shard.numbers()
    return (
        shard.total(VALUES[rows]),
        shard.mean(VALUES[rows, 0].astype("f4"), np.abs(VALUES[rows, 1])),
        shard.totals_by(GROUPS[rows], VALUES[rows, 2], 7),
    )


def test_sums_are_accurate():
    total, _, by_group = reductions(Shard.whole(ROWS))
    np.testing.assert_allclose(total, [math.fsum(column) for column in VALUES.T], rtol=1e-12)
    np.testing.assert_allclose(by_group, np.bincount(GROUPS, VALUES[:, 2]), rtol=1e-8)


@given(st.integers(2, 5), CUTS)
def test_no_bit_depends_on_the_division(size, cuts):
    for found in on_shards(size, cuts, reductions):
        np.testing.assert_equal(found, reductions(Shard.whole(ROWS)))


@given(st.integers(2, 5), CUTS)
def test_rows_keep_their_draws_and_their_order(size, cuts):
    chances = np.linspace(0, 1, ROWS)

    def work(shard):
        rows = shard.numbers()
        mask = draw_rows(7, shard, chances[rows], 2)
        np.testing.assert_array_equal(shard.deal(shard.collect(rows)), rows)
        return shard.narrowed(np.flatnonzero(mask)).collect(rows[mask])

    first, *others = on_shards(size, cuts, work)
    expected = np.flatnonzero(draw_rows(7, Shard.whole(ROWS), chances, 1))
    np.testing.assert_array_equal(first, expected)
    assert others == [None] * (size - 1)


@pytest.mark.parametrize("size", [2, 3, 4, 7, 8])
@pytest.mark.parametrize("width", [3, 20_001])
def test_histograms_add_up(size, width):
    random, lines = np.random.default_rng(size), np.array([3, 0])
    tables = random.integers(-(2**31), 2**31, (size, 4, width))
    tables[:, 0, width // 2 :] >>= 4
    tables[:, 3, :2] = -(2**31), 2**31
    tables[:, 3, -1] <<= 28
    expected, cuts = tables[:, lines].sum(axis=0), np.unique(np.linspace(0, width, 12).astype(int))

    def work(communicator):
        scatter, table = ReduceScatter(communicator, cuts), tables[communicator.rank]
        scatter.add_up(table, lines)
        own = range(len(cuts) - 1)[scatter.own]
        return table[lines, cuts[own.start] : cuts[own.stop]]

    np.testing.assert_array_equal(np.hstack(on_workers(size, work)), expected)


def test_a_worker_sends_less_than_one_histogram_however_many_they_are():
    def work(communicator):
        scatter = ReduceScatter(communicator, np.arange(33) << 10)
        scatter.add_up(np.ones((4, 1 << 15), np.int64), np.arange(4))
        return sum(parcel.words.size for parcel in communicator.sent), len(communicator.sent)

    assert on_workers(16, work) == [(15 / 16 * (4 << 15), 4)] * 16
