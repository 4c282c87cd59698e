"""Finding a node's best split in its histogram. It is `find_best_split` of `../reference.py`.

The engine scores each column, with `search_column` or a faster equivalent, and keeps the best one
of each tile (a few neighbouring columns). Then `choose_best_split` takes the best of the tiles.
Candidates are compared by their *split keys*, which `split_scoring.py` explains.
"""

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
from graftboost.updaters.hist.grower.missing import NO_ZERO_BIN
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
    """Return the split key of node `index`'s best split on a column, whose bins are all filled."""
    rules, histogram = grower.rules[0], grower.histograms[grower.nodes.records[index].slot]
    reg_lambda, direction = child_lambda(column, rules), grower.directions[column.feature]
    stats = node_stats_of(grower.nodes, index, grower.step_sizes, reg_lambda, direction)
    if column.is_categorical:
        return search_categories(histogram, column, stats, rules, scratch)
    return _search_thresholds(histogram, column, stats, rules, scratch)


@bookkeeping
def best_tile(grower: Grower, batch_index: int) -> int:
    """Return the tile that has the best candidate for a node of the batch."""
    candidates, best = grower.batch.candidates[batch_index], 0
    for tile in range(min(len(candidates), len(grower.tiles))):  # A GPU passes only the best.
        candidate = candidates[tile]
        if beats(candidate.split_key, candidate.column, candidates[best], grower.columns):
            best = tile
    return best


@bookkeeping
def choose_best_split(grower: Grower, batch_index: int, scratch: Scratch) -> None:
    """Choose a node's split: the best candidate of all columns, if it gains enough.

    The split is written to the node's record, whose gain stays 0 if there is none.
    """
    index = grower.batch.searched[batch_index]
    best = grower.batch.candidates[batch_index, best_tile(grower, batch_index)]
    rules, node = grower.rules[0], grower.nodes.records[index]
    split_key, column, gain = best.split_key, grower.columns[best.column], gain_of(best.split_key)
    if gain <= max(rules.least_gain, ROUNDING_NOISE * abs(node.score)) or gain < rules.gamma:
        return

    node.gain, node.column, node.child_lambda = gain, best.column, child_lambda(column, rules)
    # If this node has missing values, they keep the side that the search found. Otherwise they may
    # follow zero's bin; see missing.py.
    histogram, zero_bin = grower.histograms[node.slot], grower.zero_bins[column.feature]
    for channel in range(len(histogram)):
        missing = histogram[channel, column.offset + MISSING_BIN]
        zero_bin = NO_ZERO_BIN if missing.gradient | missing.hessian else zero_bin
    if column.is_categorical:
        _record_categories(grower, index, split_key, zero_bin, scratch)
    else:
        _record_threshold(grower, index, split_key, zero_bin, scratch)


@inlined
def _record_threshold(
    grower: Grower, index: int, split_key: int, zero_bin: int, scratch: Scratch
) -> None:
    """Decode a numeric split's key into the node's threshold, default direction and left sums."""
    node, left_sums = grower.nodes.records[index], grower.nodes.left_sums[index]
    histogram, column = grower.histograms[node.slot], grower.columns[node.column]
    if split_key & TAG_MASK == UNPLACED:  # The engine found the gain, but not its threshold.
        split_key = search_column(grower, index, column, scratch)
    node.default_left = split_key & FIRST_SCAN == 0  # The second scan has missing values left.
    node.last_left_bin = (split_key if node.default_left else ~split_key) & PLACE_MASK
    for channel in range(len(histogram)):
        bins, gradient, hessian = histogram[channel, column.offset :], 0, 0
        for bin_index in range(1 - node.default_left, node.last_left_bin + 1):
            gradient += bins[unsigned(bin_index)].gradient
            hessian += bins[unsigned(bin_index)].hessian
        left_sums[channel, GRADIENT], left_sums[channel, HESSIAN] = gradient, hessian
    if zero_bin != NO_ZERO_BIN:
        node.default_left = zero_bin <= node.last_left_bin


