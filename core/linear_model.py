"""A linear model."""

import math

import attrs
import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.data.numbers import as_float32
from graftboost.core.errors import DataError, ParameterError


def _frozen_copy(values: Array) -> Array:
    array = as_float32(np.asarray(values), copy=True)
    array.flags.writeable = False
    return array


@attrs.frozen(eq=False)
class LinearModel:
    """The model of the linear booster.

    `coefficients` is float32 (features + 1, outputs), and its last row is the bias. `last_change`
    is the most that the latest update moved a coefficient, or infinite if that is not known.
    """

    coefficients: Array = attrs.field(converter=_frozen_copy)
    num_rounds: int = 0
    last_change: float = math.inf

    def __attrs_post_init__(self) -> None:
        if self.coefficients.ndim != 2 or self.coefficients.size == 0:
            raise DataError(
                "A linear model's coefficients must be (features + 1, outputs); "
                f"their shape is {self.coefficients.shape}."
            )
        if not np.isfinite(self.coefficients).all():
            raise DataError(
                "A linear model's coefficients are not finite. Training may have diverged: "
                "try a smaller eta, or a larger reg_lambda."
            )

    @property
    def num_features(self) -> int:
        return len(self.coefficients) - 1

    @property
    def num_outputs(self) -> int:
        return int(self.coefficients.shape[1])

    def select(self, rounds: range) -> "LinearModel":
        """Return this model if `rounds` are all of its rounds, and raise otherwise."""
        if rounds != range(self.num_rounds):
            raise ParameterError(
                f"A linear model keeps only the sum of its {self.num_rounds} rounds, so it cannot "
                "be sliced or used with an iteration_range of fewer. Train for fewer rounds."
            )
        return self
