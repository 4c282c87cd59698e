"""DART: boosted trees with dropout (Rashmi and Gilad-Bachrach, 2015)."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost import ParameterError, parameter, shardwise
from graftboost.extend import (
    Array,
    DropoutBooster,
    Forest,
    GBTree,
    Member,
    Round,
    derive_key,
    uniform_draws,
    warn,
)
from graftboost.kernels import device_ready


@attrs.frozen(kw_only=True)
class Dart(DropoutBooster):
    """Fits each round's trees with some earlier ones left out, then rescales both.

    With k trees dropped, `normalize_type="tree"` multiplies their weights by k / (k + `eta`), and
    gives the new trees the weight 1 / (k + `eta`). "forest" uses 1 / (1 + `eta`) for both. A
    round's cost follows the trees dropped, not the model's size.
    """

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
        "A new tree weighs as much as each dropped tree, or as all of them together. `original` "
        "is the paper's and LightGBM's: 1 / (k + 1) for it, and k / (k + 1) for k dropped trees.",
        choices=["tree", "forest", "original"],
    )
    max_drop: int = parameter(0, "The most trees that a round drops; 0 means no limit.", at_least=0)
    drop_rounds: bool = parameter(
        False, "Drop the trees of a round together, and count them as one, as LightGBM does."
    )

    def updater_names(self) -> tuple[str, ...]:
        return self.trees.updater_names()

    def check_updaters(self, updaters: Sequence[Any]) -> None:
        if self.trees.process_type == "update":
            raise ParameterError(
                "process_type='update' cannot be combined with dropout. To revise a dart model, "
                "unset the dropout parameters; its trees keep their weights."
            )
        is_tuned = self.skip_drop or (self.sample_type, self.normalize_type) != ("uniform", "tree")
        is_tuned = is_tuned or self.max_drop or self.drop_rounds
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
        chosen, count = self._choose_dropped(index, step.context.seed)
        old_factor, new_weight = self._factors(count)
        dropped = {
            (round_, offset): model.rounds[round_][offset].weight * old_factor
            for round_, offset in index.locate(chosen)
        }

        def grow() -> list[Member]:
            grown = self.trees.boost(model, step).rounds[-1]
            return [attrs.evolve(member, weight=new_weight) for member in grown]

        result = self.boost_without(model, step, dropped, grow)
        index.advance(result, chosen, old_factor)
        step.workspace["dart index"] = index
        return result

    def with_dropout(self, model: Forest, seed: int) -> Forest:
        """Return the model with a weight of zero on the trees that the next round drops."""
        index, rounds = _TreeIndex(model), [list(members) for members in model.rounds]
        for round_, offset in index.locate(self._choose_dropped(index, seed)[0]):
            rounds[round_][offset] = attrs.evolve(rounds[round_][offset], weight=0.0)
        return attrs.evolve(model, rounds=tuple(map(tuple, rounds)))

    def _choose_dropped(self, index: "_TreeIndex", seed: int) -> tuple[Array, int]:
        """Return the numbers of the trees that the next round drops, and how many they count as."""
        key = derive_key(seed, index.forest.num_rounds, "drop")
        chosen = self._draw(index.round_weights() if self.drop_rounds else index.weights, key)
        return index.trees_of(chosen) if self.drop_rounds else chosen, len(chosen)

    def _draw(self, weights: Array, key: int) -> Array:
        """Return the numbers of the trees or rounds to drop, given the weights of all."""
        count = len(weights)
        draws = uniform_draws(key, 2 + count)
        skip_draw, fallback_draw, tree_draws = draws[0], draws[1], draws[2:]
        if count == 0 or skip_draw < self.skip_drop:
            return np.empty(0, np.intp)
        if self.sample_type == "uniform":
            expected = min(self.rate_drop * count, self.max_drop or count)
            chosen = np.flatnonzero(tree_draws * count < expected)
            fallback = max(0, math.ceil(fallback_draw * count) - 1)
        else:
            ends = np.cumsum(weights)
            chosen = np.flatnonzero(tree_draws * ends[-1] < self.rate_drop * count * weights)
            fallback = int(np.searchsorted(ends, fallback_draw * ends[-1]))
        chosen = chosen[: self.max_drop or count]  # The oldest, as in LightGBM
        return np.array([fallback]) if self.one_drop and len(chosen) == 0 else chosen

    def _factors(self, dropped: int) -> tuple[float, float]:
        """Return the factor on the dropped trees' weights, and the new trees' weight."""
        if dropped == 0:
            return 1.0, 1.0
        if self.normalize_type == "forest":
            return 1 / (1 + self.eta), 1 / (1 + self.eta)
        total = dropped + (1 if self.normalize_type == "original" else self.eta)
        return dropped / total, 1 / total


class _TreeIndex:
    """Each tree's weight and round. It is updated each round, to avoid listing all trees again."""

    def __init__(self, forest: Forest) -> None:
        self.forest = forest
        self.weights = np.array([it.weight for it in forest.members(range(forest.num_rounds))])
        self._round_starts = np.cumsum([0, *map(len, forest.rounds)])

    def round_weights(self) -> Array:
        """Return the weight of each round's first tree."""
        return np.asarray(self.weights[self._round_starts[:-1]])

    def trees_of(self, rounds: Array) -> Array:
        """Return the numbers of those rounds' trees."""
        starts = self._round_starts
        return np.array([tree for it in rounds for tree in range(*starts[it : it + 2])], np.intp)

    def locate(self, numbers: Array) -> Iterator[tuple[int, int]]:
        """Yield each of those trees' round, and its index in that round."""
        rounds = np.searchsorted(self._round_starts, numbers, "right") - 1
        return zip(rounds.tolist(), (numbers - self._round_starts[rounds]).tolist(), strict=True)

    def advance(self, forest: Forest, dropped: Array, factor: float) -> None:
        """Record a round that scaled the dropped trees by `factor` and added new ones."""
        self.weights[dropped] *= factor
        self.weights = np.append(self.weights, [member.weight for member in forest.rounds[-1]])
        self.forest, self._round_starts = forest, np.append(self._round_starts, len(self.weights))
