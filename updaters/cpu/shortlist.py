"""Listing the columns of a tile that may hold a node's best split, which costs less than ranking.

Near a limit a column is listed all the same, so that rounding here never decides a split.
"""

from typing import Any

from graftboost.core.arrays import Array
from graftboost.core.bins.layout import ALL_STORED
from graftboost.core.bins.mappers import MISSING_CODE
from graftboost.core.compute.jit import inlined, signed, subroutine, unsigned
from graftboost.updaters.cpu.state import Buffers
from graftboost.updaters.grower.ranking import PlainTerms, merit_of
from graftboost.updaters.grower.state import HESSIAN, ROUNDING_ALLOWANCE, Grower


@inlined
def has_mostly_indicators(tile: Any) -> bool:
    return bool(tile.indicators >= max(1, tile.column_count - tile.lane_count))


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


@subroutine
def list_indicators(grower: Grower, node: Any, tile: Any, terms: PlainTerms, listed: Array) -> int:
    """As `list_columns`, for a tile of mostly indicators, a plain gain and small sums.

    The unusual bin of an indicator without missing values tells its one merit, so those clearly
    beaten are left out.
    """
    bins, allowed = grower.histograms[node.slot, 0], grower.batch.allowed[node.seat]
    count, least_merit, rules = 0, 0.0, grower.rules[0]
    for place in range(tile.first_column, tile.first_column + tile.column_count):
        column = grower.columns[unsigned(place)]
        feature, usual = unsigned(column.feature), column.usual_code
        missing = bins[unsigned(column.offset + MISSING_CODE)]
        lacks_missing = (usual == MISSING_CODE) | (missing.gradient | missing.hessian == 0)
        if (usual != ALL_STORED) & (column.size == 2 + (usual > 0)) & lacks_missing:
            unusual = bins[unsigned(column.offset + 1 + (usual == 1))]
            lighter = min(unusual.hessian, terms.hessian - unusual.hessian)
            if lighter < ROUNDING_ALLOWANCE * terms.least_hessian:
                continue
            above, below, _ = merit_of(float(unusual.gradient), float(unusual.hessian), terms)
            if above < least_merit * below:
                continue
            is_free = not (
                column.is_categorical or (rules.is_monotone and grower.directions[feature])
            )
            if is_free & allowed[feature] & (ROUNDING_ALLOWANCE * lighter >= terms.least_hessian):
                least_merit = ROUNDING_ALLOWANCE * above / below
        listed[unsigned(count)] = place
        count += allowed[feature]
    return count
