"""Fitting a round's trees: sample, run the updaters, update the margin, and retry an overshoot."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any, cast

import attrs
import numpy as np

from graftboost.boosters import sampling
from graftboost.boosters.predictor.packing import pack
from graftboost.boosters.predictor.prediction import add_known_leaves, add_trees, find_leaves
from graftboost.boosters.weight_unit import is_unit_settled, refuse_too_light, weight_unit
from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.base.errors import ParameterError, blaming
from graftboost.core.base.keys import derive_key
from graftboost.core.base.parameters import values_of, with_weight_unit
from graftboost.core.compute.pool import map_tasks, start_threads
from graftboost.core.contracts.booster import Round
from graftboost.core.contracts.objective import Slopes
from graftboost.core.contracts.placement import is_device_ready, report_host_work
from graftboost.core.contracts.step_guard import StepGuard, bound_steps
from graftboost.core.contracts.updater import FittedTree, FurtherRounds, TreeRequest, checked_result
from graftboost.core.cuda.array import on_host
from graftboost.core.cuda.device import device_of
from graftboost.core.model.tree import Forest, Member, Tree
from graftboost.plugins.hooks import PROJECT
from graftboost.plugins.registry import is_built_in

_LINEAR_LEAVES = "linear_leaves"
_FEWEST_FURTHER_ROUNDS = 8  # Fewer do not repay setting them up.


@attrs.define(eq=False)
class TreeFitting:
    """One round's work. `trees` has each tree's outputs, and the tree to revise, if any."""

    model: Forest
    step: Round
    updater_names: tuple[str, ...]
    trees: Sequence[tuple[slice, Member | None]]
    parallel_trees: int
    _members: list[Member] = attrs.field(init=False, factory=list)
    _unit: float = attrs.field(init=False, default=1.0)
    _latest: TreeRequest | None = attrs.field(init=False, default=None)
    _unchecked: StepGuard | None = attrs.field(init=False, default=None)  # If it needed no check

    def run(self) -> tuple[Member, ...]:
        """Return the round's trees, which have been added to the margin."""
        model, step, members = self.model, self.step, self._members
        gradients = step.gradients(step.margin)
        self._unit = weight_unit(model, gradients, step)
        guard = StepGuard(step, self._eta_per_share())
        trusted, states = self._add_trees(gradients, guard)
        self._unchecked = guard if trusted == len(members) else None
        while (shorter := guard.undo_if_overshot()) is not None:
            del members[trusted:]
            for role, state in step.states.items():  # Forget what the undone trees have taught.
                state.clear()
                state.update(states.get(role, {}))
            self._add_trees(shorter, guard)
        if not model.rounds and all(member.tree.num_nodes == 1 for member in members):
            refuse_too_light(members, gradients, self._unit, step)
        return tuple(members)

    def further_rounds(self, most: int) -> list[tuple[Member, ...]]:
        """After a `run` of one tree, let the updater add up to `most` rounds without Python.

        Nothing but the gradients may change from round to round, and no step may need a check.
        """
        step, request, guard = self.step, self._latest, self._unchecked
        if most < _FEWEST_FURTHER_ROUNDS or request is None or guard is None:
            return []
        has_same_rows = request.sampled is None and sampling.are_constant(step)
        is_settled = is_unit_settled(self.model) and not any(step.states.values())
        if not (has_same_rows and is_settled and self._has_plain_updater()):
            return []

        def describe(count: int) -> FurtherRounds | None:
            if (loop := step.gradient_loop()) is None:
                return None
            indices = range(request.round + 1, request.round + 1 + min(most, count))
            return FurtherRounds(
                keys=np.array([derive_key(step.context.seed, index, 0) for index in indices]),
                margin=step.margin[:, 0],
                gradient_loop=loop,
                trusted=guard.trusted_move(slice(None)),
            )

        (updater,) = _updaters_for(self._unit, step)
        return [(Member(tree, 0),) for tree in updater._grow_further(request, describe)]

    def _has_plain_updater(self) -> bool:
        """Whether one built-in updater makes the trees, on this machine's CPU alone."""
        step = self.step
        is_here = step.context.device == "cpu" and step.data.targets.shard.is_whole
        return is_here and len(step.updaters) == 1 and is_built_in(step.updaters[0])

    def _add_trees(self, gradients: Array, guard: StepGuard) -> tuple[int, dict[str, Any]]:
        """Fit the remaining trees. Return how many need no check, and the states after those."""
        step, members, first = self.step, self._members, len(self._members)
        trusted, states, fitting = first, {}, self._fitted(first, gradients)
        for index, (outputs, earlier) in enumerate(self.trees[first:], first):
            if trusted == index:
                states = {role: dict(state) for role, state in step.states.items() if state}
            fitted = next(fitting)
            members.append(Member(fitted.tree, outputs.start, earlier.weight if earlier else 1.0))
            moves = fitted.tree.value if fitted.tree.linear is None else None
            trusted += not guard.needs_check(moves, outputs, self.parallel_trees)
            _add_to_margin(members[-1], fitted.leaf_of_row, step)
        return trusted, states

    def _fitted(self, first: int, gradients: Array) -> Iterator[FittedTree]:
        """Yield the trees from `first` on. A plugin's sampler sees the margin of those before."""
        step, joint_rows = self.step, dict[int, Array | None]()
        for index in range(first, len(self.trees)):
            request = self._request(index, gradients, joint_rows, step.context, step.workspace)
            if index == first and (count := self._trees_at_once(request, first)) > 1:
                yield from self._fitted_at_once(first, count, gradients, joint_rows)
                return
            self._latest, earlier = request, self.trees[index][1]
            yield self._updated(FittedTree(earlier.tree) if earlier else None, request)

    def _trees_at_once(self, request: TreeRequest, first: int) -> int:
        step, trees = self.step, len(self.trees) - first
        if min(trees, step.context.threads) == 1 or not self._has_plain_updater():
            return 1
        if not all(is_built_in(sampler) for _, sampler in step.samplers.values()):
            return 1
        return int(step.updaters[0]._trees_at_once(request, trees))

    def _fitted_at_once(
        self, first: int, count: int, gradients: Array, joint_rows: dict[int, Array | None]
    ) -> list[FittedTree]:
        """Grow `count` trees at a time, each with its share of the threads and its own buffers."""
        step = self.step
        kept = step.workspace.get("workspaces of threads")  # Engines last while their Context does.
        if kept is None or kept[0] is not step.context or len(kept[2]) != count:
            context = attrs.evolve(step.context, threads=step.context.threads // count)
            kept = step.context, context, [dict[Any, Any]() for _ in range(count)]
            step.workspace["workspaces of threads"] = kept
            start_threads(step.context.threads)
        context, free, own = kept[1], list(kept[2]), threading.local()

        def fit(place: int) -> FittedTree:
            if not hasattr(own, "workspace"):
                own.workspace = free.pop()
            request = self._request(first + place, gradients, joint_rows, context, own.workspace)
            fitted = self._updated(None, request)
            return FittedTree(fitted.tree, np.array(fitted.leaf_of_row))  # The next overwrites it.

        return map_tasks(count, fit, len(self.trees) - first)

    def _eta_per_share(self) -> float:
        """Return `eta` over the round's share of rows, or 0 unless it samples them uniformly."""
        sampler = self.step.samplers.get("row_sampler")
        if sampler is None or (share := sampler[1].uniform_share * self.parallel_trees) >= 1:
            return 0.0
        updater, kept = self.step.updaters[0], self.step.workspace.get("eta of")
        if kept is None or kept[0] is not updater:
            kept = self.step.workspace["eta of"] = updater, values_of(updater).get("eta", 0)
        return float(kept[1] / share)

    def _request(
        self,
        index: int,
        gradients: Array,
        joint_rows: dict[int, Array | None],
        context: Context,
        workspace: dict[Any, Any],
    ) -> TreeRequest:
        """Draw a tree's samples. `joint_rows` keeps those that the trees of all outputs share."""
        model, step, outputs = self.model, self.step, self.trees[index][0]
        slopes = step.slopes()[outputs]
        own = gradients[outputs] if outputs.stop - outputs.start < len(gradients) else gradients
        if _LINEAR_LEAVES in self.updater_names and any(slopes):
            own = _with_short_steps(on_host(own), slopes)
        columns = sampling.sample_columns(model, index, own, step)
        if "row_sampler" in step.samplers and step.samplers["row_sampler"][1].joins_outputs:
            if (parallel := index % self.parallel_trees) not in joint_rows:
                joint_rows[parallel] = sampling.sample_rows(model, parallel, gradients, step)
            rows = joint_rows[parallel]
        else:
            rows = sampling.sample_rows(model, index, own, step)
        sampled, own = sampling.apply_rows(rows, own, workspace, step)
        return TreeRequest(
            data=step.data,
            gradients=own,
            sampled=sampled,
            columns=columns,
            key=derive_key(step.context.seed, model.num_rounds, index),
            parallel_trees=self.parallel_trees,
            context=context,
            workspace=workspace,
            find_leaves=lambda tree: _leaves_in(tree, step),
            slopes=slopes,
            weight_unit=self._unit,
            round=model.num_rounds,
            output=outputs.start,
            state=step.states["updater 0"],
        )

    def _updated(self, fitted: FittedTree | None, request: TreeRequest) -> FittedTree:
        """Run each updater in turn."""
        step, names = self.step, self.updater_names
        updaters = _updaters_for(self._unit, step)
        for index, (name, updater) in enumerate(zip(names, updaters, strict=True)):
            was_linear = fitted is not None and fitted.tree.linear is not None
            if index:
                request = attrs.evolve(request, state=step.states[f"updater {index}"])
            if step.context.device != "cpu" and not is_device_ready(updater.update):
                report_host_work(step.context, step.data.targets, f"The updater {name!r}")
                fitted, request = fitted and fitted.on_host(), request.on_host()
            fitted = _checked_update(name, updater, fitted, request)
            request = fitted.request or request
            if was_linear and fitted.tree.linear is None and _LINEAR_LEAVES not in names[index:]:
                raise ParameterError(
                    f"The updater {name!r} would drop a tree's linear leaves. To fit them again, "
                    f"set linear_tree=True, with {_LINEAR_LEAVES!r} last if 'updater' lists it."
                )
        assert fitted is not None
        return fitted


def _updaters_for(unit: float, step: Round) -> tuple[Any, ...]:
    """Return the updaters with their unset penalties in that unit of weight."""
    if unit == 1:
        return step.updaters
    kept = step.workspace.get("updaters for unit")  # Engines are set up anew for new instances.
    if kept is None or kept[0] is not step.updaters or kept[1] != unit:
        scaled = tuple(with_weight_unit(updater, unit) for updater in step.updaters)
        kept = step.workspace["updaters for unit"] = (step.updaters, unit, scaled)
    return cast(tuple[Any, ...], kept[2])


def _with_short_steps(gradients: Array, slopes: Sequence[Slopes | None]) -> Array:
    """Raise a formula loss's hessians to bound each row's step: linear leaves get no refit."""
    bounded = gradients.copy()
    for pairs, own in zip(bounded, slopes, strict=True):
        if own is not None and own.curvature is not None:
            bound_steps(pairs, own.longest_safe_step)
    return bounded


def _checked_update(
    name: str, updater: Any, earlier: FittedTree | None, request: TreeRequest
) -> FittedTree:
    """Run an updater. A plugin's result is checked at once, so that the error can name it."""
    if updater.update.__module__.startswith(f"{PROJECT}."):
        return cast(FittedTree, updater.update(earlier, request))
    with blaming(f"updater {name!r}"):
        fitted = checked_result(updater.update(earlier, request), request)
        if fitted.rate is None:  # Packing checks the splits.
            pack([Member(fitted.tree, 0)], request.data.num_features, len(request.gradients))
        return fitted


def _add_to_margin(member: Member, leaves: Array | None, step: Round) -> None:
    threads = step.context.threads
    if member.tree.linear is None:
        leaves = _leaves_in(member.tree, step) if leaves is None else leaves
        add_known_leaves(member.values, member.first_output, leaves, step.margin, threads)
    else:
        trees = pack([member], step.data.num_features, step.margin.shape[1])
        add_trees(trees, step.data.features, step.margin, threads)


def _leaves_in(tree: Tree, step: Round) -> Array:
    trees = pack([Member(tree, 0)], step.data.num_features, tree.num_outputs)
    leaves = find_leaves(trees, step.data.features, step.context.threads, device_of(step.context))
    return leaves[:, 0]
