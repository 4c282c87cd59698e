"""Getting gradients, from an objective or from the caller, into the form that boosters take."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import DataError, ParameterError, blaming
from graftboost.core.cluster.shard import Shard
from graftboost.core.compute.pool import allowing_threads
from graftboost.core.contracts.natural_gradient import natural_pair
from graftboost.core.contracts.objective import (
    CompiledObjective,
    GradientLoop,
    GradientRequest,
    Objective,
    Slopes,
    StepLimits,
    calling_gradients,
    checked_pair,
    limits_of,
    runs_on_shards,
)
from graftboost.core.contracts.placement import (
    gathered,
    is_device_ready,
    report_host_work,
    through_host,
    where_it_can_run,
)
from graftboost.core.cuda.array import DeviceArray, on_host
from graftboost.core.data.numbers import require
from graftboost.core.data.targets import Targets
from graftboost.core.learner.wiring import Components
from graftboost.core.model.snapshot import Snapshot, squeezed
from graftboost.plugins.errors import PluginError
from graftboost.plugins.registry import is_built_in

_GLANCED_ROWS = 256


class RoundGradients:
    """The objective's gradients in one round, as a function of the margin that the booster calls.

    `next_state` is the objective's state to keep once the round is complete.
    """

    def __init__(
        self, components: Components, targets: Targets, round: int, snapshot: Snapshot
    ) -> None:
        self._context, self._targets, self._round = components.context, targets, round
        self._subject = f"objective {components.objective_name!r}"
        self._objective = objective = components.objective
        self._has_to_learn = type(objective).learn is not Objective.learn
        self._has_written = False
        self.next_state: dict[str, Any] = {}
        self.slopes: Sequence[Slopes | None] = ()  # Those of the latest call
        self._intercept = snapshot.intercept
        if state := snapshot.objective_state:
            self._objective = objective.with_state(state)
            self.next_state = {name: state[name] for name in objective.learnt if name in state}

    def __call__(self, margin: Array, pairs: Array) -> Array:
        if self._has_to_learn:  # Only once, so that all of a round's calls are of the same loss
            self._has_to_learn = False
            self._learn(margin)
        objective, targets, shard = self._objective, self._targets, self._targets.shard
        if isinstance(pairs, DeviceArray) and not (
            objective._writes_pairs and is_device_ready(*objective._gradient_methods())
        ):
            report_host_work(self._context, targets, f"The {self._subject}")
            return through_host(self, margin, pairs)
        if shard.is_whole or runs_on_shards(objective):
            return self._fill(margin, targets, pairs)
        # The objective needs all rows: compute on the first worker, and send each its shard.
        whole, margin, by_row = gathered(targets), shard.collect(margin), None
        if whole is not None:
            all_pairs = np.empty((len(pairs), len(margin), 2), np.float32)
            by_row = self._fill(margin, whole, all_pairs).swapaxes(0, 1)
        pairs[:] = shard.deal(by_row).swapaxes(0, 1)
        self.next_state = shard.communicator.from_first(lambda: self.next_state)
        return pairs

    def step_limits(self) -> StepLimits | None:
        """Return the objective's limits, or None if its leaves are refitted instead."""
        if any(self.slopes):
            return None
        try:
            limits, outputs = limits_of(self._objective, self._targets), len(self._intercept)
            for limit in (limits.trusted, limits.longest, limits.short):
                if isinstance(limit, np.ndarray) and len(limit) != outputs:
                    raise PluginError(f"It has {len(limit)} step limits for {outputs} outputs.")
        except Exception:
            with blaming(self._subject):
                raise
        return limits

    def loop(self, margin: Array, pairs: Array) -> GradientLoop | None:
        """Return a kernel that does the same as a call in any round, if the objective has one."""
        objective = self._objective
        if not isinstance(objective, CompiledObjective) or objective.learnt:
            return None
        return objective._gradient_loop(
            GradientRequest(margin, self._targets, pairs, self._context)
        )

    def explain_failure(self, pairs: Array) -> None:
        """After a round has failed, name a plugin objective if its pairs are not finite.

        Updaters notice such pairs at no cost, so `write_pairs` is not checked in every round.
        """
        if self._has_written and not is_built_in(self._objective):
            with blaming(self._subject):
                _require_finite(on_host(pairs))

    def _learn(self, margin: Array) -> None:
        method = self._objective.learn
        if isinstance(margin, DeviceArray) and not is_device_ready(method):
            report_host_work(self._context, self._targets, f"Learning in the {self._subject}")
            margin = on_host(margin)
        margin = squeezed(margin if isinstance(margin, DeviceArray) else read_only(margin))
        with blaming(self._subject), allowing_threads(self._context.threads):
            values = where_it_can_run(
                method, lambda rows, margins: method(margins, rows), self._targets, margin
            )
            self._keep(values)
            try:
                self._objective = self._objective.with_state(values)
            except ParameterError as error:
                raise PluginError(f"It has learnt a value that it cannot take. {error}") from None

    def _keep(self, values: Any) -> None:
        names = self._objective.learnt
        if not isinstance(values, Mapping) or not set(values) <= set(names):
            found = list(values) if isinstance(values, Mapping) else values
            raise PluginError(
                f"It must learn a dict whose keys are among its learnt={names!r}; got {found!r}."
            )
        self.next_state.update(values)

    def _fill(self, margin: Array, targets: Targets, pairs: Array) -> Array:
        request = GradientRequest(
            margin, targets, pairs, self._context, self._round, intercept=self._intercept
        )
        self._has_written = False
        try:
            write_pairs(self._objective, request)
            if request.learnt:
                self._keep(request.learnt)
        except Exception:
            with blaming(self._subject):  # Entered only now, to save small rounds its time
                raise
        self.slopes, self._has_written = request.slopes, True
        return pairs


