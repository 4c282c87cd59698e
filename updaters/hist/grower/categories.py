"""Splits on a categorical column: one category against the rest (one-hot), or a partition.

One-hot sends a single category right. Missing values go left in the first scan, and right in the
second.

For a partition, the categories are sorted by the weight that each would get as a leaf, since the
best one is a cut in that order (Fisher, 1958). The first scan moves more and more from the low end
to the right, and leaves the rest and missing values left. The second moves them from the high end
to the left.

A category that is not *seen*, because no training row has it, always goes with the missing values.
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
    histogram: Array, column: Any, stats: NodeStats, rules: Any, scratch: Scratch
) -> int:
    """Return the split key of a column's best split. `histogram` is (channels, bins)."""
    longest = rules.max_cat_threshold - 1
    size = order_categories(histogram, column, stats, rules, (longest, longest), scratch)
    scratch.presorted[1], best = size, 0
    for scan in range(2):
        count = _list_candidates(histogram, column, stats, rules, scratch, size, scan)
        set_extra(scratch, histogram, column, scan == 1 and not is_partitioned(column, rules), 0.0)
        tag = PLACE_MASK | (0 if scan else FIRST_SCAN)
        best = max(best, best_split_key(stats, column, rules, scratch, count, tag))
    return best


@bookkeeping
def mark_right_side(
    histogram: Array,
    column: Any,
    stats: NodeStats,
    rules: Any,
    scratch: Scratch,
    split_key: int,
    is_seen: Array,
    goes_right: Array,
    left_sums: Array,
) -> None:
    """Decode a split key: in the uint32 `goes_right`, set the bit of each bin that goes right.

    The (channels, 2) `left_sums` get the sums of the other bins.
    """
    scan, place = (0 if split_key & FIRST_SCAN else 1), ~split_key & PLACE_MASK
    wanted = (0, place + 1) if scan else (place + 1, 0)
    size = order_categories(histogram, column, stats, rules, wanted, scratch)
    partitioned = is_partitioned(column, rules)
    rest_goes_right = partitioned and scan == 1
    for word in range(len(goes_right)):
        goes_right[word] = _WHOLE_WORD * rest_goes_right
    for channel in range(len(histogram)):
        for part in range(2):
            left_sums[channel, part] = 0 if rest_goes_right else stats.sums[channel, part]
    for taken in range(0 if partitioned else place, place + 1):
        bin_index = scratch.bin_indices[size - 1 - taken if rest_goes_right else taken]
        if is_seen[column.offset + bin_index]:
            change_side(histogram, column, bin_index, goes_right, left_sums)
    # In a second scan, the missing bin and unseen categories go right. A partition's are there now.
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
    """Move a bin to the other side, in `goes_right` and in `left_sums`."""
    sign = 1 if has_bit(goes_right, bin_index) else -1
    goes_right[bin_index >> 5] = signed(goes_right[bin_index >> 5]) ^ 1 << (bin_index & 31)
    for channel in range(len(histogram)):
        sums = histogram[channel, column.offset + bin_index]
        left_sums[channel, GRADIENT] += sign * sums.gradient
        left_sums[channel, HESSIAN] += sign * sums.hessian


@subroutine
def _list_candidates(
    histogram: Array,
    column: Any,
    stats: NodeStats,
    rules: Any,
    scratch: Scratch,
    size: int,
    scan: int,
) -> int:
    """Write to `scratch.sides` the sums that each of a scan's candidates moves. Return how many.

    `size` is the number of categories in `scratch.bin_indices`.
    """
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
        least, last_cut = rules.min_data_per_group / stats.step_sizes[-1, HESSIAN], 0.0
        for place in range(count):
            rows = scratch.sides[-1, HESSIAN, place]
            if min(rows - last_cut, stats.sums[-1, HESSIAN] - rows) >= least:
                last_cut = rows
            else:  # Rule it out: a side without hessians is never chosen.
                for channel in range(len(histogram)):
                    scratch.sides[channel, HESSIAN, place] = 0
    return int(count)
