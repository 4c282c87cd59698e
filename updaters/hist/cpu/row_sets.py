"""Row sets: putting a row block's rows in the root, and reading back which rows a node has."""

from graftboost.core.base.arrays import Array
from graftboost.core.compute.bits import count_bits
from graftboost.core.compute.intrinsics import bits_of_float32, clear
from graftboost.core.compute.jit import bookkeeping, signed, subroutine, unsigned
from graftboost.updaters.hist.cpu.masks import (
    fill_row_set,
    list_mask,
    mask_span,
    mask_words,
    write_where_set,
)
from graftboost.updaters.hist.cpu.state import (
    BEGIN,
    END,
    IS_MASK,
    MASK_ROWS,
    SAMPLED,
    UNSAMPLED,
    Buffers,
    Rows,
)
from graftboost.updaters.hist.grower.state import NONE


@subroutine
def fill_root(rows: Rows, block: int, buffers: Buffers) -> None:
    """Put all of a row block's rows in the root, the sampled ones apart from the others."""
    start, stop, kept = rows.block_starts[block], rows.block_starts[block + 1], 0
    for word in range(mask_words(rows, block)):
        first = start + MASK_ROWS * word
        count = min(MASK_ROWS, stop - first)
        present = sampled = (2 << count - 1) - 1
        for place in range(count if len(rows.sampled) else 0):
            sampled ^= signed(not rows.sampled[unsigned(first + place)]) << place
        buffers.masks[SAMPLED, word], buffers.masks[UNSAMPLED, word] = sampled, present ^ sampled
        kept += count_bits(sampled)
    row_sets = rows.row_sets[block, 0]
    fill_row_set(rows, block, row_sets[SAMPLED], start, start + kept, buffers.masks[SAMPLED])
    fill_row_set(rows, block, row_sets[UNSAMPLED], start + kept, stop, buffers.masks[UNSAMPLED])


@bookkeeping
def count_rows(row_sets: Array, index: int) -> int:
    """Return the number of a node's sampled rows."""
    count = 0
    for block in range(len(row_sets)):
        count += signed(
            row_sets[block, index, SAMPLED, END] - row_sets[block, index, SAMPLED, BEGIN]
        )
    return count


@bookkeeping
def list_rows(rows: Rows, block: int, index: int, skipped: int, chunk: Array) -> None:
    """Fill `chunk` with a node's sampled rows from `block` on, leaving out the first `skipped`."""
    while len(chunk):
        row_set = rows.row_sets[block, index, SAMPLED]
        beyond = signed(row_set[END] - row_set[BEGIN]) - skipped
        if beyond > 0:
            list_row_set(rows, block, row_set, skipped, chunk[:beyond])
            chunk = chunk[beyond:]
        block, skipped = block + 1, max(0, -beyond)


@bookkeeping
def list_row_set(rows: Rows, block: int, row_set: Array, skipped: int, target: Array) -> None:
    """Fill `target` with a row set's rows, leaving out the first `skipped`."""
    total, start = signed(row_set[END] - row_set[BEGIN]), rows.block_starts[block]
    if total == rows.block_starts[block + 1] - start:
        _count_from(start + skipped, target)
    elif row_set[IS_MASK]:
        list_mask(rows.masks[mask_span(rows, block, row_set)], total, start, skipped, target)
    else:
        copy_rows(rows.order[signed(row_set[BEGIN]) + skipped :], target)


@subroutine
def _count_from(first: int, target: Array) -> None:
    for place in range(len(target)):
        target[place] = first + place


@subroutine
def assign_leaves(rows: Rows, block: int, records: Array, buffers: Buffers) -> None:
    """Overwrite a row block's part of `order` with the number of each row's leaf."""
    spread_over_rows(rows, block, records, None, buffers.spill)
    copy_rows(buffers.spill, rows.order[rows.block_starts[block] : rows.block_starts[block + 1]])


@subroutine
def spread_over_rows(
    rows: Rows, block: int, records: Array, values: Array | None, target: Array
) -> None:
    """Give each of a block's rows its leaf's number, or the float32 bits of that leaf's value."""
    start = unsigned(rows.block_starts[block])
    clear(target)
    for index in range(len(records)):
        leaf = records[index]
        if leaf.left != NONE:
            continue
        while leaf.number == NONE:  # Its split was dropped; see grower/numbering.py.
            leaf = records[leaf.parent]
        item = leaf.number if values is None else signed(bits_of_float32(values[leaf.number, 0]))
        for kind in range(2):
            row_set = rows.row_sets[block, index, kind]
            if row_set[IS_MASK]:
                write_where_set(rows.masks[mask_span(rows, block, row_set)], item, target)
                continue
            order = rows.order[row_set[BEGIN] : row_set[END]]
            for place in range(len(order)):
                target[order[place] - start] = item


@subroutine
def copy_rows(source: Array, target: Array) -> None:
    """Fill `target` from the start of `source`."""
    for place in range(len(target)):
        target[place] = source[place]
