"""The second-order formulas of the XGBoost paper, for a leaf with gradient G and hessian H.

    weight = -G / (H + lambda)
    score  = G² / (H + lambda)
    gain   = left child's score + right child's score - parent's score

The functions add the L1 penalty `alpha`, and bounds on the weight. As in XGBoost's code, the gain
lacks the paper's factor of 1/2.

A new penalty changes these functions and their callers, and also:

- the fast paths that inline the formula for L2 alone. Each has a condition that must turn it off:
  `is_l2_only` in hist/grower/split_scoring.py and hist/cpu/small_nodes.py, and `score_cuts` in
  exact/split_scoring.py;
- the copies in hist/reference.py, hist/grower/category_order.py and refit.py;
- the `RULES` records, which carry parameters into compiled code: hist/grower/state.py and
  exact/state.py.
"""

import numpy as np

from graftboost.core.compute.jit import inlined
from graftboost.core.contracts.updater import TreeRequest
from graftboost.core.data.targets import Targets

_LEAST_GAIN = 1e-6
_MOST_WEIGHT_OVER_LIGHTEST = 1000
# A gain is a difference of scores, so this share of the parent's score is rounding error.
ROUNDING_NOISE = 1e-13


@inlined
def shrunk_gradient(gradient: float, reg_alpha: float) -> float:
    """Soft thresholding: move a gradient towards zero by the L1 penalty."""
    return gradient - min(max(gradient, -reg_alpha), reg_alpha)


@inlined
def leaf_weight(
    gradient: float, hessian: float, reg_lambda: float, reg_alpha: float, lower: float, upper: float
) -> float:
    """Return the weight between the bounds that minimises the penalised loss."""
    shrunk = shrunk_gradient(gradient, reg_alpha)
    weight = -shrunk / (hessian + reg_lambda) if hessian > 0 else 0.0
    return min(max(weight, lower), upper)


@inlined
def tied_weight(
    gradient: float, hessian: float, reg_lambda: float, reg_alpha: float, lower: float, upper: float
) -> float:
    """Return the best weight for two siblings to share, given their parent's sums.

    Siblings that would break a monotone constraint both get this. That output then gains nothing,
    so such a split is made only for the sake of a vector leaf's other outputs.
    """
    return leaf_weight(gradient, hessian, 2 * reg_lambda, 2 * reg_alpha, lower, upper)


@inlined
def leaf_score(
    gradient: float, hessian: float, reg_lambda: float, reg_alpha: float, weight: float
) -> float:
    """Return twice the fall in the penalised loss from giving a leaf that weight."""
    return -(
        weight * (2 * gradient + (hessian + reg_lambda) * weight) + 2 * reg_alpha * abs(weight)
    )


def least_gain(request: TreeRequest) -> float:
    """Return the gain that a split must exceed.

    It is XGBoost's 1e-6, lowered for labels, weights or a loss of small scale, which would
    otherwise never be split on.
    """
    data = request.data
    spread, weight = data.derived("gain scales", None, lambda: _gain_scales(data.targets))
    return _LEAST_GAIN * spread**2 * min(weight, request.weight_unit)


def _gain_scales(targets: Targets) -> tuple[float, float]:
    """Return the scales of the labels (their range) and of the weights, both at most 1."""
    spread = 1.0
    if targets.optional_label is not None:
        lowest, highest = targets.label_range()
        spreads = highest - lowest
        if targets.margin_dtype == np.float64:
            # Under a log link, labels with an offset move margins by their relative spread alone.
            spreads /= np.maximum(1.0, np.abs(highest))
        spread = float(spreads[spreads > 0].min(initial=1.0))
    return spread, weight_scale(targets)


def weight_scale(targets: Targets) -> float:
    """Return the factor, at most 1, on a tolerance that was meant for rows of weight 1.

    It follows the lightest rows too, so that beside heavy ones they are still learnt from.
    """
    lightest, heaviest = weight_range(targets)
    return min(1.0, heaviest, _MOST_WEIGHT_OVER_LIGHTEST * lightest)


def weight_range(targets: Targets) -> tuple[float, float]:
    """Return the least weight above zero and the largest, over all rows."""
    if (weight := targets.weight) is None:
        return 1.0, 1.0
    depth, height = targets.shard.maximum(
        (-weight.min(where=weight > 0, initial=np.inf), weight.max())
    )
    return -float(depth), float(height)
