"""Choosing the rows that a tree is fitted to."""

import attrs
import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.compute.draws import draw_rows, fill_uniform
from graftboost.core.context import Context
from graftboost.core.errors import warn
from graftboost.core.parameters import parameter

# The weight of the hessian beside the gradient in a row's importance, as XGBoost has it.
_HESSIAN_WEIGHT = 0.1


@attrs.frozen(kw_only=True)
class RowSampling:
    """How many rows count for a tree, and which."""

    subsample: float = parameter(
        1.0, "The share of rows that count for a tree.", above=0, at_most=1
    )
    sampling_method: str = parameter(
        "uniform",
        "`gradient_based` prefers rows with large gradients, and reweights to stay unbiased.",
        choices=["uniform", "gradient_based"],
    )

    def __attrs_post_init__(self) -> None:
        if self.sampling_method != "uniform" and self.subsample == 1:
            warn("Parameter 'sampling_method' has no effect unless 'subsample' is below 1.")

    def draw(self, gradients: Array, key: int, context: Context) -> tuple[Array | None, Array]:
        """Return a mask of rows, or None for all, and the (outputs, rows, 2) gradients to use."""
        rows = gradients.shape[1]
        if self.subsample == 1:
            return None, gradients
        if self.sampling_method == "uniform":
            return draw_rows(key, rows, self.subsample, context.threads), gradients
        squares = np.square(gradients, dtype=np.float64)
        importance = np.sqrt((squares[..., 0] + _HESSIAN_WEIGHT * squares[..., 1]).sum(axis=0))
        if not np.isfinite(importance).all():
            return None, gradients  # The updater reports it.
        chances = _chances(importance, self.subsample * rows)
        draws = np.empty(rows)
        fill_uniform(draws, key)
        sampled = draws < chances
        factors = np.divide(1, chances, out=np.zeros(rows), where=sampled)
        return sampled, (gradients * factors[:, None]).astype(np.float32)


def _chances(importance: Array, expected_rows: float) -> Array:
    """Return chances in proportion to importance, but at most 1, that add up to `expected_rows`."""
    rising = np.sort(importance[importance > 0])
    if len(rising) <= expected_rows:
        return (importance > 0).astype(np.float64)
    # If the rows after place i are certain, the others share what is left of the expected rows.
    shared = expected_rows - np.arange(len(rising))[::-1]
    totals = np.cumsum(rising)
    last_uncertain = np.flatnonzero((shared > 0) & (rising * shared <= totals))[-1]
    return np.asarray(np.minimum(importance * (shared / totals)[last_uncertain], 1))
