"""What our compiler does in place of numba's: indexing, and tuples behind a pointer."""

import gc
import itertools
from typing import NamedTuple

import numpy as np
import pytest

from graftboost.core.arrays import read_only
from graftboost.core.compute.jit import kernel, subroutine
from graftboost.core.compute.references import Pinned


class Inner(NamedTuple):
    table: np.ndarray


class Outer(NamedTuple):
    inner: Inner
    values: np.ndarray
    result: np.ndarray


def index(cube, place, start, stop, step, result):
    plane = cube[place, start:stop:step]
    result[0], result[1], result[-1] = len(plane), plane.size, cube[place, -1, place]
    for row in range(len(plane)):
        result[2 + row] = plane[row][1:][place] + plane[:, ::-1][row, 0]


compiled_index = kernel(index)


@subroutine
def last_of(inner):
    return inner.table[-1, -1]


@kernel
def add_up(outer):
    outer.result[0] = last_of(outer.inner)
    for value in outer.values:
        outer.result[0] += value


@pytest.mark.parametrize("arrange", [np.asarray, np.asfortranarray, lambda cube: cube[:, ::-1]])
@pytest.mark.parametrize("where", [(0, 0, 5, 1), (-2, -4, 99, 2), (1, 4, -99, -2), (2, 3, 1, 1)])
def test_indexing_is_numpys(arrange, where):
    cube, (expected, found) = arrange(np.arange(60.0).reshape(3, 5, 4) ** 2), np.zeros((2, 9))
    index(cube, *where, expected)
    compiled_index(cube, *where, found)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "values",
    [np.arange(7.0), np.arange(9, dtype="i2"), np.arange(9.0)[::-2], read_only(np.ones(2))],
)
def test_a_kernel_reads_pinned_arrays_and_what_replaces_them(values):
    pinned = Pinned(Outer(Inner(np.arange(12.0).reshape(3, 4)[:2].T), np.ones(3), np.zeros(1)))
    add_up(pinned)
    assert pinned.value.result[0] == 7 + 3
    pinned.replace("values", values)
    add_up(pinned)
    assert pinned.value.result[0] == 7 + values.sum()


def test_compiling_leaves_the_garbage_collector_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(tmp_path))
    before = gc.get_threshold()
    assert kernel(lambda values: values[0])(np.ones(1)) == 1
    assert gc.get_threshold() == before


@kernel
def list_range(start, stop, step, result):
    count = 0
    for value in range(start, stop, step):
        result[count] = value
        count += 1
    return count


def test_ranges_are_pythons():
    result = np.empty(20, np.int64)
    for given in itertools.product(range(-7, 8), range(-7, 8), (-9, -3, -1, 1, 2, 5)):
        assert result[: list_range(*given, result)].tolist() == list(range(*given))
    with pytest.raises(ValueError, match="step is 0"):
        list_range(0, 3, 0, result)