@inlined
def _record_categories(
    grower: Grower, index: int, split_key: int, zero_bin: int, scratch: Scratch
) -> None:
    """Decode a categorical split's key into the node's sides, default direction and left sums."""
    rules, nodes, is_seen = grower.rules[0], grower.nodes, grower.is_seen
    goes_right, left_sums = nodes.goes_right[index], nodes.left_sums[index]
    node = nodes.records[index]
    histogram, column = grower.histograms[node.slot], grower.columns[node.column]
    stats = node_stats_of(nodes, index, grower.step_sizes, node.child_lambda, 0)
    mark_right_side(
        histogram, column, stats, rules, scratch, split_key, is_seen, goes_right, left_sums
    )
    node.default_left = split_key & FIRST_SCAN != 0  # Here the first scan has missing values left.
    if zero_bin != NO_ZERO_BIN and has_bit(goes_right, zero_bin) == node.default_left:
        # Zero is on the other side. Move the missing bin there, and the unseen categories with it.
        node.default_left = 1 - node.default_left
        for bin_index in range(column.size):
            if not is_seen[column.offset + bin_index]:
                change_side(histogram, column, bin_index, goes_right, left_sums)


@inlined
def beats(split_key: int, column: int, best: Any, columns: Array) -> bool:
    """Whether a column's split is better than the CANDIDATE `best`.

    Among equal gains the lowest feature wins, wherever the layout has put its column.
    """
    lead = (split_key & ~TAG_MASK) - (best.split_key & ~TAG_MASK)
    return bool(lead > 0 or (lead == 0 and columns[column].feature < columns[best.column].feature))


@inlined
def subtract_bin(sums: Any, others: Any) -> None:
    sums.gradient -= others.gradient
    sums.hessian -= others.hessian


@inlined
def recover_default_bin(histogram: Array, column: Any, sums: Array) -> None:
    """Fill in a default bin that is not stored: the node's (channels, 2) sums less the others'."""
    for channel in range(len(histogram)):
        bins = histogram[channel, column.offset :]
        gradient, hessian = sums[channel, GRADIENT], sums[channel, HESSIAN]
        for bin_index in range(column.size):
            gradient -= bins[bin_index].gradient
            hessian -= bins[bin_index].hessian
        bins[column.default_bin].gradient += gradient
        bins[column.default_bin].hessian += hessian


@inlined
def child_lambda(column: Any, rules: Any) -> float:
    """Return the L2 penalty for a split on a column, with `cat_l2` if it is a partition."""
    return float(rules.reg_lambda + rules.cat_l2 * is_partitioned(column, rules))


@inlined
def node_stats_of(
    nodes: Nodes, index: int, step_sizes: Array, reg_lambda: float, direction: int
) -> NodeStats:
    return NodeStats(
        index,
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
    histogram: Array, column: Any, stats: NodeStats, rules: Any, scratch: Scratch
) -> int:
    """Return the split key of a numeric column's best threshold.

    Candidate `i` has the bins 1 to `i` on its left. The first scan tries each with missing values
    on the right. If the node has any, a second scan tries each with them on the left.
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
    set_extra(scratch, histogram, column, False, bias)  # Missing values go right.
    split_key = best_split_key(stats, column, rules, scratch, count, FIRST_SCAN | PLACE_MASK)
    if set_extra(scratch, histogram, column, True, bias):  # There are some, and they go left.
        split_key = max(split_key, best_split_key(stats, column, rules, scratch, count - 1, 0))
    return split_key


@inlined
def _running_sums(bins: Array, gradients: Array, hessians: Array, is_biased: bool) -> None:
    """Write the bins' cumulative sums as float64.

    Converting an int64 is slow. An integer below 2**51 that is added to the bits of ROUNDER gives
    the float ROUNDER + that integer at no cost. `is_biased` does so, and the caller subtracts
    ROUNDER.
    """
    gradient = hessian = bits_of_float64(ROUNDER) if is_biased else 0
    for place in range(len(bins)):
        gradient += bins[place].gradient
        hessian += bins[place].hessian
        gradients[place] = float64_of_bits(gradient) if is_biased else gradient
        hessians[place] = float64_of_bits(hessian) if is_biased else hessian
