"""The `refit` updater."""

from typing import Any

import attrs
import numpy as np

from graftboost.core.arrays import Array, read_only
from graftboost.core.contracts.objective import Slopes
from graftboost.core.contracts.updater import FittedTree, TreeRequest, TreeUpdater
from graftboost.core.cuda.copies import device_ready
from graftboost.core.line_search import descend, sums_by_group
from graftboost.core.parameters import parameter
from graftboost.core.tree import LEAF, Tree
from graftboost.updaters.checks import UNREACHABLE, checked_leaves, checked_parents
from graftboost.updaters.constraints import monotone_directions, separate_bounds
from graftboost.updaters.tree_parameters import LeafParameters

_TOLERANCE, _MOST_TRIALS = 1e-3, 16


@attrs.frozen(kw_only=True)
class Refit(TreeUpdater):
    """Moves each leaf to the minimum of the loss itself, in rounds when curvature is no guide."""

    grows = False

    leaf: LeafParameters = attrs.Factory(LeafParameters)
    monotone_constraints: Any = parameter(
        None, "For each feature 1 (rising), -1 (falling) or 0: a list, or a dict by name or index."
    )

    @device_ready
    def update(self, earlier: FittedTree | None, request: TreeRequest) -> FittedTree:
        assert earlier is not None
        if not any(request.slopes):
            return earlier
        earlier, request = earlier.on_host(), request.on_host()  # The objective has reported that.
        tree, leaves = earlier.tree, checked_leaves(earlier, request.data.num_rows)
        leaves = request.find_leaves(tree) if leaves is None else leaves
        groups = read_only(np.ascontiguousarray(leaves, np.int32))
        directions = monotone_directions(self.monotone_constraints, request.data.schema)
        value = tree.value.astype(np.float64)
        for output, slopes in enumerate(request.slopes):
            if slopes is not None:
                weight = request.gradients[output, :, 1]
                weight = weight if request.sampled is None else weight * request.sampled
                steps, masses = self._search(slopes, weight, groups, tree.num_nodes)
                steps = _throughout(tree, steps, masses, directions)
                value[:, output] = steps * (self.leaf.eta / request.parallel_trees)
        with np.errstate(over="ignore"):  # The Tree reports it.
            return FittedTree(attrs.evolve(tree, value=value, linear=None), leaves)

    def _search(
        self, slopes: Slopes, weight: Array, leaves: Array, nodes: int
    ) -> tuple[Array, Array]:
        """Return each leaf's best step under the penalties, and the weight of its rows."""
        weight, leaf = read_only(np.ascontiguousarray(weight)), self.leaf

        def total(values: Array) -> Array:
            return sums_by_group(values, weight, leaves, nodes)

        masses, at_zero = (
            total(np.ones(len(leaves), np.float32)),
            total(slopes(np.zeros(len(leaves)))),
        )
        pull = at_zero - np.clip(at_zero, -leaf.reg_alpha, leaf.reg_alpha)

        def penalised(steps: Array) -> Array:
            if not steps.any():
                return np.asarray(pull)
            penalty = leaf.reg_lambda * steps + leaf.reg_alpha * np.sign(steps)
            return np.asarray(total(slopes(steps[leaves])) + penalty)

        newton = np.divide(np.abs(pull), masses, out=np.zeros(nodes), where=masses > 0)
        steps = descend(penalised, 2 * newton, _TOLERANCE, _MOST_TRIALS)
        steps = np.where(np.isfinite(steps), steps, -np.sign(pull) * newton)
        return np.clip(steps, -leaf.largest_weight, leaf.largest_weight), masses


def _throughout(tree: Tree, steps: Array, masses: Array, directions: Array) -> Array:
    """Give each split the mean step of its leaves, and clip all steps into the monotone order."""
    splits = np.flatnonzero((checked_parents(tree) != UNREACHABLE) & (tree.left != LEAF))
    for node in splits[::-1]:
        left, right = tree.left[node], tree.right[node]
        masses[node] = masses[left] + masses[right]
        moment = masses[left] * steps[left] + masses[right] * steps[right]
        steps[node] = moment / (masses[node] or 1)
    if directions.any():
        bounds = np.tile([-np.inf, np.inf], (tree.num_nodes, 1))
        for node in splits:
            children = [tree.left[node], tree.right[node]]
            bounds[children] = bounds[node]
            left, right = steps[children] = np.clip(steps[children], *bounds[node])
            direction = directions.take(tree.feature[node], mode="clip")
            if direction * (right - left) < 0:
                left = right = steps[children] = steps[node]
            separate_bounds(direction, left, right, bounds[children[0]], bounds[children[1]])
    return steps
