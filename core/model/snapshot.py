"""The immutable state of a model after some round."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.data.schema import PickledByFields, Schema
from graftboost.core.data.targets import Targets
from graftboost.core.model.states import State, StateHistory

ObjectiveState = State


@attrs.frozen(eq=False, kw_only=True, getstate_setstate=False)
class Snapshot(PickledByFields):
    """All that a Learner has learnt. `intercept` is (outputs,) margins; `model` is the booster's.

    Margins have the intercept's dtype: float32, or float64 for labels that need it.
    `states` is what the components have learnt beside the model, round by round.
    `absent_is_missing` says that a sparse matrix's absent cells are missing, as in XGBoost.
    `zero_columns` had zeros as values in training by XGBoost's rules; it is None unless that
    training had missing values too. See core/learner/zeros.py.
    `missing` is the value that marked missing cells in training, and does in all later data.
    """

    schema: Schema
    intercept: Array
    model: Any
    trained_on_base_margin: bool
    states: StateHistory = StateHistory()
    absent_is_missing: bool = False
    zero_columns: frozenset[int] | None = None
    missing: float = math.nan

    @property
    def num_outputs(self) -> int:
        return len(self.intercept)

    @property
    def objective_state(self) -> State:
        return self.states.latest.get("objective", {})

    def select(self, rounds: range) -> "Snapshot":
        """Return the snapshot of those rounds alone, with the states that the last of them left."""
        model, states = self.model.select(rounds), self.states.select(rounds)
        return attrs.evolve(self, model=model, states=states)

    def without_states(self, is_replaced: Callable[[str], bool]) -> "Snapshot":
        """Drop the states of the roles that other components have taken over."""
        if not (roles := set(filter(is_replaced, self.states.latest))):
            return self
        return attrs.evolve(self, states=self.states.without(roles))

    def after_round(self, model: Any, states: StateHistory) -> "Snapshot":
        """Return the next snapshot. `attrs.evolve` is too slow for the rounds of a small table."""
        return Snapshot(
            schema=self.schema,
            intercept=self.intercept,
            model=model,
            trained_on_base_margin=self.trained_on_base_margin,
            states=states,
            absent_is_missing=self.absent_is_missing,
            zero_columns=self.zero_columns,
            missing=self.missing,
        )

    def starting_margin(self, targets: Targets) -> Array:
        """Return a new (rows, outputs) array of the margins before any round."""
        margin = np.empty((targets.num_rows, self.num_outputs), self.intercept.dtype)
        if targets.base_margin is None:
            margin[:] = self.intercept
        elif targets.base_margin.shape == squeezed(margin).shape:
            margin[:] = targets.base_margin.reshape(margin.shape)
        else:
            raise DataError(
                f"base_margin has shape {targets.base_margin.shape}, "
                f"but the model's margins have {squeezed(margin).shape}."
            )
        return margin

    def __setstate__(self, state: dict[str, Any]) -> None:
        if last := state.get("objective_state"):  # A pickle of version 1
            state["states"] = StateHistory.of_objective(last, state["model"].num_rounds)
        PickledByFields.__setstate__(self, state)


def squeezed(margin: Array) -> Array:
    """Drop the axis of outputs if there is one output, as users and plugins expect."""
    return margin[:, 0] if margin.shape[1] == 1 else margin
