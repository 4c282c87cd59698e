"""The weight of a typical row, which the penalties that the user left unset are in units of.

The defaults, such as min_child_weight=1, are meant for rows that weigh about 1. With weights that
add up to 1 they would allow no split. Ordinary weights and losses keep XGBoost's unit of 1.
"""

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.contracts.booster import Round
from graftboost.core.cuda.array import on_host
from graftboost.core.data.targets import Targets
from graftboost.core.tree import Forest

_SMALL = 0.1
# Under the defaults, hessians that add up to less than these allow no split, or hardly any.
_TOTAL_FOR_A_SPLIT, _TOTAL_FOR_A_TREE = 2, 8
_TINY_HESSIAN = 0.02


def weight_unit(model: Forest, gradients: Array, step: Round) -> float:
    """Return the unit for a round. It rests on nothing that resuming or a cluster would change."""
    rows, unit = step.data.derived("weight unit", None, lambda: _of_weights(step.data.targets))
    if step.gradients_are_fixed:  # They are used as given, whatever the weights.
        unit = 1.0
    first = _first_hessian(model)
    if first is not None and not 0 < first < _TOTAL_FOR_A_TREE * unit:
        return unit
    return _of_small_loss(on_host(gradients), step.data.targets, rows, unit, first) or unit


def _of_weights(targets: Targets) -> tuple[int, float]:
    """Return the number of rows that have weight, and their mean weight if that is small, or 1."""
    if targets.weight is None:
        return targets.shard.total_rows, 1.0
    rows = int(targets.shard.add(np.count_nonzero(targets.weight)))
    total = float(targets.shard.total(targets.weight))
    is_small = total < _SMALL * rows or total < min(_TOTAL_FOR_A_TREE, rows / 2)
    return rows, total / rows if is_small else 1.0


def _first_hessian(model: Forest) -> float | None:
    """Return the hessians' sum in the first round, rounded as any model file keeps it."""
    if not model.rounds:
        return None
    trees = [member.tree for member in model.rounds[0]]
    return max((float(np.float32(tree.cover[0])) / tree.num_outputs for tree in trees), default=0)


def _of_small_loss(
    gradients: Array, targets: Targets, rows: int, unit: float, first: float | None
) -> float | None:
    """Return the first round's mean hessian, if the loss is so small in scale that trees stall.

    Hessians that shrink only later, as rows come to be well fitted, are meant to stall them.
    """
    shard = targets.shard
    if shard.maximum(gradients[..., 1].sum(axis=1).max()) > 2 * _TOTAL_FOR_A_TREE * unit:
        return None  # Spares most data the exact sums.
    slope, hessian = (float(np.abs(shard.total(part)).max()) for part in gradients.T)
    first = hessian if first is None else first
    # Large gradients with small hessians mark rare events, which the defaults rightly restrain.
    are_gradients_small = shard.maximum(np.abs(gradients[..., 0]).max()) < _SMALL * unit
    enough = _TOTAL_FOR_A_TREE if are_gradients_small else _TOTAL_FOR_A_SPLIT
    is_stalled = slope < unit and 0 < first < min(enough, _TINY_HESSIAN * rows) * unit
    is_constant = targets.optional_label is not None and np.array_equal(*targets.label_range())
    is_small = is_stalled and hessian < _TOTAL_FOR_A_TREE * unit and not is_constant
    return first / rows if is_small else None
