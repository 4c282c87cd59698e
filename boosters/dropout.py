"""Leaving trees out of a margin, and putting them back with new weights, without rounding error."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.boosters.forest import ForestBooster
from graftboost.boosters.predictor.exact_sum import ExactSum, fine_grid
from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.contracts.booster import Round
from graftboost.core.dataset import Dataset
from graftboost.core.model.tree import Forest, Member

_MOST_SIZE_IN_SPREADS = 8


class DropoutBooster(ForestBooster):
    """The base of boosters that fit a round without some earlier trees. A subclass adds `boost`."""

    keeps_exact_margins = False

    def boost_without(
        self,
        model: Forest,
        step: Round,
        dropped: Mapping[tuple[int, int], float],
        grow: Callable[[], Sequence[Member]],
    ) -> Forest:
        """Return the model one round on, and leave its margin in `step.margin`.

        `dropped` maps a tree's round, and its index in that round, to the weight that it is to
        have afterwards. `grow` returns the new trees, and is called while `step.margin` lacks the
        dropped ones. Only the dropped and the new trees are walked.
        """
        rounds, old, reweighted = list(model.rounds), [], []
        for (index, offset), weight in dropped.items():
            members = rounds[index]
            old.append(members[offset])
            reweighted.append(attrs.evolve(members[offset], weight=weight))
            rounds[index] = (*members[:offset], reweighted[-1], *members[offset + 1 :])

        start, grid = step.starting_margin(), fine_grid(model)
        total = _take_sum(step.workspace, model, grid, step.data, start, step.context)
        before, after = total.of(old, reweighted)
        total.values -= before
        np.add(start, total.values, out=step.margin, casting="same_kind")

        rounds.append(tuple(grow()))
        result = attrs.evolve(model, rounds=tuple(rounds), unrevised=None)
        if model.num_rounds == 0:  # The grid follows from the first round, so the sum starts anew.
            step.margin[:] = start
            self.add_margin(result, range(1), step.data, step.margin, step.context)
            return result
        total.values += after
        total.values += total.of(rounds[-1])[0]
        np.add(start, total.values, out=step.margin, casting="same_kind")
        total.forest, step.workspace["exact sum", grid] = result, total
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
        total = workspace["exact sum", grid] = _take_sum(
            workspace, model, grid, data, margin, context
        )
        np.add(margin, total.values, out=margin, casting="same_kind")
        return margin


def _take_sum(
    workspace: dict[Any, Any],
    forest: Forest,
    grid: float,
    data: Dataset,
    margin: Array,
    context: Context,
) -> ExactSum:
    """Return the forest's sum. It is popped, so that an interrupt cannot leave it half updated."""
    total: ExactSum | None = workspace.pop(("exact sum", grid), None)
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
