"""The order in which a split takes a column's categories.

A partition takes fewer than `max_cat_threshold` from either end, so the middle is left out. In a
small node most categories are empty. They all weigh 0, so they need no weighing and no sorting.
"""

from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.compute.intrinsics import bits_of_float64
from graftboost.core.compute.jit import bookkeeping, inlined, signed, subroutine, unsigned
from graftboost.core.compute.selecting import AS_GIVEN, REVERSED, sort_lowest
from graftboost.updaters.hist.grower.split_scoring import PLACE_MASK, Scratch, Subject
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN
from graftboost.updaters.scoring import shrunk_gradient

_BEYOND_SUMS = 3 << 61


@inlined
def is_partitioned(column: Any, rules: Any) -> bool:
    return bool(column.is_categorical and column.size - 1 >= rules.max_cat_to_onehot)


@bookkeeping
def order_codes(
    histogram: Array,
    column: Any,
    subject: Subject,
    rules: Any,
    wanted: tuple[int, int],
    scratch: Scratch,
) -> int:
    """Fill `scratch.codes`; for a partition, by weight and then by code. Return how many.

    Only the `wanted` numbers of them at the low and the high end are sure to be written.
    """
    codes, size, most = scratch.codes, signed(column.size) - 1, rules.max_cat_threshold
    if not is_partitioned(column, rules):
        for place in range(size):
            codes[place] = place + 1
        return int(size)

    count, skips_empty = 0, len(histogram) == 1 and size > 2 * most
    if skips_empty:
        count = _list_codes(histogram[0], column, 1, scratch.keys[0])
        skips_empty = size - count >= 2 * most
    if not skips_empty:  # With `cat_smooth`, the last channel has counts.
        least = _least_count(subject, rules) if rules.cat_smooth > 0 else -_BEYOND_SUMS
        count = size = _list_codes(histogram[-1], column, least, scratch.keys[0])
    keys = scratch.keys[0, :count]
    _make_keys(histogram, column, subject, rules, keys, scratch)
    if size <= 2 * most:
        _take_end(keys, AS_GIVEN, size, codes[:size], scratch)
        return int(size)

    negative = _negatives_first(keys) if skips_empty else 0
    for end in range(2):
        flip, ends = (REVERSED if end else AS_GIVEN), codes[: 2 * most]
        own = keys[:negative] if skips_empty and flip == AS_GIVEN else keys[negative:]
        taken = _take_end(own, flip, min(wanted[end], len(own)), ends, scratch)
        if skips_empty:
            bins = histogram[0, column.offset : column.offset + column.size]
            _take_weightless(bins, _weight_terms(subject, 0, rules), flip, taken, wanted[end], ends)
    return int(2 * most)


@inlined
def _least_count(subject: Subject, rules: Any) -> int:
    """Return `cat_smooth` in integer units, rounded up."""
    exact = min(rules.cat_smooth / subject.units[-1, HESSIAN], float(_BEYOND_SUMS))
    return int(signed(exact) + (signed(exact) < exact))


@subroutine
def _list_codes(bins: Array, column: Any, least_hessian: int, codes: Array) -> int:
    own, count = bins[column.offset :], 0
    for code in range(1, column.size):
        codes[unsigned(count)] = code
        count += own[unsigned(code)].hessian >= least_hessian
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
def _take_end(keys: Array, flip: int, wanted: int, codes: Array, scratch: Scratch) -> int:
    """Write one end's codes to that end of `codes`. Return how many of them have a weight.

    REVERSED is -1, so a place that is flipped counts from the back.
    """
    ordered, with_weight = scratch.keys[2], 0
    if wanted:
        sort_lowest(keys, flip, wanted, scratch.keys[1], ordered)
    for place in range(wanted):
        key = ordered[place] ^ flip
        codes[place ^ flip] = key & PLACE_MASK
        with_weight += key & ~PLACE_MASK != 0
    return with_weight


@subroutine
def _take_weightless(
    bins: Array, terms: tuple[float, ...], flip: int, taken: int, wanted: int, codes: Array
) -> None:
    """Go on with the categories of weight 0, as the empty ones are. There must be enough."""
    code, step = (len(bins) - 1, -1) if flip else (1, 1)
    while taken < wanted:
        codes[taken ^ flip] = code
        sums = bins[unsigned(code)]
        taken += sums.hessian <= 0 or _key(_weight(sums, terms), 0) == 0
        code += step


@inlined
def _key(weight: float, code: int) -> int:
    magnitude = bits_of_float64(abs(weight)) & ~PLACE_MASK
    return int((-magnitude if weight < 0 else magnitude) | code)


@subroutine
def _make_keys(
    histogram: Array, column: Any, subject: Subject, rules: Any, keys: Array, scratch: Scratch
) -> None:
    """Turn the codes in `keys` into keys. Their sums are gathered first, so the rest vectorises."""
    gradients, hessians = scratch.sides[0, GRADIENT], scratch.sides[0, HESSIAN]
    weights, outputs, extreme = scratch.tallies[0], len(subject.bounds), 0
    if outputs > 1:
        extreme = _most_unusual_code(histogram, column, subject, rules)
    weights[: len(keys)] = 0.0
    for output in range(outputs):
        bins, axis = histogram[output, column.offset :], 1.0
        terms = _weight_terms(subject, output, rules)
        if outputs > 1:
            axis = _weight(bins[extreme], terms) - subject.weights[output]
        for place in range(len(keys)):
            sums = bins[unsigned(keys[place])]
            gradients[place], hessians[place] = sums.gradient, sums.hessian
        for place in range(len(keys)):
            weights[place] += axis * _weight_of(gradients[place], hessians[place], terms)
    for place in range(len(keys)):
        keys[place] = _key(weights[place], keys[place])


@bookkeeping
def _most_unusual_code(histogram: Array, column: Any, subject: Subject, rules: Any) -> int:
    """Vectors have no order, so they are projected on the line from the node to this category."""
    best, best_distance = 1, 0.0
    for code in range(1, column.size):
        place, distance = column.offset + code, 0.0
        for output in range(len(subject.bounds)):
            weight = _weight(histogram[output, place], _weight_terms(subject, output, rules))
            gap = weight - subject.weights[output]
            distance += (
                gap * gap * histogram[output, place].hessian * subject.units[output, HESSIAN]
            )
        if distance > best_distance:
            best, best_distance = code, distance
    return best


@inlined
def _weight_terms(subject: Subject, output: int, rules: Any) -> tuple[float, ...]:
    units, reg_lambda = subject.units[output], rules.reg_lambda + rules.cat_smooth
    return units[GRADIENT], units[HESSIAN], reg_lambda, rules.reg_alpha, rules.largest_weight


@inlined
def _weight(sums: Any, terms: tuple[float, ...]) -> float:
    return _weight_of(sums.gradient, sums.hessian, terms)


@inlined
def _weight_of(gradient: float, hessian: float, terms: tuple[float, ...]) -> float:
    """As `leaf_weight`, from integer units, and without the branch that would stop vectorising."""
    gradient_unit, hessian_unit, reg_lambda, reg_alpha, largest = terms
    above = -shrunk_gradient(gradient * gradient_unit, reg_alpha) * (hessian > 0)
    below = hessian * hessian_unit + reg_lambda if hessian > 0 else 1.0
    return min(max(above / below, -largest), largest)
