"""The *weight unit*: the factor on `lambda` and `min_child_weight` while they are left unset.

The defaults, such as min_child_weight=1, are meant for rows that weigh about 1. With weights that
add up to 1 they would allow no split, so there the unit is a typical row's weight. The same goes
for a loss of small scale, such as the log loss of shares near 1e-6, and there the unit is the first
round's mean hessian. Ordinary weights and losses keep XGBoost's unit of 1.

In detail, the unit is this for each kind of data:

- Ordinary weights, or none: 1, as in XGBoost.
- A typical weight below 0.1: The typical weight.
- Other weights below about 1, where a first tree's hessians add up to less than 64: few rows, or a
  rare class: The typical weight, or the lightest class's mean weight if that is less.
- Weights below 0.9 beside a few heavy rows that hold most of the total: At most 1/64 of the light
  rows' hessians in the first tree.
- A loss so small in scale that the first round's hessians add up to less than 8 times the unit so
  far: That round's mean hessian, unless the rows are just few, or the events rare.

The typical weight is the mean of those above zero, with none counted at more than about 100 times
the result. Weights are about 1 if a twentieth of them reach 0.9, and the value in the third case is
at least 1/3 (1/2 if the hessians add up to less than 4).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError
from graftboost.core.base.parameters import values_of
from graftboost.core.contracts.booster import Round
from graftboost.core.cuda.array import on_host
from graftboost.core.data.targets import Targets
from graftboost.core.model.tree import Forest, Member

_SMALL = 0.1  # A typical weight, or a largest gradient, below this is small.
# Sums of hessians, in multiples of min_child_weight: enough for two leaves, for a few, for a useful
# tree, and for every leaf of a tree of the default depth.
_TOTAL_FOR_A_SPLIT, _TOTAL_FOR_FEW_LEAVES, _TOTAL_FOR_A_TREE, _TOTAL_FOR_ALL_LEAVES = 2, 4, 8, 64
_TINY_HESSIAN = 0.02  # With a larger mean, the rows are just few.
_OUTLIER_RATIO = 100  # A weight counts for at most this many typical ones.
# Weights "reach 1" if this share of the rows weigh at least _NEARLY_ONE.
_SHARE_NEAR_ONE, _NEARLY_ONE = 0.05, 0.9


class _Weights(NamedTuple):
    """A summary of the weights above zero, over all workers."""

    rows: float
    total: float
    typical: float
    reach_one: bool


def weight_unit(model: Forest, gradients: Array, step: Round) -> float:
    """Return the unit for a round. It rests on nothing that resuming or a cluster would change."""
    if step.data.weight is None and model.rounds and model.rounds[0]:
        tree = model.rounds[0][0].tree  # The usual case, which must cost a round next to nothing
        if tree.cover[0] >= _TOTAL_FOR_ALL_LEAVES * tree.num_outputs:
            return 1.0
    rows, unit = float(step.data.targets.shard.total_rows), 1.0
    if step.data.weight is not None and not step.gradients_are_fixed:  # Those are used as given.
        weights, unit = _weights_of(step), _of_small_weights(model, gradients, step)
        rows = weights.rows if unit < 1 else weights.total
    first = max(_root_hessians(model.rounds[0]), default=0) if model.rounds else None
    if first is not None and not 0 < first < _TOTAL_FOR_A_TREE * unit:
        return unit
    return _of_small_loss(on_host(gradients), step, rows, unit, first) or unit


def is_unit_settled(model: Forest) -> bool:
    """Whether the model's first round decides the unit, so that later gradients cannot."""
    return (
        bool(model.rounds) and max(_root_hessians(model.rounds[0]), default=0) >= _TOTAL_FOR_A_TREE
    )


