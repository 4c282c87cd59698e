"""Gradient quantisation: a tree's gradients and hessians are rounded to integers.

Integer sums are the same in any order, so the tree does not depend on threads, pages or workers,
and histogram subtraction is exact. A value is multiplied by a *scale* and rounded. The *step size*,
1 / scale, is what the integer 1 stands for. Scales are powers of two, so scaling itself is exact.

Each tree uses one of two scales:

- The 18-bit scale gives the largest value 18 bits. A gradient and a hessian then share one 64-bit
  addition, which is faster.
- The 50-bit scale gives it up to 50. It is used for small data, where near-ties between splits
  should fall as in exact arithmetic, and wherever 18 bits could lose signal (`_loses_signal`).

The choice rests on the *gradient statistics*: maxima and counts, which do not depend on how the
rows are divided.

A tree gets 50 bits (42 at a million rows) if any of these holds:

- There are fewer than 10,000 rows, or 2,500 with 200 features.
- One weight is over 256 times another.
- Over 1% of the rows would keep under 4 bits, or half of the gradients under 8.
- The hessians that would keep under 4 bits could fill a quarter of `min_child_weight`.
- More gradients would round to zero than chance explains, as in a group of rows on a finer scale.
"""

from typing import Any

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
# With this many features, a quarter of those rows is enough for the 18-bit scale.
_LEAST_FEATURES_OF_WIDE, _WIDE_DISCOUNT = 200, 4
_MOST_WEIGHT_RATIO_FOR_18_BITS = 256
# The statistics count the rows with a nonzero value that has few steps of the 18-bit scale:
#   _LOW_PRECISION: a gradient or a hessian below _LOW_PRECISION_STEPS
#   _LOW_HESSIAN: a hessian below _LOW_PRECISION_STEPS
#   _ZEROED: a gradient that rounds to zero, with a hessian that is not low
#   _LOW_GRADIENT: a gradient below _LOW_GRADIENT_STEPS
_LOW_PRECISION, _LOW_HESSIAN, _ZEROED, _LOW_GRADIENT = range(4)
_LOW_PRECISION_STEPS, _ZEROED_STEPS, _LOW_GRADIENT_STEPS = 16.0, 0.5, 256.0
_ROWS_PER_LOW_PRECISION_ROW = 100
_NEGLIGIBLE_SHARE_OF_LEAF = 0.25
_DEVIATIONS_BY_CHANCE = 4
_EQUAL_BY_CHANCE = 4  # Rows with the same label and the same leaves have equal gradients.
# A float32 of at least _LOW_PRECISION_STEPS has at most this many bits below an 18-bit step. With
# no low-precision rows, the 50-bit scale is shortened to that, which loses nothing and keeps sums
# small.
_BITS_BELOW_A_STEP = 19
_MOST_ROWS_FOR_SHORTENING = 1 << 51 - PACKED_BITS - _BITS_BELOW_A_STEP
_LEAST_EXPONENT = PACKED_BITS - 127  # So that the 18-bit scale fits in a float32
_MAGNITUDE_BITS, _INFINITY_BITS = 0x7FFFFFFF, 0x7F800000


@inlined
def quantise(value: float, scale: float) -> int:
    """Return `value * scale` rounded to the nearest integer.

    Adding ROUNDER leaves that integer in the float's lowest bits. Unlike a conversion, this
    compiles to SIMD instructions.
    """
    return int(bits_of_float64(np.float64(value) * scale + ROUNDER) - bits_of_float64(ROUNDER))


@subroutine
def find_maxima(rows: Rows, block: int, statistics: Array) -> None:
    """Find a row block's largest |gradient| and |hessian|, and count its nonzero rows.

    Magnitudes are compared by their bits, among which NaN and infinity are the highest.
    """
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
    """Set the 50-bit and 18-bit scales from the maxima. Return False if a value is not finite.

    With many rows the first gets fewer than 50 bits, so that no sum overflows an int64.
    """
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


@inlined
def align_scales(scales: Array) -> None:
    """Give the second channel the first one's scales, if that costs it at most two bits.

    `subset_histogram.py` needs them equal.
    """
    for part in range(2):
        ratio = scales[SCALE_18_BIT, 1, part] / scales[SCALE_18_BIT, 0, part]
        for scale in range(2 * (1 < ratio <= 4)):
            scales[scale, 1, part] /= ratio


@subroutine
def sum_gradients(rows: Rows, block: int, statistics: Array, scales: Array) -> None:
    """Sum a row block's sampled gradients and hessians at both quantisation scales.

    Also count the low-precision rows: those with a nonzero value under 16 steps of the 18-bit
    scale.
    """
    start, stop = rows.block_starts[block], rows.block_starts[block + 1]
    for channel in range(len(rows.gradients)):
        pairs, stats = rows.gradients[channel, start:stop], statistics[block, channel]
        # Each loop is vectorised only if it is short, and knows at compile time whether it samples.
        if len(rows.sampled):
            _sum_block(pairs, rows.sampled[start:stop], True, scales[:, channel], stats)
        else:
            _sum_block(pairs, rows.sampled, False, scales[:, channel], stats)


