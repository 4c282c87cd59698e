"""Checks on what an updater is handed."""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.contracts.updater import FittedTree
from graftboost.core.data.schema import Schema
from graftboost.plugins.errors import PluginError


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


def refuse_new_values(fitted: FittedTree, subject: str) -> None:
    if fitted.keeps_values:
        raise ParameterError(
            f"{subject} would replace the leaf values that 'path_smooth', the split rule or the "
            "updater has set, and so cannot be combined with it."
        )


def checked_leaves(fitted: FittedTree, rows: int) -> Array | None:
    """Return `leaf_of_row`, having checked that it can index the tree's nodes."""
    if fitted.leaf_of_row is None:
        return None
    leaves = np.asarray(fitted.leaf_of_row, np.int32)
    if leaves.shape != (rows,) or leaves.min() < 0 or leaves.max() >= fitted.tree.num_nodes:
        raise PluginError("An updater's leaf_of_row must name a node of its tree for each row.")
    return leaves
