"""Sorting a block's sparse bins by row and bin, with a radix sort, which beats comparisons."""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import kernel, unsigned

ROW_SHIFT = 32
_MOST_DIGIT_BITS = 14  # So that a digit's cursors stay in the cache


def sorted_by_bin(found: Array, bins: int) -> Array:
    """Sort items of the form `row << ROW_SHIFT | global bin` by bin alone."""
    bits = bins.bit_length()
    passes = -(-bits // _MOST_DIGIT_BITS)
    digit_bits = -(-bits // passes)
    for shift in range(0, bits, digit_bits):
        found, _ = _sorted_by(found, shift, (1 << digit_bits) - 1, 1 << digit_bits)
    return found


def grouped_by_row(found: Array, rows: int) -> tuple[Array, Array]:
    """Return each row's number of sparse bins, and the bins row by row in their given order."""
    found, ends = _sorted_by(found, ROW_SHIFT, -1, rows)
    return np.diff(ends, prepend=0), found.astype(np.uint32)


def _sorted_by(items: Array, shift: int, mask: int, digits: int) -> tuple[Array, Array]:
    target, ends = np.empty_like(items), np.zeros(digits, np.int64)
    if len(items):  # Most dense tables have none, and need not wait for this to be compiled.
        _counting_sort(items, shift, mask, ends, target)
    return target, ends


@kernel
def _counting_sort(items: Array, shift: int, mask: int, cursors: Array, target: Array) -> None:
    """Sort stably by the digit `item >> shift & mask`. `cursors` go from 0 to each digit's end."""
    for item in items:
        cursors[unsigned(item >> shift & mask)] += 1
    total = 0
    for digit in range(len(cursors)):
        cursors[digit], total = total, total + cursors[digit]
    for item in items:
        own = unsigned(item >> shift & mask)
        target[unsigned(cursors[own])] = item
        cursors[own] += 1
