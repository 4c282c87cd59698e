"""Dividing the rows of the nodes being split between their children."""

from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.compute import simd
from graftboost.core.compute.bits import count_bits, nonzero_bits
from graftboost.core.compute.intrinsics import prefetch
from graftboost.core.compute.jit import bookkeeping, inlined, signed, subroutine, unsigned
from graftboost.core.matrix.layout import NO_LANE
from graftboost.updaters.hist.cpu.lane_copies import NOT_COPIED
from graftboost.updaters.hist.cpu.masks import fill_run, mask_span, set_places, split_mask
from graftboost.updaters.hist.cpu.runs import copy_rows, list_run
from graftboost.updaters.hist.cpu.sides import code_goes_left, row_goes_left, split_test
from graftboost.updaters.hist.cpu.spreading import spread_column
from graftboost.updaters.hist.cpu.state import BEGIN, END, IS_MASK, PREFETCH_DISTANCE, Buffers, Rows
from graftboost.updaters.hist.grower.state import Grower

_GROUP = 8
# Values are fetched ahead unless they are few enough to stay cached, or lie near one another.
_CACHED_BYTES, _NEAR_BYTES = 1 << 17, 4


@subroutine
def tabulate_sides(grower: Grower, rows: Rows) -> None:
    """For each node being split, write which values of its column's lane go left.

    A column without a lane is given one in which 0 is its usual code's side, and 1 the other.
    """
    for place in range(grower.counts[0].splitting):
        index = grower.batch.splitting[place]
        node, goes_right = grower.nodes.records[index], grower.nodes.goes_right[index]
        column, sides = grower.columns[node.column], rows.sides[place]
        test = split_test(node, column)
        usual_goes_left = code_goes_left(max(0, column.usual_code), test, goes_right)
        sides[0], sides[1] = usual_goes_left, not usual_goes_left
        if column.lane != NO_LANE:
            rows.lane_uses[column.lane] += node.rows
            lane = rows.lanes[column.lane]
            for value in range(lane.size):  # A bundle's other columns have values too.
                sides[value] = usual_goes_left
            sides = sides[column.offset - lane.offset :]
            for code in range(column.size):
                sides[code] = code_goes_left(signed(code), test, goes_right)
        for word in range(rows.side_bits.shape[1]):
            rows.side_bits[place, word] = nonzero_bits(simd.load(rows.sides[place], 32 * word))


@inlined
def _is_in_a_lane(column: Any) -> bool:
    return bool(column.lane != NO_LANE and not column.has_entries)


@bookkeeping
def split_shard(grower: Grower, rows: Rows, shard: int, buffers: Buffers) -> None:
    """Pass a shard's rows of the nodes being split on to their children, keeping the order."""
    runs, spill, start = rows.runs[shard], buffers.spill, rows.shard_starts[shard]
    lefts, rights = buffers.masks[0], buffers.masks[1]
    for place in range(grower.counts[0].splitting):
        index = grower.batch.splitting[place]
        node = grower.nodes.records[index]
        column = grower.columns[node.column]
        # A byte for each row from `first_row` on, if there is such a lane.
        cells, first_row = buffers.lane[:0], 0
        if column.lane != NO_LANE and rows.lane_places[column.lane] != NOT_COPIED:
            cells = rows.lane_cells[rows.lane_places[column.lane]]
        if not _is_in_a_lane(column):
            is_spread = spread_column(grower, rows, shard, place, cells, buffers.lane)
            cells, first_row = buffers.lane[: len(buffers.lane) * is_spread], start
        for kind in range(2):
            run, left, right = runs[index, kind], runs[node.left, kind], runs[node.left + 1, kind]
            begin, end = signed(run[BEGIN]), signed(run[END])
            if run[IS_MASK] and len(cells):
                mask, members = rows.masks[mask_span(rows, shard, run)], rows.side_bits[place]
                kept = split_mask(mask, cells[start - first_row :], members, lefts, rights)
                fill_run(rows, shard, left, begin, begin + kept, lefts)
                fill_run(rows, shard, right, begin + kept, end, rights)
            else:
                order, kept = rows.order[begin:end], 0
                if run[IS_MASK]:
                    list_run(rows, shard, run, 0, spill[: end - begin])
                    copy_rows(spill, order)
                if begin < end:
                    kept = _split_list(grower, rows, place, cells, first_row, order, spill)
                    copy_rows(spill, order[kept:])
                left[BEGIN], left[END], left[IS_MASK] = begin, begin + kept, False
                right[BEGIN], right[END], right[IS_MASK] = begin + kept, end, False
            run[END], run[IS_MASK] = begin, False


