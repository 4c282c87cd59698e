"""A stable, branchless sort for many short lists, such as the rows of each ranking query."""

from graftboost.core.base.arrays import Array
from graftboost.core.compute import simd
from graftboost.core.compute.intrinsics import bits_of_float32
from graftboost.core.compute.jit import bookkeeping, kernel, on_gpu, signed, subroutine, unsigned

LONGEST_LIST = 2**31 - 1

# Up to this length, counting the keys below each key vectorises well enough to beat merge sort.
_BLOCK = 128


@kernel
def order_lists(values: Array, starts: Array, order: Array, spare: Array) -> None:
    """Argsort each list `values[starts[i]:starts[i + 1]]`, stably and in descending order.

    `values` is float32. The same slice of the int64 `order` gets the positions within the list.
    `spare` is int64 scratch, as long as the longest list.
    """
    for index in range(len(starts) - 1):
        start, stop = starts[index], starts[index + 1]
        _order_list(values[start:stop], order[start:stop], spare[: stop - start])


@subroutine
def _order_list(values: Array, order: Array, spare: Array) -> None:
    size = len(values)
    for position in range(size):
        bits = signed(bits_of_float32(values[position]))
        magnitude = bits & 0x7FFFFFFF
        # The position makes every key unique, which is what makes the sort stable.
        spare[position] = ((magnitude if bits < 0 else -magnitude) << 32) | position
    sort_keys(spare, order)
    for rank in range(size):
        order[rank] &= 0xFFFFFFFF


@subroutine
def sort_keys(keys: Array, result: Array) -> None:
    """Sort distinct int64 `keys` into `result`, of the same length. `keys` is overwritten."""
    size = len(keys)
    for start in range(0, size, _BLOCK):
        _sort_block(keys[start : start + _BLOCK], result[start : start + _BLOCK])
    width = _BLOCK
    while width < size:  # Two merge passes at a time, so that the last writes to `result`.
        _merge_runs(result, width, keys)
        _merge_runs(keys, 2 * width, result)
        width *= 4


@bookkeeping
def _merge_runs(keys: Array, width: int, result: Array) -> None:
    size = len(keys)
    for start in range(0, size, 2 * width):
        _merge(keys, start, min(start + width, size), min(start + 2 * width, size), result)


@subroutine
def _sort_by_counting(keys: Array, result: Array) -> None:
    for index in range(len(keys)):
        key, below = keys[index], 0
        for other in range(len(keys)):
            below += keys[other] < key
        result[unsigned(below)] = key


@on_gpu(_sort_by_counting)
@subroutine
def _sort_block(keys: Array, result: Array) -> None:
    """Sort by counting, for sixteen keys at a time, whose counts stay in four SIMD registers."""
    if len(keys) < 16:
        _sort_by_counting(keys, result)
        return
    for start in range(0, len(keys), 16):
        own = keys[min(start, len(keys) - 16) :]  # The last sixteen may overlap those before.
        vectors = simd.load(own, 0), simd.load(own, 4), simd.load(own, 8), simd.load(own, 12)
        first = second = third = fourth = vectors[0] - vectors[0]
        for other in keys:
            first = first - simd.choose(vectors[0] > other, 0, -1)
            second = second - simd.choose(vectors[1] > other, 0, -1)
            third = third - simd.choose(vectors[2] > other, 0, -1)
            fourth = fourth - simd.choose(vectors[3] > other, 0, -1)
        for lane in range(4):
            result[unsigned(simd.item_of(first, lane))] = own[lane]
            result[unsigned(simd.item_of(second, lane))] = own[4 + lane]
            result[unsigned(simd.item_of(third, lane))] = own[8 + lane]
            result[unsigned(simd.item_of(fourth, lane))] = own[12 + lane]


@subroutine
def _merge(keys: Array, start: int, middle: int, stop: int, result: Array) -> None:
    left, right = start, middle
    while left < middle and right < stop:
        first, second = keys[unsigned(left)], keys[unsigned(right)]
        result[unsigned(left + right - middle)] = min(first, second)
        left += first < second
        right += first > second
    for index in range(left, middle):
        result[index + stop - middle] = keys[index]
    for index in range(right, stop):
        result[index] = keys[index]
