"""Gradient-boosted trees."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, cast

import attrs
import numpy as np

from graftboost.boosters.forest import ForestBooster
from graftboost.boosters.predictor.packing import pack
from graftboost.boosters.predictor.prediction import add_known_leaves, add_trees, find_leaves
from graftboost.boosters.row_sampling import RowSampling
from graftboost.boosters.weight_unit import refuse_too_light, weight_unit
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError, blaming, warn
from graftboost.core.base.keys import derive_key
from graftboost.core.base.parameters import parameter, values_of, with_weight_unit
from graftboost.core.contracts.booster import Round
from graftboost.core.contracts.objective import Slopes
from graftboost.core.contracts.placement import (
    device_ready,
    is_device_ready,
    report_host_work,
    shardwise,
)
from graftboost.core.contracts.step_guard import StepGuard, bound_steps
from graftboost.core.contracts.updater import FittedTree, TreeRequest
from graftboost.core.cuda.array import on_host
from graftboost.core.cuda.device import device_of
from graftboost.core.model.tree import LEAF, Forest, Member, Tree
from graftboost.plugins.errors import PluginError
from graftboost.plugins.registry import is_built_in

_UPDATERS = {"auto": "hist", "hist": "hist", "approx": "approx", "exact": "exact,prune"}
_LINEAR_LEAVES, _REFIT = "linear_leaves", "refit"
_DROPOUT_PARAMETERS = ("rate_drop", "skip_drop", "one_drop", "sample_type", "normalize_type")


@attrs.frozen(kw_only=True)
class GBTree(ForestBooster):
    """Adds trees in each round, each fitted to the gradients of the margin so far."""

    tree_method: str = parameter(
        "auto", "How trees are grown; `auto` is `hist`.", choices=list(_UPDATERS)
    )
    updater: str | None = parameter(
        None, "Updaters to run on each tree, separated by commas, in place of `tree_method`."
    )
    process_type: str = parameter(
        "default",
        "`update` runs the updaters on the model's trees, a round at a time, and grows none.",
        choices=["default", "update"],
    )
    num_parallel_tree: int = parameter(
        1,
        "Trees fitted to the same gradients and averaged, as in a random forest.",
        at_least=1,
        at_most=2**20,
    )
    multi_strategy: str = parameter(
        "one_output_per_tree",
        "A tree for each output, or one tree whose leaves hold all outputs.",
        choices=["one_output_per_tree", "multi_output_tree"],
    )
    linear_tree: bool = parameter(
        False,
        "Fit a linear model in each leaf, by running the updater `linear_leaves` last.",
        aliases=["linear_trees"],
    )
    refit_leaves: bool = parameter(
        False,
        "Run the updater `refit` on new trees with plain leaves. A formula loss turns this on.",
    )
    sampling: RowSampling = attrs.Factory(RowSampling)

    @classmethod
    def stand_in(cls, given: Mapping[str, Any]) -> str | None:
        drops = any(name in given or f"booster_{name}" in given for name in _DROPOUT_PARAMETERS)
        return "dart" if drops and cls is GBTree else None

    def updater_names(self) -> tuple[str, ...]:
        listed, is_new = self.updater or _UPDATERS[self.tree_method], self.process_type == "default"
        return _names_of(listed, self.linear_tree, self.refit_leaves and is_new)

    def check_updaters(self, updaters: Sequence[Any]) -> None:
        if self.updater and self.tree_method != "auto" and self.process_type == "default":
            warn("Parameter 'tree_method' has no effect, since 'updater' is given.")
        for index, (name, updater) in enumerate(zip(self.updater_names(), updaters, strict=True)):
            if self.process_type == "update" and updater.grows:
                raise ParameterError(
                    f"process_type='update' revises trees, but {name!r} grows them. "
                    "Set 'updater' to 'refresh', 'prune' or both."
                )
            if self.process_type == "default" and updater.grows != (index == 0):
                raise ParameterError(
                    f"'updater' must list one updater that grows trees, then any that revise them; "
                    f"{name!r} is out of place. To revise a model, set process_type='update'."
                )

    def before_fit(self, model: Forest) -> Forest:
        """Let process_type='update' start again, if it has been through all rounds."""
        return attrs.evolve(model, unrevised=None) if model.unrevised == () else model

    def next_round(self, model: Forest) -> int:
        return 0 if self.process_type == "update" and model.unrevised is None else model.num_rounds

    @shardwise
    @device_ready
    def boost(self, model: Forest, step: Round) -> Forest:
        if self.process_type == "update" and model.unrevised is None:
            model = attrs.evolve(model, rounds=(), unrevised=model.rounds)
            step.margin[:] = step.starting_margin()
        gradients = step.gradients(step.margin)
        unit = weight_unit(model, gradients, step)
        guard = StepGuard(step, self._eta_per_share(step))
        members: list[Member] = []
        trusted = self._add_trees(model, members, gradients, unit, guard, step)
        while (shorter := guard.undo_if_overshot()) is not None:
            del members[trusted:]
            self._add_trees(model, members, shorter, unit, guard, step)
        if not model.rounds and all(member.tree.num_nodes == 1 for member in members):
            refuse_too_light(members, gradients, unit, step)
        unrevised = (
            model.unrevised[1:] if model.unrevised and self.process_type == "update" else None
        )
        rounds = (*model.rounds, tuple(members))
        return Forest(model.num_features, model.num_outputs, rounds, unrevised)

    def _add_trees(
        self,
        model: Forest,
        members: list[Member],
        gradients: Array,
        unit: float,
        guard: StepGuard,
        step: Round,
    ) -> int:
        """Fit the round's remaining trees into `members`. Return how many need no check."""
        trusted = 0
        for outputs, earlier in self._trees_to_fit(model)[len(members) :]:
            key = derive_key(step.context.seed, model.num_rounds, len(members))
            fitted = self._fit_tree(earlier, gradients, outputs, key, unit, step)
            members.append(Member(fitted.tree, outputs.start, earlier.weight if earlier else 1.0))
            moves = fitted.tree.value if fitted.tree.linear is None else None
            trusted += not guard.needs_check(moves, outputs, self.num_parallel_tree)
            _add_to_margin(members[-1], fitted.leaf_of_row, step)
        return trusted

    def _eta_per_share(self, step: Round) -> float:
        """Return `eta` over the round's share of rows, or 0 unless it samples them uniformly."""
        share = self.sampling.subsample * self.num_parallel_tree
        if share >= 1 or self.sampling.sampling_method != "uniform":
            return 0.0
        return float(values_of(step.updaters[0]).get("eta", 0) / share)

    def _trees_to_fit(self, model: Forest) -> list[tuple[slice, Member | None]]:
        """Return the outputs of each of the round's trees, and the tree to revise, if any."""
        if self.process_type == "update":
            if not model.unrevised:
                raise ParameterError(
                    f"process_type='update' has no round left to revise, after {model.num_rounds}."
                )
            return [(member.outputs, member) for member in model.unrevised[0]]
        width = model.num_outputs if self.multi_strategy == "multi_output_tree" else 1
        return [
            (slice(first, first + width), None)
            for first in range(0, model.num_outputs, width)
            for _ in range(self.num_parallel_tree)
        ]

    def _fit_tree(
        self,
        earlier: Member | None,
        gradients: Array,
        outputs: slice,
        key: int,
        unit: float,
        step: Round,
    ) -> FittedTree:
        """Fit one tree: sample the rows, then run each updater in turn."""
        slopes, names = step.slopes()[outputs], self.updater_names()
        if outputs.stop - outputs.start < len(gradients):
            gradients = gradients[outputs]
        if _LINEAR_LEAVES in names and any(slopes):
            gradients = _with_short_steps(on_host(gradients), slopes)
        if step.context.device != "cpu" and self.sampling.needs_host:
            report_host_work(step.context, step.data.targets, "Gradient-based sampling")
        sampled, gradients = self.sampling.draw(
            gradients, key, step.data.targets.shard, step.context
        )
        request = TreeRequest(
            data=step.data,
            gradients=gradients,
            sampled=sampled,
            key=key,
            parallel_trees=self.num_parallel_tree,
            context=step.context,
            workspace=step.workspace,
            find_leaves=lambda tree: _leaves_in(tree, step),
            slopes=slopes,
            weight_unit=unit,
        )
        fitted = FittedTree(earlier.tree) if earlier else None
        for index, (name, updater) in enumerate(zip(names, _updaters_for(unit, step), strict=True)):
            was_linear = fitted is not None and fitted.tree.linear is not None
            if step.context.device != "cpu" and not is_device_ready(updater.update):
                report_host_work(step.context, step.data.targets, f"The updater {name!r}")
                fitted, request = fitted and fitted.on_host(), request.on_host()
            fitted = _checked_update(name, updater, fitted, request)
            if was_linear and fitted.tree.linear is None and _LINEAR_LEAVES not in names[index:]:
                raise ParameterError(
                    f"The updater {name!r} would drop a tree's linear leaves. To fit them again, "
                    f"set linear_tree=True, with {_LINEAR_LEAVES!r} last if 'updater' lists it."
                )
        assert fitted is not None
        return fitted


