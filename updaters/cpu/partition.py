"""Keeping each shard's rows in order of their nodes."""

from typing import Any

from graftboost.core.arrays import Array
from graftboost.core.compute.intrinsics import prefetch
from graftboost.core.compute.jit import signed, subroutine, unsigned
from graftboost.updaters.cpu.state import BEGIN, END, PREFETCH_DISTANCE, SAMPLED, UNSAMPLED, Rows
from graftboost.updaters.grower.state import NONE


@subroutine
def fill_root(rows: Rows, shard: int, spill: Array) -> None:
    """Put all of a shard's rows in the root, the sampled ones first."""
    start, stop = rows.shard_starts[shard], rows.shard_starts[shard + 1]
    order, sampled = rows.order[start:stop], rows.sampled[start:stop]
    kept = 0
    if len(sampled):
        for place in range(len(order)):
            order[unsigned(kept)] = spill[unsigned(place - kept)] = start + place
            kept += sampled[place]
        copy_rows(spill, order[kept:])
    else:
        kept = len(order)
        for place in range(len(order)):
            order[place] = start + place
    runs = rows.runs[shard, 0]
    runs[SAMPLED, BEGIN], runs[SAMPLED, END] = start, start + kept
    runs[UNSAMPLED, BEGIN], runs[UNSAMPLED, END] = start + kept, stop


@subroutine
def split_runs(rows: Rows, shard: int, index: int, node: Any, column: Any, spill: Array) -> None:
    """Divide a node's rows in one shard between its children, keeping them in order."""
    words, shift, mask = rows.words[column.tile], column.shift, column.mask
    # The missing code is 0, so what goes left is one range of codes either way.
    first_left = unsigned(1 - node.default_left)
    span = unsigned(node.last_left_code) - first_left
    runs = rows.runs[shard]
    for kind in range(2):
        begin, end = runs[index, kind, BEGIN], runs[index, kind, END]
        order, ahead = rows.order[begin:end], rows.order[begin + PREFETCH_DISTANCE :]
        kept = 0
        for place in range(len(order)):
            prefetch(words, ahead[place])
            row = order[place]
            # Written to both sides, so that there is no branch to mispredict.
            order[unsigned(kept)] = spill[unsigned(place - kept)] = row
            kept += ((words[row] >> shift) & mask) - first_left <= span
        copy_rows(spill, order[kept:])
        runs[node.left, kind, BEGIN], runs[node.left, kind, END] = begin, begin + kept
        runs[node.left + 1, kind, BEGIN], runs[node.left + 1, kind, END] = begin + kept, end


@subroutine
def count_rows(runs: Array, index: int) -> int:
    """Return the number of a node's sampled rows."""
    count = 0
    for shard in range(len(runs)):
        count += signed(runs[shard, index, SAMPLED, END] - runs[shard, index, SAMPLED, BEGIN])
    return count


@subroutine
def assign_leaves(rows: Rows, shard: int, records: Array) -> None:
    """Write the number of its leaf for each row of a shard."""
    for index in range(len(records)):
        if records[index].left == NONE:
            number, runs = records[index].number, rows.runs[shard, index]
            for kind in range(2):
                order = rows.order[runs[kind, BEGIN] : runs[kind, END]]
                for place in range(len(order)):
                    rows.leaf_of_row[order[place]] = number


@subroutine
def copy_rows(source: Array, target: Array) -> None:
    """Fill `target` from the start of `source`."""
    for place in range(len(target)):
        target[place] = source[place]
