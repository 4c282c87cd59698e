"""The sizes that are usual for a formula on a data set, so that its guards hold in any units."""

import weakref
from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.data.targets import Targets
from graftboost.objectives.elementwise import Constants
from graftboost.objectives.formula.kernels import Rows
from graftboost.objectives.formula.source import Formula

# Below this, a mean hessian would let `min_child_weight` and `lambda` stop all learning.
_LEAST_MEAN_HESSIAN = 1 / 16

_found: "weakref.WeakKeyDictionary[Targets, dict[Any, dict[str, Any]]]" = (
    weakref.WeakKeyDictionary()
)


class Units(NamedTuple):
    """What counts as a step of 1 for an output, and the factor on its derivatives."""

    step: float = 1.0
    factor: float = 1.0


def memory_of(formula: Formula, constants: Constants, targets: Targets) -> dict[str, Any]:
    """Return a place for what follows from a formula and its targets alone."""
    return _found.setdefault(targets, {}).setdefault((formula, constants), {})


def units_at(rows: Rows) -> list[Units]:
    """Measure each output's derivatives at `rows.margin`, which is the best constant."""
    targets, pairs = rows.targets, np.empty((rows.targets.num_rows, 2), np.float32)
    weight = 1.0 if targets.weight is None else float(targets.unweighted().mean(targets.weight))

    def mean(weighted: Array) -> float:
        return float(targets.unweighted().mean(np.nan_to_num(weighted, posinf=0))) / weight

    found = []
    for output, is_fixed in enumerate(rows.formula.has_fixed_curvature):
        rows.write_pairs(output, pairs)
        slope, curvature = mean(np.abs(pairs[:, 0])), mean(np.maximum(pairs[:, 1], 0))
        step = 2 * slope / curvature if 0 < 2 * slope < curvature else 1.0
        is_faint = is_fixed and 0 < curvature < _LEAST_MEAN_HESSIAN
        found.append(Units(step, 1 / curvature if is_faint else 1.0))
    return found
