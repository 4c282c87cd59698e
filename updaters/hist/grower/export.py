"""Turning a finished Grower into a Tree."""

from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.jit import kernel, signed
from graftboost.core.compute.references import Pinned
from graftboost.core.matrix.binned import BinnedData
from graftboost.core.model.tree import LEAF, Tree, unchecked_tree
from graftboost.updaters.hist.grower.state import HESSIAN, NONE, Grower, Nodes


class Grown(NamedTuple):
    """The fields of a Grower that its tree is read from: all that is copied back from a GPU."""

    counts: Array
    step_sizes: Array
    columns: Array
    nodes: Nodes


class _Fields(NamedTuple):
    """A Tree's arrays, indexed by node number, and the bin edges (`limits`) for thresholds."""

    left: Array
    right: Array
    feature: Array
    threshold: Array
    default_left: Array
    zero_is_missing: Array
    value: Array
    gain: Array
    cover: Array
    category_starts: Array
    category_words: Array
    limit_starts: Array
    limits: Array


_BY_NODE = _Fields._fields[: _Fields._fields.index("category_starts")]


class Exporter:
    """Copies trees out of a Grower, through reused buffers that are sized for Nodes `like` its."""

    def __init__(self, bins: BinnedData, like: Nodes) -> None:
        nodes, outputs = like.weights.shape
        self._parameters = bins.mappers.parameters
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
                category_starts=np.zeros(nodes + 1, np.int64),
                category_words=np.empty(like.goes_right.size, np.uint32),
                limit_starts=read_only(bins.mappers.starts),
                limits=read_only(bins.mappers.limits),
            )
        )

    def tree_of(self, grower: Pinned[Grower] | Pinned[Grown], learning_rate: float) -> Tree:
        """Return the Grower's tree, whose nodes have been numbered."""
        fields, parameters = self._fields.value, self._parameters
        count, words, is_finite = _write_fields(
            grower, learning_rate, parameters.zero_as_missing, self._fields
        )
        arrays: dict[str, Any] = {
            name: own[:count].copy() for name, own in zip(_BY_NODE, fields, strict=False)
        }
        arrays["category_starts"] = fields.category_starts[: count + 1].copy()
        arrays["category_words"] = fields.category_words[:words].copy()
        return unchecked_tree(arrays) if is_finite else Tree(**arrays)  # That raises the error.


@kernel
def _write_fields(
    grower: Any, learning_rate: float, zero_as_missing: bool, fields: Any
) -> tuple[int, int, bool]:
    """Fill `fields`. Return the counts of nodes and words, and whether all values are finite."""
    nodes, count, words, is_finite = grower.nodes, grower.counts[0].numbered, 0, True
    for number in range(count):
        index = nodes.numbered[number]
        node = nodes.records[index]
        column, is_split = grower.columns[node.column], node.left != NONE
        is_numeric = is_split and not column.is_categorical
        limit = 0.0
        if is_numeric:
            limit = fields.limits[fields.limit_starts[column.feature] + node.last_left_bin]
        left = nodes.records[node.left].number if is_split else LEAF
        fields.left[number], fields.right[number] = left, left + is_split
        fields.feature[number], fields.threshold[number] = column.feature * is_split, limit
        fields.default_left[number] = node.default_left * is_split
        fields.zero_is_missing[number] = is_numeric and zero_as_missing
        levels, bits = (column.size - 1) * (is_split and not is_numeric), nodes.goes_right[index]
        for word in range((levels + 31) // 32):  # Category c has bin c + 1, so shift by one bit.
            by_category = signed(bits[word]) >> 1 | signed(bits[word + 1]) << 31
            fields.category_words[words] = by_category & (1 << min(32, levels - 32 * word)) - 1
            words += 1
        fields.category_starts[number + 1] = words
        fields.gain[number], fields.cover[number] = node.gain * is_split, 0
        for output in range(nodes.weights.shape[1]):
            fields.value[number, output] = nodes.weights[index, output] * learning_rate
            is_finite &= abs(fields.value[number, output]) < np.inf
            hessian = nodes.sums[index, output, HESSIAN] * grower.step_sizes[output, HESSIAN]
            fields.cover[number] += hessian
    return count, words, is_finite
