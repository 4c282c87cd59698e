"""Splits on a categorical column: one category against the rest, or a partition.

For a partition, the categories are ordered by the weight that each would get as a leaf. The first
scan takes ever more from the low end and sends them right, with the rest and missing values left.
The second takes them from the high end and sends them left.
"""

from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import bookkeeping, inlined, signed, subroutine, unsigned
from graftboost.updaters.hist.grower.category_order import is_partitioned, order_categories
from graftboost.updaters.hist.grower.split_scoring import (
    FIRST_SCAN,
    PLACE_MASK,
    NodeStats,
    Scratch,
    best_split_key,
    set_extra,
)
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN

_WHOLE_WORD = 2**32 - 1


@bookkeeping
def search_categories(
    histogram: Array, column: Any, node_stats: NodeStats, rules: Any, scratch: Scratch
) -> int:
    """Return the rank of a column's best split; `histogram` is (channels, bins)."""
    longest = rules.max_cat_threshold - 1
    best, size = (
        0,
        order_categories(histogram, column, node_stats, rules, (longest, longest), scratch),
    )
    for scan in range(2):
        count = _list_candidates(histogram, column, node_stats, rules, scratch, size, scan)
        set_extra(scratch, histogram, column, scan == 1 and not is_partitioned(column, rules), 0.0)
        tag = PLACE_MASK | (0 if scan else FIRST_SCAN)
        best = max(best, best_split_key(node_stats, rules, scratch, count, tag))
    return best


@bookkeeping
def mark_right_side(
    histogram: Array,
    column: Any,
    node_stats: NodeStats,
    rules: Any,
    scratch: Scratch,
    split_key: int,
    is_seen: Array,
    goes_right: Array,
    left_sums: Array,
) -> None:
    """In the uint32 `goes_right`, set the bit of each code that a rank's split sends right.

    The (channels, 2) `left_sums` get the sums of the others.
    """
    scan, place = (0 if split_key & FIRST_SCAN else 1), ~split_key & PLACE_MASK
    wanted = (0, place + 1) if scan else (place + 1, 0)
    size = order_categories(histogram, column, node_stats, rules, wanted, scratch)
    partitioned = is_partitioned(column, rules)
    rest_goes_right = partitioned and scan == 1
    for word in range(len(goes_right)):
        goes_right[word] = _WHOLE_WORD * rest_goes_right
    for channel in range(len(histogram)):
        for part in range(2):
            left_sums[channel, part] = 0 if rest_goes_right else node_stats.sums[channel, part]
    for taken in range(0 if partitioned else place, place + 1):
        bin_index = scratch.bin_indices[size - 1 - taken if rest_goes_right else taken]
        if is_seen[column.offset + bin_index]:
            change_side(histogram, column, bin_index, goes_right, left_sums)
    # The missing code, and levels with no training rows, go right in any second scan.
    for bin_index in range(column.size if scan == 1 and not partitioned else 0):
        if not is_seen[column.offset + bin_index]:
            change_side(histogram, column, bin_index, goes_right, left_sums)


@inlined
def has_bit(words: Array, index: int) -> int:
    return int(words[index >> 5] >> (index & 31) & 1)


@bookkeeping
def change_side(
    histogram: Array, column: Any, bin_index: int, goes_right: Array, left_sums: Array
) -> None:
    """Move a code to the other side, in `goes_right` and in `left_sums`."""
    sign = 1 if has_bit(goes_right, bin_index) else -1
    goes_right[bin_index >> 5] = signed(goes_right[bin_index >> 5]) ^ 1 << (bin_index & 31)
    for channel in range(len(histogram)):
        left_sums[channel, GRADIENT] += (
            sign * histogram[channel, column.offset + bin_index].gradient
        )
        left_sums[channel, HESSIAN] += sign * histogram[channel, column.offset + bin_index].hessian


@subroutine
def _list_candidates(
    histogram: Array,
    column: Any,
    node_stats: NodeStats,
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
            bin_index = scratch.bin_indices[unsigned(first + step * place)]
            sums = histogram[channel, unsigned(column.offset + bin_index)]
            gradient = (gradient if partitioned else 0) + sums.gradient
            hessian = (hessian if partitioned else 0) + sums.hessian
            scratch.sides[channel, GRADIENT, place] = gradient
            scratch.sides[channel, HESSIAN, place] = hessian
    if partitioned and rules.min_data_per_group > 0:
        least, last_cut = rules.min_data_per_group / node_stats.step_sizes[-1, HESSIAN], 0.0
        for place in range(count):
            rows = scratch.sides[-1, HESSIAN, place]
            if min(rows - last_cut, node_stats.sums[-1, HESSIAN] - rows) >= least:
                last_cut = rows
            else:  # A side without hessians is never chosen.
                for channel in range(len(histogram)):
                    scratch.sides[channel, HESSIAN, place] = 0
    return int(count)
