"""Keeping each shard's rows in order of their nodes."""

from typing import Any

from graftboost.core.arrays import Array
from graftboost.core.compute.intrinsics import prefetch
from graftboost.core.compute.jit import inlined, signed, subroutine, unsigned
from graftboost.updaters.cpu.state import BEGIN, END, PREFETCH_DISTANCE, SAMPLED, UNSAMPLED, Rows
from graftboost.updaters.grower.categories import has_bit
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
def split_runs(
    rows: Rows, shard: int, index: int, node: Any, column: Any, goes_right: Array, spill: Array
) -> None:
    """Divide a node's rows in one shard between its children, keeping them in order."""
    runs = rows.runs[shard]
    for kind in range(2):
        begin, end = runs[index, kind, BEGIN], runs[index, kind, END]
        order, ahead = rows.order[begin:end], rows.order[begin + PREFETCH_DISTANCE :]
        if node.column < len(rows.by_column):
            codes = rows.by_column[node.column]
            kept = _divide(order, ahead, codes, (1, 0, 0, 0xFF), node, column, goes_right, spill)
        else:
            panel = rows.words[column.panel]
            layout = (panel.shape[1], column.word, signed(column.shift), signed(column.mask))
            kept = _divide(order, ahead, panel, layout, node, column, goes_right, spill)
        copy_rows(spill, order[kept:])
        runs[node.left, kind, BEGIN], runs[node.left, kind, END] = begin, begin + kept
        runs[node.left + 1, kind, BEGIN], runs[node.left + 1, kind, END] = begin + kept, end


@inlined
def _divide(
    order: Array,
    ahead: Array,
    cells: Array,
    layout: tuple[int, int, int, int],
    node: Any,
    column: Any,
    goes_right: Array,
    spill: Array,
) -> int:
    """Move the rows that go left to the front of `order`, and the others to `spill`.

    `layout` finds a row's code in the flattened `cells`: stride, offset, shift and mask.
    """
    stride, offset, shift, mask = layout
    # The missing code is 0, so what a threshold sends left is one range of codes either way.
    lowest = 1 - node.default_left
    span, is_categorical, kept = unsigned(node.last_left_code - lowest), column.is_categorical, 0
    for place in range(len(order)):
        prefetch(cells, ahead[place] * stride + offset)
        row = order[place]
        code = signed(cells.flat[unsigned(row * stride + offset)]) >> shift & mask
        # Written to both sides, so that there is no branch to mispredict.
        order[unsigned(kept)] = spill[unsigned(place - kept)] = row
        if is_categorical:
            kept += 1 - has_bit(goes_right, code)
        else:
            kept += unsigned(code - lowest) <= span
    return kept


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
