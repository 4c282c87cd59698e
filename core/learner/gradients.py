"""Getting gradients, from an objective or from the caller, into the form that boosters take."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import DataError, blaming
from graftboost.core.cluster.shard import Shard
from graftboost.core.contracts.objective import (
    DirectObjective,
    GuardedObjective,
    Slopes,
    StatefulObjective,
    StepLimits,
    checked_pair,
    gradient_method,
    limits_of,
    runs_on_shards,
)
from graftboost.core.contracts.placement import (
    gathered,
    is_device_ready,
    report_host_work,
    through_host,
)
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.data.numbers import require
from graftboost.core.data.targets import Targets
from graftboost.core.learner.wiring import Components
from graftboost.core.model.snapshot import ObjectiveState, squeezed


@attrs.define(eq=False)
class RoundGradients:
    """The objective's gradients in one round, as a function of the margin that the booster calls.

    `next_state` is the objective's state to keep once the round is complete.
    """

    components: Components
    targets: Targets
    round: int
    state: ObjectiveState
    next_state: ObjectiveState = attrs.Factory(dict)
    slopes: Sequence[Slopes | None] = ()  # Those of the latest call

    def __call__(self, margin: Array, pairs: Array) -> Array:
        shard, components = self.targets.shard, self.components
        if isinstance(pairs, DeviceArray) and not is_device_ready(
            gradient_method(components.objective)
        ):
            subject = f"The objective {components.objective_name!r}"
            report_host_work(components.context, self.targets, subject)
            return through_host(self, margin, pairs)
        if shard.is_whole or runs_on_shards(self.components.objective):
            return self._fill(margin, self.targets, pairs)
        # The objective needs all rows: compute on the first worker, and send each its shard.
        whole, margin, by_row = gathered(self.targets), shard.collect(margin), None
        if whole is not None:
            all_pairs = np.empty((len(pairs), len(margin), 2), np.float32)
            by_row = self._fill(margin, whole, all_pairs).swapaxes(0, 1)
        pairs[:] = shard.deal(by_row).swapaxes(0, 1)
        self.next_state = shard.communicator.from_first(lambda: self.next_state)
        return pairs

    def step_limits(self) -> StepLimits | None:
        """Return the objective's limits, or None if its leaves are refitted instead."""
        return None if any(self.slopes) else limits_of(self.components.objective, self.targets)

    def _fill(self, margin: Array, targets: Targets, pairs: Array) -> Array:
        objective, context = self.components.objective, self.components.context
        if isinstance(objective, GuardedObjective):
            with blaming(f"objective {self.components.objective_name!r}"):
                self.slopes = objective.write_guarded(margin, targets, pairs, context)
            return pairs
        if not isinstance(objective, StatefulObjective):
            return from_objective(self.components, margin, targets, pairs)
        key = objective.key_of_round(context, self.round)
        self.next_state = objective.advance(margin, targets, pairs, context, key, self.state)
        return pairs


def from_objective(components: Components, margin: Array, targets: Targets, pairs: Array) -> Array:
    """Fill and return (outputs, rows, 2) `pairs` for a (rows, outputs) margin."""
    objective = components.objective
    if isinstance(objective, DirectObjective):
        objective.write_gradients(margin, targets, pairs, components.context)
        return pairs
    result = objective.gradients(read_only(squeezed(margin)), targets)
    with blaming(f"objective {components.objective_name!r}"):
        pair = checked_pair(result, squeezed(margin).shape)
        return from_arrays(*pair, targets.weight, pairs, targets.shard)


def from_arrays(
    gradient: Any, hessian: Any, weight: Array | None, pairs: Array, shard: Shard
) -> Array:
    """Check two (rows,) or (rows, outputs) arrays; fill and return (outputs, rows, 2) `pairs`."""
    pair = checked_pair((gradient, hessian), squeezed(pairs.T[0]).shape)
    for name, values, target in zip(("gradient", "hessian"), pair, pairs.T, strict=True):
        values = values.reshape(target.shape)
        with np.errstate(over="ignore", invalid="ignore"):
            target[:] = values if weight is None else values * weight[:, None]
        require(np.isfinite(target), values, f"The {name} must be finite and fit in float32")
    has_slope, has_curvature = shard.maximum((pairs[..., 0].any(), (pairs[..., 1] > 0).any()))
    if has_slope and not has_curvature:
        raise DataError(
            "No hessian is above zero, so nothing can be learnt. "
            "For a loss without curvature, give a positive constant, or write it as a formula."
        )
    return pairs
