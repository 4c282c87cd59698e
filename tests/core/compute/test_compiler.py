"""What our compiler does in place of numba's, compared with Python or with numba itself."""

import gc
import itertools
from typing import NamedTuple

import numba
import numpy as np
import pytest
from llvmlite import ir

from graftboost.core.base.arrays import read_only
from graftboost.core.compute.jit import kernel, subroutine
from graftboost.core.compute.numba_patches.folding import FoldingBuilder, drop_unused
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


def describe_slices(table, start, stop, result):
    views = (table[start:stop], table[start:], table[:stop], table[:])
    for place in range(len(views)):
        result[place, 0] = len(views[place])
        result[place, 1] = views[place][0, 1] if len(views[place]) else -1
    result[4, 0], result[4, 1] = table[1:, start:stop].size, table[start:stop, :-1].size


@pytest.mark.parametrize("kind", [np.int64, np.int8, np.uint32])
def test_slices_are_numpys_wherever_they_begin_and_end(kind):
    compiled, table = kernel(describe_slices), np.arange(20).reshape(4, 5)
    ends = [kind(end) for end in range(max(-7, np.iinfo(kind).min), 8)]
    for start, stop in itertools.product(ends, ends):
        expected, found = np.zeros((2, 5, 2), np.int64)
        describe_slices(table, start, stop, expected)
        compiled(table, start, stop, found)
        assert found.tolist() == expected.tolist(), (start, stop)


def extremes(first, second):
    return min(first, second), max(first, second), max(second, 3, first)


@pytest.mark.parametrize(
    "pair",
    [
        (-5, 7),
        (np.uint64(2**63 + 1), np.uint64(4)),
        (np.uint8(200), np.int32(-1)),
        (np.uint64(9), -2),
        (np.float32(0.1), 0.1),
        (np.nan, 1.0),
        (1.0, np.nan),
        (0.0, -0.0),
    ],
)
def test_min_and_max_are_numbas(pair):
    assert repr(kernel(extremes)(*pair)) == repr(numba.njit(extremes)(*pair))


def whole_and_known(value):
    return int(value), int(value) in (3, -2, 200), value not in (7, 3)


@pytest.mark.parametrize("value", [3, 4, -2.9, np.float32(7.5), np.uint8(200), np.uint64(2**63)])
def test_int_and_in_are_numbas(value):
    assert kernel(whole_and_known)(value) == numba.njit(whole_and_known)(value)


def carried_around_loops(count):
    total, first, second = 0, 1, 2
    for turn in range(count):
        if turn % 3 == 0:
            now_and_then = turn * turn + 1
        total += now_and_then
        first, second = second, first + second
        while True:
            found = total % 7
            if found != 3:
                break
            total += 1
        total += found
    return total + first


def with_a_try(count):
    total = count + 1
    try:
        for value in range(0, 9, count):
            total += value
    except Exception:
        return -total
    return total


def with_a_closure(count):
    def doubled(value):
        return 2 * value + count

    return doubled(count) + doubled(1)


@pytest.mark.parametrize("function", [carried_around_loops, with_a_try, with_a_closure])
def test_variables_hold_what_they_do_in_python(function):
    compiled = kernel(function)
    assert [compiled(count) for count in range(12)] == [function(count) for count in range(12)]


def test_folding_reads_constants_as_signed_and_keeps_what_has_an_effect():
    byte = ir.IntType(8)
    function = ir.Function(ir.Module(), ir.FunctionType(byte, [byte, byte.as_pointer()]), "f")
    builder, (value, address) = FoldingBuilder(function.append_basic_block()), function.args
    assert builder.select(builder.icmp_signed("<", byte(255), byte(0)), value, byte(7)) is value
    pair = builder.insert_value(ir.ArrayType(byte, 2)(None), builder.load(address), 1)
    builder.store(builder.mul(value, byte(3)), address)
    builder.load_atomic(address, "acquire", 1)
    builder.ret(builder.add(builder.extract_value(pair, 0), value))
    drop_unused(function)
    kept = [instruction.opname for instruction in builder.block.instructions]
    assert kept == ["mul", "store", "load atomic", "ret"]
