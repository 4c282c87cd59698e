"""Turning a finished Grower into a Tree."""

from typing import Any, NamedTuple

import numpy as np

from graftboost.core.arrays import Array, read_only
from graftboost.core.bins.binned import BinnedData
from graftboost.core.compute.jit import kernel
from graftboost.core.compute.references import Pinned
from graftboost.core.tree import LEAF, Tree, unchecked_tree
from graftboost.updaters.grower.state import HESSIAN, NONE, Grower, Nodes


class Grown(NamedTuple):
    """The fields of a Grower that its tree is read from, for an engine that must fetch them."""

    counts: Array
    units: Array
    columns: Array
    nodes: Nodes


class _Fields(NamedTuple):
    """A Tree's arrays, by the nodes' numbers, and the bins' limits from which thresholds come."""

    left: Array
    right: Array
    feature: Array
    threshold: Array
    default_left: Array
    zero_is_missing: Array
    value: Array
    gain: Array
    cover: Array
    levels: Array  # Of the column of a categorical split, else 0
    limit_starts: Array
    limits: Array


_IN_TREE = _Fields._fields[: _Fields._fields.index("levels")]
_NO_WORDS = np.empty(0, np.uint32)


class Exporter:
    """Reads off the trees of Growers that have room for so many nodes."""

    def __init__(self, bins: BinnedData, nodes: int, outputs: int) -> None:
        self._parameters = bins.mappers.parameters
        self._no_categories = read_only(np.zeros(nodes + 1, np.int64))
        self._fields = Pinned(
            _Fields(
                left=np.empty(nodes, np.int32),
                right=np.empty(nodes, np.int32),
                feature=np.empty(nodes, np.int32),
                threshold=np.empty(nodes, np.float32),
                default_left=np.empty(nodes, np.bool_),
                zero_is_missing=np.empty(nodes, np.bool_),
                value=np.empty((nodes, outputs), np.float32),
                gain=np.empty(nodes),
                cover=np.empty(nodes),
                levels=np.empty(nodes, np.int64),
                limit_starts=read_only(bins.mappers.starts),
                limits=read_only(bins.mappers.limits),
            )
        )

    def tree_of(self, grower: Pinned[Grower] | Pinned[Grown], learning_rate: float) -> Tree:
        """Return the Grower's tree, whose nodes have been numbered."""
        fields, nodes, parameters = self._fields.value, grower.value.nodes, self._parameters
        count, is_plain = _write_fields(
            grower, learning_rate, parameters.use_missing, parameters.zero_as_missing, self._fields
        )
        arrays = [
            (name, array[:count].copy()) for name, array in zip(_IN_TREE, fields, strict=False)
        ]
        if is_plain:
            starts = self._no_categories[: count + 1]
            return unchecked_tree(
                [*arrays, ("category_starts", starts), ("category_words", _NO_WORDS)]
            )
        goes_right = nodes.goes_right[nodes.numbered[:count]]
        given: dict[str, Any] = dict(arrays) | _category_sets(goes_right, fields.levels[:count])
        return Tree(**given)


@kernel
def _write_fields(
    grower: Any, learning_rate: float, use_missing: bool, zero_as_missing: bool, fields: Any
) -> tuple[int, bool]:
    """Return the number of nodes, and whether all have finite values and none has categories."""
    nodes, count, is_plain = grower.nodes, grower.counts[0].numbered, True
    for number in range(count):
        index = nodes.numbered[number]
        node = nodes.records[index]
        column, is_split = grower.columns[node.column], node.left != NONE
        is_numeric = is_split and not column.is_categorical
        limit = 0.0
        if is_numeric:
            limit = fields.limits[fields.limit_starts[column.feature] + node.last_left_code]
        left = nodes.records[node.left].number if is_split else LEAF
        fields.left[number], fields.right[number] = left, left + is_split
        fields.feature[number], fields.threshold[number] = column.feature * is_split, limit
        goes_as_zero = is_numeric and not use_missing
        fields.default_left[number] = limit > 0 if goes_as_zero else node.default_left * is_split
        fields.zero_is_missing[number] = is_numeric and zero_as_missing
        fields.levels[number] = (column.size - 1) * (is_split and not is_numeric)
        is_plain &= fields.levels[number] == 0
        fields.gain[number], fields.cover[number] = node.gain * is_split, 0
        for output in range(nodes.weights.shape[1]):
            fields.value[number, output] = nodes.weights[index, output] * learning_rate
            is_plain &= abs(fields.value[number, output]) < np.inf
            hessian = nodes.sums[index, output, HESSIAN] * grower.units[output, HESSIAN]
            fields.cover[number] += hessian
    return count, is_plain


def _category_sets(goes_right: Array, levels: Array) -> dict[str, Array]:
    """Turn (nodes, words) bits by bin code into each node's bits by category, which is one less."""
    words = goes_right[:, :-1] >> 1 | goes_right[:, 1:] << 31
    bits_in_use = np.clip(levels[:, None] - 32 * np.arange(words.shape[1]), 0, 32)
    words = words & (2**bits_in_use - 1)
    return {
        "category_words": words[bits_in_use > 0],
        "category_starts": np.append(0, np.cumsum((bits_in_use > 0).sum(axis=1))),
    }
