"""Which features a tree, and each of its nodes, may split on."""

from graftboost.core.arrays import Array
from graftboost.core.compute.draws import child_key, keep_share
from graftboost.core.compute.jit import subroutine

# Indices under a tree's or a node's key; 0 and 1 lead to a node's children.
_SAMPLE, _FIRST_LEVEL = 2, 3


@subroutine
def choose_for_tree(features: Array, share: float, tree_key: int) -> None:
    """Fill the boolean `features` with a tree's sample."""
    for feature in range(len(features)):
        features[feature] = True
    if share < 1:
        keep_share(features, share, child_key(child_key(tree_key, _FIRST_LEVEL), 0))


@subroutine
def choose_for_node(
    allowed: Array,
    tree_features: Array,
    level_share: float,
    node_share: float,
    tree_key: int,
    depth: int,
    node_key: int,
) -> None:
    """Fill the boolean `allowed` with a node's sample of its level's sample of the tree's."""
    for feature in range(len(allowed)):
        allowed[feature] = tree_features[feature]
    if level_share < 1:
        keep_share(allowed, level_share, child_key(child_key(tree_key, _FIRST_LEVEL), depth + 1))
    if node_share < 1:
        keep_share(allowed, node_share, child_key(node_key, _SAMPLE))
