"""The contracts of tree updaters and linear updaters."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import attrs

from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.contracts.objective import Slopes
from graftboost.core.contracts.sampler import ALL_COLUMNS, ColumnSample
from graftboost.core.cuda.array import on_host
from graftboost.core.dataset import Dataset
from graftboost.core.model.tree import Tree


@attrs.frozen(eq=False, kw_only=True)
class TreeRequest:
    """What one tree is to be fitted to.

    `gradients` holds weighted gradient and hessian pairs, float32 (tree's outputs, rows, 2). Only
    rows in the boolean mask `sampled` count, or all if it is None. `key` seeds this tree's random
    draws. Leaf values are to be divided by `parallel_trees`. For `workspace`, see Round.
    `find_leaves` returns the leaf of each row of `data` in any tree. `slopes` is empty, or has for
    each output None or the loss's own gradients, with which `refit` searches the leaves.
    `weight_unit` is 1, or the weight of a typical row where weights or the loss are small in scale.
    `columns` says which features it may split on, if the updater sets `samples_columns`.
    `round` counts the model's rounds from 0, and `output` is the first of the tree's outputs.
    `state` is the updater's learnt state, whose entries are kept with the model.
    """

    data: Dataset
    gradients: Array
    sampled: Array | None
    key: int
    parallel_trees: int
    context: Context
    workspace: dict[Any, Any]
    find_leaves: Callable[[Tree], Array]
    slopes: Sequence[Slopes | None] = ()
    weight_unit: float = 1.0
    columns: ColumnSample = ALL_COLUMNS
    round: int = 0
    output: int = 0
    state: dict[str, Any] = attrs.Factory(dict)

    def on_host(self) -> "TreeRequest":
        """Return the request with its arrays in the host's memory; see placement.py."""
        return attrs.evolve(self, gradients=on_host(self.gradients), sampled=on_host(self.sampled))


@attrs.frozen(eq=False)
class FittedTree:
    """A tree and, if known, each row's leaf (int32), which saves predicting the training data."""

    tree: Tree
    leaf_of_row: Array | None = None

    def on_host(self) -> "FittedTree":
        return FittedTree(self.tree, on_host(self.leaf_of_row))


class TreeUpdater(abc.ABC):
    """Grows a tree, or revises the one from the updater before it."""

    # False for one that revises.
    grows: ClassVar[bool] = True
    # Whether it keeps to the request's sample of columns.
    samples_columns: ClassVar[bool] = False

    @abc.abstractmethod
    def update(self, earlier: FittedTree | None, request: TreeRequest) -> FittedTree:
        """Return the tree. `earlier` is None if this updater grows."""


@attrs.frozen(eq=False, kw_only=True)
class LinearRequest:
    """What one round of a linear model is to be fitted to.

    `gradients` holds weighted gradient and hessian pairs, float32 (outputs, rows, 2), which the
    updater may overwrite. `key` seeds this round's random draws. For `workspace`, see Round.
    `state` is as in TreeRequest.
    """

    data: Dataset
    gradients: Array
    key: int
    context: Context
    workspace: dict[Any, Any]
    state: dict[str, Any] = attrs.Factory(dict)


class LinearUpdater(abc.ABC):
    """Improves the coefficients of a linear model."""

    @abc.abstractmethod
    def update(self, coefficients: Array, request: LinearRequest) -> Array:
        """Return new float32 (features + 1, outputs) coefficients; the last row is the bias."""
