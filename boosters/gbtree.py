"""Gradient-boosted trees."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from graftboost import ParameterError, parameter, shardwise
from graftboost.extend import Forest, ForestBooster, Round, warn
from graftboost.kernels import device_ready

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
        unrevised = revised = None
        if self.process_type == "update":
            if model.unrevised is None:
                model = attrs.evolve(model, rounds=(), unrevised=model.rounds)
                step.margin[:] = step.starting_margin()
            if not model.unrevised and not model.rounds:
                raise ParameterError("process_type='update' revises trees, but there are none yet.")
            if not model.unrevised:
                raise ParameterError(
                    f"process_type='update' has no round left to revise, after {model.num_rounds}."
                )
            revised, unrevised = model.unrevised[0], model.unrevised[1:]
        members = self.fit_trees(
            model,
            step,
            parallel_trees=self.num_parallel_tree,
            vector_leaves=self.multi_strategy == "multi_output_tree",
            revised=revised,
        )
        # Unpacking would read every round of a reweighted forest.
        rounds = model.rounds + (members,)  # noqa: RUF005
        return Forest(model.num_features, model.num_outputs, rounds, unrevised)

    def boost_rounds(self, model: Forest, step: Round, most: int) -> tuple[Forest, int]:
        is_plain = self.process_type == "default" and self.num_parallel_tree == 1
        if not is_plain or model.num_outputs > 1 or type(self) is not GBTree:
            return super().boost_rounds(model, step, most)
        rounds = self.fit_rounds(model, step, most)
        return Forest(model.num_features, 1, model.rounds + rounds), len(rounds)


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
