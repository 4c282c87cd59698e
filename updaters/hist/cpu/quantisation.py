"""Choosing the integer units in which a tree's gradients are added up.

*Coarse* units give the largest value 18 bits, so that a gradient and a hessian share one 64-bit
add. *Fine* units give it up to 50. Fine ones are used for small data, where near-ties between
splits should fall as in exact arithmetic, and wherever coarse ones could lose signal: see
`_would_blur`. The choice rests on maxima and counts alone, which do not depend on how the rows are
divided. Scales are powers of two, so scaling is exact.
"""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.exponential import ROUNDER
from graftboost.core.compute.intrinsics import bits_of_float32, bits_of_float64, float64_of_bits
from graftboost.core.compute.jit import bookkeeping, inlined, subroutine
from graftboost.updaters.hist.cpu.state import COARSE_BITS, Plan, Rows
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN, Grower

FINE, COARSE = 0, 1

_FINE_BITS = 50
_LEAST_ROWS_FOR_COARSE = 10_000
# A table with so many features is no longer small at a quarter of the rows.
_LEAST_FEATURES_OF_WIDE, _WIDE_DISCOUNT = 200, 4
_MOST_WEIGHT_RATIO_FOR_COARSE = 256
# A survey counts the rows with a value that is not zero, but below so many coarse units:
#   _STARVED: a gradient or a hessian below _STARVED_UNITS
#   _LIGHT: a hessian below _STARVED_UNITS
#   _ERASED: a gradient that rounds to zero, with a hessian that is not light
#   _FAINT: a gradient below _FAINT_UNITS
_STARVED, _LIGHT, _ERASED, _FAINT = range(4)
_STARVED_UNITS, _ERASED_UNITS, _FAINT_UNITS = 16.0, 0.5, 256.0
_ROWS_PER_STARVED_ROW = 100
_NEGLIGIBLE_SHARE_OF_LEAF = 0.25
_DEVIATIONS_BY_CHANCE = 4
_EQUAL_BY_CHANCE = 4  # Rows with one label in the same leaves have one residual.
# A float32 that is not starved has no more bits than these below a coarse unit. If all are so,
# fine units are shortened to them, which loses nothing.
_BITS_BELOW_COARSE = 19
_MOST_ROWS_FOR_SHORTENING = 1 << 51 - COARSE_BITS - _BITS_BELOW_COARSE
_LEAST_EXPONENT = COARSE_BITS - 127  # So that a coarse scale fits in a float32
_MAGNITUDE_BITS, _INFINITY_BITS = 0x7FFFFFFF, 0x7F800000


@inlined
def to_units(value: float, scale: float) -> int:
    """Round to the nearest unit, in a way that vectorises."""
    return int(bits_of_float64(np.float64(value) * scale + ROUNDER) - bits_of_float64(ROUNDER))


@subroutine
def measure_shard(rows: Rows, shard: int, surveys: Array) -> None:
    """Find a shard's largest magnitudes, and count its active rows."""
    for channel in range(len(rows.gradients)):
        pairs = rows.gradients[channel, rows.shard_starts[shard] : rows.shard_starts[shard + 1]]
        largest_gradient = largest_hessian = np.int32(0)
        active = 0
        for row in range(len(pairs)):
            gradient = np.int32(bits_of_float32(pairs[row].gradient) & _MAGNITUDE_BITS)
            hessian = np.int32(bits_of_float32(pairs[row].hessian) & _MAGNITUDE_BITS)
            largest_gradient = max(largest_gradient, gradient)
            largest_hessian = max(largest_hessian, hessian)
            active += (gradient | hessian) != 0
        survey = surveys[shard, channel]
        survey.largest[GRADIENT], survey.largest[HESSIAN] = largest_gradient, largest_hessian
        survey.active = active


@bookkeeping
def choose_scales(surveys: Array, scales: Array) -> bool:
    """Set the fine and coarse scales. Return False if a value is not finite."""
    for channel in range(surveys.shape[1]):
        active = 0
        for shard in range(len(surveys)):
            active += surveys[shard, channel].active
        fine_bits = _FINE_BITS
        while active >= 1 << (62 - fine_bits):
            fine_bits -= 1
        for part in range(2):
            largest = 0
            for shard in range(len(surveys)):
                largest = max(largest, surveys[shard, channel].largest[part])
            if largest >= _INFINITY_BITS:
                return False
            # The largest value is below 2**exponent.
            exponent = max((largest >> 23) - 126, _LEAST_EXPONENT)
            scales[FINE, channel, part] = float64_of_bits((1023 + fine_bits - exponent) << 52)
            scales[COARSE, channel, part] = float64_of_bits((1023 + COARSE_BITS - exponent) << 52)
    return True