def write_pairs(objective: Objective, request: GradientRequest) -> None:
    """Fill the request's pairs by the method that the objective's class has defined last."""
    if isinstance(objective, CompiledObjective) and objective._writes_pairs:
        objective.write_pairs(request)
        is_new = request.round == 0 and not is_built_in(objective)
        if is_new and not isinstance(request.pairs, DeviceArray):
            _require_finite(request.pairs)
            _require_curvature(request.pairs, request.targets.shard)
        return
    margin, targets = read_only(squeezed(request.margin)), request.targets
    token = calling_gradients.set((objective, request))
    try:
        with allowing_threads(request.context.threads):
            result = objective.gradients(margin, targets)
    finally:
        calling_gradients.reset(token)
    from_arrays(*checked_pair(result, margin.shape), targets.weight, request.pairs, targets.shard)


def from_arrays(
    gradient: Any, hessian: Any, weight: Array | None, pairs: Array, shard: Shard
) -> Array:
    """Check a gradient and a hessian; fill and return (outputs, rows, 2) `pairs`."""
    pair = checked_pair((gradient, hessian), squeezed(pairs.T[0]).shape)
    if pair[1].ndim == 3:
        pair = natural_pair(*pair)
    for values, target in zip(pair, pairs.T, strict=True):
        values = values.reshape(target.shape)
        with np.errstate(over="ignore", invalid="ignore"):
            target[:] = values if weight is None else values * weight[:, None]
    _require_finite(pairs, pair)
    _require_curvature(pairs, shard)
    return pairs


def _require_finite(pairs: Array, sources: Sequence[Array] = ()) -> None:
    """An error shows the value in `sources`, the gradients and hessians as they were given."""
    if np.isfinite(pairs).all():  # One pass in memory order is the quickest.
        return
    for name, given, kept in zip(("gradient", "hessian"), sources or pairs.T, pairs.T, strict=True):
        message = f"The {name} must be finite and fit in float32"
        require(np.isfinite(kept), given.reshape(kept.shape), message)


def _require_curvature(pairs: Array, shard: Shard) -> None:
    curves = (pairs[:, :_GLANCED_ROWS, 1] > 0).any() or (pairs[..., 1] > 0).any()
    has_slope, has_curvature = shard.maximum((curves or pairs[..., 0].any(), curves))
    if has_slope and not has_curvature:
        raise DataError(
            "No hessian is above zero, so nothing can be learnt. "
            "For a loss without curvature, give a positive constant, or write it as a formula."
        )
