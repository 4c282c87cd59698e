"""Finding the best of a row of candidate splits.

A candidate's *rank* is an integer: the bits of its gain, with the lowest replaced by its scan and
its place in that scan. One vectorised maximum then finds the best, and breaks ties as XGBoost
does. Dropping those bits also makes gains tie that differ by rounding alone.
"""

from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.bins.mappers import MISSING_BIN
from graftboost.core.compute.intrinsics import bits_of_float64, float64_of_bits
from graftboost.core.compute.jit import inlined, subroutine
from graftboost.core.compute.selecting import KEY_PADDING
from graftboost.updaters.constraints import LOWER, UPPER
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN
from graftboost.updaters.scoring import leaf_score, leaf_weight, tied_weight

PLACE_MASK = 0xFFFF
FIRST_SCAN = PLACE_MASK + 1
TAG_MASK = FIRST_SCAN | PLACE_MASK
# The tag of a threshold whose place is yet to be found. No valid one has it: nothing would go left.
UNPLACED = TAG_MASK

_GAINS, _LEFT_HESSIANS = 0, 1


class Scratch(NamedTuple):
    """One thread's working space."""

    sides: Array  # (channels, 2, candidates): each candidate's sums on the left, in integer units
    extra: Array  # (channels, 2): sums to add to every candidate's left side
    tallies: Array  # (2, candidates)
    bin_indices: Array  # (candidates,) categories, in the order in which they are taken
    keys: Array  # (3, candidates + KEY_PADDING) for sorting them

    @classmethod
    def allocate(cls, channels: int, candidates: int) -> "Scratch":
        # Padded, so that no two threads' `extra` share a cache line.
        extra = np.empty((channels + 8, 2))[4:-4]
        return cls(
            np.empty((channels, 2, candidates)),
            extra,
            np.empty((2, candidates)),
            np.empty(candidates, np.int64),
            np.empty((3, candidates + KEY_PADDING), np.int64),
        )


class NodeStats(NamedTuple):
    """The node being searched, and the terms on which the column at hand may split it."""

    sums: Array  # (channels, 2)
    weights: Array  # (outputs,)
    bounds: Array  # (outputs, 2)
    step_sizes: Array  # (channels, 2)
    score: float
    reg_lambda: float
    direction: int


class PlainTerms(NamedTuple):
    """What the gain needs with one output and no bounds, in integer units."""

    gradient: float
    hessian: float
    reg_lambda: float
    divisors: float  # Both sides' together
    least_hessian: float
    gain_per_proxy: float
    base_gain: float


@inlined
def gain_of(split_key: int) -> float:
    return float(float64_of_bits(split_key & ~TAG_MASK))


@inlined
def set_extra(
    scratch: Scratch, histogram: Array, column: Any, adds_missing: bool, bias: float
) -> bool:
    """Have a column's missing values join every left side, or not. Return whether any do.

    `bias` is what the sides hold beyond their true sums.
    """
    has_extra = False
    for channel in range(len(histogram)):
        missing = histogram[channel, column.offset + MISSING_BIN]
        scratch.extra[channel, GRADIENT] = missing.gradient * adds_missing - bias
        scratch.extra[channel, HESSIAN] = missing.hessian * adds_missing - bias
        has_extra |= adds_missing & (missing.gradient | missing.hessian != 0)
    return has_extra


@inlined
def _split_key(gain: float, is_valid: bool, place: int, tag: int) -> int:
    bits = bits_of_float64(gain) if is_valid & (gain > 0) else 0
    return (bits & ~TAG_MASK) | (place ^ tag)


