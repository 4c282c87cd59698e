"""Keeping each shard's rows in order of their nodes."""

from typing import Any

from graftboost.core.arrays import Array
from graftboost.core.bins.layout import NO_LANE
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
        if column.has_entries or column.lane == NO_LANE:
            kept = _divide_by_lookup(rows, order, node, column, goes_right, spill)
        else:
            lane = rows.lanes[column.lane]
            base = column.offset - lane.offset
            if column.lane < len(rows.by_lane):
                cells, where = rows.by_lane[column.lane], (1, 0, 0, 0xFF, base)
                kept = _divide(order, ahead, cells, where, node, column, goes_right, spill)
            else:
                panel = rows.words[lane.panel]
                where = (panel.shape[1], lane.word, lane.shift, lane.mask, base)
                kept = _divide(order, ahead, panel, where, node, column, goes_right, spill)
        copy_rows(spill, order[kept:])
        runs[node.left, kind, BEGIN], runs[node.left, kind, END] = begin, begin + kept
        runs[node.left + 1, kind, BEGIN], runs[node.left + 1, kind, END] = begin + kept, end


@inlined
def _divide(
    order: Array,
    ahead: Array,
    cells: Array,
    where: tuple[int, int, int, int, int],
    node: Any,
    column: Any,
    goes_right: Array,
    spill: Array,
) -> int:
    """Move the rows that go left to the front of `order`, and the others to `spill`.

    `where` finds a row's code in the flattened `cells`: stride, offset, shift, mask, and the
    column's first code in its lane.
    """
    test, size, usual_code, kept = split_test(node, column), column.size, column.usual_code, 0
    usual_goes_left = usual_code >= 0 and _goes_left(usual_code, test, goes_right)
    # Each kind of column gets a loop of its own, free of tests.
    if column.is_categorical:
        for place in range(len(order)):
            code = _lane_code(order, ahead, cells, where, place)
            code = code if unsigned(code) < unsigned(size) else usual_code
            kept = _deal(order, spill, place, kept, has_bit(goes_right, code) == 0)
    elif usual_goes_left:
        for place in range(len(order)):
            code = _lane_code(order, ahead, cells, where, place)
            goes_left = _is_in_range(code, test) | (unsigned(code) >= unsigned(size))
            kept = _deal(order, spill, place, kept, goes_left)
    else:
        for place in range(len(order)):
            code = _lane_code(order, ahead, cells, where, place)
            kept = _deal(order, spill, place, kept, _is_in_range(code, test))
    return kept


@inlined
def _lane_code(
    order: Array, ahead: Array, cells: Array, where: tuple[int, int, int, int, int], place: int
) -> int:
    """Return a row's code, which is outside the column's range if it is a bundled other's."""
    stride, offset, shift, mask, base = where
    prefetch(cells, ahead[place] * stride + offset)
    return int(signed(cells.flat[unsigned(order[place] * stride + offset)]) >> shift & mask) - base


@subroutine
def _divide_by_lookup(
    rows: Rows, order: Array, node: Any, column: Any, goes_right: Array, spill: Array
) -> int:
    """As `_divide`, for a column whose codes may be among a row's entries."""
    test, kept = split_test(node, column), 0
    for place in range(len(order)):
        goes_left = row_goes_left(rows, order[place], column, test, goes_right)
        kept = _deal(order, spill, place, kept, goes_left)
    return kept


@inlined
def row_goes_left(
    rows: Any, row: int, column: Any, test: tuple[int, int, int], goes_right: Array
) -> bool:
    """Find a row's code wherever it is kept, and test it. `rows` has words, lanes and entries."""
    found = -1
    if column.has_entries:
        entries = rows.entries[rows.entry_starts[row] : rows.entry_starts[row + 1]]
        at = first_at_least(entries, column.offset)
        found = entries[at] - column.offset if at < len(entries) else -1
    if column.lane != NO_LANE and not 0 <= found < column.size:
        lane = rows.lanes[column.lane]
        found = signed(rows.words[lane.panel, row, lane.word]) >> lane.shift & lane.mask
        found -= column.offset - lane.offset
    return _goes_left(found if 0 <= found < column.size else column.usual_code, test, goes_right)


@inlined
def split_test(node: Any, column: Any) -> tuple[int, int, int]:
    # The missing code is 0, so what a threshold sends left is one range of codes either way.
    return 1 - node.default_left, node.last_left_code, column.is_categorical


@inlined
def _is_in_range(code: int, test: tuple[int, int, int]) -> bool:
    return bool(unsigned(code - test[0]) < unsigned(test[1] - test[0] + 1))


@inlined
def _goes_left(code: int, test: tuple[int, int, int], goes_right: Array) -> bool:
    return has_bit(goes_right, code) == 0 if test[2] else _is_in_range(code, test)


@inlined
def _deal(order: Array, spill: Array, place: int, kept: int, goes_left: bool) -> int:
    """Write a row to both sides, so that there is no branch to mispredict; count it on one."""
    order[unsigned(kept)] = spill[unsigned(place - kept)] = order[place]
    return kept + goes_left


@inlined
def first_at_least(entries: Array, bin_index: int) -> int:
    """Bisect a row's entries, without branches."""
    place, span = 0, len(entries) + 1
    while span > 1:
        half = span // 2
        place += half * (entries[unsigned(place + half - 1)] < bin_index)
        span -= half
    return place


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
