"""A `shap.TreeExplainer` of our trees. shap itself recognises models only by class name."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import shap  # type: ignore[import-untyped,import-not-found,unused-ignore]

from graftboost.boosters.predictor.wide_splits import in_buckets
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.zeros import takes_zeros_as_missing, with_zeros_missing
from graftboost.core.model.tree import Forest, Member
from graftboost.xgboost.prediction import without_base_margin

_LOSSES = {
    "binary:logistic": {"objective": "binary_crossentropy", "tree_output": "log_odds"},
    "reg:logistic": {"objective": "binary_crossentropy", "tree_output": "log_odds"},
    "reg:squarederror": {"objective": "squared_error", "tree_output": "raw_value"},
}


class TreeExplainer(shap.TreeExplainer):  # type: ignore[misc]
    """With background data, shap walks the trees. Without, `explain` does, for any split."""

    def __init__(
        self, learner: Learner, explain: Callable[..., Array], data: Any, **options: Any
    ) -> None:
        self._learner, snapshot = learner, learner.snapshot()
        if not isinstance(snapshot.model, Forest) or not snapshot.model.num_rounds:
            raise ParameterError("A TreeExplainer needs a model that has trees.")
        # shap compares in float32, so it gets bucket numbers for the features that need more.
        members, self._buckets = in_buckets(snapshot.model.members(range(learner.num_rounds)))
        model = {
            "trees": [_tree(member, snapshot.num_outputs) for member in members],
            "base_offset": snapshot.intercept.astype(np.float64),
            "input_dtype": np.float32,
            **_LOSSES.get(learner.components.objective_name, {}),
        }
        is_plain = math.isnan(snapshot.missing) and all(map(_is_plain, members))
        if data is not None and not is_plain:
            raise ParameterError(
                "With background data, shap follows only numeric splits, plain leaves and NaN for "
                "missing values. Leave `data` out."
            )
        super().__init__(model, None if data is None else self._as_trees_read(data), **options)
        self._explain = explain if data is None else None
        if data is None:
            row = np.full((1, learner.num_features), np.nan)
            bias = without_base_margin(learner).explain(row)[0, ..., -1]
            self.expected_value = bias.astype(np.float64)[()]

    def shap_values(
        self,
        X: Any,
        y: Any = None,
        tree_limit: int | None = None,
        approximate: bool = False,
        **options: Any,
    ) -> Any:
        if self._explain is None:
            return super().shap_values(
                self._as_trees_read(X), y, tree_limit, approximate, **options
            )
        _refuse_limit(tree_limit)
        values = self._explain(X, approximate=approximate)[..., :-1]
        return np.moveaxis(values, 1, -1) if values.ndim == 3 else values

    def shap_interaction_values(self, X: Any, y: Any = None, tree_limit: int | None = None) -> Any:
        if self._explain is None:
            return super().shap_interaction_values(self._as_trees_read(X), y, tree_limit)
        _refuse_limit(tree_limit)
        values = self._explain(X, interactions=True)[..., :-1, :-1]
        return np.moveaxis(values, 1, -1) if values.ndim == 4 else values

    def _as_trees_read(self, rows: Any) -> Any:
        """Return rows on which shap's own walk takes the paths that ours does."""
        snapshot = self._learner.snapshot()
        if not (self._buckets or takes_zeros_as_missing(snapshot)):
            return rows
        if isinstance(rows, shap.maskers.Masker):
            return type(rows)(self._as_trees_read(rows.data), max_samples=len(rows.data))
        data = with_zeros_missing(snapshot, Dataset(np.atleast_2d(rows)))
        return self._buckets.applied_to(data.features).read(slice(None)).reshape(np.shape(rows))


def _refuse_limit(tree_limit: int | None) -> None:
    if tree_limit not in (None, -1):
        raise ParameterError("In place of tree_limit, explain a slice of the model: model[:n].")


def _is_plain(member: Member) -> bool:
    tree = member.tree
    return not (tree.is_categorical.any() or tree.zero_is_missing.any() or tree.linear)


def _tree(member: Member, outputs: int) -> dict[str, Array]:
    tree = member.tree
    values = np.zeros((tree.num_nodes, outputs))
    values[:, member.outputs] = member.values
    return {
        "children_left": tree.left,
        "children_right": tree.right,
        "children_default": np.where(tree.default_left, tree.left, tree.right),
        "features": np.where(tree.left < 0, -1, tree.feature),
        # shap goes left on value <= threshold, and we on value < threshold.
        "thresholds": np.nextafter(tree.threshold, np.float32("-inf")).astype(np.float64),
        "values": values,
        "node_sample_weight": tree.cover.copy(),
    }
