"""Computing the gains of a feature's candidate splits.

A candidate's *split key* is the bits of its gain as an integer, since integers have a SIMD maximum.
The lowest bits are dropped, so that gains tie if they differ by rounding alone.
"""

from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.intrinsics import bits_of_float64, float64_of_bits
from graftboost.core.compute.jit import inlined, subroutine
from graftboost.updaters.constraints import LOWER, UPPER
from graftboost.updaters.exact.state import GRADIENT, HESSIAN, ROWS
from graftboost.updaters.scoring import leaf_score, leaf_weight

Sums = tuple[float, float, float]

_KEPT_BITS = ~0x1FFFF


@inlined
def gain_of(split_key: int) -> float:
    return float(float64_of_bits(split_key))


@subroutine
def score_cuts(
    node: Any, rule: Any, direction: int, cuts: Array, extra: Sums, split_keys: Array
) -> int:
    """Fill `split_keys` and return the highest. Left sides are the (3, cuts) sums plus `extra`."""
    is_unbounded = node.bounds[LOWER] == -np.inf and node.bounds[UPPER] == np.inf
    if is_unbounded and direction == 0 and rule.reg_alpha == 0:
        return _score_cuts(node, rule, direction, cuts, extra, split_keys, True)
    return _score_cuts(node, rule, direction, cuts, extra, split_keys, False)


@inlined
def _score_cuts(
    node: Any,
    rule: Any,
    direction: int,
    cuts: Array,
    extra: Sums,
    split_keys: Array,
    is_l2_only: bool,
) -> int:
    gradient, hessian, rows = node.sums[GRADIENT], node.sums[HESSIAN], node.sums[ROWS]
    lower, upper, node_score = node.bounds[LOWER], node.bounds[UPPER], node.score
    reg_lambda, reg_alpha = rule.reg_lambda, rule.reg_alpha
    least_hessian, least_rows = rule.least_hessian, rule.least_rows
    gradients, hessians, counts = cuts[GRADIENT], cuts[HESSIAN], cuts[ROWS]
    best = 0
    for cut in range(len(split_keys)):
        left_gradient = gradients[cut] + extra[GRADIENT]
        left_hessian, left_rows = hessians[cut] + extra[HESSIAN], counts[cut] + extra[ROWS]
        right_gradient, right_hessian = gradient - left_gradient, hessian - left_hessian
        is_valid = (left_hessian >= least_hessian) & (right_hessian >= least_hessian)
        is_valid &= (left_rows >= least_rows) & (rows - left_rows >= least_rows)
        if is_l2_only:  # Both sides' scores take one division together.
            left_divisor, right_divisor = left_hessian + reg_lambda, right_hessian + reg_lambda
            score = (
                left_gradient * left_gradient * right_divisor
                + right_gradient * right_gradient * left_divisor
            ) / (left_divisor * right_divisor)
        else:
            left = leaf_weight(left_gradient, left_hessian, reg_lambda, reg_alpha, lower, upper)
            right = leaf_weight(right_gradient, right_hessian, reg_lambda, reg_alpha, lower, upper)
            score = leaf_score(left_gradient, left_hessian, reg_lambda, reg_alpha, left)
            score += leaf_score(right_gradient, right_hessian, reg_lambda, reg_alpha, right)
            is_valid &= direction * (right - left) >= 0
        gain = score - node_score
        split_key = bits_of_float64(gain) & _KEPT_BITS if is_valid & (gain > 0) else 0
        split_keys[cut] = split_key
        best = max(best, split_key)
    return best
