"""Sorting a column's categories by their leaf weights, for a split by partition.

A partition takes fewer than `max_cat_threshold` from either end, so only the ends are sorted. In a
small node most categories are empty. Their weight is 0, so they need no computing and no sorting.
"""

from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.compute.intrinsics import bits_of_float64
from graftboost.core.compute.jit import bookkeeping, inlined, signed, subroutine, unsigned
from graftboost.core.compute.selecting import AS_GIVEN, REVERSED, sort_lowest
from graftboost.updaters.hist.grower.rule_calls import call_rule
from graftboost.updaters.hist.grower.split_scoring import PLACE_MASK, NodeStats, Scratch
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN, NONE
from graftboost.updaters.scoring import shrunk_gradient

_BEYOND_SUMS = 3 << 61  # Larger than any quantised sum


@inlined
def is_partitioned(column: Any, rules: Any) -> bool:
    """Whether a column is split into any two sets of categories, and not one-hot."""
    return bool(column.is_categorical and column.size - 1 >= rules.max_cat_to_onehot)


@bookkeeping
def order_categories(
    histogram: Array,
    column: Any,
    stats: NodeStats,
    rules: Any,
    wanted: tuple[int, int],
    scratch: Scratch,
) -> int:
    """List a column's categories in `scratch.bin_indices`, and return how many there are.

    For a partition they are sorted by weight, and then by bin index. Only the `wanted` numbers of
    them at the low and the high end are sure to be written.
    """
    bin_indices, size, most = scratch.bin_indices, signed(column.size) - 1, rules.max_cat_threshold
    if not is_partitioned(column, rules):
        for place in range(size):
            bin_indices[place] = place + 1
        return int(size)
    if scratch.presorted[0] != NONE:
        return int(scratch.presorted[0])

    count, skips_empty = 0, len(histogram) == 1 and size > 2 * most and not rules.rule_order
    if skips_empty:
        count = _list_categories(histogram[0], column, 1, scratch.keys[0])
        skips_empty = size - count >= 2 * most
    if not skips_empty:
        least = least_count(stats, rules)
        count = size = _list_categories(histogram[-1], column, least, scratch.keys[0])
    keys = scratch.keys[0, :count]
    make_keys(histogram, column, stats, rules, keys, scratch)
    if size <= 2 * most:
        _take_end(keys, AS_GIVEN, size, bin_indices[:size], scratch)
        return int(size)

    negative = _negatives_first(keys) if skips_empty else 0
    for end in range(2):
        flip, ends = (REVERSED if end else AS_GIVEN), bin_indices[: 2 * most]
        own = keys[:negative] if skips_empty and flip == AS_GIVEN else keys[negative:]
        taken = _take_end(own, flip, min(wanted[end], len(own)), ends, scratch)
        if skips_empty:
            bins = histogram[0, column.offset : column.offset + column.size]
            _take_weightless(bins, _weight_terms(stats, 0, rules), flip, taken, wanted[end], ends)
    return int(2 * most)


@inlined
def least_count(stats: NodeStats, rules: Any) -> int:
    """Return the least hessian in the last channel, which counts rows, for `cat_smooth`."""
    if rules.cat_smooth == 0:
        return -_BEYOND_SUMS
    exact = min(rules.cat_smooth / stats.step_sizes[-1, HESSIAN], float(_BEYOND_SUMS))
    return int(signed(exact) + (signed(exact) < exact))


@subroutine
def _list_categories(bins: Array, column: Any, least_hessian: int, bin_indices: Array) -> int:
    """List the bins whose quantised hessian reaches `least_hessian`, and return how many."""
    own, count = bins[column.offset :], 0
    for bin_index in range(1, column.size):
        bin_indices[unsigned(count)] = bin_index
        count += own[unsigned(bin_index)].hessian >= least_hessian
    return count


@subroutine
def _negatives_first(keys: Array) -> int:
    """Move the negative keys to the front, and return how many there are."""
    count = 0
    for place in range(len(keys)):
        key = keys[place]
        keys[place], keys[unsigned(count)] = keys[unsigned(count)], key
        count += key < 0
    return count


