"""Exact path-dependent TreeSHAP values and interactions, in one walk over each tree.

Let each feature be known with probability t. For a feature on a leaf's path, let z be the product
of its branches' shares of cover, and o be 1 if the row follows all those branches, else 0. The
leaf is then reached with probability

    reach(t) = product over the path's features of (o t + z (1 - t)),

and a feature's Shapley value is the integral over [0, 1] of the sum over leaves of

    value * reach(t) * slope(t),    where slope(t) = (o - z) / (o t + z (1 - t)).

Two features' interaction has both their slopes, and is halved. These are polynomials of a degree
below the number of features on the path, so a Gauss-Legendre rule of half as many points is exact.

Reach is passed down the tree, and the leaves' sum of value * reach is passed up. Each branch
credits its feature with that sum times the change that it makes to the feature's slope, so along
a path the changes add up to the slope at the leaf. No step down increases reach, and slopes are
at most 1 / t or 1 / (1 - t), so nothing overflows or divides by zero, at any depth or cover.

Rows go through a tree together, one in each SIMD lane: the innermost loops run over lanes, and the
compiler vectorises them. No arithmetic crosses lanes, so a row's result depends on no other row.
"""

from typing import NamedTuple

import numpy as np

from graftboost.boosters.explain.outline import Outline, goes_right
from graftboost.boosters.explain.paths import Paths, next_depth
from graftboost.boosters.explain.quadrature import Rules
from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import inlined, kernel, subroutine
from graftboost.core.model.tree import LEAF


class Scratch(NamedTuple):
    """One thread's memory: the state at each depth of the current path, and the totals."""

    path: Array  # (depths,) nodes
    is_superseded: Array  # (depths,) whether a deeper branch is on the same feature
    inverse: Array  # (depths, points) 1 / (t + z (1 - t))
    slope: Array  # (depths, points) where o is 1
    gone_slope: Array  # (points,) where o is 0, whatever z is
    columns: Array  # (columns, lanes) feature values
    turns_right: Array  # (depths, lanes)
    follows: Array  # (depths, lanes) o, as a float so that vectors have one width
    reach: Array  # (depths, points, lanes)
    below: Array  # (depths, outputs of a tree, points, lanes) sum of value * reach
    credit: Array  # (points, lanes)
    singles: Array  # (outputs, columns, lanes)
    pairs: Array  # (outputs, columns, columns, lanes), or empty without interactions


def scratch_for(depths: int, paths: Paths, rules: Rules, lanes: int, with_pairs: bool) -> Scratch:
    points, columns, outputs = rules.counts.max(), len(paths.column_features), len(paths.bias)
    return Scratch(
        path=np.empty(depths, np.int64),
        is_superseded=np.zeros(depths, np.bool_),
        inverse=np.ones((depths, points)),
        slope=np.zeros((depths, points)),
        gone_slope=np.empty(points),
        columns=np.empty((columns, lanes), np.float32),
        turns_right=np.empty((depths, lanes), np.bool_),
        follows=np.ones((depths, lanes)),
        reach=np.ones((depths, points, lanes)),
        below=np.empty((depths, paths.expected.shape[1], points, lanes)),
        credit=np.empty((points, lanes)),
        singles=np.empty((outputs, columns, lanes)),
        pairs=np.empty((outputs, columns * with_pairs, columns, lanes)),
    )


@kernel
def explain_block(
    outline: Outline, paths: Paths, rules: Rules, block: Array, scratch: Scratch, result: Array
) -> None:
    """Write the used features' values into `result` for a (rows, features) block.

    `result` is (rows, outputs, features + 1, 1), or for interactions (..., features + 1).
    """
    width = scratch.follows.shape[1]
    for start in range(0, len(block), width):
        lanes = min(width, len(block) - start)
        for column, feature in enumerate(paths.column_features):
            for lane in range(lanes):
                scratch.columns[column, lane] = block[start + lane, feature]
        scratch.singles.fill(0)
        scratch.pairs.fill(0)
        for tree in range(len(paths.longest)):
            if lanes == 1:  # As a constant, this compiles to a walk with no loops over lanes.
                _walk(outline, paths, rules, tree, 1, scratch)
            else:
                _walk(outline, paths, rules, tree, lanes, scratch)
        _write(paths.column_features, scratch.singles, scratch.pairs, result[start : start + lanes])


@inlined
def _walk(
    outline: Outline, paths: Paths, rules: Rules, tree: int, lanes: int, scratch: Scratch
) -> None:
    rule = slice(rules.starts[tree], rules.starts[tree] + rules.counts[tree])
    points, weights = rules.points[rule], rules.weights[rule]
    for point in range(len(points)):
        scratch.gone_slope[point] = 1 / (points[point] - 1)
    stop = outline.starts[tree + 1]
    for node in range(outline.starts[tree], stop):
        depth, is_leaf = outline.depth[node], outline.right[node] == LEAF
        scratch.path[depth] = node
        if depth:
            _enter(paths, points, depth, lanes, scratch)
        if not is_leaf:
            _route(
                outline,
                node,
                scratch.columns[paths.column[node]],
                lanes,
                scratch.turns_right[depth],
            )
        for output in range(paths.output_counts[tree]):
            value = paths.expected[node, output] if is_leaf else 0.0
            for point in range(len(points)):
                below, reach = scratch.below[depth, output, point], scratch.reach[depth, point]
                for lane in range(lanes):
                    below[lane] = value * reach[lane]
        for finished in range(depth, next_depth(outline, node, stop) - 1, -1):
            _leave(paths, tree, weights, finished, lanes, scratch)


