"""Random-forest mode, as in LightGBM."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from graftboost import Dataset, ParameterError, parameter, shardwise
from graftboost.extend import Array, Context, Forest, GBTree, Round


@attrs.frozen(kw_only=True)
class RandomForest(GBTree):
    """Fits every round to the gradients at the intercept, and averages the rounds."""

    eta: float = parameter(1.0, "It must be 1, as trees are averaged.", aliases=["learning_rate"])

    keeps_exact_margins = False

    def __attrs_post_init__(self) -> None:
        if self.eta != 1:
            raise ParameterError("The booster 'rf' averages whole trees. Leave 'eta' unset.")
        if self.process_type == "update":
            raise ParameterError("The booster 'rf' cannot revise trees with process_type='update'.")

    def implied_parameters(self) -> Mapping[str, Any]:
        return {"eta": 1.0, "subsample": 0.632}  # The share of rows in a bootstrap sample

    @shardwise
    def boost(self, model: Forest, step: Round) -> Forest:
        if not _is_average(model):
            raise ParameterError("The booster 'rf' cannot continue a model that is no average.")
        if step.gradients_are_fixed:
            raise ParameterError(
                "The booster 'rf' needs gradients at the intercept, which boost() cannot be given. "
                "Write the loss as an Objective."
            )
        start = step.margin[:] = step.starting_margin()
        # Each tree may overshoot by itself: it is their average that predicts.
        grown = super().boost(model, attrs.evolve(step, step_limits=lambda: None))
        step.margin[:] = start + self._mean(grown, step.data, step.workspace, step.context)
        return grown.reweighted(1 / grown.num_rounds)

    def select(self, model: Forest, rounds: range) -> Forest:
        return model.select(rounds).reweighted(1 / max(1, len(rounds)))

    def margin_to_score(
        self,
        model: Forest,
        intercept: Array,
        data: Dataset,
        starting_margin: Callable[[], Array],
        workspace: dict[Any, Any],
        context: Context,
    ) -> Array | None:
        if not _is_average(model):
            return None
        margin = starting_margin()
        margin += self._mean(model, data, workspace, context)
        return margin

    def _mean(
        self, model: Forest, data: Dataset, workspace: dict[Any, Any], context: Context
    ) -> Array:
        total = self.fold_rounds(_plus, np.zeros(1), model, data, workspace, context)
        return total / max(1, model.num_rounds)


def _is_average(model: Forest) -> bool:
    """Whether the model is this booster's. Another's may have been loaded with booster='rf'."""
    ends = (*model.rounds[:1], *model.rounds[-1:])
    return all(math.isclose(it[0].weight * model.num_rounds, 1, rel_tol=1e-6) for it in ends)


def _plus(total: Array, added: Array, _: int) -> Array:
    return np.asarray(total + added)
