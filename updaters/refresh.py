"""The `refresh` updater."""

from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError
from graftboost.core.base.parameters import parameter
from graftboost.core.compute.jit import kernel
from graftboost.core.contracts.updater import FittedTree, TreeRequest, TreeUpdater
from graftboost.core.model.topology import UNREACHABLE, checked_parents
from graftboost.core.model.tree import LEAF, Tree
from graftboost.updaters.checks import (
    checked_leaves,
    gradients_not_finite,
    refuse_monotone_linear_leaves,
    refuse_new_values,
)
from graftboost.updaters.constraints import LOWER, UPPER, monotone_directions, separate_bounds
from graftboost.updaters.scoring import leaf_score, leaf_weight
from graftboost.updaters.tree_parameters import LeafParameters

_GRADIENT, _HESSIAN = 0, 1
_NODE, _LEFT, _RIGHT, _FEATURE = range(4)


@attrs.frozen(kw_only=True)
class Refresh(TreeUpdater):
    """Keeps a tree's splits, and recomputes its statistics and values from the gradients.

    With `refresh_leaf`, a leaf that no row reaches gets 0. Monotone constraints then hold, at the
    cost of clipping values: if the data goes against a split, both sides get their parent's value.
    Without it, leaves out of order are an error, and inner values stay within the range of their
    leaves, so pruning is safe.
    """

    grows = False

    leaf: LeafParameters = attrs.Factory(LeafParameters)
    refresh_leaf: bool = parameter(
        True, "Recompute the leaves' values too. Otherwise predictions stay as they are."
    )
    monotone_constraints: Any = parameter(
        None, "For each feature 1 (rising), -1 (falling) or 0: a list, or a dict by name or index."
    )

    def update(self, earlier: FittedTree | None, request: TreeRequest) -> FittedTree:
        assert earlier is not None
        if self.refresh_leaf:
            refuse_new_values(earlier, "The updater 'refresh'")
        tree, leaves = earlier.tree, checked_leaves(earlier, request.data.num_rows)
        if leaves is None:
            leaves = request.find_leaves(tree)
        splits = _splits_of(tree)
        directions = monotone_directions(self.monotone_constraints, request.data.schema)
        # New values outdate linear models. The booster sees to it that they are fitted again.
        linear = None if self.refresh_leaf else tree.linear
        if linear is not None:
            refuse_monotone_linear_leaves(directions, request.data.schema)
        # A feature out of range is reported later, when the tree is packed for prediction.
        directions = directions.take(splits[:, _FEATURE], mode="clip")

        sums = _leaf_sums(tree.num_nodes, leaves, request)
        bounds = np.empty_like(sums)
        bounds[..., LOWER], bounds[..., UPPER] = (
            -self.leaf.max_leaf_weight,
            self.leaf.max_leaf_weight,
        )
        weights, gains = np.zeros(tree.value.shape), np.zeros(tree.num_nodes)
        penalties = (self.leaf.reg_lambda, self.leaf.reg_alpha)
        _recompute(splits, directions, *penalties, sums, bounds, weights, gains)

        rate = self.leaf.eta / request.parallel_trees
        value = weights * rate
        if not self.refresh_leaf:
            value = np.where((tree.left == LEAF)[:, None], tree.value, value)
            if directions.any():
                value = _within_leaves(value, splits, directions, request)
        cover = sums[..., _HESSIAN].sum(1)
        with np.errstate(over="ignore"):  # Tree raises the error for an overflow.
            tree = attrs.evolve(tree, value=value, gain=gains, cover=cover, linear=linear)
        fitted = attrs.evolve(earlier, tree=tree, leaf_of_row=leaves)
        return fitted.at_rate(rate if self.refresh_leaf else earlier.rate)


def _splits_of(tree: Tree) -> Array:
    """Return (splits, 4): _NODE, _LEFT, _RIGHT and _FEATURE, with parents before children."""
    nodes = np.flatnonzero((checked_parents(tree) != UNREACHABLE) & (tree.left != LEAF))
    return np.column_stack([nodes, tree.left[nodes], tree.right[nodes], tree.feature[nodes]])


def _leaf_sums(num_nodes: int, leaves: Array, request: TreeRequest) -> Array:
    """Return the gradient and hessian sums of the sampled rows, as (nodes, outputs, 2)."""
    rows = slice(None) if request.sampled is None else request.sampled
    places = leaves[rows].astype(np.intp)
    sums = np.empty((num_nodes, len(request.gradients), 2))
    for output, part in np.ndindex(sums.shape[1:]):
        values = request.gradients[output, :, part][rows]
        sums[:, output, part] = np.bincount(places, values, num_nodes)
    if not np.isfinite(sums).all():
        raise gradients_not_finite()
    return sums


@kernel
def _recompute(
    splits: Array,
    directions: Array,
    reg_lambda: float,
    reg_alpha: float,
    sums: Array,
    bounds: Array,
    weights: Array,
    gains: Array,
) -> None:
    """Add the leaves' `sums` up the tree, and fill `weights` and `gains` on the way down.

    `sums` and `bounds` are (nodes, outputs, 2), and `weights` (nodes, outputs). `directions` has
    each split's monotone constraint.
    """
    for output in range(sums.shape[1]):
        gradients, hessians = sums[:, output, _GRADIENT], sums[:, output, _HESSIAN]
        weight, limits = weights[:, output], bounds[:, output]
        for index in range(len(splits) - 1, -1, -1):
            node, left, right, _ = splits[index]
            gradients[node] = gradients[left] + gradients[right]
            hessians[node] = hessians[left] + hessians[right]
        weight[0] = leaf_weight(
            gradients[0], hessians[0], reg_lambda, reg_alpha, limits[0, LOWER], limits[0, UPPER]
        )
        for index in range(len(splits)):
            node, left, right, _ = splits[index]
            lower, upper = limits[node, LOWER], limits[node, UPPER]
            for child in (left, right):
                limits[child, LOWER], limits[child, UPPER] = lower, upper
                weight[child] = leaf_weight(
                    gradients[child], hessians[child], reg_lambda, reg_alpha, lower, upper
                )
            if directions[index] * (weight[right] - weight[left]) < 0:
                weight[left] = weight[right] = weight[
                    node
                ]  # Out of order: undo the split's effect.
            separate_bounds(
                directions[index], weight[left], weight[right], limits[left], limits[right]
            )
            gain = 0.0
            for member, sign in ((left, 1), (right, 1), (node, -1)):
                gain += sign * leaf_score(
                    gradients[member], hessians[member], reg_lambda, reg_alpha, weight[member]
                )
            gains[node] += gain


def _within_leaves(value: Array, splits: Array, directions: Array, request: TreeRequest) -> Array:
    """Clip inner values to the range of the leaves below, so that pruning keeps them in order."""
    lowest, highest = value.copy(), value.copy()
    for (node, left, right, feature), direction in zip(splits[::-1], directions[::-1], strict=True):
        low, high = (left, right) if direction > 0 else (right, left)
        if direction and (highest[low] > lowest[high]).any():
            raise ParameterError(
                f"A tree's leaves are out of the order that 'monotone_constraints' asks for in "
                f"{request.data.schema.describe(feature)}, and refresh_leaf=False keeps them so."
            )
        lowest[node] = np.minimum(lowest[left], lowest[right])
        highest[node] = np.maximum(highest[left], highest[right])
    return np.asarray(np.clip(value, lowest, highest))
