"""Putting a shard's rows in the root, and reading back which rows a node has."""

from graftboost.core.base.arrays import Array
from graftboost.core.compute.bits import count_bits
from graftboost.core.compute.intrinsics import clear
from graftboost.core.compute.jit import bookkeeping, signed, subroutine, unsigned
from graftboost.updaters.hist.cpu.masks import (
    fill_run,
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
def fill_root(rows: Rows, shard: int, buffers: Buffers) -> None:
    """Put all of a shard's rows in the root."""
    start, stop, kept = rows.shard_starts[shard], rows.shard_starts[shard + 1], 0
    for word in range(mask_words(rows, shard)):
        first = start + MASK_ROWS * word
        count = min(MASK_ROWS, stop - first)
        present = sampled = (2 << count - 1) - 1
        for place in range(count if len(rows.sampled) else 0):
            sampled ^= signed(not rows.sampled[unsigned(first + place)]) << place
        buffers.masks[SAMPLED, word], buffers.masks[UNSAMPLED, word] = sampled, present ^ sampled
        kept += count_bits(sampled)
    runs = rows.runs[shard, 0]
    fill_run(rows, shard, runs[SAMPLED], start, start + kept, buffers.masks[SAMPLED])
    fill_run(rows, shard, runs[UNSAMPLED], start + kept, stop, buffers.masks[UNSAMPLED])


@bookkeeping
def count_rows(runs: Array, index: int) -> int:
    """Return the number of a node's sampled rows."""
    count = 0
    for shard in range(len(runs)):
        count += signed(runs[shard, index, SAMPLED, END] - runs[shard, index, SAMPLED, BEGIN])
    return count


@bookkeeping
def list_rows(rows: Rows, shard: int, index: int, skipped: int, block: Array) -> None:
    """Fill `block` with a node's sampled rows from a shard on, leaving out the first `skipped`."""
    while len(block):
        run = rows.runs[shard, index, SAMPLED]
        beyond = signed(run[END] - run[BEGIN]) - skipped
        if beyond > 0:
            list_run(rows, shard, run, skipped, block[:beyond])
            block = block[beyond:]
        shard, skipped = shard + 1, max(0, -beyond)


@bookkeeping
def list_run(rows: Rows, shard: int, run: Array, skipped: int, target: Array) -> None:
    """Fill `target` with a run's rows, leaving out the first `skipped`."""
    if run[IS_MASK]:
        total = signed(run[END] - run[BEGIN])
        list_mask(
            rows.masks[mask_span(rows, shard, run)],
            total,
            rows.shard_starts[shard],
            skipped,
            target,
        )
    else:
        copy_rows(rows.order[signed(run[BEGIN]) + skipped :], target)


@subroutine
def assign_leaves(rows: Rows, shard: int, records: Array, buffers: Buffers) -> None:
    """Write over a shard's part of `order` with the number of each row's leaf."""
    start, leaves = unsigned(rows.shard_starts[shard]), buffers.spill
    clear(leaves)
    for index in range(len(records)):
        leaf = records[index]
        while leaf.number == NONE:  # It came of a split that was dropped; see numbering.py.
            leaf = records[leaf.parent]
        number = leaf.number
        for kind in range(2):
            run = rows.runs[shard, index, kind]
            if run[IS_MASK]:
                write_where_set(rows.masks[mask_span(rows, shard, run)], number, leaves)
                continue
            order = rows.order[run[BEGIN] : run[END]]
            for place in range(len(order)):
                leaves[order[place] - start] = number
    copy_rows(leaves, rows.order[start : rows.shard_starts[shard + 1]])


@subroutine
def copy_rows(source: Array, target: Array) -> None:
    """Fill `target` from the start of `source`."""
    for place in range(len(target)):
        target[place] = source[place]
