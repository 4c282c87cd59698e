"""Boosted trees with dropout (Rashmi and Gilad-Bachrach, 2015)."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.boosters.exact_sum import ExactSum
from graftboost.boosters.forest import ForestBooster
from graftboost.boosters.gbtree import GBTree
from graftboost.boosters.packing import pack
from graftboost.boosters.prediction import add_trees
from graftboost.core.arrays import Array
from graftboost.core.cluster.gathering import shardwise
from graftboost.core.compute.draws import fill_uniform
from graftboost.core.context import Context
from graftboost.core.contracts.booster import Round
from graftboost.core.cuda.copies import device_ready
from graftboost.core.data.dataset import Dataset
from graftboost.core.errors import ParameterError, warn
from graftboost.core.keys import derive_key
from graftboost.core.parameters import parameter
from graftboost.core.tree import Forest, Member

_MOST_SIZE_IN_SPREADS = 8


@attrs.frozen(kw_only=True)
class Dart(ForestBooster):
    """Fits each round's trees with some earlier ones left out, then rescales both."""

    trees: GBTree = attrs.Factory(GBTree)
    eta: float = parameter(
        0.3, "The learning rate, which enters the rescaling.", aliases=["learning_rate"], at_least=0
    )
    rate_drop: float = parameter(0.0, "The chance that a tree is dropped.", at_least=0, at_most=1)
    skip_drop: float = parameter(0.0, "The chance that a round drops none.", at_least=0, at_most=1)
    one_drop: bool = parameter(False, "Drop at least one tree, unless the round is skipped.")
    sample_type: str = parameter(
        "uniform",
        "Drop all trees alike, or in proportion to their weights.",
        choices=["uniform", "weighted"],
    )
    normalize_type: str = parameter(
        "tree",
        "A new tree weighs as much as each dropped tree, or as all of them together.",
        choices=["tree", "forest"],
    )

    keeps_exact_margins = False

    def updater_names(self) -> tuple[str, ...]:
        return self.trees.updater_names()

    def check_updaters(self, updaters: Sequence[Any]) -> None:
        if self.trees.process_type == "update":
            raise ParameterError(
                "process_type='update' cannot be combined with dropout. To revise a dart model, "
                "unset the dropout parameters; its trees keep their weights."
            )
        is_tuned = self.skip_drop or (self.sample_type, self.normalize_type) != ("uniform", "tree")
        if is_tuned and not (self.rate_drop or self.one_drop):
            warn("The dropout parameters have no effect without 'rate_drop' or 'one_drop'.")
        self.trees.check_updaters(updaters)

    @shardwise
    @device_ready
    def boost(self, model: Forest, step: Round) -> Forest:
        if step.gradients_are_fixed and (self.rate_drop or self.one_drop):
            raise ParameterError(
                "Dropout needs gradients at a margin without the dropped trees, which boost() "
                "cannot be given. Write the loss as an Objective."
            )
        dropped = self._choose_dropped(
            model, derive_key(step.context.seed, model.num_rounds, "drop")
        )
        old_factor, new_weight = self._factors(len(dropped))
        reweighted = {old: attrs.evolve(old, weight=old.weight * old_factor) for old in dropped}

        total = step.workspace.pop("dart total", None)
        if total is None or total.forest is not model:
            total = ExactSum(model, step)
        before, after = total.of(dropped, list(reweighted.values()))
        start = step.starting_margin()
        total.values -= before
        np.add(start, total.values, out=step.margin, casting="same_kind")

        grown = self.trees.boost(model, step).rounds[-1]
        added = tuple(attrs.evolve(member, weight=new_weight) for member in grown)
        kept = [tuple(reweighted.get(old, old) for old in members) for members in model.rounds]
        result = attrs.evolve(model, rounds=(*kept, added), unrevised=None)
        if model.num_rounds == 0:
            return result  # Nothing was dropped, so the margin is right already.
        total.values += after
        total.values += total.of(added)[0]
        np.add(start, total.values, out=step.margin, casting="same_kind")
        total.forest, step.workspace["dart total"] = result, total
        return result

    @device_ready
    def catch_up(
        self, earlier: Forest, model: Forest, data: Dataset, margin: Array, context: Context
    ) -> bool:
        old, new = (forest.members(range(forest.num_rounds)) for forest in (earlier, model))
        pairs = list(zip(old, new, strict=False))
        if len(old) > len(new) or any(before.tree is not now.tree for before, now in pairs):
            return False
        if data.derived("is mostly offset", None, lambda: _is_mostly_offset(data)):
            return False  # The order of float32 additions would show in the score.
        changes = [
            attrs.evolve(now, weight=now.weight - before.weight)
            for before, now in pairs
            if now.weight != before.weight
        ] + new[len(old) :]
        if changes:
            change = np.zeros_like(margin)
            trees = pack(changes, model.num_features, model.num_outputs)
            add_trees(trees, data.features, change, context.threads)
            margin += change
        return True

    def _choose_dropped(self, model: Forest, key: int) -> list[Member]:
        members = model.members(range(model.num_rounds))
        draws = np.empty(2 + len(members))
        fill_uniform(draws, key)
        skip_draw, fallback_draw, tree_draws = draws[0], draws[1], draws[2:]
        if not members or skip_draw < self.skip_drop:
            return []
        weights = [member.weight if self.sample_type == "weighted" else 1.0 for member in members]
        ends = np.cumsum(weights)
        chosen = np.flatnonzero(
            tree_draws * ends[-1] < self.rate_drop * len(members) * np.array(weights)
        )
        if self.one_drop and len(chosen) == 0:
            chosen = np.searchsorted(ends, [fallback_draw * ends[-1]])
        return [members[place] for place in chosen]

    def _factors(self, dropped: int) -> tuple[float, float]:
        """Return the factor on the dropped trees' weights, and the new trees' weight."""
        if dropped == 0:
            return 1.0, 1.0
        if self.normalize_type == "forest":
            return 1 / (1 + self.eta), 1 / (1 + self.eta)
        return dropped / (dropped + self.eta), 1 / (dropped + self.eta)


def _is_mostly_offset(data: Dataset) -> bool:
    """Whether the labels are far from zero, compared with how much they differ."""
    if data.label is None:
        return False
    lows, highs = data.targets.label_range()
    lowest, highest = float(lows.min()), float(highs.max())
    return max(highest, -lowest) > _MOST_SIZE_IN_SPREADS * (highest - lowest)
