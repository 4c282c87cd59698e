import numba
import numpy as np
import scipy.stats

from graftboost.core.base.keys import derive_key
from graftboost.core.cluster.draws import draw_rows
from graftboost.core.cluster.shard import Shard
from graftboost.core.compute.draws import fill_uniform
from graftboost.core.compute.exponential import exp


def test_exp_is_accurate_over_its_whole_range():
    powers = np.r_[np.linspace(-700, 700, 5001), np.linspace(-1, 1, 1001)]
    compiled = numba.njit(lambda power: exp(power))
    np.testing.assert_allclose([compiled(power) for power in powers], np.exp(powers), rtol=1e-10)
    assert 0 < compiled(-np.inf) < 1e-300 < 1e300 < compiled(np.inf) < np.inf
    assert np.isnan(compiled(np.nan))


def test_draws_are_uniform_and_independent_between_rows_and_keys():
    first, second = np.empty((2, 100_000))
    fill_uniform(first, derive_key(0, 1))
    fill_uniform(second, derive_key(0, 2))
    assert scipy.stats.kstest(first, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.01
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.01


def test_draws_are_those_of_splitmix64():
    draws = np.empty(2)
    fill_uniform(draws, 0)
    published = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]
    assert draws.tolist() == [(value >> 11) / 2**53 for value in published]


def test_a_rows_draw_does_not_depend_on_how_rows_are_divided():
    np.testing.assert_array_equal(
        draw_rows(5, Shard.whole(400_000), 0.3, 3)[:1000], draw_rows(5, Shard.whole(1000), 0.3, 1)
    )
