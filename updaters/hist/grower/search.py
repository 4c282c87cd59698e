"""Finding a node's best split in its histogram."""

from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.bins.mappers import MISSING_BIN
from graftboost.core.compute.exponential import ROUNDER
from graftboost.core.compute.intrinsics import bits_of_float64, float64_of_bits
from graftboost.core.compute.jit import bookkeeping, inlined, signed, subroutine, unsigned
from graftboost.updaters.hist.grower.categories import (
    change_side,
    has_bit,
    mark_right_side,
    search_categories,
)
from graftboost.updaters.hist.grower.category_order import is_partitioned
from graftboost.updaters.hist.grower.missing import NO_FALLBACK
from graftboost.updaters.hist.grower.split_scoring import (
    FIRST_SCAN,
    PLACE_MASK,
    TAG_MASK,
    UNPLACED,
    NodeStats,
    Scratch,
    best_split_key,
    gain_of,
    set_extra,
)
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN, Grower, Nodes
from graftboost.updaters.scoring import ROUNDING_NOISE


@bookkeeping
def search_column(grower: Grower, index: int, column: Any, scratch: Scratch) -> int:
    """Return the rank of a node's best split on a column, whose bins are all filled in."""
    rules, histogram = grower.rules[0], grower.histograms[grower.nodes.records[index].slot]
    reg_lambda, direction = _child_lambda(column, rules), grower.directions[column.feature]
    node_stats = node_stats_of(grower.nodes, index, grower.step_sizes, reg_lambda, direction)
    if column.is_categorical:
        return search_categories(histogram, column, node_stats, rules, scratch)
    return _search_thresholds(histogram, column, node_stats, rules, scratch)


@bookkeeping
def best_tile(grower: Grower, batch_index: int) -> int:
    """Return the tile that has a seated node's best candidate."""
    candidates, best = grower.batch.candidates[batch_index], 0
    for tile in range(min(len(candidates), len(grower.tiles))):  # A GPU passes only the best.
        if beats(
            candidates[tile].split_key, candidates[tile].column, candidates[best], grower.columns
        ):
            best = tile
    return best


@bookkeeping
def choose_best_split(grower: Grower, batch_index: int, scratch: Scratch) -> None:
    """Record the best of a seated node's columns as its split, if it gains enough."""
    index, best = (
        grower.batch.searched[batch_index],
        grower.batch.candidates[batch_index, best_tile(grower, batch_index)],
    )
    rules, node = grower.rules[0], grower.nodes.records[index]
    split_key, column, gain = best.split_key, grower.columns[best.column], gain_of(best.split_key)
    if gain <= max(rules.least_gain, ROUNDING_NOISE * abs(node.score)) or gain < rules.gamma:
        return

    histogram, goes_right = grower.histograms[node.slot], grower.nodes.goes_right[index]
    node_stats = node_stats_of(
        grower.nodes, index, grower.step_sizes, _child_lambda(column, rules), 0
    )
    node.gain, node.column, node.child_lambda = gain, best.column, node_stats.reg_lambda
    left_sums, fallback_bin = grower.nodes.left_sums[index], grower.fallback_bins[column.feature]
    for channel in range(len(histogram)):
        missing = histogram[channel, column.offset + MISSING_BIN]
        fallback_bin = NO_FALLBACK if missing.gradient | missing.hessian else fallback_bin
    if column.is_categorical:
        mark_right_side(
            histogram,
            column,
            node_stats,
            rules,
            scratch,
            split_key,
            grower.is_seen,
            goes_right,
            left_sums,
        )
        node.default_left = split_key & FIRST_SCAN != 0
        if fallback_bin != NO_FALLBACK and has_bit(goes_right, fallback_bin) == node.default_left:
            node.default_left = 1 - node.default_left
            for bin_index in range(
                column.size
            ):  # The missing code, and levels with no training rows
                if not grower.is_seen[column.offset + bin_index]:
                    change_side(histogram, column, bin_index, goes_right, left_sums)
        return
    if split_key & TAG_MASK == UNPLACED:
        split_key = search_column(grower, index, column, scratch)
    node.default_left = split_key & FIRST_SCAN == 0
    node.last_left_bin = (split_key if node.default_left else ~split_key) & PLACE_MASK
    for channel in range(len(histogram)):
        bins, gradient, hessian = histogram[channel, column.offset :], 0, 0
        for bin_index in range(1 - node.default_left, node.last_left_bin + 1):
            gradient += bins[unsigned(bin_index)].gradient
            hessian += bins[unsigned(bin_index)].hessian
        left_sums[channel, GRADIENT], left_sums[channel, HESSIAN] = gradient, hessian
    if fallback_bin != NO_FALLBACK:
        node.default_left = fallback_bin <= node.last_left_bin


@inlined
def beats(split_key: int, column: int, best: Any, columns: Array) -> bool:
    """Among equal gains the lowest feature wins, wherever the layout has put it."""
    lead = (split_key & ~TAG_MASK) - (best.split_key & ~TAG_MASK)
    return bool(lead > 0 or (lead == 0 and columns[column].feature < columns[best.column].feature))


@inlined
def subtract_bin(sums: Any, others: Any) -> None:
    sums.gradient -= others.gradient
    sums.hessian -= others.hessian


@inlined
def recover_default_bin(histogram: Array, column: Any, sums: Array) -> None:
    """Make a column's bins add up to the node's (channels, 2) sums."""
    for channel in range(len(histogram)):
        bins = histogram[channel, column.offset :]
        gradient, hessian = sums[channel, GRADIENT], sums[channel, HESSIAN]
        for bin_index in range(column.size):
            gradient -= bins[bin_index].gradient
            hessian -= bins[bin_index].hessian
        bins[column.default_bin].gradient += gradient
        bins[column.default_bin].hessian += hessian


@inlined
def _child_lambda(column: Any, rules: Any) -> float:
    return float(rules.reg_lambda + rules.cat_l2 * is_partitioned(column, rules))


@inlined
def node_stats_of(
    nodes: Nodes, index: int, step_sizes: Array, reg_lambda: float, direction: int
) -> NodeStats:
    return NodeStats(
        nodes.sums[index],
        nodes.weights[index],
        nodes.bounds[index],
        step_sizes,
        nodes.records[index].score,
        reg_lambda,
        direction,
    )


@subroutine
def _search_thresholds(
    histogram: Array, column: Any, node_stats: NodeStats, rules: Any, scratch: Scratch
) -> int:
    """Try each threshold with missing values on the right and, if there are any, on the left.

    Candidate `bin_index` has the values up to that code on its left.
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
    split_key = best_split_key(node_stats, rules, scratch, count, FIRST_SCAN | PLACE_MASK)
    if set_extra(scratch, histogram, column, True, bias):
        split_key = max(split_key, best_split_key(node_stats, rules, scratch, count - 1, 0))
    return split_key


@inlined
def _running_sums(bins: Array, gradients: Array, hessians: Array, is_biased: bool) -> None:
    """Converting to floats is slow. Small sums added to ROUNDER's bits are floats already."""
    gradient = hessian = bits_of_float64(ROUNDER) if is_biased else 0
    for place in range(len(bins)):
        gradient += bins[place].gradient
        hessian += bins[place].hessian
        gradients[place] = float64_of_bits(gradient) if is_biased else gradient
        hessians[place] = float64_of_bits(hessian) if is_biased else hessian
