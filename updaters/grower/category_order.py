"""The order in which a split takes a column's categories.

A partition takes fewer than `max_cat_threshold` from either end, so the middle is left out.
"""

from typing import Any

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.compute.exponential import ROUNDER
from graftboost.core.compute.intrinsics import bits_of_float64, float64_of_bits
from graftboost.core.compute.jit import bookkeeping, inlined, signed, subroutine, unsigned
from graftboost.core.compute.selecting import AS_GIVEN, REVERSED, sort_lowest
from graftboost.updaters.grower.ranking import PLACE_MASK, Scratch, Subject
from graftboost.updaters.grower.state import GRADIENT, HESSIAN
from graftboost.updaters.scoring import shrunk_gradient


@inlined
def is_partitioned(column: Any, rules: Any) -> bool:
    return bool(column.is_categorical and column.size - 1 >= rules.max_cat_to_onehot)


@subroutine
def order_codes(
    histogram: Array, column: Any, subject: Subject, rules: Any, scratch: Scratch
) -> int:
    """Fill `scratch.codes`; for a partition, by weight and then by code. Return how many."""
    codes, size = scratch.codes, signed(column.size) - 1
    if not is_partitioned(column, rules):
        for place in range(size):
            codes[place] = place + 1
        return int(size)

    size = _write_keys(histogram, column, subject, rules, scratch)
    keys, spare, ordered = scratch.keys[0], scratch.keys[1], scratch.keys[2]
    wanted = size if size <= 2 * rules.max_cat_threshold else rules.max_cat_threshold
    sort_lowest(keys[:size], AS_GIVEN, wanted, spare, ordered)
    for place in range(wanted):
        codes[place] = ordered[place] & PLACE_MASK
    if wanted == size:
        return int(size)
    sort_lowest(keys[:size], REVERSED, wanted, spare, ordered)
    for place in range(wanted):
        codes[unsigned(2 * wanted - 1 - place)] = (ordered[place] ^ REVERSED) & PLACE_MASK
    return int(2 * wanted)


@inlined
def _write_keys(
    histogram: Array, column: Any, subject: Subject, rules: Any, scratch: Scratch
) -> int:
    """Write a key for each category that is not too rare to be taken. Return how many."""
    keys, size = scratch.keys[0], signed(column.size) - 1
    if len(subject.bounds) == 1 and rules.has_small_sums and rules.cat_smooth == 0:
        bins, terms = histogram[0, column.offset + 1 :], _weight_terms(subject, 0, rules)
        for place in range(size):  # This loop is vectorised.
            gradient, hessian = _as_float(bins[place].gradient), _as_float(bins[place].hessian)
            keys[place] = _key(_weight_of(gradient, hessian, terms), place + 1)
        return int(size)

    counts, size = histogram[-1, column.offset :], 0  # They are counts if `cat_smooth` is set.
    unit, least = subject.units[-1, HESSIAN], rules.cat_smooth if rules.cat_smooth > 0 else -np.inf
    for code in range(1, column.size):
        keys[unsigned(size)] = code
        size += counts[unsigned(code)].hessian * unit >= least
    _weigh_codes(histogram, column, subject, rules, keys[:size], scratch.tallies[0])
    for place in range(size):
        keys[place] = _key(scratch.tallies[0, place], keys[place])
    return int(size)


@inlined
def _as_float(small_sum: int) -> float:
    return float(float64_of_bits(small_sum + bits_of_float64(ROUNDER)) - ROUNDER)


@inlined
def _key(weight: float, code: int) -> int:
    magnitude = bits_of_float64(abs(weight)) & ~PLACE_MASK
    return int((-magnitude if weight < 0 else magnitude) | code)


@subroutine
def _weigh_codes(
    histogram: Array, column: Any, subject: Subject, rules: Any, codes: Array, weights: Array
) -> None:
    outputs, extreme = len(subject.bounds), 0
    if outputs > 1:
        extreme = _most_unusual_code(histogram, column, subject, rules)
    for output in range(outputs):
        bins, axis = histogram[output, column.offset :], 1.0
        terms = _weight_terms(subject, output, rules)
        if outputs > 1:
            axis = _weight(bins[extreme], terms) - subject.weights[output]
        for place in range(len(codes)):
            weight = axis * _weight(bins[unsigned(codes[place])], terms)
            weights[place] = (weights[place] if output else 0.0) + weight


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