@inlined
def _sum_block(pairs: Array, sampled: Array, is_sampling: bool, scales: Array, stats: Any) -> None:
    for scale in (SCALE_50_BIT, SCALE_18_BIT):
        gradient_scale, hessian_scale = scales[scale, GRADIENT], scales[scale, HESSIAN]
        gradients = hessians = 0
        for row in range(len(pairs)):
            counts = np.float32(sampled[row] if is_sampling else True)
            gradients += quantise(pairs[row].gradient * counts, gradient_scale)
            hessians += quantise(pairs[row].hessian * counts, hessian_scale)
        stats.sums[scale, GRADIENT], stats.sums[scale, HESSIAN] = gradients, hessians

    # Counted in 32 bits, of which a SIMD vector holds more.
    low_precision = low_hessian = zeroed = low_gradient = np.uint32(0)
    scale_18, small = scales[SCALE_18_BIT], stats.small
    low_limit = _size(np.float32(_LOW_PRECISION_STEPS / scale_18[GRADIENT]))
    hessian_limit = _size(np.float32(_LOW_PRECISION_STEPS / scale_18[HESSIAN]))
    zeroed_limit = _size(np.float32(_ZEROED_STEPS / scale_18[GRADIENT]))
    gradient_limit = _size(np.float32(_LOW_GRADIENT_STEPS / scale_18[GRADIENT]))
    for row in range(len(pairs)):
        counts = np.float32(sampled[row] if is_sampling else True)
        size = _size(pairs[row].gradient * counts)
        is_low_hessian = _size(pairs[row].hessian * counts) < hessian_limit
        low_precision = np.uint32(low_precision + ((size < low_limit) | is_low_hessian))
        low_hessian = np.uint32(low_hessian + is_low_hessian)
        zeroed = np.uint32(zeroed + ((size <= zeroed_limit) & (not is_low_hessian)))
        low_gradient = np.uint32(low_gradient + (size < gradient_limit))
    small[_LOW_PRECISION], small[_LOW_HESSIAN] = low_precision, low_hessian
    small[_ZEROED], small[_LOW_GRADIENT] = zeroed, low_gradient


@inlined
def _size(value: np.float32) -> np.int32:
    """Return an integer that orders values by magnitude, except that zero comes last of all."""
    return np.int32((bits_of_float32(value) - 1) & _MAGNITUDE_BITS)


@bookkeeping
def choose_precision(plan: Plan, sampled_share: float, grower: Grower) -> bool:
    """Choose the 18-bit or the 50-bit scale; set the Grower's step sizes and its root's sums.

    Return whether all sums stay below 2**51. The split search converts such sums to floats faster.
    """
    statistics = plan.statistics
    choice = SCALE_18_BIT
    step_sizes = grower.step_sizes
    root_sums = grower.nodes.sums[0]
    is_wide = len(grower.tree_features) >= _LEAST_FEATURES_OF_WIDE
    least_rows = _LEAST_ROWS_FOR_18_BITS // (_WIDE_DISCOUNT if is_wide else 1)
    may_shorten, rules = True, grower.rules[0]
    if rules.sample_weight_ratio > _MOST_WEIGHT_RATIO_FOR_18_BITS:
        choice = SCALE_50_BIT
    for channel in range(len(step_sizes)):
        active = low_precision = low_hessian = zeroed = low_gradient = 0
        for block in range(len(statistics)):
            small = statistics[block, channel].small
            active += statistics[block, channel].active
            low_precision = low_precision + small[_LOW_PRECISION]
            low_hessian = low_hessian + small[_LOW_HESSIAN]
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
    """Whether the 18-bit scale could lose signal. `least_leaf` is `min_child_weight` in its steps.

    A few low-precision rows are harmless in two cases. The well-fitted rows of a classifier have
    hessians too small to matter in any leaf. And among residuals spread around zero, some are small
    by chance. Those are spread evenly, so a known share of them rounds to zero. Many more than that
    mean a set of rows whose labels are on a smaller scale.
    """
    if low_precision * _ROWS_PER_LOW_PRECISION_ROW > rows or 2 * low_gradient > rows:
        return True
    if low_hessian * _LOW_PRECISION_STEPS > _NEGLIGIBLE_SHARE_OF_LEAF * least_leaf:
        return True
    by_chance = (low_precision - low_hessian) * _ZEROED_STEPS / _LOW_PRECISION_STEPS
    excess = zeroed - by_chance - _EQUAL_BY_CHANCE
    return excess > 0 and excess * excess > _DEVIATIONS_BY_CHANCE**2 * by_chance