@subroutine
def total_shard(rows: Rows, shard: int, surveys: Array, scales: Array) -> None:
    """Add up a shard's sampled rows in both units, and count the rows that coarse ones blur."""
    start, stop = rows.shard_starts[shard], rows.shard_starts[shard + 1]
    sampled, is_sampling = rows.sampled[start:stop], len(rows.sampled) > 0
    for channel in range(len(rows.gradients)):
        pairs, survey = rows.gradients[channel, start:stop], surveys[shard, channel]
        fine, coarse = scales[FINE, channel], scales[COARSE, channel]
        fine_gradient = fine_hessian = coarse_gradient = coarse_hessian = 0
        starved = light = erased = faint = np.uint32(0)  # In 32 bits, which vectorise better
        starved_limit = _size(np.float32(_STARVED_UNITS / coarse[GRADIENT]))
        light_limit = _size(np.float32(_STARVED_UNITS / coarse[HESSIAN]))
        erased_limit = _size(np.float32(_ERASED_UNITS / coarse[GRADIENT]))
        faint_limit = _size(np.float32(_FAINT_UNITS / coarse[GRADIENT]))
        for row in range(len(pairs)):
            counts = np.float32(sampled[row] if is_sampling else True)
            gradient, hessian = pairs[row].gradient * counts, pairs[row].hessian * counts
            fine_gradient += to_units(gradient, fine[GRADIENT])
            fine_hessian += to_units(hessian, fine[HESSIAN])
            coarse_gradient += to_units(gradient, coarse[GRADIENT])
            coarse_hessian += to_units(hessian, coarse[HESSIAN])
            size, is_light = _size(gradient), _size(hessian) < light_limit
            starved = np.uint32(starved + ((size < starved_limit) | is_light))
            light = np.uint32(light + is_light)
            erased = np.uint32(erased + ((size <= erased_limit) & (not is_light)))
            faint = np.uint32(faint + (size < faint_limit))
        sums, small = survey.sums, survey.small
        sums[FINE, GRADIENT], sums[FINE, HESSIAN] = fine_gradient, fine_hessian
        sums[COARSE, GRADIENT], sums[COARSE, HESSIAN] = coarse_gradient, coarse_hessian
        small[_STARVED], small[_LIGHT] = starved, light
        small[_ERASED], small[_FAINT] = erased, faint


@inlined
def _size(value: np.float32) -> np.int32:
    """Return an integer that orders values by magnitude, except that zero comes last of all."""
    return np.int32((bits_of_float32(value) - 1) & _MAGNITUDE_BITS)


@bookkeeping
def choose_units(plan: Plan, sampled_share: float, grower: Grower) -> bool:
    """Settle on fine or coarse units; set the Grower's units and its root's sums.

    Return whether all sums stay below 2**51, which makes them quicker to search.
    """
    surveys, choice, units, root_sums = plan.surveys, COARSE, grower.units, grower.nodes.sums[0]
    is_wide = len(grower.tree_features) >= _LEAST_FEATURES_OF_WIDE
    least_rows = _LEAST_ROWS_FOR_COARSE // (_WIDE_DISCOUNT if is_wide else 1)
    may_shorten, rules = True, grower.rules[0]
    if rules.weight_ratio > _MOST_WEIGHT_RATIO_FOR_COARSE:
        choice = FINE
    for channel in range(len(units)):
        active = starved = light = erased = faint = 0
        for shard in range(len(surveys)):
            small = surveys[shard, channel].small
            active += surveys[shard, channel].active
            starved, light = starved + small[_STARVED], light + small[_LIGHT]
            erased, faint = erased + small[_ERASED], faint + small[_FAINT]
        least_leaf = rules.least_hessian * plan.scales[COARSE, channel, HESSIAN]
        blurs = _would_blur(active * sampled_share, starved, light, erased, faint, least_leaf)
        if active < least_rows or blurs:
            choice = FINE
        may_shorten &= starved == 0 and active < _MOST_ROWS_FOR_SHORTENING
    plan.schedule[0].is_coarse = choice
    for channel in range(len(units)):
        for part in range(2):
            total, scales = 0, plan.scales[:, channel, part]
            for shard in range(len(surveys)):
                total += surveys[shard, channel].sums[choice, part]
            if choice == FINE and may_shorten:
                excess = scales[FINE] / (scales[COARSE] * (1 << _BITS_BELOW_COARSE))
                scales[FINE] /= excess
                total //= int(excess)
            units[channel, part], root_sums[channel, part] = 1 / scales[choice], total
    return choice == COARSE or may_shorten


@inlined
def _would_blur(
    rows: float, starved: int, light: int, erased: int, faint: int, least_leaf: float
) -> bool:
    """Whether coarse units could lose signal. `least_leaf` is `min_child_weight` in those units.

    A few starved rows are harmless in two cases. Well-fitted rows of a classifier have hessians too
    small to matter in any leaf. And among residuals spread around zero, some are small by chance.
    Those lie evenly, so more erased ones than their share are a group on a finer scale.
    """
    if starved * _ROWS_PER_STARVED_ROW > rows or 2 * faint > rows:
        return True
    if light * _STARVED_UNITS > _NEGLIGIBLE_SHARE_OF_LEAF * least_leaf:
        return True
    by_chance = (starved - light) * _ERASED_UNITS / _STARVED_UNITS
    excess = erased - by_chance - _EQUAL_BY_CHANCE
    return excess > 0 and excess * excess > _DEVIATIONS_BY_CHANCE**2 * by_chance
