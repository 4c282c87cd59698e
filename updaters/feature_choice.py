"""Making a ColumnSample's draws: which features a tree, a level and a node may split on.

Each draws its sample from the one before. A draw is a hash of a key, so a node's sample does not
depend on the order in which nodes are split.
"""

import math
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.draws import child_key, keep_share, uniform
from graftboost.core.compute.jit import bookkeeping, subroutine
from graftboost.core.contracts.sampler import ColumnSample

# What `child_key` derives from a tree's or a node's key. The indices 0 and 1 are a node's children.
_SAMPLE, _FIRST_LEVEL, RULE_DRAWS = 2, 3, 4
_WEIGHT, _GUMBEL_KEY = 0, 1  # The rows of `sampling_weights`
# A feature of weight 0 is drawn only when no other is left, and even then it is not allowed.
_LEAST_LOG_WEIGHT, _LOG_OF_ZERO = math.log(1e-12), -56.0
_LARGEST_KEY, _HALVINGS = 64.0, 60


def new_sampling_weights(columns: ColumnSample) -> Array:
    """Return (2, features): log feature weights, and scratch. If all are alike it is (2, 0).

    A feature that is not among the sample's `features` has the log weight minus infinity.
    """
    if columns.weights is None and columns.features is None:
        return np.zeros((2, 0))
    shares = np.ones(1) if columns.weights is None else columns.weights / columns.weights.max()
    with np.errstate(divide="ignore"):
        logs = np.where(shares > 0, np.maximum(np.log(shares), _LEAST_LOG_WEIGHT), _LOG_OF_ZERO)
    if columns.features is not None:
        logs = np.where(columns.features, logs, -np.inf)
    return np.array([logs, logs])


def nodes_choose(rules: Any, sampling_weights: Array, interaction_groups: Array) -> bool:
    """Whether nodes need `choose_for_node`. Otherwise each may split on its tree's sample."""
    is_sampled = min(rules["colsample_bylevel"], rules["colsample_bynode"]) < 1
    return bool(
        is_sampled or len(interaction_groups) or (sampling_weights[_WEIGHT] == _LOG_OF_ZERO).any()
    )


@bookkeeping
def choose_for_tree(features: Array, sampling_weights: Array, share: float, tree_key: int) -> None:
    """Fill the boolean `features` with a tree's sample."""
    for feature in range(len(features)):
        features[feature] = True
    for feature in range(sampling_weights.shape[1]):
        features[feature] = sampling_weights[_WEIGHT, feature] > -np.inf
    _narrow(features, sampling_weights, share, child_key(child_key(tree_key, _FIRST_LEVEL), 0))


@subroutine
def choose_for_node(
    allowed: Array,
    tree_features: Array,
    sampling_weights: Array,
    level_share: float,
    node_share: float,
    tree_key: int,
    depth: int,
    node_key: int,
) -> None:
    """Fill the boolean `allowed` with a node's sample of its level's sample of the tree's."""
    for feature in range(len(allowed)):
        allowed[feature] = tree_features[feature]
    level_key = child_key(child_key(tree_key, _FIRST_LEVEL), depth + 1)
    _narrow(allowed, sampling_weights, level_share, level_key)
    _narrow(allowed, sampling_weights, node_share, child_key(node_key, _SAMPLE))
    for feature in range(sampling_weights.shape[1]):
        allowed[feature] &= sampling_weights[_WEIGHT, feature] != _LOG_OF_ZERO


@bookkeeping
def _narrow(kept: Array, sampling_weights: Array, share: float, key: int) -> None:
    """Clear entries of the boolean `kept` at random, so that `share` of the set ones remain."""
    if share < 1 and sampling_weights.shape[1]:
        _keep_by_weight(kept, sampling_weights, share, key)
    elif share < 1:
        keep_share(kept, share, key)


@bookkeeping
def _keep_by_weight(kept: Array, sampling_weights: Array, share: float, key: int) -> None:
    """Sample by weight without replacement, with the Gumbel top-k trick.

    A feature's Gumbel key is its log weight plus Gumbel noise, and the highest keys are kept.
    Bisection finds the cut-off, since a kernel cannot allocate for a sort.
    """
    gumbel_keys, remaining = sampling_weights[_GUMBEL_KEY], 0
    for feature in range(len(kept)):
        remaining += kept[feature]
        noise = -math.log(-math.log(uniform(key, feature) + 1e-300))
        gumbel_keys[feature] = (
            sampling_weights[_WEIGHT, feature] + noise if kept[feature] else -np.inf
        )
    wanted, low, high = max(1, int(remaining * share + 1e-6)), -_LARGEST_KEY, _LARGEST_KEY
    for _ in range(_HALVINGS):
        middle, above = (low + high) / 2, 0
        for feature in range(len(kept)):
            above += gumbel_keys[feature] > middle
        low, high = (middle, high) if above >= wanted else (low, middle)
        if above == wanted:
            break
    for feature in range(len(kept)):
        kept[feature] = gumbel_keys[feature] > low
