"""The search for an intercept, where XGBoost's estimate can lie far from the labels."""

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.contracts.objective import Objective
from graftboost.core.data.targets import Targets
from graftboost.core.line_search import descend

_NEAR = 1.0
_TOLERANCE, _MOST_TRIALS = 1e-6, 60


def sound_intercept(
    objective: Objective, targets: Targets, estimate: Array, lowest: Array, highest: Array
) -> Array:
    """Return each output's best constant within a range, or `estimate` where that is near it.

    Training converges from a near estimate as well, and then gives XGBoost's model.
    """
    middle = (lowest + highest) / 2

    def slopes(steps: Array) -> Array:
        margin = np.tile((middle + steps).astype(targets.margin_dtype), (targets.num_rows, 1))
        with np.errstate(invalid="ignore"):
            return targets.mean(objective.gradients(margin, targets)[0])

    steps = descend(slopes, np.ones(len(middle)), _TOLERANCE, _MOST_TRIALS)
    best = np.clip(middle + steps, lowest, highest)
    return np.where(np.abs(best - estimate) <= _NEAR, estimate, best)
