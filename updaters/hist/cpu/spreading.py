"""Giving a column that has entries a byte for each row, so that it is split as any other."""

from graftboost.core.base.arrays import Array
from graftboost.core.compute.intrinsics import clear
from graftboost.core.compute.jit import signed, subroutine, unsigned
from graftboost.core.matrix.layout import NO_LANE
from graftboost.updaters.hist.cpu.lane_copies import copy_lane
from graftboost.updaters.hist.cpu.runs import copy_rows
from graftboost.updaters.hist.cpu.sides import code_goes_left, first_at_least, split_test
from graftboost.updaters.hist.cpu.state import BEGIN, END, Rows
from graftboost.updaters.hist.grower.state import Grower

# Looking a row's code up takes as long as reading so many cells, and that as copying so many rows.
_CELLS_PER_LOOKUP, _COPIED_PER_CELL = 16, 64


@subroutine
def spread_column(
    grower: Grower, rows: Rows, shard: int, place: int, copy: Array, target: Array
) -> bool:
    """Write a shard's part of the lane that a split's column would have without entries.

    `copy` is that of the column's own lane, or empty. Return False, and write nothing, if the node
    has so few rows here that looking each one up is quicker.
    """
    index, entry_index = grower.batch.splitting[place], rows.entry_index
    node, runs = grower.nodes.records[index], rows.runs[shard, index]
    column, start = grower.columns[node.column], rows.shard_starts[shard]
    first = first_at_least(entry_index.first_bins, signed(column.offset) + 1) - 1
    stop = first_at_least(entry_index.first_bins, signed(column.offset + column.size))
    starts, size = entry_index.starts[shard], rows.shard_starts[shard + 1] - start
    present = signed(runs[0, END] - runs[0, BEGIN] + runs[1, END] - runs[1, BEGIN])
    is_gathered = column.lane != NO_LANE and len(copy) == 0
    effort = starts[stop] - starts[first] + (size if is_gathered else size // _COPIED_PER_CELL)
    if present * _CELLS_PER_LOOKUP < effort:
        return False
    if is_gathered:
        copy_lane(rows.words, rows.lanes[column.lane], start, target[:size])
    elif len(copy):
        copy_rows(copy[start:], target[:size])
    else:
        clear(target[:size])
    test, goes_right = split_test(node, column), grower.nodes.goes_right[index]
    row_bits, usual_goes_left = entry_index.row_bits[0], rows.sides[place, 0]
    for bucket in range(first, stop):
        first_code = signed(entry_index.first_bins[bucket]) - column.offset
        for cell in entry_index.cells[starts[bucket] : starts[bucket + 1]]:
            code, row = first_code + (signed(cell) >> row_bits), signed(cell) & (1 << row_bits) - 1
            if not 0 <= code < column.size:
                continue
            if column.lane == NO_LANE:
                target[unsigned(row)] = code_goes_left(code, test, goes_right) ^ usual_goes_left
            else:
                target[unsigned(row)] = column.offset - rows.lanes[column.lane].offset + code
    return True
