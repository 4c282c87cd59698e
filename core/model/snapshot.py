"""The immutable state of a model after some round."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.data.schema import PickledByFields, Schema
from graftboost.core.data.targets import Targets

# What an objective estimates beside the model, such as position biases, by name.
ObjectiveState = Mapping[str, Array]


@attrs.frozen(eq=False, kw_only=True, getstate_setstate=False)
class Snapshot(PickledByFields):
    """All that a Learner has learnt. `intercept` is (outputs,) margins; `model` is the booster's.

    Margins have the intercept's dtype: float32, or float64 for labels that need it.
    `absent_is_missing` says that a sparse matrix's absent cells are missing, as in XGBoost.
    `zero_columns` had zeros as values in training by XGBoost's rules; it is None unless that
    training had missing values too. See core/learner/zeros.py.
    `missing` is the value that marked missing cells in training, and does in all later data.
    """

    schema: Schema
    intercept: Array
    model: Any
    trained_on_base_margin: bool
    objective_state: ObjectiveState = attrs.Factory(dict)
    absent_is_missing: bool = False
    zero_columns: frozenset[int] | None = None
    missing: float = math.nan

    @property
    def num_outputs(self) -> int:
        return len(self.intercept)

    def after_round(self, model: Any, objective_state: ObjectiveState) -> "Snapshot":
        """Return the next snapshot. `attrs.evolve` is too slow for the rounds of a small table."""
        return Snapshot(
            schema=self.schema,
            intercept=self.intercept,
            model=model,
            trained_on_base_margin=self.trained_on_base_margin,
            objective_state=objective_state,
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


def squeezed(margin: Array) -> Array:
    """Drop the axis of outputs if there is one output, as users and plugins expect."""
    return margin[:, 0] if margin.shape[1] == 1 else margin