@subroutine
def _split_list(
    grower: Grower, rows: Rows, place: int, cells: Array, first_row: int, order: Array, spill: Array
) -> int:
    """Move the rows that go left to the front of `order`, and the others to `spill`."""
    index, sides = grower.batch.splitting[place], rows.sides[place]
    node = grower.nodes.records[index]
    column = grower.columns[node.column]
    if len(cells):
        return _divide(order, cells, first_row, 1, False, sides, spill)
    if not _is_in_a_lane(column):
        return _divide_by_lookup(rows, order, node, column, grower.nodes.goes_right[index], spill)
    lane, stride = rows.lanes[column.lane], 8 * rows.words.shape[2]
    cells = rows.flat_bytes[lane.panel, 8 * lane.word + lane.shift // 8 :]
    return _divide(order, cells, 0, stride, lane.mask > 0xFF, sides, spill)


@inlined
def _divide(
    order: Array,
    cells: Array,
    first_row: int,
    stride: int,
    is_wide: bool,
    sides: Array,
    spill: Array,
) -> int:
    """A row's value begins at `cells[(row - first_row) * stride]`; `sides` says if it goes left."""
    kept, grouped = 0, len(order) // _GROUP * _GROUP * simd.permutes_quickly()
    span, first = signed(order[-1] - order[0]) * stride, unsigned(first_row)
    is_scattered = len(cells) > _CACHED_BYTES and span > _NEAR_BYTES * len(order)
    fetched = grouped if is_scattered else 0
    for place in range(min(PREFETCH_DISTANCE, fetched)):
        prefetch(cells, (order[unsigned(place)] - first) * unsigned(stride))
    for start in range(0, grouped, _GROUP):
        lefts, ahead = 0, start + PREFETCH_DISTANCE
        if ahead < fetched:
            for place in range(_GROUP):
                prefetch(cells, (order[unsigned(ahead + place)] - first) * unsigned(stride))
        for place in range(_GROUP):
            row = order[unsigned(start + _GROUP - 1 - place)] - first
            lefts = 2 * lefts + sides[_value_at(cells, row * unsigned(stride), is_wide)]
        group = simd.load(order, start)
        simd.store(order, kept, simd.permute(group, set_places(lefts)))
        simd.store(spill, start - kept, simd.permute(group, set_places(lefts ^ 0xFF)))
        kept += count_bits(lefts)
    for place in range(grouped, len(order)):
        value = _value_at(cells, (order[unsigned(place)] - first) * unsigned(stride), is_wide)
        kept = _deal(order, spill, place, kept, sides[value])
    return kept


@inlined
def _value_at(cells: Array, place: int, is_wide: bool) -> Any:
    high_byte = cells[place + unsigned(1)] if is_wide else unsigned(0)
    return unsigned(cells[place] | high_byte << unsigned(8))


@subroutine
def _divide_by_lookup(
    rows: Rows, order: Array, node: Any, column: Any, goes_right: Array, spill: Array
) -> int:
    """As `_split_list`, for a column whose codes may be among a row's entries."""
    test, kept = split_test(node, column), 0
    for place in range(len(order)):
        if column.lane != NO_LANE:
            ahead = order[min(place + PREFETCH_DISTANCE // 2, len(order) - 1)]
            prefetch(rows.words[rows.lanes[column.lane].panel], ahead * rows.words.shape[2])
        goes_left = row_goes_left(rows, order[place], column, test, goes_right)
        kept = _deal(order, spill, place, kept, goes_left)
    return kept


@inlined
def _deal(order: Array, spill: Array, place: int, kept: int, goes_left: bool) -> int:
    """Write a row to both sides, so that there is no branch to mispredict; count it on one."""
    order[unsigned(kept)] = spill[unsigned(place - kept)] = order[unsigned(place)]
    return kept + goes_left
