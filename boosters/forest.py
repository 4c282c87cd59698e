"""What all tree boosters share: fitting trees, and predicting from a Forest and explaining it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from graftboost.boosters.explain.dumps import dump
from graftboost.boosters.explain.explainer import Explainer
from graftboost.boosters.explain.importance import importance
from graftboost.boosters.explain.interventional import interventional_values
from graftboost.boosters.predictor.few_rows import few_rows_of
from graftboost.boosters.predictor.packing import numeric_splits, pack, packed
from graftboost.boosters.predictor.prediction import add_forest, add_trees, find_leaves
from graftboost.boosters.tree_fitting import TreeFitting
from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.contracts.booster import Background, Booster, FewRows, Round, SparseRows
from graftboost.core.contracts.placement import device_ready
from graftboost.core.contracts.updater import TreeUpdater
from graftboost.core.cuda.device import device_of
from graftboost.core.data.features import Features
from graftboost.core.data.schema import Schema
from graftboost.core.dataset import Dataset
from graftboost.core.model.tree import Forest, Member

Carry = TypeVar("Carry")


class ForestBooster(Booster[Forest]):
    """The base of tree boosters. A subclass adds `boost`.

    `approximate` asks for Saabas's method, and `dtype` is that of SHAP values. `background` has the
    rows to explain against.
    """

    updater_contract = TreeUpdater

    def start(self, num_features: int, num_outputs: int) -> Forest:
        return Forest(num_features, num_outputs)

    def fit_trees(
        self,
        model: Forest,
        step: Round,
        *,
        parallel_trees: int = 1,
        vector_leaves: bool = False,
        revised: Sequence[Member] | None = None,
    ) -> tuple[Member, ...]:
        """Return a round's trees, fitted to the gradients at `step.margin`, and add them to that.

        Each is made by the samplers and the updaters. There are `parallel_trees` for each output,
        or with `vector_leaves` for all outputs together; or else one for each tree in `revised`.
        """
        trees: list[tuple[slice, Member | None]]
        if revised is None:
            width = model.num_outputs if vector_leaves else 1
            firsts = range(0, model.num_outputs, width)
            trees = [(slice(at, at + width), None) for at in firsts for _ in range(parallel_trees)]
        else:
            trees = [(member.outputs, member) for member in revised]
        return TreeFitting(model, step, self.updater_names(), trees, parallel_trees).run()

    def fit_rounds(self, model: Forest, step: Round, most: int) -> tuple[tuple[Member, ...], ...]:
        """Return up to `most` rounds as `fit_trees` would make them, for a model of one output."""
        fitting = TreeFitting(model, step, self.updater_names(), [(slice(0, 1), None)], 1)
        return (fitting.run(), *fitting.further_rounds(most - 1))

    def fold_rounds(
        self,
        function: Callable[[Carry, Array, int], Carry],
        first: Carry,
        model: Forest,
        data: Dataset,
        workspace: dict[Any, Any],
        context: Context,
    ) -> Carry:
        """Apply `function(carry, added, round)` to each round, for the next carry after `first`.

        `added` is what the round's trees predict for `data` without their weights, as float64
        (rows, outputs). The carry is kept in `workspace`, one for the booster, so that each tree
        is walked once in a whole run. A resumed run repeats the same steps, and gets the same bits.
        """
        # It is popped, so that an interrupt cannot leave it half updated.
        owner, known, carry = workspace.pop("folded rounds", (None, None, first))
        if owner != self or not model.has_trees_of(known):
            known, carry = model.select(range(0)), first
        for index in range(known.num_rounds, model.num_rounds):
            members = [Member(member.tree, member.first_output) for member in model.rounds[index]]
            added = np.zeros((data.num_rows, model.num_outputs))
            unweighted = pack(members, model.num_features, model.num_outputs)
            add_trees(unweighted, data.features, added, context.threads)
            carry = function(carry, added, index)
        workspace["folded rounds"] = self, model, carry
        result: Carry = carry
        return result

    @device_ready
    def add_margin(
        self, model: Forest, rounds: range, data: Dataset, margin: Array, context: Context
    ) -> None:
        if rounds:
            add_forest(model, rounds, data.features, margin, context.threads)

    @device_ready
    def catch_up(
        self, earlier: Forest, model: Forest, data: Dataset, margin: Array, context: Context
    ) -> bool:
        if model.rounds[: earlier.num_rounds] != earlier.rounds:
            return False
        self.add_margin(model, range(earlier.num_rounds, model.num_rounds), data, margin, context)
        return True

    def few_rows(self, model: Forest, intercept: Array) -> FewRows | None:
        """Return the fast path that predicts a few rows without a Dataset."""
        if not model.rounds or type(self).add_margin is not ForestBooster.add_margin:
            return None
        return few_rows_of(packed(model, range(model.num_rounds)), intercept)

    def leaves(self, model: Forest, rounds: range, data: Dataset, context: Context) -> Array:
        """Return the node at which each row ends in each tree, as int32 (rows, trees)."""
        if not rounds:
            return np.empty((data.num_rows, 0), np.int32)
        return find_leaves(
            packed(model, rounds), data.features, context.threads, device_of(context)
        )

    def contributions(
        self,
        model: Forest,
        rounds: range,
        data: Dataset,
        context: Context,
        approximate: bool,
        dtype: Any = np.float32,
    ) -> Array:
        """Return SHAP values, (rows, outputs, features + 1)."""
        if not rounds:
            return np.zeros((data.num_rows, model.num_outputs, model.num_features + 1), dtype)
        features = _comparable(data, model, rounds)
        return _explainer(model, rounds).contributions(
            features, context.threads, approximate, dtype
        )

    def sparse_contributions(
        self,
        model: Forest,
        rounds: range,
        data: Dataset,
        context: Context,
        approximate: bool,
        dtype: Any,
    ) -> SparseRows:
        """Return SHAP values without their zeros, a block of rows at a time."""
        if not rounds:
            bias = np.zeros((data.num_rows, model.num_outputs, 1), dtype)
            return SparseRows(
                bias.size, [SparseRows.block_of(bias, np.array([model.num_features]))]
            )
        explainer, features = _explainer(model, rounds), _comparable(data, model, rounds)
        return explainer.sparse_contributions(features, context.threads, approximate, dtype)

    def interventional_contributions(
        self,
        model: Forest,
        rounds: range,
        data: Dataset,
        context: Context,
        background: Background,
        dtype: Any,
    ) -> Array:
        """Return SHAP values against the background, (rows, outputs, features + 1)."""
        if not rounds:
            return self.contributions(model, rounds, data, context, False, dtype)
        return interventional_values(
            _explainer(model, rounds),
            _comparable(data, model, rounds),
            _comparable(background.data, model, rounds),
            background.shares,
            background.players,
            context.threads,
            dtype,
        )

    def interactions(
        self, model: Forest, rounds: range, data: Dataset, context: Context, dtype: Any = np.float32
    ) -> Array:
        """Return SHAP interaction values, (rows, outputs, features + 1, features + 1)."""
        if not rounds:
            columns = model.num_features + 1
            return np.zeros((data.num_rows, model.num_outputs, columns, columns), dtype)
        features = _comparable(data, model, rounds)
        return _explainer(model, rounds).interactions(features, context.threads, dtype)

    def importance(self, model: Forest, kind: str | None) -> Array:
        """Return each feature's score of that `kind`, as `Learner.importance` does."""
        return importance(model, "gain" if kind is None else kind)

    def dump(self, model: Forest, schema: Schema, format: str, with_stats: bool) -> list[str]:
        """Describe the model in a `format`, by the names in `schema`, `with_stats` or not."""
        return dump(model, schema, format, with_stats)


def _comparable(data: Dataset, forest: Forest, rounds: range) -> Features:
    """Return the features. If only bins are kept, all thresholds must lie at their edges."""
    return data.features.comparable_with(lambda: numeric_splits(packed(forest, rounds)))


def _explainer(forest: Forest, rounds: range) -> Explainer:
    return forest.derived("explainer", rounds, lambda: Explainer.of(forest, rounds))
