"""The contract of a tree updater."""

import abc
from typing import Any

import attrs

from graftboost.core.arrays import Array
from graftboost.core.context import Context
from graftboost.core.data.dataset import Dataset
from graftboost.core.tree import Tree


@attrs.frozen(eq=False, kw_only=True)
class TreeRequest:
    """What one tree is to be fitted to.

    `gradients` holds weighted gradient and hessian pairs, float32 (tree's outputs, rows, 2). Only
    rows in the boolean mask `sampled` count, or all if it is None. `key` seeds this tree's random
    draws. Leaf values are to be divided by `parallel_trees`. For `workspace`, see Round.
    """

    data: Dataset
    gradients: Array
    sampled: Array | None
    key: int
    parallel_trees: int
    context: Context
    workspace: dict[Any, Any]


@attrs.frozen(eq=False)
class FittedTree:
    """A tree and, if known, each row's leaf (int32), which saves predicting the training data."""

    tree: Tree
    leaf_of_row: Array | None = None


class TreeUpdater(abc.ABC):
    """Grows a tree, or revises the one from the updater before it."""

    @abc.abstractmethod
    def update(self, earlier: FittedTree | None, request: TreeRequest) -> FittedTree:
        """Return the tree. `earlier` is None for the first updater of a chain."""
