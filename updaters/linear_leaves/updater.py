"""The `linear_leaves` updater: piecewise linear trees (Shi, Li and Li, 2018)."""

from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.parameters import parameter
from graftboost.core.contracts.updater import FittedTree, TreeRequest, TreeUpdater
from graftboost.core.model.tree import LinearLeaves, Tree
from graftboost.updaters.checks import (
    checked_leaves,
    refuse_monotone_linear_leaves,
    refuse_new_values,
)
from graftboost.updaters.constraints import monotone_directions
from graftboost.updaters.linear_leaves.ridge import Fits, Penalties, fit_ridges
from graftboost.updaters.linear_leaves.rows import LeafRows, rows_by_leaf
from graftboost.updaters.refit import rate_of
from graftboost.updaters.tree_parameters import LeafParameters


@attrs.frozen(kw_only=True)
class FitLinearLeaves(TreeUpdater):
    """Fits a ridge model in each leaf, on the numeric features of the leaf's path.

    A leaf adds `eta * (level + slopes . (x - centre))`, which minimises the second-order loss of
    its rows. The centre is their hessian-weighted mean, so a large offset in a feature costs no
    accuracy. Slopes apply to features rounded to float32. Finer differences, such as seconds in a
    timestamp, are fitted by the splits alone.

    These parameters act on:

    - `linear_lambda` (default 0): The slopes, as an L2 penalty in the features' own units. Raise it
      if leaves are small or features have outliers.
    - `lambda`, `alpha`, `max_delta_step`: The level, as on a plain leaf. LightGBM leaves the level
      free, which is `lambda=0`.

    The edge cases are:

    - A row's value for one of the leaf's features is missing or infinite: It is left out of the
      fit, and gets the leaf's plain value.
    - A feature is constant in the leaf: Its slope is zero, and the others are fitted.
    - A leaf has no more rows than varying features, or its system is singular: It keeps its plain
      value.
    - Rows of weight zero, or left out by sampling: They do not count.
    - Vector leaves: Each output has its own slopes.
    - `monotone_constraints`: An error.

    It works after `hist`, `approx` and `exact` and with `dart`, and the model is the same for any
    number of threads. Unlike in LightGBM, the first tree is linear too. It needs the Dataset's raw
    values, and while it fits a tree, 4 bytes for each row and feature on its path, and 8 for each
    row and output, plus 8 a row.

    Other updaters treat a linear tree so:

    - `prune`: Leaves that stay keep their models, and new leaves are plain.
    - `refresh` with `refresh_leaf=False`: Keeps the models.
    - `refresh`: An error, unless `linear_leaves` follows to fit them again.

    While `linear_tree=True` is set, revising a model ends with fitting all its leaves again, on the
    data at hand.
    """

    grows = False

    leaf: LeafParameters = attrs.Factory(LeafParameters)
    linear_lambda: float = parameter(
        0.0, "L2 penalty on the coefficients of linear leaves.", at_least=0
    )
    monotone_constraints: Any = parameter(None, "Refused, since linear leaves cannot keep them.")

    def update(self, earlier: FittedTree | None, request: TreeRequest) -> FittedTree:
        assert earlier is not None
        if self.monotone_constraints is not None:
            directions = monotone_directions(self.monotone_constraints, request.data.schema)
            refuse_monotone_linear_leaves(directions, request.data.schema)
        refuse_new_values(earlier, "'linear_tree'")
        tree, leaves = earlier.tree, checked_leaves(earlier, request.data.num_rows)
        if leaves is None:
            leaves = request.find_leaves(tree)
        rows, linear = rows_by_leaf(tree, leaves, request), None
        if len(rows.cells):
            leaf = self.leaf
            numbers = (self.linear_lambda, leaf.reg_lambda, leaf.reg_alpha, leaf.max_leaf_weight)
            fits = fit_ridges(rows, Penalties(*map(float, numbers)), request.context.threads)
            rate = rate_of(earlier, request, leaf) or leaf.eta / request.parallel_trees
            linear = _models(tree, rows, fits, rate)
        return FittedTree(attrs.evolve(tree, linear=linear), leaves)


def _models(tree: Tree, rows: LeafRows, fits: Fits, learning_rate: float) -> LinearLeaves | None:
    """Return the leaves' models, or None if all leaves stay plain."""
    node_of_term: Array = np.repeat(np.arange(tree.num_nodes), np.diff(rows.term_starts))
    coefficients = fits.slopes * learning_rate
    has_slopes = np.zeros(tree.value.shape, np.bool_)
    np.logical_or.at(has_slopes, node_of_term, coefficients != 0)
    if not has_slopes.any():
        return None
    intercepts = np.where(has_slopes, fits.levels * learning_rate, tree.value)
    np.subtract.at(intercepts, node_of_term, coefficients * fits.centres)
    # If the fit left out rows for a missing value, keep the terms of coefficient 0 too. Prediction
    # then gives such rows the plain value.
    keeps_zero_terms = has_slopes.any(axis=1) & fits.has_missing
    is_kept = coefficients.any(axis=1) | keeps_zero_terms[node_of_term]
    return LinearLeaves(
        starts=np.append(0, np.cumsum(is_kept))[rows.term_starts],
        features=rows.features[is_kept],
        coefficients=coefficients[is_kept],
        intercepts=intercepts,
        centres=fits.centres[is_kept],
    )
