"""The bookkeeping between levels: making nodes, and choosing the features that each may use."""

from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.compute.draws import child_key
from graftboost.core.compute.jit import kernel, subroutine
from graftboost.core.model.tree import LEAF
from graftboost.updaters.constraints import LOWER, UPPER, restrict_to_interactions, separate_bounds
from graftboost.updaters.exact.split_scoring import gain_of
from graftboost.updaters.exact.state import GRADIENT, HESSIAN, ROWS, Level
from graftboost.updaters.feature_choice import choose_for_node, choose_for_tree
from graftboost.updaters.scoring import ROUNDING_NOISE, leaf_score, leaf_weight


@kernel
def init_root(
    nodes: Array, rules: Array, sums: Array, tree_features: Array, sampling_weights: Array
) -> None:
    """Begin a tree, and fill the boolean `tree_features` with its sample."""
    root, rule = nodes[0], rules[0]
    choose_for_tree(tree_features, sampling_weights, rule.colsample_bytree, rule.key)
    for part in range(len(sums)):
        root.sums[part] = sums[part]
    root.bounds[LOWER], root.bounds[UPPER] = -rule.max_leaf_weight, rule.max_leaf_weight
    root.rows_before = 0
    _make_leaf(root, -1, 0, rule.key, rule)


@kernel
def choose_features(
    nodes: Array,
    made: Array,
    rules: Array,
    level: Level,
    tree_features: Array,
    sampling_weights: Array,
    groups: Array,
    path: Array,
) -> bool:
    """Fill `level.allowed`, and return whether any node is open. `path` is (depth,) scratch.

    `made` has the split of each node that has one.
    """
    rule, any_is_open = rules[0], False
    for batch_index in range(level.batch_size):
        node = nodes[level.first + batch_index]
        any_is_open |= node.is_open
        if not (node.is_open and len(level.allowed)):
            continue
        choose_for_node(
            level.allowed[batch_index],
            tree_features,
            sampling_weights,
            rule.colsample_bylevel,
            rule.colsample_bynode,
            rule.key,
            node.depth,
            node.key,
        )
        if len(groups):
            for step in range(len(path)):
                path[step] = made[node.parent].feature
                node = nodes[node.parent]
            restrict_to_interactions(level.allowed[batch_index], groups, path)
    return any_is_open


@kernel
def split_level(
    nodes: Array, made: Array, rules: Array, features: Array, first: int, splits: Array
) -> int:
    """Choose each node's best split, and make it if it gains enough. Return how many children.

    `splits` is (tasks, nodes of the level), the tasks being in the order of their features. `nodes`
    must have room for two children of each.
    """
    rule, batch_size = rules[0], splits.shape[1]
    left = first + batch_size
    for batch_index in range(batch_size):
        node, best = nodes[first + batch_index], splits[0, batch_index]
        for task in range(1, len(splits)):
            if splits[task, batch_index].split_key > best.split_key:
                best = splits[task, batch_index]
        if gain_of(best.split_key) <= max(rule.least_gain, ROUNDING_NOISE * abs(node.score)):
            continue
        node.left, made[first + batch_index] = left, best
        low, high = nodes[left], nodes[left + 1]
        low.rows_before = node.rows_before
        high.rows_before = node.rows_before + best.left_sums[ROWS]
        for part in range(len(best.left_sums)):
            low.sums[part] = best.left_sums[part]
            high.sums[part] = node.sums[part] - best.left_sums[part]
        for side in range(2):
            child = nodes[left + side]
            child.bounds[LOWER], child.bounds[UPPER] = node.bounds[LOWER], node.bounds[UPPER]
            _make_leaf(child, first + batch_index, node.depth + 1, child_key(node.key, side), rule)
        direction = features[best.feature].direction
        separate_bounds(direction, low.weight, high.weight, low.bounds, high.bounds)
        left += 2
    return int(left - first - batch_size)


@subroutine
def _make_leaf(node: Any, parent: int, depth: int, key: int, rule: Any) -> None:
    """Fill in a node whose sums and bounds are set."""
    node.parent, node.left, node.depth, node.key = parent, LEAF, depth, key
    gradient, hessian = node.sums[GRADIENT], node.sums[HESSIAN]
    node.weight = leaf_weight(
        gradient, hessian, rule.reg_lambda, rule.reg_alpha, node.bounds[LOWER], node.bounds[UPPER]
    )
    node.score = leaf_score(gradient, hessian, rule.reg_lambda, rule.reg_alpha, node.weight)
    node.is_open = (
        depth < rule.max_depth
        and node.sums[ROWS] >= 2 * rule.least_rows
        and hessian >= 2 * rule.least_hessian
    )
