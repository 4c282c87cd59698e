"""Listing the columns of a tile that may hold a node's best split, which costs less than ranking.

Near a limit a column is listed all the same, so that rounding here never decides a split.
"""

from typing import Any

from graftboost.core.compute.jit import signed, subroutine, unsigned
from graftboost.core.matrix.layout import ALL_STORED
from graftboost.updaters.hist.cpu.state import Buffers
from graftboost.updaters.hist.grower.state import HESSIAN, ROUNDING_ALLOWANCE, Grower


@subroutine
def list_columns(grower: Grower, node: Any, tile: Any, buffers: Buffers) -> int:
    """Write the tile's columns that are worth ranking to `buffers.columns`; return how many."""
    columns, listed = grower.columns[tile.first_column :], buffers.columns
    skips_codes, rules = tile.column_count > tile.lane_count, grower.rules[0]
    for place in range(tile.column_count):
        listed[place] = not skips_codes
    for output in range(grower.nodes.weights.shape[1] * skips_codes):
        # One side of any split holds unusual codes alone, and mostly those are too few.
        least = ROUNDING_ALLOWANCE * rules.least_hessian / grower.units[output, HESSIAN]
        least_units, offset = max(1, int(min(least, 2.0**62))), tile.offset
        bins, before = grower.histograms[node.slot, output, offset:], buffers.hessians
        before[0] = total = unsigned(0)  # It may wrap around, which differences do not mind.
        for place in range(tile.size):
            total += unsigned(max(0, bins[place].hessian))
            before[place + 1] = total
        for place in range(tile.column_count):
            column = columns[place]
            first, usual_code = column.offset - offset, column.usual_code
            usual = unsigned(first + max(0, usual_code))
            unusual = before[unsigned(first + column.size)] - before[usual + unsigned(1)]
            unusual += before[usual] - before[unsigned(first)]
            listed[place] |= (signed(unusual) >= least_units) | (usual_code == ALL_STORED)
    count, allowed, first_column = 0, grower.batch.allowed[node.seat], tile.first_column
    for place in range(0 if rules.allows_all else tile.column_count):
        listed[place] &= allowed[unsigned(columns[place].feature)]
    for place in range(tile.column_count):
        is_listed = listed[place]
        listed[unsigned(count)] = first_column + place
        count += is_listed
    return count
