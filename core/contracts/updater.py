"""The contracts of tree updaters and linear updaters."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.contracts.objective import GradientLoop, Slopes
from graftboost.core.contracts.sampler import ALL_COLUMNS, ColumnSample
from graftboost.core.cuda.array import on_host
from graftboost.core.dataset import Dataset
from graftboost.core.model.tree import LEAF, Tree
from graftboost.plugins.errors import PluginError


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

    def __attrs_post_init__(self) -> None:
        # A plugin may hand a changed request to a built-in updater, whose kernels check no bounds.
        rows, sampled = self.data.num_rows, self.sampled
        if self.gradients.shape[1:] != (rows, 2):
            raise PluginError(f"A request's gradients must have the shape (outputs, {rows}, 2).")
        if sampled is not None and (sampled.shape != (rows,) or sampled.dtype != np.bool_):
            raise PluginError(f"A request's 'sampled' must be None or {rows} booleans.")

    def on_host(self) -> "TreeRequest":
        """Return the request with its arrays in the host's memory; see placement.py."""
        return attrs.evolve(self, gradients=on_host(self.gradients), sampled=on_host(self.sampled))


@attrs.frozen(eq=False)
class FittedTree:
    """A tree and, if known, each row's leaf (int32), which saves predicting the training data.

    An updater that has changed the rows or the gradients gives the changed `request`, and the
    updaters after it get that one. `keeps_values` forbids them to fit the leaves anew.
    """

    tree: Tree
    leaf_of_row: Array | None = None
    request: TreeRequest | None = attrs.field(default=None, kw_only=True)
    keeps_values: bool = attrs.field(default=False, kw_only=True)
    # The factor on the values, if a built-in updater set them. `attrs.evolve` leaves it out, so it
    # is lost when a plugin changes the tree.
    rate: float | None = attrs.field(default=None, init=False)

    def at_rate(self, rate: float | None) -> "FittedTree":
        """Set `rate` on a new instance, and return that."""
        object.__setattr__(self, "rate", rate)
        return self

    def on_host(self) -> "FittedTree":
        """Return the same with its arrays in the host's memory."""
        return attrs.evolve(self, leaf_of_row=on_host(self.leaf_of_row)).at_rate(self.rate)


def checked_result(fitted: Any, request: TreeRequest) -> FittedTree:
    """Check what a plugin's `update` returned, and give it the request for the next updater.

    If its `rate` is None, the tree may be the plugin's own, whose splits are yet to be checked.
    """
    outputs, rows = len(request.gradients), request.data.num_rows
    if not isinstance(fitted, FittedTree) or fitted.tree.num_outputs != outputs:
        raise PluginError(f"It must return a FittedTree with {outputs} outputs.")
    used, rate, leaves = fitted.request or request, fitted.rate, fitted.leaf_of_row
    if used.data is not request.data or used.gradients.shape != request.gradients.shape:
        used, rate = request, None
    if leaves is not None:
        leaves = np.asarray(leaves)
        is_sound = leaves.shape == (rows,) and leaves.dtype.kind in "iu"
        is_sound = is_sound and 0 <= leaves.min() <= leaves.max() < fitted.tree.num_nodes
        # The slow part of the check is left out for a built-in updater's own result.
        if not is_sound or (rate is None and not (fitted.tree.left == LEAF).take(leaves).all()):
            raise PluginError("Its leaf_of_row must name a leaf of its tree for each row.")
        leaves = np.ascontiguousarray(leaves, np.int32)
    return attrs.evolve(fitted, leaf_of_row=leaves, request=used).at_rate(rate)


@attrs.frozen(eq=False, kw_only=True)
class FurtherRounds:
    """Rounds of one tree each, whose requests would differ only in their gradients and `keys`.

    In each, `gradient_loop` refills the gradients from the float32 (rows,) `margin`, and the new
    tree is added to that margin. The rounds end before a tree with a value beyond `trusted`.
    """

    keys: Array
    margin: Array
    gradient_loop: GradientLoop
    trusted: float


class TreeUpdater(abc.ABC):
    """Grows a tree, or revises the one from the updater before it.

    Set `grows = False` to revise the earlier tree, and `samples_columns = True` if it heeds
    `request.columns`. It must not overwrite the gradients.
    """

    # False for one that revises.
    grows: ClassVar[bool] = True
    # Whether it keeps to the request's sample of columns.
    samples_columns: ClassVar[bool] = False

    @abc.abstractmethod
    def update(self, earlier: FittedTree | None, request: TreeRequest) -> FittedTree:
        """Return the tree for `request`. `earlier` is None if this updater grows."""

    def _grow_further(
        self, request: TreeRequest, describe: Callable[[int], FurtherRounds | None]
    ) -> list[Tree]:
        """Follow the latest `request` with the trees of further rounds, if that saves time.

        `describe(count)` returns at most so many rounds, or None if the objective has no loop.
        """
        return []

    def _trees_at_once(self, request: TreeRequest, trees: int) -> int:
        """Return how many of a round's `trees` are best grown at the same time, on own threads."""
        return 1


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
        """Return new `coefficients` for `request`.

        They are float32 (features + 1, outputs), and the last row is the bias.
        """
