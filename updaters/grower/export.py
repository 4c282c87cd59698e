"""Turning a finished Grower into a Tree."""

import numpy as np

from graftboost.core.data.binned import BinnedData
from graftboost.core.tree import LEAF, Tree
from graftboost.updaters.grower.state import HESSIAN, NONE, Grower


def finished_tree(grower: Grower, bins: BinnedData, learning_rate: float) -> Tree:
    """Read off the tree, whose nodes have been numbered."""
    nodes = grower.nodes
    order = nodes.numbered[: grower.counts["nodes"][0]]
    records = nodes.records.take(order)
    is_split, column = records["left"] != NONE, records["column"]
    left = np.where(is_split, nodes.records["number"][records["left"]], LEAF)
    limit = bins.limits[bins.columns["offset"][column] + records["last_left_code"]]
    outputs = nodes.weights.shape[1]
    with np.errstate(over="ignore"):  # The Tree reports it.
        return Tree(
            left=left,
            right=left + is_split,
            feature=bins.columns["feature"][column] * is_split,
            threshold=np.where(is_split, limit, 0),
            default_left=records["default_left"] * is_split,
            value=nodes.weights[order] * learning_rate,
            gain=records["gain"] * is_split,
            cover=(nodes.sums[order, :outputs, HESSIAN] * grower.units[:outputs, HESSIAN]).sum(1),
        )