@functools.lru_cache  # Called for each tree
def _names_of(listed: str, is_linear: bool, refits: bool) -> tuple[str, ...]:
    """Return the updaters to run: those listed, plus `linear_leaves` or `refit` if needed."""
    names = tuple(name.strip() for name in listed.split(","))
    if is_linear and _LINEAR_LEAVES not in names:
        return (*names, _LINEAR_LEAVES)
    if refits and _LINEAR_LEAVES not in names and _REFIT not in names:
        # After pruning has fixed the leaves, but before any plugin changes their values.
        index = 1 + len(list(itertools.takewhile(("prune", "refresh").__contains__, names[1:])))
        return (*names[:index], _REFIT, *names[index:])
    return names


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
    if is_built_in(updater):
        return cast(FittedTree, updater.update(earlier, request))
    data, outputs = request.data, len(request.gradients)
    with blaming(f"updater {name!r}"):
        fitted = updater.update(earlier, request)
        if not isinstance(fitted, FittedTree) or fitted.tree.num_outputs != outputs:
            raise PluginError(f"It must return a FittedTree with {outputs} outputs.")
        pack([Member(fitted.tree, 0)], data.num_features, outputs)
        if fitted.leaf_of_row is None:
            return fitted
        leaves = np.asarray(fitted.leaf_of_row)
        is_sound = leaves.shape == (data.num_rows,) and leaves.dtype.kind in "iu"
        if not (is_sound and np.isin(leaves, np.flatnonzero(fitted.tree.left == LEAF)).all()):
            raise PluginError("Its leaf_of_row must name a leaf of its tree for each row.")
        return FittedTree(fitted.tree, leaves.astype(np.int32))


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
