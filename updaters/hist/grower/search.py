"""Finding a node's best split in its histogram."""

from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.bins.mappers import MISSING_CODE
from graftboost.core.compute.exponential import ROUNDER
from graftboost.core.compute.intrinsics import bits_of_float64, float64_of_bits
from graftboost.core.compute.jit import bookkeeping, inlined, signed, subroutine, unsigned
from graftboost.updaters.hist.grower.categories import (
    change_side,
    has_bit,
    mark_right_side,
    rank_categories,
)
from graftboost.updaters.hist.grower.category_order import is_partitioned
from graftboost.updaters.hist.grower.missing import NO_STAND_IN
from graftboost.updaters.hist.grower.split_scoring import (
    FIRST_SCAN,
    PLACE_MASK,
    TAG_MASK,
    UNPLACED,
    Scratch,
    Subject,
    best_rank,
    gain_of,
    set_extra,
)
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN, Grower, Nodes
from graftboost.updaters.scoring import ROUNDING_NOISE


@bookkeeping
def rank_column(grower: Grower, index: int, column: Any, scratch: Scratch) -> int:
    """Return the rank of a node's best split on a column, whose bins are all filled in."""
    rules, histogram = grower.rules[0], grower.histograms[grower.nodes.records[index].slot]
    reg_lambda, direction = _child_lambda(column, rules), grower.directions[column.feature]
    subject = subject_of(grower.nodes, index, grower.units, reg_lambda, direction)
    if column.is_categorical:
        return rank_categories(histogram, column, subject, rules, scratch)
    return _rank_thresholds(histogram, column, subject, rules, scratch)


@bookkeeping
def best_tile(grower: Grower, seat: int) -> int:
    """Return the tile that has a seated node's best candidate."""
    candidates, best = grower.batch.candidates[seat], 0
    for tile in range(min(len(candidates), len(grower.tiles))):  # A GPU passes only the best.
        if beats(candidates[tile].rank, candidates[tile].column, candidates[best], grower.columns):
            best = tile
    return best


@bookkeeping
def settle_split(grower: Grower, seat: int, scratch: Scratch) -> None:
    """Record the best of a seated node's columns as its split, if it gains enough."""
    index, best = grower.batch.seated[seat], grower.batch.candidates[seat, best_tile(grower, seat)]
    rules, node = grower.rules[0], grower.nodes.records[index]
    rank, column, gain = best.rank, grower.columns[best.column], gain_of(best.rank)
    if gain <= max(rules.least_gain, ROUNDING_NOISE * abs(node.score)) or gain < rules.gamma:
        return

    histogram, goes_right = grower.histograms[node.slot], grower.nodes.goes_right[index]
    subject = subject_of(grower.nodes, index, grower.units, _child_lambda(column, rules), 0)
    node.gain, node.column, node.child_lambda = gain, best.column, subject.reg_lambda
    left_sums, stand_in = grower.nodes.left_sums[index], grower.stand_in_codes[column.feature]
    for channel in range(len(histogram)):
        missing = histogram[channel, column.offset + MISSING_CODE]
        stand_in = NO_STAND_IN if missing.gradient | missing.hessian else stand_in
    if column.is_categorical:
        mark_right_side(
            histogram, column, subject, rules, scratch, rank, grower.is_seen, goes_right, left_sums
        )
        node.default_left = rank & FIRST_SCAN != 0
        if stand_in != NO_STAND_IN and has_bit(goes_right, stand_in) == node.default_left:
            node.default_left = 1 - node.default_left
            for code in range(column.size):  # The missing code, and levels with no training rows
                if not grower.is_seen[column.offset + code]:
                    change_side(histogram, column, code, goes_right, left_sums)
        return
    if rank & TAG_MASK == UNPLACED:
        rank = rank_column(grower, index, column, scratch)
    node.default_left = rank & FIRST_SCAN == 0
    node.last_left_code = (rank if node.default_left else ~rank) & PLACE_MASK
    for channel in range(len(histogram)):
        bins, gradient, hessian = histogram[channel, column.offset :], 0, 0
        for code in range(1 - node.default_left, node.last_left_code + 1):
            gradient += bins[unsigned(code)].gradient
            hessian += bins[unsigned(code)].hessian
        left_sums[channel, GRADIENT], left_sums[channel, HESSIAN] = gradient, hessian
    if stand_in != NO_STAND_IN:
        node.default_left = stand_in <= node.last_left_code


@inlined
def beats(rank: int, column: int, best: Any, columns: Array) -> bool:
    """Among equal gains the lowest feature wins, wherever the layout has put it."""
    lead = (rank & ~TAG_MASK) - (best.rank & ~TAG_MASK)
    return bool(lead > 0 or (lead == 0 and columns[column].feature < columns[best.column].feature))


@inlined
def subtract_bin(sums: Any, others: Any) -> None:
    sums.gradient -= others.gradient
    sums.hessian -= others.hessian


@inlined
def recover_usual_bin(histogram: Array, column: Any, sums: Array) -> None:
    """Make a column's bins add up to the node's (channels, 2) sums."""
    for channel in range(len(histogram)):
        bins = histogram[channel, column.offset :]
        gradient, hessian = sums[channel, GRADIENT], sums[channel, HESSIAN]
        for code in range(column.size):
            gradient -= bins[code].gradient
            hessian -= bins[code].hessian
        bins[column.usual_code].gradient += gradient
        bins[column.usual_code].hessian += hessian


@inlined
def _child_lambda(column: Any, rules: Any) -> float:
    return float(rules.reg_lambda + rules.cat_l2 * is_partitioned(column, rules))


@inlined
def subject_of(
    nodes: Nodes, index: int, units: Array, reg_lambda: float, direction: int
) -> Subject:
    return Subject(
        nodes.sums[index],
        nodes.weights[index],
        nodes.bounds[index],
        units,
        nodes.records[index].score,
        reg_lambda,
        direction,
    )


@subroutine
def _rank_thresholds(
    histogram: Array, column: Any, subject: Subject, rules: Any, scratch: Scratch
) -> int:
    """Try each threshold with missing values on the right and, if there are any, on the left.

    Candidate `code` has the values up to that code on its left.
    """
    count, bias = signed(column.size), ROUNDER * rules.has_small_sums
    for channel in range(len(histogram)):
        bins = histogram[channel, column.offset + 1 : column.offset + count]
        gradients, hessians = scratch.sides[channel, GRADIENT], scratch.sides[channel, HESSIAN]
        gradients[0] = hessians[0] = bias
        if rules.has_small_sums:
            _running_sums(bins, gradients[1:], hessians[1:], True)
        else:
            _running_sums(bins, gradients[1:], hessians[1:], False)
    set_extra(scratch, histogram, column, False, bias)
    rank = best_rank(subject, rules, scratch, count, FIRST_SCAN | PLACE_MASK)
    if set_extra(scratch, histogram, column, True, bias):
        rank = max(rank, best_rank(subject, rules, scratch, count - 1, 0))
    return rank


@inlined
def _running_sums(bins: Array, gradients: Array, hessians: Array, is_biased: bool) -> None:
    """Converting to floats is slow. Small sums added to ROUNDER's bits are floats already."""
    gradient = hessian = bits_of_float64(ROUNDER) if is_biased else 0
    for place in range(len(bins)):
        gradient += bins[place].gradient
        hessian += bins[place].hessian
        gradients[place] = float64_of_bits(gradient) if is_biased else gradient
        hessians[place] = float64_of_bits(hessian) if is_biased else hessian
