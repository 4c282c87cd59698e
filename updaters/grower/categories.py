"""Splits on a categorical column: one category against the rest, or a partition.

For a partition, the categories are ordered by the weight that each would get as a leaf. The first
scan takes ever more from the low end and sends them right, with the rest and missing values left.
The second takes them from the high end and sends them left.
"""

from typing import Any

from graftboost.core.arrays import Array
from graftboost.core.compute.intrinsics import bits_of_float64
from graftboost.core.compute.jit import bookkeeping, inlined, signed, subroutine, unsigned
from graftboost.core.compute.ordering import sort_keys
from graftboost.updaters.grower.ranking import (
    FIRST_SCAN,
    KEY_PADDING,
    PLACE_MASK,
    Scratch,
    Subject,
    best_rank,
    set_extra,
)
from graftboost.updaters.grower.state import GRADIENT, HESSIAN
from graftboost.updaters.scoring import leaf_weight

_HIGHEST_KEY, _LEFT_OUT = 2**63 - 1, 0
_WHOLE_WORD = 2**32 - 1


@inlined
def is_partitioned(column: Any, rules: Any) -> bool:
    return bool(column.is_categorical and column.size - 1 >= rules.max_cat_to_onehot)


@bookkeeping
def rank_categories(
    histogram: Array, column: Any, subject: Subject, rules: Any, scratch: Scratch
) -> int:
    """Return the rank of a column's best split; `histogram` is (channels, bins)."""
    best, size = 0, _order_codes(histogram, column, subject, rules, scratch)
    for scan in range(2):
        count = _list_candidates(histogram, column, subject, rules, scratch, size, scan)
        set_extra(scratch, histogram, column, scan == 1 and not is_partitioned(column, rules), 0.0)
        tag = PLACE_MASK | (0 if scan else FIRST_SCAN)
        best = max(best, best_rank(subject, rules, scratch, count, tag))
    return best


@bookkeeping
def mark_right_side(
    histogram: Array,
    column: Any,
    subject: Subject,
    rules: Any,
    scratch: Scratch,
    rank: int,
    is_seen: Array,
    goes_right: Array,
) -> None:
    """In the uint32 `goes_right`, set the bit of each code that a rank's split sends right."""
    scan, place = (0 if rank & FIRST_SCAN else 1), ~rank & PLACE_MASK
    size = _order_codes(histogram, column, subject, rules, scratch)
    partitioned = is_partitioned(column, rules)
    rest_goes_right = partitioned and scan == 1
    for word in range(len(goes_right)):
        goes_right[word] = _WHOLE_WORD * rest_goes_right
    for taken in range(0 if partitioned else place, place + 1):
        code = scratch.codes[size - 1 - taken if rest_goes_right else taken]
        _set_bit(goes_right, code, not rest_goes_right)
    for code in range(column.size):
        if not is_seen[column.offset + code]:  # The missing code, and levels with no training rows.
            _set_bit(goes_right, code, scan == 1)


@inlined
def has_bit(words: Array, index: int) -> int:
    return int(words[index >> 5] >> (index & 31) & 1)


@inlined
def _set_bit(words: Array, index: int, is_set: bool) -> None:
    words[index >> 5] = words[index >> 5] & ~(1 << (index & 31)) | is_set << (index & 31)


