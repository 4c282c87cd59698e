"""The `refit` updater: leaf values by line search.

A leaf's usual value is one Newton step. For a loss given as a formula, the hessian may be zero or
misleading. Such leaves are set to the minimum of the loss itself, found from its gradients alone.
"""

import math
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.parameters import parameter
from graftboost.core.cluster.shard import Shard
from graftboost.core.compute.jit import kernel, unsigned
from graftboost.core.contracts.line_search import descend
from graftboost.core.contracts.objective import Slopes
from graftboost.core.contracts.placement import device_ready, shardwise
from graftboost.core.contracts.updater import FittedTree, TreeRequest, TreeUpdater
from graftboost.core.cuda.array import on_host
from graftboost.core.data.numbers import as_float32
from graftboost.core.model.topology import UNREACHABLE, checked_parents
from graftboost.core.model.tree import LEAF, Tree
from graftboost.updaters.checks import checked_leaves
from graftboost.updaters.constraints import monotone_directions, separate_bounds
from graftboost.updaters.tree_parameters import LeafParameters

_TOLERANCE, _MOST_TRIALS = 1e-3, 16
# A group's largest term is quantised to this many bits, so an int64 can add up 2**32 rows.
_BITS = 30
_NO_PENALTIES = LeafParameters(reg_lambda=0)


@attrs.frozen(kw_only=True)
class Refit(TreeUpdater):
    """Sets a leaf to the minimum of a formula loss, where its Newton step cannot be trusted."""

    grows = False
    # It takes its parameters from the updater that grows, and so accepts none that one ignores.
    follows_grower = True

    leaf: LeafParameters = attrs.Factory(LeafParameters)
    monotone_constraints: Any = parameter(
        None, "For each feature 1 (rising), -1 (falling) or 0: a list, or a dict by name or index."
    )

    @shardwise
    @device_ready
    def update(self, earlier: FittedTree | None, request: TreeRequest) -> FittedTree:
        assert earlier is not None
        if earlier.keeps_values or not any(request.slopes):
            return earlier
        tree, rate = earlier.tree, rate_of(earlier, request, self.leaf)
        to_search = {
            output: (slopes, untrusted)
            for output, slopes in enumerate(request.slopes)
            if slopes
            and rate
            and (untrusted := _untrusted_leaves(tree, output, slopes, rate)).any()
        }
        if not (rate and to_search):
            return earlier
        earlier, request = earlier.on_host(), request.on_host()  # The objective reports the copy.
        leaves = checked_leaves(earlier, request.data.num_rows)
        leaves = request.find_leaves(tree) if leaves is None else leaves
        groups = read_only(np.ascontiguousarray(leaves, np.int32))
        directions = monotone_directions(self.monotone_constraints, request.data.schema)
        steps = tree.value.astype(np.float64) / rate
        for output, (slopes, untrusted) in to_search.items():
            weight = _weights(request, output, slopes)
            found, row_weights = self._search(
                slopes, weight, groups, untrusted, request.data.targets.shard
            )
            found = np.where(untrusted, found, steps[:, output])
            steps[:, output] = _fill_inner_nodes(tree, found, row_weights, directions)
        with np.errstate(over="ignore"):  # Tree raises the error for an overflow.
            return FittedTree(attrs.evolve(tree, value=steps * rate, linear=None), leaves)

    def _search(
        self, slopes: Slopes, weight: Array, leaves: Array, wanted: Array, shard: Shard
    ) -> tuple[Array, Array]:
        """Return the `wanted` leaves' best steps under the penalties, and leaves' row weights."""
        leaf, nodes = self.leaf if slopes.is_penalised else _NO_PENALTIES, len(wanted)

        def total(values: Array) -> Array:
            return sums_by_group(values, weight, leaves, nodes, shard)

        row_weights = total(np.ones(len(leaves), np.float32))
        at_zero = total(slopes.at(np.zeros(len(leaves))))
        start_slopes = (at_zero - np.clip(at_zero, -leaf.reg_alpha, leaf.reg_alpha)) * wanted

        def penalised(steps: Array) -> Array:
            if not steps.any():
                return np.asarray(start_slopes)
            penalty = leaf.reg_lambda * steps + leaf.reg_alpha * np.sign(steps)
            return np.asarray(total(slopes.at(steps[leaves])) + penalty)

        newton = np.divide(
            np.abs(start_slopes), row_weights, out=np.zeros(nodes), where=row_weights > 0
        )
        steps = descend(penalised, 2 * newton, _TOLERANCE, _MOST_TRIALS)
        steps = np.where(np.isfinite(steps), steps, -np.sign(start_slopes) * newton)
        return np.clip(steps, -leaf.max_leaf_weight, leaf.max_leaf_weight), row_weights


