"""The `exact` updater's parameters, and what it refuses."""

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError, warn
from graftboost.core.base.parameters import parameter
from graftboost.core.contracts.updater import FittedTree, TreeRequest, TreeUpdater
from graftboost.updaters.constraints import interaction_groups, monotone_directions
from graftboost.updaters.exact.columns import SortedColumns, sorted_columns
from graftboost.updaters.exact.engine import Engine
from graftboost.updaters.exact.state import FEATURE, RULES
from graftboost.updaters.scoring import least_gain
from graftboost.updaters.tree_parameters import LeafParameters, SearchParameters


@attrs.frozen(kw_only=True)
class Exact(TreeUpdater):
    """Grows a tree level by level, trying a threshold between every two neighbouring values.

    Threads share out the features. Under `default_direction="learn"`, missing values in a column
    that had none go the way zero goes.

    - A threshold is the midpoint of two values, or the upper one where no float32 lies between
      them.
    - Rows of weight zero, and rows left out by sampling, place no threshold.
    - A float64 column is split by its unrounded values if float32 would merge whole numbers in it,
      eight rows into one value, or over a sixteenth of its values. Otherwise it is rounded, as in
      XGBoost.
    - It needs 16 bytes for each value. Missing values in a dense table, and the zeros of a sparse
      matrix, cost no memory or time.
    """

    samples_columns = True

    leaf: LeafParameters = attrs.Factory(LeafParameters)
    search: SearchParameters = attrs.Factory(SearchParameters)
    # Without the rest of SizeParameters, since `gamma` is left to `prune`.
    max_depth: int = parameter(
        6, "The most splits from root to leaf; 0 means no limit.", at_least=0, below=2**31
    )
    default_direction: str = parameter(
        "learn",
        "Where missing values go; `learn` takes the better side at each split.",
        choices=["learn", "left", "right"],
    )
    opt_dense_col: float = parameter(
        1.0,
        "A feature with missing values that is present in at least this share of rows sends them "
        "left, in place of learning where.",
        at_least=0,
        at_most=1,
    )

    def __attrs_post_init__(self) -> None:
        if self.opt_dense_col < 1 and self.default_direction != "learn":
            warn("Parameter 'opt_dense_col' has no effect unless default_direction='learn'.")

    def update(self, earlier: FittedTree | None, request: TreeRequest) -> FittedTree:
        _check_supported(request)
        columns = sorted_columns(request.data, request.context.threads)
        # Taken out while in use, so that buffers left half written by an error are dropped.
        engine: Engine | None = request.workspace.pop("exact engine", None)
        if engine is None or engine.columns is not columns:
            engine = Engine(columns)
        rate = self.leaf.eta / request.parallel_trees
        fitted = engine.grow(
            request,
            self._rules(columns, request),
            self._features(columns, request),
            interaction_groups(self.search.interaction_constraints, request.data.schema),
            rate,
        )
        request.workspace["exact engine"] = engine
        return attrs.evolve(fitted, request=request).at_rate(rate)

    def _rules(self, columns: SortedColumns, request: TreeRequest) -> Array:
        rules = {
            "reg_lambda": self.leaf.reg_lambda,
            "reg_alpha": self.leaf.reg_alpha,
            "max_leaf_weight": self.leaf.max_leaf_weight,
            "least_gain": least_gain(request),
            "least_hessian": max(self.search.min_child_weight, 1e-300),
            "least_rows": max(self.search.min_data_in_leaf, 1),
            "colsample_bytree": request.columns.by_tree,
            "colsample_bylevel": request.columns.by_level,
            "colsample_bynode": request.columns.by_node,
            "max_depth": self.max_depth or request.data.num_rows,
            "key": request.key,
            "are_zeros_absent": columns.are_zeros_absent,
        }
        return np.array([tuple(rules[name] for name in RULES.names or ())], RULES)

    def _features(self, columns: SortedColumns, request: TreeRequest) -> Array:
        features = np.empty(request.data.num_features, FEATURE)
        features["direction"] = monotone_directions(
            self.search.monotone_constraints, request.data.schema
        )
        features["tries_missing_left"] = self.default_direction != "right"
        features["tries_missing_right"] = (
            (columns.density < self.opt_dense_col) & columns.varies
            if self.default_direction == "learn"
            else self.default_direction == "right"
        )
        is_complete = columns.density == 1
        features["missing_goes_as_zero"] = is_complete & (self.default_direction == "learn")
        return features


def _check_supported(request: TreeRequest) -> None:
    schema = request.data.schema
    if schema.levels:
        raise ParameterError(
            f"The updater 'exact' cannot split the categorical "
            f"{schema.describe(min(schema.levels))}. Use tree_method='hist' or 'approx'."
        )
    if len(request.gradients) > 1:
        raise ParameterError(
            "The updater 'exact' cannot grow vector leaves. "
            "Use tree_method='hist', or multi_strategy='one_output_per_tree'."
        )
