"""Splits on a categorical column: one category against the rest, or a partition.

For a partition, the categories are ordered by the weight that each would get as a leaf. The first
scan takes ever more from the low end and sends them right, with the rest and missing values left.
The second takes them from the high end and sends them left.
"""

from typing import Any

from graftboost.core.arrays import Array
from graftboost.core.compute.jit import inlined, subroutine
from graftboost.updaters.grower.heap import pop, push
from graftboost.updaters.grower.ranking import (
    FIRST_SCAN,
    PLACE_MASK,
    Scratch,
    Subject,
    best_rank,
    set_extra,
)
from graftboost.updaters.grower.state import GRADIENT, HESSIAN
from graftboost.updaters.scoring import leaf_weight


@inlined
def is_partitioned(column: Any, rules: Any) -> bool:
    return bool(column.is_categorical and column.size - 1 >= rules.max_cat_to_onehot)


@subroutine
def rank_categories(
    histogram: Array, column: Any, subject: Subject, rules: Any, scratch: Scratch
) -> int:
    """Return the rank of a column's best split; `histogram` is (channels, bins)."""
    best = 0
    for scan in range(2):
        count = _list_candidates(histogram, column, subject, rules, scratch, scan)
        set_extra(scratch, histogram, column, scan == 1 and not is_partitioned(column, rules), 0.0)
        tag = PLACE_MASK | (0 if scan else FIRST_SCAN)
        best = max(best, best_rank(subject, rules, scratch, count, tag))
    return best


@subroutine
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
    _list_candidates(histogram, column, subject, rules, scratch, scan)
    partitioned = is_partitioned(column, rules)
    rest_goes_right = partitioned and scan == 1
    for code in range(column.size):
        _set_bit(goes_right, code, rest_goes_right)
    for taken in range(0 if partitioned else place, place + 1):
        _set_bit(goes_right, scratch.codes[taken], not rest_goes_right)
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
    histogram: Array, column: Any, subject: Subject, rules: Any, scratch: Scratch, scan: int
) -> int:
    """Write a scan's `scratch.codes` and the sums that each candidate takes. Return the count."""
    partitioned, count = is_partitioned(column, rules), column.size - 1
    if partitioned:
        count = _order_codes(histogram, column, subject, rules, scratch, 1 if scan else -1)
    else:
        for place in range(count):
            scratch.codes[place] = place + 1
    for channel in range(len(histogram)):
        gradient = hessian = 0
        for place in range(count):
            sums = histogram[channel, column.offset + scratch.codes[place]]
            gradient = gradient * partitioned + sums.gradient
            hessian = hessian * partitioned + sums.hessian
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


@inlined
def _order_codes(
    histogram: Array, column: Any, subject: Subject, rules: Any, scratch: Scratch, sign: int
) -> int:
    """List the codes with the highest weights times `sign`, and return how many."""
    outputs, extreme = len(subject.bounds), 0
    if outputs > 1:
        extreme = _most_unusual_code(histogram, column, subject, rules)
    size = 0
    for code in range(1, column.size):
        place = column.offset + code
        # Counts are in the last channel whenever cat_smooth is set.
        rows = histogram[-1, place].hessian * subject.units[-1, HESSIAN]
        if rules.cat_smooth > 0 and rows < rules.cat_smooth:
            continue
        weight = 0.0
        for output in range(outputs):
            axis = 1.0
            if outputs > 1:
                axis = _weight(histogram, column.offset + extreme, output, subject, rules)
                axis -= subject.weights[output]
            weight += axis * _weight(histogram, place, output, subject, rules)
        push(scratch.heap, size, sign * weight, -sign * code)
        size += 1
    # Taking all would leave nothing but missing values on the other side.
    count = min(rules.max_cat_threshold - 1, column.size - 2, size)
    if rules.cat_smooth > 0:  # Nor may the rare categories be all that is left.
        count = min(count, (size + 1) // 2)
    for place in range(count):
        scratch.codes[place] = abs(pop(scratch.heap, size - place))
    return int(count)


@inlined
def _most_unusual_code(histogram: Array, column: Any, subject: Subject, rules: Any) -> int:
    """Vectors have no order, so they are projected on the line from the node to this category."""
    best, best_distance = 1, 0.0
    for code in range(1, column.size):
        place, distance = column.offset + code, 0.0
        for output in range(len(subject.bounds)):
            gap = _weight(histogram, place, output, subject, rules) - subject.weights[output]
            distance += (
                gap * gap * histogram[output, place].hessian * subject.units[output, HESSIAN]
            )
        if distance > best_distance:
            best, best_distance = code, distance
    return best


@subroutine
def _weight(histogram: Array, place: int, output: int, subject: Subject, rules: Any) -> float:
    return leaf_weight(
        histogram[output, place].gradient * subject.units[output, GRADIENT],
        histogram[output, place].hessian * subject.units[output, HESSIAN],
        rules.reg_lambda + rules.cat_smooth,
        rules.reg_alpha,
        -rules.largest_weight,
        rules.largest_weight,
    )
