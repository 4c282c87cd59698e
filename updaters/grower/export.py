"""Turning a finished Grower into a Tree."""

from typing import Any

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.bins.binned import BinnedData
from graftboost.core.tree import LEAF, Tree
from graftboost.updaters.grower.state import HESSIAN, NONE, Grower


def finished_tree(grower: Grower, bins: BinnedData, learning_rate: float) -> Tree:
    """Read off the tree, whose nodes have been numbered."""
    nodes = grower.nodes
    order = nodes.numbered[: grower.counts["nodes"][0]]
    records = nodes.records.take(order)
    is_split, column = records["left"] != NONE, bins.layout.columns.take(records["column"])
    left = np.where(is_split, nodes.records["number"][records["left"]], LEAF)
    limit = bins.mappers.limits[bins.mappers.starts[column["feature"]] + records["last_left_code"]]
    outputs = nodes.weights.shape[1]
    is_categorical = is_split & (column["is_categorical"] == 1)
    is_numeric, default_left = is_split & ~is_categorical, records["default_left"] * is_split
    if not bins.mappers.parameters.use_missing:
        default_left = np.where(is_numeric, limit > 0, default_left)
    categories: dict[str, Any] = {}
    if is_categorical.any():
        levels = np.where(is_categorical, column["size"] - 1, 0)
        categories = _category_sets(nodes.goes_right[order], levels)
    with np.errstate(over="ignore"):  # The Tree reports it.
        return Tree(
            left=left,
            right=left + is_split,
            feature=column["feature"] * is_split,
            threshold=np.where(is_numeric, limit, 0),
            default_left=default_left,
            zero_is_missing=is_numeric & bins.mappers.parameters.zero_as_missing,
            value=nodes.weights[order] * learning_rate,
            gain=records["gain"] * is_split,
            cover=(nodes.sums[order, :outputs, HESSIAN] * grower.units[:outputs, HESSIAN]).sum(1),
            **categories,
        )


def _category_sets(goes_right: Array, levels: Array) -> dict[str, Array]:
    """Turn (nodes, words) bits by bin code into each node's bits by category, which is one less."""
    words = goes_right[:, :-1] >> 1 | goes_right[:, 1:] << 31
    bits_in_use = np.clip(levels[:, None] - 32 * np.arange(words.shape[1]), 0, 32)
    words = words & (2**bits_in_use - 1)
    return {
        "category_words": words[bits_in_use > 0],
        "category_starts": np.append(0, np.cumsum((bits_in_use > 0).sum(axis=1))),
    }