@subroutine
def _list_candidates(
    histogram: Array,
    column: Any,
    subject: Subject,
    rules: Any,
    scratch: Scratch,
    size: int,
    scan: int,
) -> int:
    """Write the sums that each of a scan's candidates takes of `size` codes. Return the count."""
    partitioned, count = is_partitioned(column, rules), size
    if partitioned:  # Taking all would leave nothing but missing values on the other side.
        count = min(rules.max_cat_threshold - 1, column.size - 2, size)
    if partitioned and rules.cat_smooth > 0:  # Nor may the rare categories be all that is left.
        count = min(count, (size + 1) // 2)
    first, step = (size - 1, -1) if partitioned and scan else (0, 1)
    for channel in range(len(histogram)):
        gradient = hessian = 0
        for place in range(count):
            code = scratch.codes[unsigned(first + step * place)]
            sums = histogram[channel, unsigned(column.offset + code)]
            gradient = (gradient if partitioned else 0) + sums.gradient
            hessian = (hessian if partitioned else 0) + sums.hessian
            scratch.sides[channel, GRADIENT, place] = gradient
            scratch.sides[channel, HESSIAN, place] = hessian
    if partitioned and rules.min_data_per_group > 0:
        least, last_cut = rules.min_data_per_group / subject.units[-1, HESSIAN], 0.0
        for place in range(count):
            rows = scratch.sides[-1, HESSIAN, place]
            if min(rows - last_cut, subject.sums[-1, HESSIAN] - rows) >= least:
                last_cut = rows
            else:  # A side without hessians is never chosen.
                for channel in range(len(histogram)):
                    scratch.sides[channel, HESSIAN, place] = 0
    return int(count)


@subroutine
def _order_codes(
    histogram: Array, column: Any, subject: Subject, rules: Any, scratch: Scratch
) -> int:
    """Fill `scratch.codes`; for a partition, by weight and then by code. Return how many."""
    codes, keys, weights = scratch.codes, scratch.keys[0], scratch.tallies[0]
    if not is_partitioned(column, rules):
        for place in range(column.size - 1):
            codes[place] = place + 1
        return int(column.size - 1)

    _weigh_codes(histogram, column, subject, rules, weights)
    by_code, size = scratch.keys[1], signed(column.size)
    for code in range(size):
        magnitude = bits_of_float64(abs(weights[code])) & ~PLACE_MASK
        by_code[code] = (-magnitude if weights[code] < 0 else magnitude) | code
    for code in range(size if rules.cat_smooth > 0 else 0):  # Counts are in the last channel then.
        rows = histogram[-1, unsigned(column.offset + code)].hessian * subject.units[-1, HESSIAN]
        by_code[code] = by_code[code] if rows >= rules.cat_smooth else _LEFT_OUT
    # Most codes of a deep node have no rows. Their weight is 0, and they need no sorting.
    keyed = zeros = negatives = 0
    for key in by_code[1:size]:
        keys[unsigned(keyed)] = key
        keyed += key & ~PLACE_MASK != 0
        negatives += key < 0
    for code in range(1, size):
        codes[unsigned(negatives + zeros)] = code
        zeros += by_code[unsigned(code)] == code
    padded = (keyed + KEY_PADDING - 1) // KEY_PADDING * KEY_PADDING
    for place in range(KEY_PADDING):
        keys[keyed + place] = _HIGHEST_KEY - place
    sort_keys(keys[:padded], scratch.keys[1, :padded])
    for place in range(keyed):
        codes[unsigned(place + zeros * (place >= negatives))] = scratch.keys[1, place] & PLACE_MASK
    return keyed + zeros


@inlined
def _weigh_codes(
    histogram: Array, column: Any, subject: Subject, rules: Any, weights: Array
) -> None:
    outputs, extreme = len(subject.bounds), 0
    if outputs > 1:
        extreme = _most_unusual_code(histogram, column, subject, rules)
    for output in range(outputs):
        bins, axis = histogram[output, column.offset :], 1.0
        terms = _weight_terms(subject, output, rules)
        if outputs > 1:
            axis = _weight(bins[extreme], terms) - subject.weights[output]
        for code in range(column.size):
            weights[code] = (weights[code] if output else 0.0) + axis * _weight(bins[code], terms)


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
    gradient_unit, hessian_unit, reg_lambda, reg_alpha, largest = terms
    gradient, hessian = sums.gradient * gradient_unit, sums.hessian * hessian_unit
    return leaf_weight(gradient, hessian, reg_lambda, reg_alpha, -largest, largest)
