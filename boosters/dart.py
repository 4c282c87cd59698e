"""DART: boosted trees with dropout (Rashmi and Gilad-Bachrach, 2015)."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.boosters.forest import ForestBooster
from graftboost.boosters.gbtree import GBTree
from graftboost.boosters.predictor.exact_sum import ExactSum, fine_grid
from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.base.errors import ParameterError, warn
from graftboost.core.base.keys import derive_key
from graftboost.core.base.parameters import parameter
from graftboost.core.compute.draws import fill_uniform
from graftboost.core.contracts.booster import Round
from graftboost.core.contracts.placement import device_ready, shardwise
from graftboost.core.dataset import Dataset
from graftboost.core.model.tree import Forest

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
        index = step.workspace.pop("dart index", None)
        if index is None or index.forest is not model:
            index = _TreeIndex(model)
        chosen = self._choose_dropped(
            index.weights, derive_key(step.context.seed, model.num_rounds, "drop")
        )
        old_factor, new_weight = self._factors(len(chosen))
        rounds, dropped, reweighted = list(model.rounds), [], []
        for round_, offset in index.locate(chosen):
            members, old = rounds[round_], rounds[round_][offset]
            dropped.append(old)
            reweighted.append(attrs.evolve(old, weight=old.weight * old_factor))
            rounds[round_] = (*members[:offset], reweighted[-1], *members[offset + 1 :])

        start, grid = step.starting_margin(), fine_grid(model)
        total = _take_sum(step.workspace, model, grid, step.data, start, step.context)
        before, after = total.of(dropped, reweighted)
        total.values -= before
        np.add(start, total.values, out=step.margin, casting="same_kind")

        grown = self.trees.boost(model, step).rounds[-1]
        rounds.append(tuple(attrs.evolve(member, weight=new_weight) for member in grown))
        result = attrs.evolve(model, rounds=tuple(rounds), unrevised=None)
        if model.num_rounds == 0:
            return result  # Nothing was dropped, so the margin is right already.
        total.values += after
        total.values += total.of(rounds[-1])[0]
        np.add(start, total.values, out=step.margin, casting="same_kind")
        total.forest, step.workspace["dart sum", grid] = result, total
        index.advance(result, chosen, old_factor)
        step.workspace["dart index"] = index
        return result

    def margin_to_score(
        self,
        model: Forest,
        intercept: Array,
        data: Dataset,
        starting_margin: Callable[[], Array],
        workspace: dict[Any, Any],
        context: Context,
    ) -> Array:
        grid, margin = fine_grid(model), starting_margin()
        if data.derived("is mostly offset", None, lambda: _is_mostly_offset(data)):
            # Prediction adds each tree to a large margin, which rounds it to the margin's float
            # spacing. With such labels that changes the score, so round the sum in the same way.
            grid = max(grid, float(np.spacing(np.abs(intercept).min())))
        total = workspace["dart sum", grid] = _take_sum(
            workspace, model, grid, data, margin, context
        )
        np.add(margin, total.values, out=margin, casting="same_kind")
        return margin

    def _choose_dropped(self, weights: Array, key: int) -> Array:
        """Return the numbers of the trees to drop, given all trees' weights."""
        count = len(weights)
        draws = np.empty(2 + count)
        fill_uniform(draws, key)
        skip_draw, fallback_draw, tree_draws = draws[0], draws[1], draws[2:]
        if count == 0 or skip_draw < self.skip_drop:
            return np.empty(0, np.intp)
        if self.sample_type == "uniform":
            chosen = np.flatnonzero(tree_draws * count < self.rate_drop * count)
            fallback = max(0, math.ceil(fallback_draw * count) - 1)
        else:
            ends = np.cumsum(weights)
            chosen = np.flatnonzero(tree_draws * ends[-1] < self.rate_drop * count * weights)
            fallback = int(np.searchsorted(ends, fallback_draw * ends[-1]))
        return np.array([fallback]) if self.one_drop and len(chosen) == 0 else chosen

    def _factors(self, dropped: int) -> tuple[float, float]:
        """Return the factor on the dropped trees' weights, and the new trees' weight."""
        if dropped == 0:
            return 1.0, 1.0
        if self.normalize_type == "forest":
            return 1 / (1 + self.eta), 1 / (1 + self.eta)
        return dropped / (dropped + self.eta), 1 / (dropped + self.eta)


class _TreeIndex:
    """Each tree's weight and round. It is updated each round, to avoid listing all trees again."""

    def __init__(self, forest: Forest) -> None:
        self.forest = forest
        self.weights = np.array([it.weight for it in forest.members(range(forest.num_rounds))])
        self._round_starts = np.cumsum([0, *map(len, forest.rounds)])

    def locate(self, numbers: Array) -> Iterator[tuple[int, int]]:
        """Yield each of those trees' round, and its index in that round."""
        rounds = np.searchsorted(self._round_starts, numbers, "right") - 1
        return zip(rounds.tolist(), (numbers - self._round_starts[rounds]).tolist(), strict=True)

    def advance(self, forest: Forest, dropped: Array, factor: float) -> None:
        """Record a round that scaled the dropped trees by `factor` and added new ones."""
        self.weights[dropped] *= factor
        self.weights = np.append(self.weights, [member.weight for member in forest.rounds[-1]])
        self.forest, self._round_starts = forest, np.append(self._round_starts, len(self.weights))


def _take_sum(
    workspace: dict[Any, Any],
    forest: Forest,
    grid: float,
    data: Dataset,
    margin: Array,
    context: Context,
) -> ExactSum:
    """Return the forest's sum. It is popped, so that an interrupt cannot leave it half updated."""
    total: ExactSum | None = workspace.pop(("dart sum", grid), None)
    if total is not None:
        total.threads = context.threads
        if total.catch_up(forest):
            return total
    return ExactSum(forest, grid, data.features, margin, context.threads)


def _is_mostly_offset(data: Dataset) -> bool:
    """Whether the labels are far from zero, compared with how much they differ."""
    if data.label is None:
        return False
    lows, highs = data.targets.label_range()
    lowest, highest = float(lows.min()), float(highs.max())
    return max(highest, -lowest) > _MOST_SIZE_IN_SPREADS * (highest - lowest)
