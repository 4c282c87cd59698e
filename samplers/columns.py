"""Sampling features by tree, level and node."""

from typing import Any

import attrs
import numpy as np

from graftboost import ParameterError, parameter, shardwise
from graftboost.extend import Array, ColumnSample, ColumnSampler, SampleRequest, Schema
from graftboost.kernels import device_ready


@attrs.frozen(kw_only=True)
class Colsample(ColumnSampler):
    """Draws a share of the features, with the Dataset's `feature_weights` as their odds."""

    colsample_bytree: float = parameter(
        1.0, "The share of features that a tree may use.", above=0, at_most=1
    )
    colsample_bylevel: float = parameter(
        1.0, "The share of the tree's features that a level may use.", above=0, at_most=1
    )
    colsample_bynode: float = parameter(
        1.0, "The share of the level's features that a node may use.", above=0, at_most=1
    )
    allowed_features: tuple[Any, ...] | None = parameter(
        None, "The only features that trees may use, by name or index. Unset, all."
    )

    @property
    def is_constant(self) -> bool:
        return True  # The grower draws from it.

    @shardwise
    @device_ready
    def sample(self, request: SampleRequest) -> ColumnSample | None:
        weights = request.data.feature_weights
        least = min(self.colsample_bytree, self.colsample_bylevel, self.colsample_bynode)
        if weights is None and least == 1 and self.allowed_features is None:
            return None
        return request.data.derived(
            "column sample", self, lambda: self._sample_with(request.data.schema, weights, least)
        )

    def _mask(self, schema: Schema) -> Array | None:
        if self.allowed_features is None:
            return None
        allowed = [schema.index_of(it, "allowed_features") for it in self.allowed_features]
        return np.isin(np.arange(schema.num_features), allowed)

    def _sample_with(
        self, schema: Schema, weights: Array | None, least_share: float
    ) -> ColumnSample:
        if weights is not None and least_share == 1 and np.ptp(weights[weights > 0]) > 0:
            raise ParameterError(
                "The Dataset's feature_weights would have no effect: they are the odds of being "
                "sampled, and no features are sampled. Set colsample_bytree, colsample_bylevel or "
                "colsample_bynode below 1, or use only the weights 0, which leaves a feature out, "
                "and 1."
            )
        return ColumnSample(
            features=self._mask(schema),
            by_tree=self.colsample_bytree,
            by_level=self.colsample_bylevel,
            by_node=self.colsample_bynode,
            weights=weights,
        )