def refuse_too_light(members: Sequence[Member], gradients: Array, unit: float, step: Round) -> None:
    """Raise if the first round could not split because of a `min_child_weight` that was set.

    Beside such small hessians, it may have been meant for rows that weigh 1. There is no telling.
    """
    least = values_of(step.updaters[0]).get("min_child_weight", 0)
    total = max(_root_hessians(members), default=0)
    if unit == 1 or not 0 < total < 2 * least or _is_constant(step.data.targets):
        return
    is_light = step.data.weight is not None and _weights_of(step).typical < 1 / 2
    if is_light or _largest_gradient(on_host(gradients), step) < _SMALL:
        raise ParameterError(
            f"No split is possible: the hessians of all rows add up to {total:.3g}, and each child "
            f"needs min_child_weight={least:g}. Lower it, or leave it and lambda unset, so that "
            "they follow the scale of the weights."
        )


def _of_small_weights(model: Forest, gradients: Array, step: Round) -> float:
    """Return the typical weight if penalties of 1 would stunt the trees, and else 1.

    Very small weights always would. Moderately small ones do only where the first round's hessians
    are scarce, as with few rows or a rare class. Then the lightest class sets the unit.
    """
    weights, targets = _weights_of(step), step.data.targets
    if model.rounds:
        hessian = min(_root_hessians(model.rounds[0]), default=0)
    else:
        hessian = float(np.min(targets.shard.total(on_host(gradients)[..., 1].T)))
    share = weights.typical * weights.rows / weights.total  # Of the weight, outliers left out
    # A few heavy rows pull the intercept their way, which can leave the others almost no hessian.
    affordable = share * hessian / _TOTAL_FOR_ALL_LEAVES
    if share < 1 / 2 and 0 < affordable < weights.typical < _NEARLY_ONE:
        return affordable
    if weights.typical < _SMALL:
        return weights.typical
    if hessian >= _TOTAL_FOR_ALL_LEAVES:
        return 1.0
    classes = max(2, model.num_outputs)
    of_class = step.data.derived("class weight", classes, lambda: _lightest_class(targets, classes))
    light = min(weights.typical, of_class, 1.0)
    is_about_one = light >= (1 / 3 if hessian >= _TOTAL_FOR_FEW_LEAVES else 1 / 2)
    return 1.0 if weights.reach_one and is_about_one else light


def _weights_of(step: Round) -> _Weights:
    return step.data.derived("weight summary", None, lambda: _summarise(step.data.targets))


def _summarise(targets: Targets) -> _Weights:
    """The typical weight is a winsorised mean, so that a few heavy rows cannot hide light ones."""
    weight, shard, rows = targets.weight, targets.shard, targets.rows_with_weight()
    assert weight is not None
    total, heaviest = float(shard.total(weight)), float(shard.maximum(weight.max(initial=0)))
    typical, cap = total / rows, heaviest
    while _OUTLIER_RATIO * typical < 0.9 * cap:  # Until the cap settles
        cap = _OUTLIER_RATIO * typical
        typical = float(shard.total(np.minimum(weight, cap))) / rows
    near_one = float(shard.total((weight >= _NEARLY_ONE).astype(np.float32)))
    return _Weights(rows, total, typical, near_one >= _SHARE_NEAR_ONE * rows)


def _lightest_class(targets: Targets, classes: int) -> float:
    """Return the least mean weight of a class, or 1 if the labels are not classes."""
    label, weight, shard = targets.optional_label, targets.weight, targets.shard
    if label is None or weight is None or shard.maximum(not np.isin(label, range(classes)).all()):
        return 1.0
    lightest = 1.0
    for column in label.T if label.ndim > 1 else [label]:
        for value in range(classes if label.size == len(label) else 2):
            own = weight * (column == value)
            if rows := float(shard.total(np.sign(own))):
                lightest = min(lightest, float(shard.total(own)) / rows)
    return lightest


def _root_hessians(members: Sequence[Member]) -> list[float]:
    """Return each tree's sum of hessians for one output, rounded as model files keep it."""
    trees = [member.tree for member in members]
    return [float(np.float32(tree.cover[0])) / tree.num_outputs for tree in trees]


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