@subroutine
def best_split_key(
    node_stats: NodeStats, rules: Any, scratch: Scratch, count: int, tag: int
) -> int:
    """Return the highest rank of the first `count` candidates; its lowest bits are place ^ tag.

    So among equal gains the first wins if `tag` includes PLACE_MASK, and else the last.
    """
    if is_plain(node_stats, rules):
        return _best_plain_key(node_stats, rules, scratch, count, tag)

    gains, left_hessians = scratch.tallies[_GAINS], scratch.tallies[_LEFT_HESSIANS]
    for place in range(count):
        gains[place], left_hessians[place] = -node_stats.score, 0.0
    reg_lambda, reg_alpha, hessian_of_all = node_stats.reg_lambda, rules.reg_alpha, 0.0
    for output in range(len(node_stats.bounds)):
        gradient_step, hessian_step = (
            node_stats.step_sizes[output, GRADIENT],
            node_stats.step_sizes[output, HESSIAN],
        )
        extra_gradient, extra_hessian = (
            scratch.extra[output, GRADIENT],
            scratch.extra[output, HESSIAN],
        )
        gradient = node_stats.sums[output, GRADIENT] * gradient_step
        hessian = node_stats.sums[output, HESSIAN] * hessian_step
        lower, upper = node_stats.bounds[output, LOWER], node_stats.bounds[output, UPPER]
        gradients, hessians = scratch.sides[output, GRADIENT], scratch.sides[output, HESSIAN]
        hessian_of_all += hessian
        tied = tied_weight(gradient, hessian, reg_lambda, reg_alpha, lower, upper)
        for place in range(count):
            left_gradient = (gradients[place] + extra_gradient) * gradient_step
            left_hessian = (hessians[place] + extra_hessian) * hessian_step
            right_gradient, right_hessian = gradient - left_gradient, hessian - left_hessian
            left = leaf_weight(left_gradient, left_hessian, reg_lambda, reg_alpha, lower, upper)
            right = leaf_weight(right_gradient, right_hessian, reg_lambda, reg_alpha, lower, upper)
            if node_stats.direction * (right - left) < 0:
                left = right = tied
            left_score = leaf_score(left_gradient, left_hessian, reg_lambda, reg_alpha, left)
            right_score = leaf_score(right_gradient, right_hessian, reg_lambda, reg_alpha, right)
            gains[place] += left_score + right_score
            left_hessians[place] += left_hessian

    if rules.min_data_in_leaf > 0:
        least_rows = rules.min_data_in_leaf / node_stats.step_sizes[-1, HESSIAN]
        for place in range(count):
            rows = scratch.sides[-1, HESSIAN, place] + scratch.extra[-1, HESSIAN]
            if min(rows, node_stats.sums[-1, HESSIAN] - rows) < least_rows:
                gains[place] = -np.inf

    least, best = rules.least_hessian * len(node_stats.bounds), 0
    for place in range(count):
        is_valid = (left_hessians[place] >= least) & (
            hessian_of_all - left_hessians[place] >= least
        )
        best = max(best, _split_key(gains[place], is_valid, place, tag))
    return best


@inlined
def _best_plain_key(
    node_stats: NodeStats, rules: Any, scratch: Scratch, count: int, tag: int
) -> int:
    extra_gradient, extra_hessian = scratch.extra[0, GRADIENT], scratch.extra[0, HESSIAN]
    gradients, hessians = scratch.sides[0, GRADIENT], scratch.sides[0, HESSIAN]
    terms, best = plain_terms(node_stats, rules), 0
    for place in range(count):
        left_gradient = gradients[place] + extra_gradient
        above, below, is_valid = gain_proxy(left_gradient, hessians[place] + extra_hessian, terms)
        best = max(best, key_of_proxy(above / below, terms, is_valid, place, tag))
    return best


@inlined
def is_plain(node_stats: NodeStats, rules: Any) -> bool:
    """Whether this is the usual case, in which the gain rises with `gain_proxy`."""
    is_unbounded = (node_stats.bounds[0, LOWER] == -np.inf) & (
        node_stats.bounds[0, UPPER] == np.inf
    )
    is_free = is_unbounded & (rules.reg_alpha == 0) & (node_stats.direction == 0)
    return bool(is_free & (len(node_stats.sums) == 1))


@inlined
def plain_terms(node_stats: NodeStats, rules: Any) -> PlainTerms:
    gradient, hessian = float(node_stats.sums[0, GRADIENT]), float(node_stats.sums[0, HESSIAN])
    gradient_step, hessian_step = (
        node_stats.step_sizes[0, GRADIENT],
        node_stats.step_sizes[0, HESSIAN],
    )
    reg_lambda = node_stats.reg_lambda / hessian_step
    divisors = hessian + 2 * reg_lambda
    scale = gradient_step * gradient_step / (hessian_step * divisors)
    base_gain = gradient * gradient * scale - node_stats.score
    least = max(0.5, rules.least_hessian / hessian_step)
    return PlainTerms(gradient, hessian, reg_lambda, divisors, least, scale, base_gain)


@inlined
def gain_proxy(left_gradient: Any, left_hessian: Any, terms: PlainTerms) -> tuple[Any, Any, Any]:
    """Return as a fraction the part of the gain that depends on the split, and if it is valid.

    With divisors a and b, L²/a + R²/b is ((L + R)² + (L(a + b) - (L + R)a)²/(ab)) / (a + b).
    It takes numbers or vectors.
    """
    right_hessian = terms.hessian - left_hessian
    left_divisor, right_divisor = left_hessian + terms.reg_lambda, right_hessian + terms.reg_lambda
    gap = left_gradient * terms.divisors - left_divisor * terms.gradient
    is_valid = (left_hessian >= terms.least_hessian) & (right_hessian >= terms.least_hessian)
    return gap * gap, left_divisor * right_divisor, is_valid


@inlined
def key_of_proxy(proxy: float, terms: PlainTerms, is_valid: bool, place: int, tag: int) -> int:
    gain = proxy * terms.gain_per_proxy + terms.base_gain
    return _split_key(gain, is_valid & (proxy > 0), place, tag)
