"""A linear model."""

import math

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.data.numbers import as_float32
from graftboost.core.data.schema import PickledByFields


@attrs.frozen(eq=False, getstate_setstate=False)
class LinearModel(PickledByFields):
    """The model of the linear booster.

    `coefficients` is float32 (features + 1, outputs), and its last row is the bias. `last_change`
    is the most that the latest update moved a coefficient, or infinite if that is not known.

    A *wide* model has float64 coefficients and multiplies them with unrounded values. That is for
    a feature so far from zero that the bias all but cancels its term.

    A missing value counts as zero.
    """

    coefficients: Array
    num_rounds: int = 0
    last_change: float = math.inf
    is_wide: bool = False

    def __attrs_post_init__(self) -> None:
        given = np.asarray(self.coefficients)
        copy = given.astype(np.float64, order="C") if self.is_wide else as_float32(given, copy=True)
        object.__setattr__(self, "coefficients", read_only(copy))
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
        """The number of coefficients of an output, less the bias."""
        return len(self.coefficients) - 1

    @property
    def num_outputs(self) -> int:
        """The number of margins in a row."""
        return int(self.coefficients.shape[1])

    def select(self, rounds: range) -> "LinearModel":
        """Return this model if `rounds` are all of its rounds, and raise otherwise."""
        if rounds != range(self.num_rounds):
            raise ParameterError(
                f"A linear model keeps only the sum of its {self.num_rounds} rounds, so it cannot "
                "be sliced or used with an iteration_range of fewer. Train for fewer rounds."
            )
        return self
