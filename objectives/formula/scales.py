"""The typical scale of a formula's derivatives, so that step limits hold for labels of any size."""

import math
from typing import NamedTuple

import numpy as np

from graftboost import DataError
from graftboost.extend import Array
from graftboost.kernels import Constants
from graftboost.objectives.formula.kernels import Rows

# Below this, a mean hessian would let `min_child_weight` and `lambda` stop all learning.
_LEAST_MEAN_HESSIAN = 1 / 16
# Under Fisher scoring, a margin such as a log scale takes steps up to the first size, and goes no
# further from its intercept than the second. A scale of e^-20 is below the digits of float32.
_LONGEST_STEP, _REACH = 2.0, 20.0


class TypicalScale(NamedTuple):
    """For one output: the margin change that counts as a step of 1, and a factor on derivatives."""

    step: float = 1.0
    factor: float = 1.0


def typical_scales(rows: Rows) -> list[TypicalScale]:
    """Measure each output's scale at `rows.margin`, which must be the best constant."""
    targets, pairs = rows.targets, np.empty((rows.targets.num_rows, 2), np.float32)
    weight = 1.0 if targets.weight is None else float(targets.unweighted().mean(targets.weight))

    def mean(weighted: Array) -> float:
        return float(targets.unweighted().mean(np.nan_to_num(weighted, posinf=0))) / weight

    found = []
    for output, is_fixed in enumerate(rows.formula.has_fixed_curvature):
        rows.write_pairs(output, pairs)
        slope, curvature = mean(np.abs(pairs[:, 0])), mean(np.maximum(pairs[:, 1], 0))
        step = 2 * slope / curvature if 0 < 2 * slope < curvature else 1.0
        is_too_small = is_fixed and 0 < curvature < _LEAST_MEAN_HESSIAN
        found.append(TypicalScale(step, 1 / curvature if is_too_small else 1.0))
    return found


def scoring_settings(rows: Rows, later_rate: float) -> Constants:
    """Return what `Formula.scoring_steps` takes, measured at `rows.margin`, the intercept.

    Derivatives are scaled so that a typical row has a hessian of 1, as under squared error.
    `lambda` and `min_child_weight` then mean the same for labels in any unit. An output without a
    unit keeps a smaller hessian, so that it takes more rows to move what each says little about.
    `later_rate` is the factor on the steps of all outputs but the first.
    """
    matrix = rows.targets.mean(rows.fisher().reshape(len(rows.margin), -1))
    matrix = matrix.reshape(len(rows.formula.margins), -1)
    try:
        np.linalg.cholesky(matrix)
        information = 1 / np.diagonal(np.linalg.inv(matrix))
    except np.linalg.LinAlgError:
        information = np.array([np.nan])
    if not ((information > 0) & (information < np.inf)).all():
        raise DataError(
            f"Its fisher() must be positive definite, but at the intercept it is {matrix.tolist()}."
        )
    settings: list[float] = []
    for output, start in enumerate(map(float, rows.margin[0])):
        rate = later_rate if output else 1
        if rows.formula.is_location[output]:
            settings += 1 / information[output], rate, math.inf, -math.inf, math.inf
        else:
            factor = 1 / max(information[output], 1)
            settings += factor, rate, _LONGEST_STEP, start - _REACH, start + _REACH
    return tuple(map(float, settings))
