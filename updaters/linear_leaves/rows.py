"""Copying each leaf's rows together, with just its *terms*: the numeric features on its path."""

from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.jit import kernel, unsigned
from graftboost.core.compute.pool import map_ranges
from graftboost.core.contracts.updater import TreeRequest
from graftboost.core.data.column_reader import ColumnReader
from graftboost.core.model.topology import UNREACHABLE, checked_parents
from graftboost.core.model.tree import LEAF, Tree
from graftboost.plugins.errors import PluginError

_LEFT_OUT = -1
_ALL_ROWS = np.empty(0, np.bool_)
_ROWS_PER_THREAD = 20_000


class LeafRows(NamedTuple):
    """For each leaf with terms, a *record* of each row that counts, in the rows' order.

    A record is the row's value for each term, and then its gradient and hessian for each output.
    """

    outputs: int
    term_starts: Array  # (nodes + 1,) into `features`
    features: Array  # (terms,)
    counts: Array  # (nodes,) of records
    cell_starts: Array  # (nodes,) into `cells`
    cells: Array  # float32


def rows_by_leaf(tree: Tree, leaves: Array, request: TreeRequest) -> LeafRows:
    data, outputs = request.data, tree.num_outputs
    term_starts, features = _terms(tree, request)
    gradients = read_only(np.ascontiguousarray(request.gradients, np.float32))
    sampled = read_only(_ALL_ROWS if request.sampled is None else request.sampled)
    leaves = read_only(np.ascontiguousarray(leaves))
    counts, positions = np.zeros(tree.num_nodes, np.int64), np.empty(data.num_rows, np.int64)
    _number_rows(term_starts, leaves, sampled, gradients, counts, positions)
    sizes = counts * (np.diff(term_starts) + 2 * outputs)
    cells = np.empty(sizes.sum(), np.float32)
    rows = LeafRows(outputs, term_starts, features, counts, np.cumsum(sizes) - sizes, cells)
    if len(cells):
        reader = ColumnReader(data.features, features)

        def copy(start: int, stop: int) -> None:
            _copy(
                reader.read(start, stop), start, reader.places, leaves, positions, gradients, rows
            )

        threads = request.context.threads
        map_ranges(threads, copy, data.num_rows, _ROWS_PER_THREAD, reader.block_rows)
    return rows


def _terms(tree: Tree, request: TreeRequest) -> tuple[Array, Array]:
    """Return each node's start among the terms, and their features, which rise within a leaf."""
    parents = checked_parents(tree)
    is_numeric = (parents != UNREACHABLE) & (tree.left != LEAF) & ~tree.is_categorical
    distinct, numbers = np.unique(tree.feature[is_numeric], return_inverse=True)
    if len(distinct) and not 0 <= distinct[0] <= distinct[-1] < request.data.num_features:
        raise PluginError("A tree has a feature out of range.")
    number_of_node = np.full(tree.num_nodes, _LEFT_OUT)
    number_of_node[is_numeric] = numbers
    starts, seen = np.zeros(tree.num_nodes + 1, np.int64), np.empty(len(distinct), np.int64)
    _trace(parents, tree.left, number_of_node, seen, starts, np.empty(0, np.int64))
    found = np.empty(starts[-1], np.int64)
    _trace(parents, tree.left, number_of_node, seen, starts, found)
    order = np.lexsort([found, np.repeat(np.arange(tree.num_nodes), np.diff(starts))])
    return starts, distinct[found[order]].astype(np.int64)


@kernel
def _trace(
    parents: Array, left: Array, numbers: Array, seen: Array, starts: Array, found: Array
) -> None:
    """Walk from each leaf to the root, and list the distinct features on the way.

    `numbers` has each split's feature, renumbered from 0, and `seen` is scratch with an entry for
    each. The lists go to `found` if it has room, and their starts to the (nodes + 1,) `starts`.
    """
    seen.fill(_LEFT_OUT)
    count = 0
    for leaf in range(len(parents)):
        node = leaf if left[leaf] == LEAF and parents[leaf] != UNREACHABLE else 0
        while node:
            node = parents[node]
            number = numbers[node]
            if number != _LEFT_OUT and seen[number] != leaf:
                seen[number] = leaf
                if count < len(found):
                    found[count] = number
                count += 1
        starts[leaf + 1] = count


@kernel
def _number_rows(
    term_starts: Array,
    leaves: Array,
    sampled: Array,
    gradients: Array,
    counts: Array,
    positions: Array,
) -> None:
    """Number the rows that count within their leaves, in (rows,) `positions`, and count by node.

    A row of weight zero has no gradient or hessian, and does not count.
    """
    for row in range(len(leaves)):
        leaf, is_counted = unsigned(leaves[row]), False
        for output in range(len(gradients)):
            is_counted |= (gradients[output, row, 0] != 0) | (gradients[output, row, 1] != 0)
        is_counted &= term_starts[leaf] < term_starts[leaf + unsigned(1)]
        if len(sampled):
            is_counted &= sampled[row]
        positions[row] = counts[leaf] if is_counted else _LEFT_OUT
        counts[leaf] += is_counted


@kernel
def _copy(
    block: Array,
    start: int,
    columns: Array,
    leaves: Array,
    positions: Array,
    gradients: Array,
    rows: LeafRows,
) -> None:
    """Write the records of a block that begins at row `start`. `columns` is (terms,)."""
    for row in range(start, start + len(block)):
        if positions[row] == _LEFT_OUT:
            continue
        leaf, values = leaves[row], block[row - start]
        of_leaf = columns[rows.term_starts[leaf] : rows.term_starts[leaf + 1]]
        terms = len(of_leaf)
        record = rows.cells[rows.cell_starts[leaf] + positions[row] * (terms + 2 * rows.outputs) :]
        for term in range(terms):
            record[term] = values[unsigned(of_leaf[term])]
        for output in range(rows.outputs):
            record[terms + 2 * output] = gradients[output, row, 0]
            record[terms + 2 * output + 1] = gradients[output, row, 1]
