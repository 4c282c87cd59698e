"""Line search from slopes alone: bracket the minimum, then use secant and bisection."""

from collections.abc import Callable

import numpy as np

from graftboost.core.base.arrays import Array

_LARGEST = 1e100
_GROWTH = 4.0
_MOST_GROWTHS = 64
# A trial stays this share of the bracket from its ends, so that both ends keep moving.
_LEAST_SHARE = 1 / 256


def descend(
    slopes: Callable[[Array], Array], first_sizes: Array, tolerance: float, most_trials: int
) -> Array:
    """Return, for several functions at once, the step downhill from 0 at which the slope turns.

    `slopes` maps a step for each function to its slope there; NaN means that it went too far.
    The result falls short by at most the share `tolerance`, unless the trials run out. It is
    infinite where the slope never turns.

    `first_sizes` are the lengths of the first steps, and `most_trials` limits the calls of
    `slopes`.
    """
    at_zero = np.nan_to_num(slopes(np.zeros_like(first_sizes)))
    direction = -np.sign(at_zero)

    def rise_at(sizes: Array) -> Array:
        return np.asarray(np.nan_to_num(direction * slopes(direction * sizes), nan=_LARGEST))

    low, low_rise, high = np.zeros_like(first_sizes), -np.abs(at_zero), first_sizes
    for _ in range(_MOST_GROWTHS):
        high_rise = rise_at(high)
        if not (is_short := high_rise < 0).any():
            break
        low, low_rise = np.where(is_short, [high, high_rise], [low, low_rise])
        high = np.where(is_short, high * _GROWTH, high)
    is_endless, is_stalling = is_short, np.zeros_like(is_short)
    for _ in range(most_trials):
        width = high - low
        if not (is_open := (width > tolerance * high) & (direction != 0) & ~is_endless).any():
            break
        secant = np.divide(low_rise, low_rise - high_rise, out=np.zeros_like(low), where=is_open)
        share = np.where(is_stalling, 0.5, np.clip(secant, _LEAST_SHARE, 1 - _LEAST_SHARE))
        rise = rise_at(trial := low + share * width)
        low, low_rise = np.where(is_open & (rise < 0), [trial, rise], [low, low_rise])
        high, high_rise = np.where(is_open & (rise >= 0), [trial, rise], [high, high_rise])
        is_stalling = ~is_stalling & (high - low > width / 2)
    return np.asarray(direction * np.where(is_endless, np.inf, low))
