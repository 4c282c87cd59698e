"""Choosing the integer units in which a tree's gradients are added up.

*Coarse* units give the largest value 18 bits, so that a gradient and a hessian share one 64-bit
add. *Fine* units give it up to 50. Fine ones are used for small data, where near-ties between
splits should fall as in exact arithmetic, and wherever more than a few rows are so much smaller
than the largest that coarse units would blur them. The choice rests on maxima and counts alone,
which do not depend on how the rows are divided. Scales are powers of two, so scaling is exact.
"""

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.compute.exponential import ROUNDER
from graftboost.core.compute.intrinsics import bits_of_float32, bits_of_float64, float64_of_bits
from graftboost.core.compute.jit import bookkeeping, inlined, subroutine
from graftboost.updaters.cpu.state import COARSE_BITS, Plan, Rows
from graftboost.updaters.grower.state import GRADIENT, HESSIAN, Grower

FINE, COARSE = 0, 1

_FINE_BITS = 50
_LEAST_ROWS_FOR_COARSE = 10_000
# A table with so many features is no longer small at a quarter of the rows.
_LEAST_FEATURES_OF_WIDE, _WIDE_DISCOUNT = 200, 4
_STARVED_BELOW_UNITS = 16.0
_ROWS_PER_STARVED_ROW = 100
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
    """Add up a shard's sampled rows in both units, and count the rows that coarse ones starve."""
    start, stop = rows.shard_starts[shard], rows.shard_starts[shard + 1]
    sampled, is_sampling = rows.sampled[start:stop], len(rows.sampled) > 0
    for channel in range(len(rows.gradients)):
        pairs, survey = rows.gradients[channel, start:stop], surveys[shard, channel]
        fine, coarse = scales[FINE, channel], scales[COARSE, channel]
        fine_gradient = fine_hessian = coarse_gradient = coarse_hessian = starved = 0
        for row in range(len(pairs)):
            counts = sampled[row] if is_sampling else True
            gradient = np.float64(pairs[row].gradient) * counts
            hessian = np.float64(pairs[row].hessian) * counts
            fine_gradient += to_units(gradient, fine[GRADIENT])
            fine_hessian += to_units(hessian, fine[HESSIAN])
            coarse_gradient += to_units(gradient, coarse[GRADIENT])
            coarse_hessian += to_units(hessian, coarse[HESSIAN])
            starved += _is_starved(gradient * coarse[GRADIENT]) | _is_starved(
                hessian * coarse[HESSIAN]
            )
        survey.sums[FINE, GRADIENT], survey.sums[FINE, HESSIAN] = fine_gradient, fine_hessian
        survey.sums[COARSE, GRADIENT], survey.sums[COARSE, HESSIAN] = (
            coarse_gradient,
            coarse_hessian,
        )
        survey.starved = starved


@bookkeeping
def choose_units(plan: Plan, sampled_share: float, grower: Grower) -> bool:
    """Settle on fine or coarse units; set the Grower's units and its root's sums.

    Return whether all sums stay below 2**51, which makes them quicker to search.
    """
    surveys, choice, units, root_sums = plan.surveys, COARSE, grower.units, grower.nodes.sums[0]
    is_wide = len(grower.tree_features) >= _LEAST_FEATURES_OF_WIDE
    least_rows = _LEAST_ROWS_FOR_COARSE // (_WIDE_DISCOUNT if is_wide else 1)
    may_shorten = True
    for channel in range(len(units)):
        active = starved = 0
        for shard in range(len(surveys)):
            active += surveys[shard, channel].active
            starved += surveys[shard, channel].starved
        if active < least_rows or starved * _ROWS_PER_STARVED_ROW > active * sampled_share:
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
def _is_starved(units: float) -> bool:
    return (units != 0) & (abs(units) < _STARVED_BELOW_UNITS)
