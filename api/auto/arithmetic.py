"""Arithmetic columns: products, ratios and weighted sums of the user's numeric columns.

A tree splits on one column at a time, so it needs many splits to follow a ratio or a slanting line.
"""

from collections.abc import Sequence
from typing import Literal

import attrs
import numpy as np

from graftboost.core.base.arrays import Array


def _float32(values: Array | Sequence[float]) -> Array:
    return np.array(values, np.float32)


@attrs.frozen(eq=False)
class Arithmetic:
    """One or more columns, computed in float32 from `columns`, each step rounded in turn.

    - "product" and "ratio" are `a * b` and `a / b`.
    - "sums" has a column for each column of `weights`. It starts from 0 and adds
      `(value - centre) * weight` for each of `columns` in order, passing over values that are not
      finite.

    A result that is not finite is missing. `centres` and `spreads` are the means and standard
    deviations of `columns` in training.
    """

    kind: Literal["product", "ratio", "sums"]
    columns: tuple[int, ...]
    centres: Array = attrs.field(converter=_float32)
    spreads: Array = attrs.field(converter=_float32)
    weights: Array = attrs.field(converter=_float32, default=((1,), (1,)))  # (columns, results)

    def __attrs_post_init__(self) -> None:
        shapes = {self.centres.shape, self.spreads.shape, self.weights.shape[:-1]}
        is_pair = self.weights.shape == (2, 1)
        if shapes != {(len(self.columns),)} or not (self.kind == "sums" or is_pair):
            raise ValueError("an arithmetic column has the wrong number of terms")

    @property
    def parts(self) -> list[str]:
        """What each result is, for its name."""
        if self.kind != "sums":
            return [self.kind]
        return [f"weighted sum {index}" for index in range(self.weights.shape[1])]

    def compute(self, cells: Array) -> Array:
        """Turn the float32 (rows, columns) values of `columns` into (rows, results)."""
        with np.errstate(all="ignore"):
            if self.kind == "sums":
                results = np.zeros((len(cells), self.weights.shape[1]), np.float32)
                for centred, weights in zip(self._centred(cells).T, self.weights, strict=True):
                    results += centred[:, None] * weights
            else:
                operation = np.multiply if self.kind == "product" else np.divide
                results = operation(cells[:, :1], cells[:, 1:])
        return np.where(np.isfinite(results), results, np.float32("nan"))

    def shares(self, result: int, cells: Array | None) -> Array:
        """Return each column's share in a result, for (rows, columns) `cells` or else on average.

        A row's shares follow how far each of its values moves the result from its centre. Where
        those moves cancel, they tend to the average shares. They always add up to 1.
        """
        slopes, curvature = self.weights[:, result].astype(np.float64), 0.0
        if self.kind != "sums":  # A ratio's slopes are these, over a common factor.
            slopes = self.centres[::-1] * np.array([1.0, -1.0 if self.kind == "ratio" else 1.0])
            curvature = np.prod(self.spreads, dtype=np.float64) ** 2 / 2
        variances = np.square(slopes * self.spreads) / 10 + curvature + 1e-300
        if cells is None:
            return np.asarray(variances / variances.sum())
        moves = self._centred(cells.astype(np.float64)) * slopes
        total = moves.sum(axis=1, keepdims=True)
        return np.asarray((moves * total + variances) / (np.square(total) + variances.sum()))

    def _centred(self, cells: Array) -> Array:
        return np.where(np.isfinite(cells), cells, self.centres) - self.centres
