"""Turning finished Growers into Trees."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.jit import bookkeeping, kernel, signed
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


class TreeArrays(NamedTuple):
    """The arrays of some Trees, one tree after another, and what is needed to write more."""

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
    ends: Array  # (trees + 1, 2): the nodes and the category words before each tree
    header: Array  # One _HEADER
    limit_starts: Array  # The bin edges, for thresholds
    limits: Array


_HEADER = np.dtype([("trees", "i8"), ("learning_rate", "f8"), ("zero_as_missing", "i8")])
_BY_NODE = TreeArrays._fields[: TreeArrays._fields.index("category_starts")]
MOST_TREES = 64
_SPARE_NODES, _SPARE_WORDS = 1 << 13, 1 << 16  # Room for more trees than one


class Exporter:
    """Copies trees out of a Grower, through reused buffers that are sized for Nodes `like` its."""

    def __init__(self, bins: BinnedData, like: Nodes) -> None:
        nodes, outputs = len(like.weights) + _SPARE_NODES, like.weights.shape[1]
        self.arrays = Pinned(
            TreeArrays(
                left=np.empty(nodes, np.int32),
                right=np.empty(nodes, np.int32),
                feature=np.empty(nodes, np.int32),
                threshold=np.empty(nodes, np.float32),
                default_left=np.empty(nodes, np.bool_),
                zero_is_missing=np.empty(nodes, np.bool_),
                value=np.empty((nodes, outputs), np.float32),
                gain=np.empty(nodes),
                cover=np.empty(nodes),
                category_starts=np.empty(nodes + MOST_TREES, np.int64),
                category_words=np.empty(like.goes_right.size + _SPARE_WORDS, np.uint32),
                ends=np.zeros((MOST_TREES + 1, 2), np.int64),
                header=np.zeros(1, _HEADER),
                limit_starts=read_only(bins.mappers.starts),
                limits=read_only(bins.mappers.limits),
            )
        )
        self.header = self.arrays.value.header[0]
        self.header["zero_as_missing"] = bins.mappers.parameters.zero_as_missing

    def tree_of(self, grower: Pinned[Grower] | Pinned[Grown], learning_rate: float) -> Tree:
        """Return the Grower's tree, whose nodes have been numbered."""
        self.header["learning_rate"] = learning_rate
        largest, arrays = _append_from_python(grower, self.arrays), self._take(1)
        return unchecked_tree(arrays) if largest < np.inf else Tree(**arrays)  # That raises.

    def take_trees(self) -> list[Tree]:
        """Return the trees that `append_tree` has written, whose values must be finite."""
        ends = self.arrays.value.ends[: self.header["trees"] + 1].tolist()
        whole, trees = self._take(len(ends) - 1), []
        for index, ((start, first_word), (stop, last_word)) in enumerate(itertools.pairwise(ends)):
            arrays = {name: whole[name][start:stop] for name in _BY_NODE}
            arrays["category_starts"] = whole["category_starts"][start + index : stop + index + 1]
            arrays["category_words"] = whole["category_words"][first_word:last_word]
            trees.append(unchecked_tree(arrays))
        return trees

    def _take(self, trees: int) -> dict[str, Any]:
        """Return copies of the arrays of that many trees, and empty the buffers."""
        fields, self.header["trees"] = self.arrays.value, 0
        nodes, words = fields.ends[trees].tolist()
        arrays = {name: own[:nodes].copy() for name, own in zip(_BY_NODE, fields, strict=False)}
        arrays["category_starts"] = fields.category_starts[: nodes + trees].copy()
        arrays["category_words"] = fields.category_words[:words].copy()
        return arrays


@kernel
def _append_from_python(grower: Any, trees: Any) -> float:
    return append_tree(grower, trees)


@bookkeeping
def has_room(trees: Any) -> bool:
    """Whether `append_tree` can take a further tree of any size."""
    count = trees.header[0].trees
    nodes, words = trees.ends[count, 0], trees.ends[count, 1]
    return bool(count < MOST_TREES and nodes <= _SPARE_NODES and words <= _SPARE_WORDS)


@bookkeeping
def append_tree(grower: Any, trees: Any) -> float:
    """Write a Grower's tree after the others. Return its largest |value|, or infinity for NaN."""
    nodes, header, largest = grower.nodes, trees.header[0], 0.0
    first, words = trees.ends[header.trees, 0], 0
    category_starts = trees.category_starts[first + header.trees :]
    category_words, category_starts[0] = trees.category_words[trees.ends[header.trees, 1] :], 0
    for number in range(grower.counts[0].numbered):
        index, place = nodes.numbered[number], first + number
        node = nodes.records[index]
        column, is_split = grower.columns[node.column], node.left != NONE
        is_numeric = is_split and not column.is_categorical
        limit = 0.0
        if is_numeric:
            limit = trees.limits[trees.limit_starts[column.feature] + node.last_left_bin]
        left = nodes.records[node.left].number if is_split else LEAF
        trees.left[place], trees.right[place] = left, left + is_split
        trees.feature[place], trees.threshold[place] = column.feature * is_split, limit
        trees.default_left[place] = node.default_left * is_split
        trees.zero_is_missing[place] = is_numeric and header.zero_as_missing != 0
        levels, bits = (column.size - 1) * (is_split and not is_numeric), nodes.goes_right[index]
        for word in range((levels + 31) // 32):  # Category c has bin c + 1, so shift by one bit.
            by_category = signed(bits[word]) >> 1 | signed(bits[word + 1]) << 31
            category_words[words] = by_category & (1 << min(32, levels - 32 * word)) - 1
            words += 1
        category_starts[number + 1] = words
        trees.gain[place], trees.cover[place] = node.gain * is_split, 0
        for output in range(nodes.weights.shape[1]):
            trees.value[place, output] = nodes.weights[index, output] * header.learning_rate
            size = abs(trees.value[place, output])
            largest = max(largest, size) if size < np.inf else np.inf
            hessian = nodes.sums[index, output, HESSIAN] * grower.step_sizes[output, HESSIAN]
            trees.cover[place] += hessian
    header.trees += 1
    trees.ends[header.trees, 0] = first + grower.counts[0].numbered
    trees.ends[header.trees, 1] = trees.ends[header.trees - 1, 1] + words
    return largest
