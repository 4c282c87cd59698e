"""Gauss-Legendre rules on [0, 1].

NumPy's own use LAPACK, which takes cubic time, and whose last digits may depend on its threads.
"""

import functools
from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array

_NEWTON_STEPS = 6  # Each doubles the correct digits, and the first guess has about two.


class Rules(NamedTuple):
    """A rule for each tree, as a slice of `points` and `weights`."""

    starts: Array  # (trees,)
    counts: Array  # (trees,)
    points: Array
    weights: Array


def rules_for(degrees: Array) -> Rules:
    """Return the smallest rules that integrate polynomials of those degrees exactly."""
    counts = np.maximum(degrees, 0) // 2 + 1
    sizes, size_of_tree = np.unique(counts, return_inverse=True)
    points, weights = np.concatenate([_rule(size) for size in sizes.tolist()], axis=1)
    return Rules((np.cumsum(sizes) - sizes)[size_of_tree], counts, points, weights)


@functools.lru_cache(maxsize=256)
def _rule(size: int) -> Array:
    """Return (2, size) points and weights, from the roots of the Legendre polynomial."""
    roots = np.cos(np.pi * (np.arange(size) + 0.75) / (size + 0.5))
    for _ in range(_NEWTON_STEPS):
        lower, value = np.ones(size), roots
        for degree in range(2, size + 1):
            lower, value = value, ((2 * degree - 1) * roots * value - (degree - 1) * lower) / degree
        slope = size * (lower - roots * value) / (1 - roots * roots)
        roots = roots - value / slope
    return np.stack([(1 + roots) / 2, 1 / ((1 - roots * roots) * slope * slope)])