def rate_of(fitted: FittedTree, request: TreeRequest, leaf: LeafParameters) -> float | None:
    """Return the factor on a tree's Newton steps, or None if its values are no such steps.

    A plugin may have any rate under any name, and may have used other rows. So its values are
    compared with the Newton steps of the request's rows, with and without the penalties.
    """
    declared = leaf.eta / request.parallel_trees
    if fitted.rate is not None or fitted.request is None:  # The latter is a tree of the model.
        return declared if fitted.rate is None else fitted.rate
    tree, request, shard = fitted.tree, request.on_host(), request.data.targets.shard
    leaves = request.find_leaves(tree) if fitted.leaf_of_row is None else fitted.leaf_of_row
    groups = read_only(np.ascontiguousarray(on_host(leaves), np.int32))
    counted = np.ones(len(groups)) if request.sampled is None else request.sampled
    weight = read_only(as_float32(counted))
    sums = [
        sums_by_group(np.ascontiguousarray(values), weight, groups, tree.num_nodes, shard)
        for pairs in request.gradients
        for values in pairs.T
    ]
    gradient, hessian = np.transpose(sums[::2]), np.transpose(sums[1::2])
    is_telling = (tree.left == LEAF)[:, None] & (hessian > 0) & (np.abs(gradient) > leaf.reg_alpha)
    if not is_telling.any():
        return declared
    covers = (tree.cover[tree.left == LEAF], hessian.sum(axis=1)[tree.left == LEAF])
    gradient, hessian, values = gradient[is_telling], hessian[is_telling], tree.value[is_telling]
    penalised = (np.sign(gradient) * leaf.reg_alpha - gradient) / (hessian + leaf.reg_lambda)
    largest = leaf.max_leaf_weight
    ratios = values / np.array([np.clip(penalised, -largest, largest), -gradient / hessian])
    found = np.median(ratios, axis=1) if np.allclose(*covers, rtol=_TOLERANCE, atol=0) else ()
    for rate in (declared, *found):
        if rate > 0 and (np.abs(ratios / rate - 1) < _TOLERANCE).mean(axis=1).max() > 0.5:
            return float(rate)
    return None


def _untrusted_leaves(tree: Tree, output: int, slopes: Slopes, rate: float) -> Array:
    """Mark the leaves whose Newton steps cannot be trusted."""
    is_long = np.abs(tree.value[:, output]) > slopes.longest_safe_step * rate
    return np.asarray((tree.left == LEAF) & (is_long | (slopes.curvature is None)))


def _weights(request: TreeRequest, output: int, slopes: Slopes) -> Array:
    """Return how much each row counts. Its hessian shows how the booster has reweighted it."""
    weight = request.gradients[output, :, 1]
    if slopes.curvature is not None:
        curvature = on_host(slopes.curvature)
        weight = np.divide(weight, curvature, out=np.ones_like(weight), where=curvature > 0)
        weight = weight if request.data.weight is None else weight * request.data.weight
    return read_only(as_float32(weight if request.sampled is None else weight * request.sampled))


def _fill_inner_nodes(tree: Tree, steps: Array, row_weights: Array, directions: Array) -> Array:
    """Give each split the mean step of its leaves, and clip all steps into the monotone order."""
    splits = np.flatnonzero((checked_parents(tree) != UNREACHABLE) & (tree.left != LEAF))
    for node in splits[::-1]:
        left, right = tree.left[node], tree.right[node]
        row_weights[node] = row_weights[left] + row_weights[right]
        moment = row_weights[left] * steps[left] + row_weights[right] * steps[right]
        steps[node] = moment / (row_weights[node] or 1)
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


def sums_by_group(values: Array, weights: Array, groups: Array, count: int, shard: Shard) -> Array:
    """Return each group's weighted sum, whose bits do not depend on the order of the rows.

    `values` and `weights` are float32 and `groups` int32 in [0, count), each (rows,). A group with
    a NaN gets NaN.
    """
    largest, sums = np.zeros(count), np.zeros(count, np.int64)
    _find_largest(values, weights, groups, largest)
    largest = shard.maximum(largest)
    scales = np.ldexp(1.0, _BITS - np.frexp(largest)[1])
    _add_quantised(values, weights, groups, scales, sums)
    return np.where(np.isfinite(largest), shard.add(sums) / scales, np.nan)


@kernel
def _find_largest(values: Array, weights: Array, groups: Array, largest: Array) -> None:
    for row in range(len(values)):
        size = abs(np.float64(values[row]) * weights[row])
        if weights[row] != 0 and not size <= largest[unsigned(groups[row])]:
            largest[unsigned(groups[row])] = size if size < math.inf else math.inf


@kernel
def _add_quantised(
    values: Array, weights: Array, groups: Array, scales: Array, sums: Array
) -> None:
    for row in range(len(values)):
        group = unsigned(groups[row])
        scaled = np.float64(values[row]) * weights[row] * scales[group]
        sums[group] += np.int64(np.rint(scaled)) if abs(scaled) <= 2.0**_BITS else 0
