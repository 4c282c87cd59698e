"""Checks on what an updater is handed."""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.compute.jit import kernel
from graftboost.core.contracts.updater import FittedTree
from graftboost.core.data.schema import Schema
from graftboost.core.model.tree import LEAF, Tree
from graftboost.plugins.errors import PluginError

UNREACHABLE = -1


def gradients_not_finite() -> DataError:
    return DataError(
        "A gradient or hessian is NaN or beyond float32. "
        "Labels times weights may be too large, or training may have diverged."
    )


def refuse_monotone_linear_leaves(directions: Array, schema: Schema) -> None:
    if directions.any():
        raise ParameterError(
            "'monotone_constraints' cannot be combined with 'linear_tree': linear leaves would "
            f"not keep the order asked for in {schema.describe(int(directions.nonzero()[0][0]))}."
        )


def checked_parents(tree: Tree) -> Array:
    """Return each node's parent, having checked the links, since kernels check no bounds.

    The root is its own parent. Nodes that no path leads to have UNREACHABLE.
    """
    parents = np.full(tree.num_nodes, UNREACHABLE)
    if not _find_parents(tree.left, tree.right, parents):
        raise PluginError("Each child in a tree must have one parent, and come after it.")
    return parents


def checked_leaves(fitted: FittedTree, rows: int) -> Array | None:
    """Return `leaf_of_row`, having checked that it can index the tree's nodes."""
    if fitted.leaf_of_row is None:
        return None
    leaves = np.asarray(fitted.leaf_of_row, np.int32)
    if leaves.shape != (rows,) or leaves.min() < 0 or leaves.max() >= fitted.tree.num_nodes:
        raise PluginError("An updater's leaf_of_row must name a node of its tree for each row.")
    return leaves


@kernel
def _find_parents(left: Array, right: Array, parents: Array) -> bool:
    parents[0] = 0
    for node in range(len(parents)):
        if parents[node] != UNREACHABLE and left[node] != LEAF:
            for child in (left[node], right[node]):
                if not node < child < len(parents) or parents[child] != UNREACHABLE:
                    return False
                parents[child] = node
    return True
