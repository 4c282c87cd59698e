"""Computing the gains of a column's candidate splits, and finding the highest.

A column is searched in two *scans*, one for each side that missing values can take. A candidate's
*place* is its index in its scan. Its *split key* is one int64 that orders candidates:

    | the float64 gain, without its lowest 17 bits | FIRST_SCAN: 1 bit | place: 16 bits |

Positive floats order as their bits do, so one SIMD maximum finds the best gain and where it is. The
lowest 17 bits, the *tag*, break ties as XGBoost does. Dropping those bits of the gain also makes
gains tie that differ by rounding alone. The place is stored inverted where the earliest candidate
is to win ties. A candidate that is not allowed has a gain of 0.
"""

from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.bins.mappers import MISSING_BIN
from graftboost.core.compute.intrinsics import bits_of_float64, float64_of_bits
from graftboost.core.compute.jit import inlined, subroutine
from graftboost.core.compute.selecting import KEY_PADDING
from graftboost.updaters.constraints import LOWER, UPPER
from graftboost.updaters.hist.grower.rule_calls import call_rule
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN, NONE
from graftboost.updaters.scoring import leaf_score, leaf_weight, tied_weight

PLACE_MASK = 0xFFFF
FIRST_SCAN = PLACE_MASK + 1
TAG_MASK = FIRST_SCAN | PLACE_MASK
# The tag of a gain whose threshold is yet to be found. No real split has this tag, since it stands
# for an empty left side.
UNPLACED = TAG_MASK

_GAINS, _LEFT_HESSIANS = 0, 1


class Scratch(NamedTuple):
    """One thread's working space."""

    sides: Array  # (channels, 2, candidates): each candidate's quantised sums on the left
    extra: Array  # (channels, 2): added to every candidate's left side; see `set_extra`
    tallies: Array  # (2, candidates): _GAINS and _LEFT_HESSIANS, summed over the outputs
    bin_indices: Array  # (candidates,) categories, in the order in which they are taken
    keys: Array  # (3, candidates + KEY_PADDING) for sorting them
    # (2,) how many of them the engine has put there, or NONE; and how many the latest search had
    presorted: Array

    @classmethod
    def allocate(cls, channels: int, candidates: int) -> "Scratch":
        # Padded, so that no two threads' `extra` or `presorted` share a cache line.
        extra = np.empty((channels + 8, 2))[4:-4]
        return cls(
            np.empty((channels, 2, candidates)),
            extra,
            np.empty((2, candidates)),
            np.empty(candidates, np.int64),
            np.empty((3, candidates + KEY_PADDING), np.int64),
            np.full(16, NONE)[7:9],
        )


class NodeStats(NamedTuple):
    """The node being searched, with the penalty and the constraint of the column at hand."""

    node: int
    sums: Array  # (channels, 2) quantised gradients and hessians
    weights: Array  # (outputs,) as a leaf
    bounds: Array  # (outputs, 2) on its children's weights
    step_sizes: Array  # (channels, 2)
    score: float  # As a leaf. A gain is the children's scores less this.
    reg_lambda: float
    direction: int  # The monotone constraint: 1, -1 or 0


class ProxyTerms(NamedTuple):
    """A node's constants for `gain_proxy`. Its sums and limits are in quantised steps.

    The gain is `proxy * gain_per_proxy + base_gain`.
    """

    gradient: float
    hessian: float
    reg_lambda: float
    divisors: float  # The sum of both children's H + lambda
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
    """Put a column's missing values on the left of every candidate, or else leave them right.

    Return whether any are put left. `bias` is an offset in `scratch.sides`, which this cancels.
    """
    has_extra = False
    for channel in range(len(histogram)):
        missing = histogram[channel, column.offset + MISSING_BIN]
        scratch.extra[channel, GRADIENT] = missing.gradient * adds_missing - bias
        scratch.extra[channel, HESSIAN] = missing.hessian * adds_missing - bias
        has_extra |= adds_missing & (missing.gradient | missing.hessian != 0)
    return has_extra


@inlined
def split_key_of(gain: float, is_valid: bool, place: int, tag: int) -> int:
    bits = bits_of_float64(gain) if is_valid & (gain > 0) else 0
    return (bits & ~TAG_MASK) | (place ^ tag)


