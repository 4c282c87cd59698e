"""Choosing the integer units in which a tree's gradients are added up.

*Coarse* units give the largest value 18 bits, so that a gradient and a hessian share one 64-bit
add. *Fine* units give it up to 50. Fine ones are used for small data, where near-ties between
splits should fall as in exact arithmetic, and wherever coarse ones could lose signal: see
`_loses_signal`. It rests on maxima and counts alone, which do not depend on how the rows are
divided. Scales are powers of two, so scaling is exact.
"""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.exponential import ROUNDER
from graftboost.core.compute.intrinsics import bits_of_float32, bits_of_float64, float64_of_bits
from graftboost.core.compute.jit import bookkeeping, inlined, subroutine
from graftboost.updaters.hist.cpu.state import PACKED_BITS, Plan, Rows
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN, Grower

SCALE_50_BIT, SCALE_18_BIT = 0, 1

_FULL_BITS = 50
_LEAST_ROWS_FOR_18_BITS = 10_000
# A table with so many features is no longer small at a quarter of the rows.
_LEAST_FEATURES_OF_WIDE, _WIDE_DISCOUNT = 200, 4
_MOST_WEIGHT_RATIO_FOR_18_BITS = 256
# A survey counts the rows with a value that is not zero, but below so many coarse units:
#   _LOW_PRECISION: a gradient or a hessian below _LOW_PRECISION_STEPS
#   _LOW_HESSIAN: a hessian below _LOW_PRECISION_STEPS
#   _ZEROED: a gradient that rounds to zero, with a hessian that is not light
#   _LOW_GRADIENT: a gradient below _LOW_GRADIENT_STEPS
_LOW_PRECISION, _LOW_HESSIAN, _ZEROED, _LOW_GRADIENT = range(4)
_LOW_PRECISION_STEPS, _ZEROED_STEPS, _LOW_GRADIENT_STEPS = 16.0, 0.5, 256.0
_ROWS_PER_LOW_PRECISION_ROW = 100
_NEGLIGIBLE_SHARE_OF_LEAF = 0.25
_DEVIATIONS_BY_CHANCE = 4
_EQUAL_BY_CHANCE = 4  # Rows with one label in the same leaves have one residual.
# A float32 that is not starved has no more bits than these below a coarse unit. If all are so,
# fine units are shortened to them, which loses nothing.
_BITS_BELOW_A_STEP = 19
_MOST_ROWS_FOR_SHORTENING = 1 << 51 - PACKED_BITS - _BITS_BELOW_A_STEP
_LEAST_EXPONENT = PACKED_BITS - 127  # So that a coarse scale fits in a float32
_MAGNITUDE_BITS, _INFINITY_BITS = 0x7FFFFFFF, 0x7F800000


@inlined
def quantise(value: float, scale: float) -> int:
    """Round to the nearest unit, in a way that vectorises."""
    return int(bits_of_float64(np.float64(value) * scale + ROUNDER) - bits_of_float64(ROUNDER))


@subroutine
def find_maxima(rows: Rows, block: int, statistics: Array) -> None:
    """Find a shard's largest magnitudes, and count its active rows."""
    for channel in range(len(rows.gradients)):
        pairs = rows.gradients[channel, rows.block_starts[block] : rows.block_starts[block + 1]]
        largest_gradient = largest_hessian = np.int32(0)
        active = 0
        for row in range(len(pairs)):
            gradient = np.int32(bits_of_float32(pairs[row].gradient) & _MAGNITUDE_BITS)
            hessian = np.int32(bits_of_float32(pairs[row].hessian) & _MAGNITUDE_BITS)
            largest_gradient = max(largest_gradient, gradient)
            largest_hessian = max(largest_hessian, hessian)
            active += (gradient | hessian) != 0
        stats = statistics[block, channel]
        stats.largest[GRADIENT], stats.largest[HESSIAN] = largest_gradient, largest_hessian
        stats.active = active


@bookkeeping
def choose_scales(statistics: Array, scales: Array) -> bool:
    """Set the fine and coarse scales. Return False if a value is not finite."""
    for channel in range(statistics.shape[1]):
        active = 0
        for block in range(len(statistics)):
            active += statistics[block, channel].active
        full_bits = _FULL_BITS
        while active >= 1 << (62 - full_bits):
            full_bits -= 1
        for part in range(2):
            largest = 0
            for block in range(len(statistics)):
                largest = max(largest, statistics[block, channel].largest[part])
            if largest >= _INFINITY_BITS:
                return False
            # The largest value is below 2**exponent.
            exponent = max((largest >> 23) - 126, _LEAST_EXPONENT)
            scales[SCALE_50_BIT, channel, part] = float64_of_bits(
                (1023 + full_bits - exponent) << 52
            )
            scales[SCALE_18_BIT, channel, part] = float64_of_bits(
                (1023 + PACKED_BITS - exponent) << 52
            )
    return True


