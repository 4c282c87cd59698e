"""The weight of a typical row, which the penalties that the user left unset are in units of.

The defaults, such as min_child_weight=1, are meant for rows that weigh about 1. With weights that
add up to 1 they would allow no split. The same goes for a loss of small scale, such as the log loss
of shares near 1e-6, and there the unit is the first round's mean hessian. Ordinary weights and
losses keep XGBoost's unit of 1.
"""

from collections.abc import Sequence

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError
from graftboost.core.base.parameters import values_of
from graftboost.core.contracts.booster import Round
from graftboost.core.cuda.array import on_host
from graftboost.core.data.targets import Targets
from graftboost.core.model.tree import Forest, Member

_SMALL = 0.1  # A mean weight, or a largest gradient, below this is small.
# Under the defaults, hessians that add up to less than these allow no split, or hardly any.
_TOTAL_FOR_A_SPLIT, _TOTAL_FOR_A_TREE = 2, 8
_TINY_HESSIAN = 0.02  # With a larger mean, the rows are just few.


def weight_unit(model: Forest, gradients: Array, step: Round) -> float:
    """Return the unit for a round. It rests on nothing that resuming or a cluster would change."""
    targets = step.data.targets
    rows, unit = step.data.derived("weight unit", None, lambda: _of_weights(targets))
    if step.gradients_are_fixed:  # They are used as given, whatever the weights.
        rows, unit = targets.shard.total_rows, 1.0
    first = _first_hessian(model)
    if first is not None and not 0 < first < _TOTAL_FOR_A_TREE * unit:
        return unit
    return _of_small_loss(on_host(gradients), step, rows, unit, first) or unit


def refuse_too_light(members: Sequence[Member], gradients: Array, unit: float, step: Round) -> None:
    """Raise if the first round could not split because of a `min_child_weight` that was set.

    Beside such small hessians, it may have been meant for rows that weigh 1. There is no telling.
    """
    least = values_of(step.updaters[0]).get("min_child_weight", 0)
    total, targets = _hessian_of(members), step.data.targets
    if unit == 1 or not 0 < total < 2 * least or _is_constant(targets):
        return
    if _of_weights(targets)[1] < 1 or _largest_gradient(on_host(gradients), step) < _SMALL:
        raise ParameterError(
            f"No split is possible: the hessians of all rows add up to {total:.3g}, and each child "
            f"needs min_child_weight={least:g}. Lower it, or leave it and lambda unset, so that "
            "they follow the scale of the weights."
        )


def _of_weights(targets: Targets) -> tuple[float, float]:
    """Return how many rows the weights stand for, and the weight of one: their mean, or 1."""
    if targets.weight is None:
        return targets.shard.total_rows, 1.0
    rows, total = targets.rows_with_weight(), float(targets.shard.total(targets.weight))
    is_small = total < _SMALL * rows or total < min(_TOTAL_FOR_A_TREE, rows / 2)
    return (rows, total / rows) if is_small else (total, 1.0)


def _first_hessian(model: Forest) -> float | None:
    return _hessian_of(model.rounds[0]) if model.rounds else None


def _hessian_of(members: Sequence[Member]) -> float:
    """Return a round's largest sum of hessians for an output, rounded as model files keep it."""
    trees = [member.tree for member in members]
    return max((float(np.float32(tree.cover[0])) / tree.num_outputs for tree in trees), default=0)


def _of_small_loss(
    gradients: Array, step: Round, rows: float, unit: float, first: float | None
) -> float | None:
    """Return the first round's mean hessian, if the loss is so small in scale that trees stall.

    Hessians that shrink only later, as rows come to be well fitted, are meant to stall them.
    """
    targets, shard = step.data.targets, step.data.targets.shard
    if shard.maximum(gradients[..., 1].sum(axis=1).max()) > 2 * _TOTAL_FOR_A_TREE * unit:
        return None  # Spares most data the exact sums.
    slope, hessian = (float(np.abs(shard.total(part)).max()) for part in gradients.T)
    first = hessian if first is None else first
    # Large gradients with small hessians mark rare events, which the defaults rightly restrain.
    enough = (
        _TOTAL_FOR_A_TREE if _largest_gradient(gradients, step) < _SMALL else _TOTAL_FOR_A_SPLIT
    )
    is_stalled = slope < unit and 0 < first < min(enough, _TINY_HESSIAN * rows) * unit
    is_small = is_stalled and hessian < _TOTAL_FOR_A_TREE * unit and not _is_constant(targets)
    return first / rows if is_small else None


def _largest_gradient(gradients: Array, step: Round) -> float:
    """Return the largest size of a row's gradient before it was weighted."""
    sizes, weight = np.abs(gradients[..., 0], dtype=np.float64), step.data.weight
    if weight is not None and not step.gradients_are_fixed:
        np.divide(sizes, weight, out=sizes, where=weight > 0)
    return float(step.data.targets.shard.maximum(sizes.max(initial=0)))


def _is_constant(targets: Targets) -> bool:
    return targets.optional_label is not None and np.array_equal(*targets.label_range())
