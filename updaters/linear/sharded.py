"""A sweep over rows that are spread among workers.

A message for each coefficient would be too slow. But a step on feature i changes the slope of
feature j by the step times their joint curvature, the sum of hessian * x_i * x_j. So one message,
with the slopes and joint curvatures of a block of features, lets every worker take all of the
block's steps.
"""

from collections.abc import Iterator

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.cluster.shard import Shard
from graftboost.core.compute.jit import kernel
from graftboost.updaters.linear.selectors import Sweep
from graftboost.updaters.linear.steps import Rule, change_for

_BLOCK_FEATURES = 32
_CELLS_AT_ONCE = 1 << 20


@attrs.frozen(eq=False, kw_only=True)
class ShardedSweep(Sweep):
    shard: Shard

    def step(self, order: Array) -> None:
        gradients, hessians = self._residuals()
        for start in range(0, len(order), _BLOCK_FEATURES):
            features = order[start : start + _BLOCK_FEATURES]
            sums = np.zeros((1 + len(features), len(features)))
            for rows, block in self._blocks(features):
                sums += np.vstack([gradients[rows], block * hessians[rows]]) @ block.T
            sums, steps = self.shard.add(sums), np.zeros(len(features))
            _step_block(features, sums[0], sums[1:], self.rule, self.coefficients, steps)
            for rows, block in self._blocks(features) if steps.any() else ():
                gradients[rows] += hessians[rows] * (steps @ block)

    def sizes(self) -> Array:
        gradients, hessians = self._residuals()
        sums = np.zeros((2, self.num_features))
        for start in range(0, self.num_features, _BLOCK_FEATURES):
            features = np.arange(start, min(start + _BLOCK_FEATURES, self.num_features))
            for rows, block in self._blocks(features):
                sums[:, features] += block @ gradients[rows], np.square(block) @ hessians[rows]
        sizes = np.empty(self.num_features, np.float32)
        _size_changes(self.shard.add(sums), self.rule, self.coefficients, sizes)
        return sizes

    def _residuals(self) -> Array:
        return (
            self.residuals.reshape(2, -1)
            if self.columns.is_dense
            else self.residuals.reshape(-1, 2).T
        )

    def _blocks(self, features: Array) -> Iterator[tuple[slice | Array, Array]]:
        """Yield some rows at a time, with their float64 (features, rows) values."""
        is_dense, starts, listed, values = self.columns
        step = _CELLS_AT_ONCE // _BLOCK_FEATURES
        if is_dense:
            table = values.reshape(self.num_features, -1)
            for start in range(0, table.shape[1], step):
                rows = slice(start, start + step)
                yield rows, table[features, rows].astype(np.float64)
            return
        cells = np.concatenate([np.arange(starts[at], starts[at + 1]) for at in features])
        owners = np.repeat(np.arange(len(features)), starts[features + 1] - starts[features])
        touched, places = np.unique(listed[cells], return_inverse=True)
        for start in range(0, len(touched), step):
            block = np.zeros((len(features), min(step, len(touched) - start)))
            inside = (places >= start) & (places < start + step)
            block[owners[inside], places[inside] - start] = values[cells[inside]]
            yield touched[start : start + step], block


@kernel
def _step_block(
    features: Array, slopes: Array, curvatures: Array, rule: Rule, coefficients: Array, steps: Array
) -> None:
    """Move `features` in turn and record their `steps`. `curvatures` is (features, features)."""
    for index, feature in enumerate(features):
        change = change_for(slopes[index], curvatures[index, index], rule, feature, coefficients)
        steps[index] = np.float32(rule.eta * change)
        coefficients[feature] += np.float32(steps[index])
        for later in range(index + 1, len(features)):
            slopes[later] += curvatures[index, later] * steps[index]


@kernel
def _size_changes(sums: Array, rule: Rule, coefficients: Array, sizes: Array) -> None:
    """Fill (features,) `sizes` from (2, features) slopes and curvatures."""
    for feature in range(len(sizes)):
        slope, curvature = sums[0, feature], sums[1, feature]
        sizes[feature] = abs(change_for(slope, curvature, rule, feature, coefficients))