@subroutine
def sum_gradients(rows: Rows, block: int, statistics: Array, scales: Array) -> None:
    """Add up a shard's sampled rows in both units, and count the rows that coarse ones blur."""
    start, stop = rows.block_starts[block], rows.block_starts[block + 1]
    sampled, is_sampling = rows.sampled[start:stop], len(rows.sampled) > 0
    for channel in range(len(rows.gradients)):
        pairs, stats = rows.gradients[channel, start:stop], statistics[block, channel]
        scale_50, scale_18 = scales[SCALE_50_BIT, channel], scales[SCALE_18_BIT, channel]
        gradient_50 = hessian_50 = gradient_18 = hessian_18 = 0
        low_precision = low_hessian = zeroed = low_gradient = np.uint32(
            0
        )  # In 32 bits, which vectorise better
        low_limit = _size(np.float32(_LOW_PRECISION_STEPS / scale_18[GRADIENT]))
        hessian_limit = _size(np.float32(_LOW_PRECISION_STEPS / scale_18[HESSIAN]))
        zeroed_limit = _size(np.float32(_ZEROED_STEPS / scale_18[GRADIENT]))
        gradient_limit = _size(np.float32(_LOW_GRADIENT_STEPS / scale_18[GRADIENT]))
        for row in range(len(pairs)):
            counts = np.float32(sampled[row] if is_sampling else True)
            gradient, hessian = pairs[row].gradient * counts, pairs[row].hessian * counts
            gradient_50 += quantise(gradient, scale_50[GRADIENT])
            hessian_50 += quantise(hessian, scale_50[HESSIAN])
            gradient_18 += quantise(gradient, scale_18[GRADIENT])
            hessian_18 += quantise(hessian, scale_18[HESSIAN])
            size, is_low_hessian = _size(gradient), _size(hessian) < hessian_limit
            low_precision = np.uint32(low_precision + ((size < low_limit) | is_low_hessian))
            low_hessian = np.uint32(low_hessian + is_low_hessian)
            zeroed = np.uint32(zeroed + ((size <= zeroed_limit) & (not is_low_hessian)))
            low_gradient = np.uint32(low_gradient + (size < gradient_limit))
        sums, small = stats.sums, stats.small
        sums[SCALE_50_BIT, GRADIENT], sums[SCALE_50_BIT, HESSIAN] = gradient_50, hessian_50
        sums[SCALE_18_BIT, GRADIENT], sums[SCALE_18_BIT, HESSIAN] = gradient_18, hessian_18
        small[_LOW_PRECISION], small[_LOW_HESSIAN] = low_precision, low_hessian
        small[_ZEROED], small[_LOW_GRADIENT] = zeroed, low_gradient


@inlined
def _size(value: np.float32) -> np.int32:
    """Return an integer that orders values by magnitude, except that zero comes last of all."""
    return np.int32((bits_of_float32(value) - 1) & _MAGNITUDE_BITS)


@bookkeeping
def choose_precision(plan: Plan, sampled_share: float, grower: Grower) -> bool:
    """Settle on fine or coarse units; set the Grower's units and its root's sums.

    Return whether all sums stay below 2**51, which makes them quicker to search.
    """
    statistics, choice, step_sizes, root_sums = (
        plan.statistics,
        SCALE_18_BIT,
        grower.step_sizes,
        grower.nodes.sums[0],
    )
    is_wide = len(grower.tree_features) >= _LEAST_FEATURES_OF_WIDE
    least_rows = _LEAST_ROWS_FOR_18_BITS // (_WIDE_DISCOUNT if is_wide else 1)
    may_shorten, rules = True, grower.rules[0]
    if rules.weight_ratio > _MOST_WEIGHT_RATIO_FOR_18_BITS:
        choice = SCALE_50_BIT
    for channel in range(len(step_sizes)):
        active = low_precision = low_hessian = zeroed = low_gradient = 0
        for block in range(len(statistics)):
            small = statistics[block, channel].small
            active += statistics[block, channel].active
            low_precision, low_hessian = (
                low_precision + small[_LOW_PRECISION],
                low_hessian + small[_LOW_HESSIAN],
            )
            zeroed, low_gradient = zeroed + small[_ZEROED], low_gradient + small[_LOW_GRADIENT]
        least_leaf = rules.least_hessian * plan.scales[SCALE_18_BIT, channel, HESSIAN]
        is_lossy = _loses_signal(
            active * sampled_share, low_precision, low_hessian, zeroed, low_gradient, least_leaf
        )
        if active < least_rows or is_lossy:
            choice = SCALE_50_BIT
        may_shorten &= low_precision == 0 and active < _MOST_ROWS_FOR_SHORTENING
    plan.schedule[0].is_18_bit = choice
    for channel in range(len(step_sizes)):
        for part in range(2):
            total, scales = 0, plan.scales[:, channel, part]
            for block in range(len(statistics)):
                total += statistics[block, channel].sums[choice, part]
            if choice == SCALE_50_BIT and may_shorten:
                excess = scales[SCALE_50_BIT] / (scales[SCALE_18_BIT] * (1 << _BITS_BELOW_A_STEP))
                scales[SCALE_50_BIT] /= excess
                total //= int(excess)
            step_sizes[channel, part], root_sums[channel, part] = 1 / scales[choice], total
    return choice == SCALE_18_BIT or may_shorten


@inlined
def _loses_signal(
    rows: float,
    low_precision: int,
    low_hessian: int,
    zeroed: int,
    low_gradient: int,
    least_leaf: float,
) -> bool:
    """Whether coarse units could lose signal. `least_leaf` is `min_child_weight` in those units.

    A few starved rows are harmless in two cases. Well-fitted rows of a classifier have hessians too
    small to matter in any leaf. And among residuals spread around zero, some are small by chance.
    Those lie evenly, so more erased ones than their share are a group on a finer scale.
    """
    if low_precision * _ROWS_PER_LOW_PRECISION_ROW > rows or 2 * low_gradient > rows:
        return True
    if low_hessian * _LOW_PRECISION_STEPS > _NEGLIGIBLE_SHARE_OF_LEAF * least_leaf:
        return True
    by_chance = (low_precision - low_hessian) * _ZEROED_STEPS / _LOW_PRECISION_STEPS
    excess = zeroed - by_chance - _EQUAL_BY_CHANCE
    return excess > 0 and excess * excess > _DEVIATIONS_BY_CHANCE**2 * by_chance
