"""The order in which a split takes a column's categories.

A partition takes fewer than `max_cat_threshold` from either end, so the middle is left out. In a
small node most categories are empty. They all weigh 0, so they need no weighing and no sorting.
"""

from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.compute.intrinsics import bits_of_float64
from graftboost.core.compute.jit import bookkeeping, inlined, signed, subroutine, unsigned
from graftboost.core.compute.selecting import AS_GIVEN, REVERSED, sort_lowest
from graftboost.updaters.hist.grower.split_scoring import PLACE_MASK, NodeStats, Scratch
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN
from graftboost.updaters.scoring import shrunk_gradient

_BEYOND_SUMS = 3 << 61


@inlined
def is_partitioned(column: Any, rules: Any) -> bool:
    return bool(column.is_categorical and column.size - 1 >= rules.max_cat_to_onehot)


@bookkeeping
def order_categories(
    histogram: Array,
    column: Any,
    node_stats: NodeStats,
    rules: Any,
    wanted: tuple[int, int],
    scratch: Scratch,
) -> int:
    """Fill `scratch.bin_indices`; for a partition, by weight and then by code. Return how many.

    Only the `wanted` numbers of them at the low and the high end are sure to be written.
    """
    bin_indices, size, most = scratch.bin_indices, signed(column.size) - 1, rules.max_cat_threshold
    if not is_partitioned(column, rules):
        for place in range(size):
            bin_indices[place] = place + 1
        return int(size)

    count, skips_empty = 0, len(histogram) == 1 and size > 2 * most
    if skips_empty:
        count = _list_categories(histogram[0], column, 1, scratch.keys[0])
        skips_empty = size - count >= 2 * most
    if not skips_empty:  # With `cat_smooth`, the last channel has counts.
        least = _least_count(node_stats, rules) if rules.cat_smooth > 0 else -_BEYOND_SUMS
        count = size = _list_categories(histogram[-1], column, least, scratch.keys[0])
    keys = scratch.keys[0, :count]
    _make_keys(histogram, column, node_stats, rules, keys, scratch)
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
            _take_weightless(
                bins, _weight_terms(node_stats, 0, rules), flip, taken, wanted[end], ends
            )
    return int(2 * most)


@inlined
def _least_count(node_stats: NodeStats, rules: Any) -> int:
    """Return `cat_smooth` in integer units, rounded up."""
    exact = min(rules.cat_smooth / node_stats.step_sizes[-1, HESSIAN], float(_BEYOND_SUMS))
    return int(signed(exact) + (signed(exact) < exact))


@subroutine
def _list_categories(bins: Array, column: Any, least_hessian: int, bin_indices: Array) -> int:
    own, count = bins[column.offset :], 0
    for bin_index in range(1, column.size):
        bin_indices[unsigned(count)] = bin_index
        count += own[unsigned(bin_index)].hessian >= least_hessian
    return count


@subroutine
def _negatives_first(keys: Array) -> int:
    count = 0
    for place in range(len(keys)):
        key = keys[place]
        keys[place], keys[unsigned(count)] = keys[unsigned(count)], key
        count += key < 0
    return count


@subroutine
def _take_end(keys: Array, flip: int, wanted: int, bin_indices: Array, scratch: Scratch) -> int:
    """Write one end's codes to that end of `bin_indices`. Return how many of them have a weight.

    REVERSED is -1, so a place that is flipped counts from the back.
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
    """Go on with the categories of weight 0, as the empty ones are. There must be enough."""
    bin_index, step = (len(bins) - 1, -1) if flip else (1, 1)
    while taken < wanted:
        bin_indices[taken ^ flip] = bin_index
        sums = bins[unsigned(bin_index)]
        taken += sums.hessian <= 0 or _key(_weight(sums, terms), 0) == 0
        bin_index += step


@inlined
def _key(weight: float, bin_index: int) -> int:
    magnitude = bits_of_float64(abs(weight)) & ~PLACE_MASK
    return int((-magnitude if weight < 0 else magnitude) | bin_index)


@subroutine
def _make_keys(
    histogram: Array, column: Any, node_stats: NodeStats, rules: Any, keys: Array, scratch: Scratch
) -> None:
    """Turn the codes in `keys` into keys. Their sums are gathered first, so the rest vectorises."""
    gradients, hessians = scratch.sides[0, GRADIENT], scratch.sides[0, HESSIAN]
    weights, outputs, extreme = scratch.tallies[0], len(node_stats.bounds), 0
    if outputs > 1:
        extreme = _most_extreme_category(histogram, column, node_stats, rules)
    weights[: len(keys)] = 0.0
    for output in range(outputs):
        bins, axis = histogram[output, column.offset :], 1.0
        terms = _weight_terms(node_stats, output, rules)
        if outputs > 1:
            axis = _weight(bins[extreme], terms) - node_stats.weights[output]
        for place in range(len(keys)):
            sums = bins[unsigned(keys[place])]
            gradients[place], hessians[place] = sums.gradient, sums.hessian
        for place in range(len(keys)):
            weights[place] += axis * _weight_of(gradients[place], hessians[place], terms)
    for place in range(len(keys)):
        keys[place] = _key(weights[place], keys[place])


@bookkeeping
def _most_extreme_category(histogram: Array, column: Any, node_stats: NodeStats, rules: Any) -> int:
    """Vectors have no order, so they are projected on the line from the node to this category."""
    best, best_distance = 1, 0.0
    for bin_index in range(1, column.size):
        place, distance = column.offset + bin_index, 0.0
        for output in range(len(node_stats.bounds)):
            weight = _weight(histogram[output, place], _weight_terms(node_stats, output, rules))
            gap = weight - node_stats.weights[output]
            distance += (
                gap
                * gap
                * histogram[output, place].hessian
                * node_stats.step_sizes[output, HESSIAN]
            )
        if distance > best_distance:
            best, best_distance = bin_index, distance
    return best


@inlined
def _weight_terms(node_stats: NodeStats, output: int, rules: Any) -> tuple[float, ...]:
    step_sizes, reg_lambda = node_stats.step_sizes[output], rules.reg_lambda + rules.cat_smooth
    return (
        step_sizes[GRADIENT],
        step_sizes[HESSIAN],
        reg_lambda,
        rules.reg_alpha,
        rules.largest_weight,
    )


@inlined
def _weight(sums: Any, terms: tuple[float, ...]) -> float:
    return _weight_of(sums.gradient, sums.hessian, terms)


@inlined
def _weight_of(gradient: float, hessian: float, terms: tuple[float, ...]) -> float:
    """As `leaf_weight`, from integer units, and without the branch that would stop vectorising."""
    gradient_step, hessian_step, reg_lambda, reg_alpha, largest = terms
    above = -shrunk_gradient(gradient * gradient_step, reg_alpha) * (hessian > 0)
    below = hessian * hessian_step + reg_lambda if hessian > 0 else 1.0
    return min(max(above / below, -largest), largest)
