"""The typical scale of a formula's derivatives, so that step limits hold for labels of any size."""

from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.objectives.formula.kernels import Rows

# Below this, a mean hessian would let `min_child_weight` and `lambda` stop all learning.
_LEAST_MEAN_HESSIAN = 1 / 16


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
