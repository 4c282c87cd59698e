"""Row sets stored as a bit *mask*, with a bit for each row of the row block, in place of a list.

Most splits take a few rows off a large node. A mask is partitioned 32 rows to a SIMD instruction,
and only the rows that leave it are ever listed. It is stored in the memory that the row set's list
would take.
"""

from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute import simd
from graftboost.core.compute.bits import add_where_set, count_bits, lowest_bit, members_of
from graftboost.core.compute.jit import bookkeeping, inlined, signed, subroutine, unsigned
from graftboost.updaters.hist.cpu.state import BEGIN, END, IS_MASK, MASK_ROWS, Rows

# Below the first of these, in rows for each word of a mask, a list is partitioned faster. Below the
# second, a mask's rows are listed faster one by one than with SIMD.
_LEAST_ROWS_PER_WORD, _DENSE_ROWS_PER_WORD = 4, 8
_ROWS_PER_STEP = 4
# For each byte, the places of its bits that are set, 4 bits to a place.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_SHIFTS = 4 * np.arange(8, dtype=np.uint32)
_PLACES = (np.argsort(1 - _BITS, kind="stable") << _SHIFTS).sum(axis=1, dtype=np.uint32)


@inlined
def set_places(byte: int) -> Any:
    """Return a SIMD vector with the places of a byte's bits, those that are set first."""
    return _PLACES[unsigned(byte)] >> simd.load(_SHIFTS, 0) & 7


@inlined
def mask_words(rows: Rows, block: int) -> int:
    size = unsigned(rows.block_starts[block + 1] - rows.block_starts[block] + MASK_ROWS - 1)
    return int(signed(size // unsigned(MASK_ROWS)))


@inlined
def mask_span(rows: Rows, block: int, row_set: Array) -> slice:
    """Return where a row set's mask is in `rows.masks`."""
    first = (signed(row_set[BEGIN]) + 1) >> 1
    return slice(first, first + mask_words(rows, block))


@subroutine
def split_mask(mask: Array, cells: Array, members: Array, lefts: Array, rights: Array) -> int:
    """Partition a mask into `lefts` and `rights`, and return how many rows go left.

    A row goes left if the bit for its byte in `cells` is set, among the 256 bits of `members`.
    """
    table, kept = simd.load(members, 0), 0
    for word in range(len(mask)):
        lower = members_of(table, simd.load(cells, MASK_ROWS * word))
        upper = members_of(table, simd.load(cells, MASK_ROWS * word + 32))
        bits = mask[word]
        left = bits & (lower | upper << 32)
        lefts[word], rights[word] = left, bits ^ left
        kept += count_bits(left)
    return kept


@subroutine
def fill_row_set(rows: Rows, block: int, row_set: Array, begin: int, end: int, mask: Array) -> None:
    """Give a row set the rows of a mask: as a mask if they are many, and else as a list."""
    words = mask_words(rows, block)
    is_mask = simd.permutes_quickly() and end - begin >= _LEAST_ROWS_PER_WORD * words
    row_set[BEGIN], row_set[END], row_set[IS_MASK] = begin, end, is_mask
    if is_mask:
        target = rows.masks[mask_span(rows, block, row_set)]
        for word in range(words):
            target[word] = mask[word]
    else:
        list_mask(mask[:words], end - begin, rows.block_starts[block], 0, rows.order[begin:end])


@bookkeeping
def list_mask(mask: Array, total: int, first_row: int, skipped: int, target: Array) -> None:
    """Fill `target` with a mask's `total` rows, leaving out the first `skipped`."""
    word = count = 0
    while count < len(target):
        if skipped == 0:
            is_dense = simd.permutes_quickly() and total >= _DENSE_ROWS_PER_WORD * len(mask)
            word, count = _list_words(mask, word, first_row, is_dense, target, count)
        bits = mask[word]
        if count_bits(bits) <= skipped:
            skipped, bits = skipped - count_bits(bits), 0
        while bits and count < len(target):
            target[count] = first_row + MASK_ROWS * word + lowest_bit(bits)
            count, skipped, bits = count + (skipped == 0), max(0, skipped - 1), bits & bits - 1
        word += 1


@subroutine
def _list_words(
    mask: Array, first: int, first_row: int, is_dense: bool, target: Array, count: int
) -> tuple[int, int]:
    """List the rows of whole words, for as long as `target` has room to write past them.

    Writing too many saves branches. Return the next word, and the number of rows listed so far.
    """
    room = len(target) - 8
    for word in range(first, len(mask)):
        bits, row = mask[unsigned(word)], first_row + MASK_ROWS * word
        if bits == 0:
            continue
        place, count = count, count + count_bits(bits)
        if count > room:
            return word, place
        if is_dense:
            for shift in range(0, MASK_ROWS, 8):
                byte = bits >> shift & 0xFF
                simd.store(target, place, set_places(byte) + (row + shift))
                place += count_bits(byte)
            continue
        while bits:
            for step in range(_ROWS_PER_STEP):
                target[unsigned(place + step)] = row + lowest_bit(bits)
                bits &= bits - 1
            place += _ROWS_PER_STEP
    return len(mask), count


@subroutine
def write_where_set(mask: Array, value: int, target: Array) -> None:
    """Write `value` to `target` at a mask's rows.

    `target` must be 0 there, and have room for all rows of the mask's last word.
    """
    for word in range(len(mask)):
        bits = mask[word]
        for shift in range(0, MASK_ROWS, 8):
            place = MASK_ROWS * word + shift
            present = simd.load(target, place)
            simd.store(target, place, add_where_set(present, bits >> shift, value))