@subroutine
def best_split_key(
    stats: NodeStats, column: Any, rules: Any, scratch: Scratch, count: int, tag: int
) -> int:
    """Return the highest split key of the first `count` candidates in `scratch`.

    A key's lowest bits are `place ^ tag`. So among equal gains the first candidate wins if `tag`
    includes PLACE_MASK, and else the last.
    """
    if rules.rule_scan:
        return call_rule(rules, rules.rule_scan, (stats.node, column, scratch, count, tag))
    if is_l2_only(stats, rules):
        return _best_plain_key(stats, rules, scratch, count, tag)

    gains, left_hessians = scratch.tallies[_GAINS], scratch.tallies[_LEFT_HESSIANS]
    for place in range(count):
        gains[place], left_hessians[place] = -stats.score, 0.0
    reg_lambda, reg_alpha, hessian_of_all = stats.reg_lambda, rules.reg_alpha, 0.0
    for output in range(len(stats.bounds)):
        gradient_step = stats.step_sizes[output, GRADIENT]
        hessian_step = stats.step_sizes[output, HESSIAN]
        extra_gradient = scratch.extra[output, GRADIENT]
        extra_hessian = scratch.extra[output, HESSIAN]
        gradient = stats.sums[output, GRADIENT] * gradient_step
        hessian = stats.sums[output, HESSIAN] * hessian_step
        lower, upper = stats.bounds[output, LOWER], stats.bounds[output, UPPER]
        gradients, hessians = scratch.sides[output, GRADIENT], scratch.sides[output, HESSIAN]
        hessian_of_all += hessian
        tied = tied_weight(gradient, hessian, reg_lambda, reg_alpha, lower, upper)
        for place in range(count):
            left_gradient = (gradients[place] + extra_gradient) * gradient_step
            left_hessian = (hessians[place] + extra_hessian) * hessian_step
            right_gradient, right_hessian = gradient - left_gradient, hessian - left_hessian
            left = leaf_weight(left_gradient, left_hessian, reg_lambda, reg_alpha, lower, upper)
            right = leaf_weight(right_gradient, right_hessian, reg_lambda, reg_alpha, lower, upper)
            if stats.direction * (right - left) < 0:  # Against the monotone constraint
                left = right = tied
            left_score = leaf_score(left_gradient, left_hessian, reg_lambda, reg_alpha, left)
            right_score = leaf_score(right_gradient, right_hessian, reg_lambda, reg_alpha, right)
            gains[place] += left_score + right_score
            left_hessians[place] += left_hessian

    if rules.min_data_in_leaf > 0:  # The last channel's hessians count rows.
        least_rows = rules.min_data_in_leaf / stats.step_sizes[-1, HESSIAN]
        for place in range(count):
            rows = scratch.sides[-1, HESSIAN, place] + scratch.extra[-1, HESSIAN]
            if min(rows, stats.sums[-1, HESSIAN] - rows) < least_rows:
                gains[place] = -np.inf

    least, best = rules.least_hessian * len(stats.bounds), 0
    for place in range(count):
        left_hessian = left_hessians[place]
        is_valid = (left_hessian >= least) & (hessian_of_all - left_hessian >= least)
        best = max(best, split_key_of(gains[place], is_valid, place, tag))
    return best


@inlined
def _best_plain_key(stats: NodeStats, rules: Any, scratch: Scratch, count: int, tag: int) -> int:
    extra_gradient, extra_hessian = scratch.extra[0, GRADIENT], scratch.extra[0, HESSIAN]
    gradients, hessians = scratch.sides[0, GRADIENT], scratch.sides[0, HESSIAN]
    terms, best = proxy_terms(stats, rules), 0
    for place in range(count):
        left_gradient = gradients[place] + extra_gradient
        above, below, is_valid = gain_proxy(left_gradient, hessians[place] + extra_hessian, terms)
        best = max(best, key_of_proxy(above / below, terms, is_valid, place, tag))
    return best


@inlined
def is_l2_only(stats: NodeStats, rules: Any) -> bool:
    """Whether `gain_proxy` applies: one channel, and no L1 penalty, bounds or split rule."""
    is_unbounded = (stats.bounds[0, LOWER] == -np.inf) & (stats.bounds[0, UPPER] == np.inf)
    is_free = is_unbounded & (rules.reg_alpha == 0) & (stats.direction == 0)
    return bool(is_free & (len(stats.sums) == 1) & (rules.rule_scan == 0))


@inlined
def proxy_terms(stats: NodeStats, rules: Any) -> ProxyTerms:
    gradient, hessian = float(stats.sums[0, GRADIENT]), float(stats.sums[0, HESSIAN])
    gradient_step, hessian_step = (stats.step_sizes[0, GRADIENT], stats.step_sizes[0, HESSIAN])
    reg_lambda = stats.reg_lambda / hessian_step
    divisors = hessian + 2 * reg_lambda
    scale = gradient_step * gradient_step / (hessian_step * divisors)
    base_gain = gradient * gradient * scale - stats.score
    least = max(0.5, rules.least_hessian / hessian_step)
    return ProxyTerms(gradient, hessian, reg_lambda, divisors, least, scale, base_gain)


@inlined
def gain_proxy(left_gradient: Any, left_hessian: Any, terms: ProxyTerms) -> tuple[Any, Any, Any]:
    """Return the gain proxy's numerator and denominator, and whether the split is allowed.

    The *gain proxy* is the part of the gain that varies between a node's candidates. Let L and R be
    the children's gradients, and a and b their hessians plus lambda. Their scores L²/a + R²/b add
    up to

        ((L + R)² + proxy) / (a + b),  where  proxy = (L(a + b) - (L + R)a)² / (ab).

    That takes one division in place of two. The arguments may be numbers or SIMD vectors.
    """
    right_hessian = terms.hessian - left_hessian
    left_divisor, right_divisor = left_hessian + terms.reg_lambda, right_hessian + terms.reg_lambda
    gap = left_gradient * terms.divisors - left_divisor * terms.gradient
    is_valid = (left_hessian >= terms.least_hessian) & (right_hessian >= terms.least_hessian)
    return gap * gap, left_divisor * right_divisor, is_valid


@inlined
def key_of_proxy(proxy: float, terms: ProxyTerms, is_valid: bool, place: int, tag: int) -> int:
    gain = proxy * terms.gain_per_proxy + terms.base_gain
    return split_key_of(gain, is_valid & (proxy > 0), place, tag)
