"""A tree updater in plain NumPy."""

import attrs
import numpy as np

import graftboost as gb
from graftboost.extend import (
    LEAF,
    FittedTree,
    Tree,
    TreeUpdater,
    derive_key,
    feature_values,
    uniform_draws,
)


@attrs.define
class _Node:
    """A node's rows and depth, and its entry in each of a Tree's arrays."""

    rows: np.ndarray
    depth: int
    value: np.ndarray | None = None
    cover: float = 0.0
    left: int = LEAF
    right: int = LEAF
    feature: int = 0
    threshold: float = 0.0
    default_left: bool = False
    gain: float = 0.0


@attrs.frozen(kw_only=True)
class ExtraTrees(TreeUpdater):
    """Draws one threshold for each feature, and splits at the best (Geurts et al., 2006)."""

    eta: float = gb.parameter(
        0.3, "The factor on each tree's values.", aliases=["learning_rate"], at_least=0
    )
    reg_lambda: float = gb.parameter(1.0, "L2 penalty on leaf values.", aliases=["lambda"], above=0)
    max_depth: int = gb.parameter(6, "The most splits from root to leaf.", at_least=1)
    min_child_weight: float = gb.parameter(1.0, "The least sum of hessians in a child.", above=0)

    def update(self, earlier, request):
        if "c" in (request.data.feature_types or ()):
            raise gb.DataError("Categorical features are not supported.")
        rows = np.arange(request.data.num_rows)
        nodes = [_Node(rows if request.sampled is None else rows[request.sampled], depth=0)]
        for index, node in enumerate(nodes):  # The list grows as nodes are split.
            pairs = request.gradients[:, node.rows].astype(np.float64)
            gradient, hessian = pairs.sum(axis=1).T
            node.value = -gradient / (hessian + self.reg_lambda) * self.eta / request.parallel_trees
            node.cover = hessian.sum()
            if node.depth == self.max_depth or len(node.rows) < 2:
                continue
            values = feature_values(request.data, node.rows)
            goes_left = self._split(node, values, pairs, derive_key(request.key, index))
            if goes_left is not None:
                node.left, node.right = len(nodes), len(nodes) + 1
                nodes += [
                    _Node(node.rows[side], node.depth + 1) for side in (goes_left, ~goes_left)
                ]
        names = attrs.fields_dict(_Node).keys() - {"rows", "depth"}
        return FittedTree(Tree(**{name: [getattr(node, name) for node in nodes] for name in names}))

    def _split(self, node, values, pairs, key):
        """Give the node the best of the drawn splits, if any gains. Return the rows going left."""
        draws, total, best = uniform_draws(key, 2 * values.shape[1]), pairs.sum(axis=1), None
        for feature, (place, coin) in enumerate(draws.reshape(-1, 2)):
            column = values[:, feature]
            if len(present := column[np.isfinite(column)]) == 0:
                continue
            threshold = np.float32((1 - place) * present.min() + place * present.max())
            goes_left = np.where(np.isnan(column), coin < 0.5, column < threshold)
            left = pairs[:, goes_left].sum(axis=1)
            if min(left[:, 1].sum(), (total - left)[:, 1].sum()) < self.min_child_weight:
                continue
            gain = self._score(left) + self._score(total - left) - self._score(total)
            if gain > node.gain:
                node.feature, node.threshold, node.default_left = feature, threshold, coin < 0.5
                node.gain, best = gain, goes_left
        return best

    def _score(self, sums):
        return np.sum(sums[:, 0] ** 2 / (sums[:, 1] + self.reg_lambda))
