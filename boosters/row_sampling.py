"""Choosing the rows that a tree is fitted to."""

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.base.errors import warn
from graftboost.core.base.keys import derive_key
from graftboost.core.base.parameters import parameter
from graftboost.core.cluster.draws import draw_rows
from graftboost.core.cluster.shard import Shard
from graftboost.core.cuda.array import DeviceArray, on_host

# A row's importance is sqrt(gradient² + this * hessian²), as in XGBoost.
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

    @property
    def needs_host(self) -> bool:
        """Whether drawing takes a sort, which is not done on a GPU."""
        return self.subsample < 1 and self.sampling_method != "uniform"

    def draw(
        self, gradients: Array, tree_key: int, shard: Shard, context: Context
    ) -> tuple[Array | None, Array]:
        """Return a mask of rows, or None for all, and the (outputs, rows, 2) gradients to use."""
        if self.subsample == 1:
            return None, gradients
        key = derive_key(tree_key, "rows")
        if self.sampling_method == "uniform" and isinstance(gradients, DeviceArray):
            from graftboost.boosters.predictor import device_rows

            return device_rows.draw_rows(
                gradients.device, key, shard.total_rows, self.subsample
            ), gradients
        if self.sampling_method == "uniform":
            return draw_rows(key, shard, self.subsample, context.threads), gradients
        gradients = on_host(gradients)
        squares = np.square(gradients, dtype=np.float64)
        importance = np.sqrt((squares[..., 0] + _HESSIAN_WEIGHT * squares[..., 1]).sum(axis=0))
        if shard.maximum(not np.isfinite(importance).all()):
            return None, gradients  # The updater reports it.
        chances = _chances(importance, self.subsample * shard.total_rows, shard)
        sampled = draw_rows(key, shard, chances, context.threads)
        factors = np.divide(1, chances, out=np.zeros(len(chances)), where=sampled)
        return sampled, (gradients * factors[:, None]).astype(np.float32)


def _chances(importance: Array, expected_rows: float, shard: Shard) -> Array:
    """Return chances in proportion to importance, but at most 1, that add up to `expected_rows`."""
    if shard.add(np.count_nonzero(importance)) <= expected_rows:
        return (importance > 0).astype(np.float64)
    # Cap chances at 1 and share the rest among the other rows, until no more reach the cap.
    is_certain, certain = np.zeros(len(importance), np.bool_), 0
    while True:
        factor = (expected_rows - certain) / shard.total(np.where(is_certain, 0, importance))
        is_certain |= importance * factor > 1
        earlier, certain = certain, shard.add(np.count_nonzero(is_certain))
        if certain == earlier:
            return np.where(is_certain, 1, importance * factor)
