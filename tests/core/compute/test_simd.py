import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graftboost.core.compute import simd
from graftboost.core.compute.jit import kernel
from graftboost.core.compute.ordering import sort_keys


@kernel
def convert(integers, floats):
    simd.store(floats, 0, simd.to_floats(simd.load(integers, 0)))


@kernel
def calculate(first, second, result):
    left, right = simd.load(first, 0), simd.load(second, 0)
    simd.store(result, 0, (3.0 - left * right + 0.1) / right)
    simd.store(result, 4, simd.higher(left, simd.zero_unless(0.5 >= right, right)))  # noqa: SIM300
    return simd.count(left >= right)


@kernel
def rearrange(values, places):
    simd.store(values, 0, simd.permute(simd.load(values, 0), simd.load(places, 0)))


@kernel
def count_lower(counts, words, word):
    own = simd.load(words, 0)
    simd.store(counts, 0, simd.count_lower_bytes(simd.load(counts, 0), own, word))


@kernel
def sort(keys, result):
    sort_keys(keys, result)


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=4, max_size=4))
def test_integers_round_to_the_nearest_float(integers):
    floats = np.empty(4)
    convert(np.array(integers), floats)
    assert floats.tolist() == [float(integer) for integer in integers]


@pytest.mark.parametrize("seed", range(10))
def test_arithmetic_has_numpys_bits(seed):
    (first, second), result = np.random.default_rng(seed).random((2, 4)), np.empty(8)
    assert calculate(first, second, result) == np.count_nonzero(first >= second)
    np.testing.assert_array_equal(result[:4], (3 - first * second + 0.1) / second)
    np.testing.assert_array_equal(result[4:], np.maximum(first, second * (second <= 0.5)))


def test_permute_picks_by_place():
    values, places = np.arange(10, 18, dtype="u4"), np.array([7, 0, 0, 3, 5, 4, 1, 6], "u4")
    rearrange(values, places)
    np.testing.assert_array_equal(values, places + 10)


def test_lower_bytes_are_counted_without_sign():
    given, word = (
        np.arange(0, 256, 8, dtype="u1"),
        np.array([0, 8, 255, 130, 7, 40, 128, 127], "u1"),
    )
    counts = np.arange(32, dtype="u1")
    count_lower(counts.view("u8"), given.view("u8"), word.view("u8")[0])
    np.testing.assert_array_equal(counts, np.arange(32) + (np.tile(word, 4) < given))


@pytest.mark.parametrize("size", [0, 1, 127, 128, 129, 256, 257, 512, 513, 3000])
def test_keys_are_sorted(size):
    keys, result = (np.random.default_rng(size).permutation(size) - 50) << 40, np.empty(size, "i8")
    sort(keys.copy(), result)
    np.testing.assert_array_equal(result, np.sort(keys))
