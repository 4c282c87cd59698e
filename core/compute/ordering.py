"""A stable sort for the many short lists of ranking, free of branches that depend on the data."""

from graftboost.core.arrays import Array
from graftboost.core.compute.intrinsics import bits_of_float32
from graftboost.core.compute.jit import kernel, signed, subroutine, unsigned

LONGEST_LIST = 2**31 - 1

# Up to here, counting the keys below each key vectorises well enough to beat merging.
_BLOCK = 128


@kernel
def order_lists(values: Array, starts: Array, order: Array, spare: Array) -> None:
    """Order each list `values[starts[i]:starts[i + 1]]` from the largest down, ties as they stand.

    `values` is float32. The same stretch of the int64 `order` gets the positions within the list.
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
    for start in range(0, size, _BLOCK):
        _sort_by_counting(spare[start : start + _BLOCK], order[start : start + _BLOCK])
    source, target, width = order, spare, _BLOCK
    while width < size:
        for start in range(0, size, 2 * width):
            _merge(source, start, min(start + width, size), min(start + 2 * width, size), target)
        source, target, width = target, source, 2 * width
    for rank in range(size):
        order[rank] = source[rank] & 0xFFFFFFFF


@subroutine
def _sort_by_counting(keys: Array, result: Array) -> None:
    for index in range(len(keys)):
        key, below = keys[index], 0
        for other in range(len(keys)):
            below += keys[other] < key
        result[unsigned(below)] = key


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