@inlined
def _route(outline: Outline, node: int, values: Array, lanes: int, turns_right: Array) -> None:
    if outline.word_count[node] or outline.zero_is_missing[node]:
        for lane in range(lanes):
            turns_right[lane] = goes_right(outline, node, values[lane])
    else:  # The same, without branches.
        threshold, default_right = outline.threshold[node], not outline.default_left[node]
        for lane in range(lanes):
            turns_right[lane] = (values[lane] >= threshold) | np.isnan(values[lane]) & default_right


@inlined
def _enter(paths: Paths, points: Array, depth: int, lanes: int, scratch: Scratch) -> None:
    """Step down a branch. Its factor in reach replaces any earlier one of the same feature."""
    node = scratch.path[depth]
    earlier, is_right = paths.earlier[node], node != scratch.path[depth - 1] + 1
    scratch.is_superseded[earlier] = True
    follows, followed = scratch.follows[depth], scratch.follows[earlier]
    turns_right = scratch.turns_right[depth - 1]
    for lane in range(lanes):
        follows[lane] = followed[lane] * (turns_right[lane] == is_right)

    share, if_gone = paths.feature_share[node], paths.share[node]
    for point in range(len(points)):
        by_cover, undo = share * (1 - points[point]), scratch.inverse[earlier, point]
        inverse = scratch.inverse[depth, point] = 1 / (points[point] + by_cover)
        scratch.slope[depth, point] = (1 - share) * inverse
        if_following, if_leaving = (points[point] + by_cover) * undo, by_cover * undo
        reach, above = scratch.reach[depth, point], scratch.reach[depth - 1, point]
        for lane in range(lanes):
            otherwise = if_leaving if followed[lane] else if_gone
            reach[lane] = above[lane] * (if_following if follows[lane] else otherwise)


@inlined
def _leave(
    paths: Paths, tree: int, weights: Array, depth: int, lanes: int, scratch: Scratch
) -> None:
    """Step back up a branch, crediting its feature for the leaves below."""
    earlier, column = paths.earlier[scratch.path[depth]], paths.column[scratch.path[depth - 1]]
    follows, followed = scratch.follows[depth], scratch.follows[earlier]
    for output in range(paths.output_counts[tree]):
        target = paths.first_outputs[tree] + output
        total = scratch.singles[target, column]
        for point in range(len(weights)):
            earlier_slope = scratch.slope[earlier, point]
            if_following = weights[point] * (scratch.slope[depth, point] - earlier_slope)
            if_leaving = weights[point] * (scratch.gone_slope[point] - earlier_slope)
            below, credit = scratch.below[depth, output, point], scratch.credit[point]
            above = scratch.below[depth - 1, output, point]
            for lane in range(lanes):
                change = if_following if follows[lane] else if_leaving * followed[lane]
                credit[lane] = below[lane] * change
            for lane in range(lanes):
                total[lane] += credit[lane]
            for lane in range(lanes):
                above[lane] += below[lane]
        if scratch.pairs.shape[1]:
            _credit_pairs(paths, len(weights), depth, lanes, scratch, scratch.pairs[target, column])
    scratch.is_superseded[earlier] = False


@inlined
def _credit_pairs(
    paths: Paths, points: int, depth: int, lanes: int, scratch: Scratch, totals: Array
) -> None:
    """Add to (columns, lanes) `totals` the branch's credit times each other feature's slope."""
    for other in range(1, depth):
        if scratch.is_superseded[other]:
            continue
        total, follows = totals[paths.column[scratch.path[other - 1]]], scratch.follows[other]
        for point in range(points):
            if_following, if_gone = scratch.slope[other, point], scratch.gone_slope[point]
            credit = scratch.credit[point]
            for lane in range(lanes):
                total[lane] += credit[lane] * (if_following if follows[lane] else if_gone)


@subroutine
def _write(features: Array, singles: Array, pairs: Array, result: Array) -> None:
    """Store the totals. The diagonal gets a feature's value less its interactions."""
    for output in range(len(singles)):
        for column, feature in enumerate(features):
            total = singles[output, column]
            for other in range(pairs.shape[1]):
                for lane in range(len(result)):
                    half = (
                        pairs[output, column, other, lane] + pairs[output, other, column, lane]
                    ) / 2
                    result[lane, output, feature, features[other]] = half
                    total[lane] -= half
            for lane in range(len(result)):
                result[lane, output, feature, feature if pairs.shape[1] else 0] = total[lane]