@subroutine
def _take_end(keys: Array, flip: int, wanted: int, bin_indices: Array, scratch: Scratch) -> int:
    """Sort the `wanted` categories of one end into that end of `bin_indices`.

    Return how many of them have a nonzero weight. `flip` is AS_GIVEN (0) for the low end, or
    REVERSED (-1) for the high end, so that `place ^ flip` counts from the back.
    """
    ordered, with_weight = scratch.keys[2], 0
    if wanted:
        sort_lowest(keys, flip, wanted, scratch.keys[1], ordered)
    for place in range(wanted):
        key = ordered[place] ^ flip
        bin_indices[place ^ flip] = key & PLACE_MASK
        with_weight += key & ~PLACE_MASK != 0
    return with_weight


@subroutine
def _take_weightless(
    bins: Array, terms: tuple[float, ...], flip: int, taken: int, wanted: int, bin_indices: Array
) -> None:
    """Fill an end up to `wanted` with categories of weight 0, of which there must be enough."""
    bin_index, step = (len(bins) - 1, -1) if flip else (1, 1)
    while taken < wanted:
        bin_indices[taken ^ flip] = bin_index
        sums = bins[unsigned(bin_index)]
        taken += sums.hessian <= 0 or _key(_weight(sums, terms), 0) == 0
        bin_index += step


@inlined
def _key(weight: float, bin_index: int) -> int:
    """Return an integer that sorts by weight, with the bin index in its lowest 16 bits."""
    magnitude = bits_of_float64(abs(weight)) & ~PLACE_MASK
    return int((-magnitude if weight < 0 else magnitude) | bin_index)


@subroutine
def make_keys(
    histogram: Array, column: Any, stats: NodeStats, rules: Any, keys: Array, scratch: Scratch
) -> None:
    """Replace the bin indices in `keys` by sort keys. Sums are gathered first, to allow SIMD."""
    gradients, hessians = scratch.sides[0, GRADIENT], scratch.sides[0, HESSIAN]
    weights, outputs, extreme = scratch.tallies[0], len(stats.bounds), 0
    if outputs > 1:
        extreme = _most_extreme_category(histogram, column, stats, rules)
    weights[: len(keys)] = 0.0
    if rules.rule_order:
        call_rule(rules, rules.rule_order, (stats.node, column, scratch, len(keys)))
    for output in range(0 if rules.rule_order else outputs):
        bins, axis = histogram[output, column.offset :], 1.0
        terms = _weight_terms(stats, output, rules)
        if outputs > 1:
            axis = _weight(bins[extreme], terms) - stats.weights[output]
        for place in range(len(keys)):
            sums = bins[unsigned(keys[place])]
            gradients[place], hessians[place] = sums.gradient, sums.hessian
        for place in range(len(keys)):
            weights[place] += axis * _weight_of(gradients[place], hessians[place], terms)
    for place in range(len(keys)):
        keys[place] = _key(weights[place], keys[place])


@bookkeeping
def _most_extreme_category(histogram: Array, column: Any, stats: NodeStats, rules: Any) -> int:
    """Return the bin whose vector of weights is farthest from the node's, weighted by hessian.

    Vectors have no order, so categories are sorted by their projection on the line to this one.
    """
    best, best_distance = 1, 0.0
    for bin_index in range(1, column.size):
        place, distance = column.offset + bin_index, 0.0
        for output in range(len(stats.bounds)):
            weight = _weight(histogram[output, place], _weight_terms(stats, output, rules))
            gap = weight - stats.weights[output]
            hessian = histogram[output, place].hessian
            distance += gap * gap * hessian * stats.step_sizes[output, HESSIAN]
        if distance > best_distance:
            best, best_distance = bin_index, distance
    return best


@inlined
def _weight_terms(stats: NodeStats, output: int, rules: Any) -> tuple[float, ...]:
    step_sizes, reg_lambda = stats.step_sizes[output], rules.reg_lambda + rules.cat_smooth
    gradient_step, hessian_step = step_sizes[GRADIENT], step_sizes[HESSIAN]
    return gradient_step, hessian_step, reg_lambda, rules.reg_alpha, rules.max_leaf_weight


@inlined
def _weight(sums: Any, terms: tuple[float, ...]) -> float:
    return _weight_of(sums.gradient, sums.hessian, terms)


@inlined
def _weight_of(gradient: float, hessian: float, terms: tuple[float, ...]) -> float:
    """As `leaf_weight`, from quantised sums, and without the branch that would prevent SIMD."""
    gradient_step, hessian_step, reg_lambda, reg_alpha, largest = terms
    above = -shrunk_gradient(gradient * gradient_step, reg_alpha) * (hessian > 0)
    below = hessian * hessian_step + reg_lambda if hessian > 0 else 1.0
    return min(max(above / below, -largest), largest)
