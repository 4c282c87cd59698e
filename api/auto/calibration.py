"""Temperature scaling: one factor on all trees, chosen so that held-out probabilities hold."""

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.contracts.objective import Objective
from graftboost.core.data.targets import Targets
from graftboost.core.model.snapshot import Snapshot, squeezed

_LEAST, _MOST = 0.25, 2.0
_BISECTIONS = 10


def best_factor(objective: Objective, start: Array, margin: Array, targets: Targets) -> float:
    """Return the factor on `margin - start`, both (rows, outputs), that lowers the loss most.

    It is the objective's own weighted loss, so that calibration does not undo class weights.
    """
    step = margin - start
    weight = np.ones(len(step)) if targets.weight is None else targets.weight

    def slopes(factor: float) -> Array:
        """Return the derivative of each row's loss by the factor."""
        gradient = objective.gradients(
            squeezed((start + factor * step).astype(start.dtype)), targets
        )
        return np.asarray((np.reshape(gradient[0], step.shape) * step).sum(axis=1) * weight)

    low, high = _LEAST, _MOST
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if slopes(middle).sum() < 0 else (low, middle)
    # Stay nearer to 1 where the slope there could be chance, as it is on few rows.
    at_one = slopes(1.0)
    evidence = at_one.sum() ** 2 / max(np.square(at_one).sum(), 1e-30)
    return float(1 + ((low + high) / 2 - 1) * evidence / (1 + evidence))


def scaled(snapshot: Snapshot, factor: float) -> Snapshot:
    """Multiply the weight of each tree of a forest."""
    rounds = tuple(
        tuple(
            attrs.evolve(member, weight=float(np.float32(member.weight * factor)))
            for member in members
        )
        for members in snapshot.model.rounds
    )
    return attrs.evolve(snapshot, model=attrs.evolve(snapshot.model, rounds=rounds))
