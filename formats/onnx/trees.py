"""A forest as TreeEnsembleRegressor nodes.

That operator only compares numbers. Its successor has categorical splits, but ONNX Runtime unrolls
each into a chain of comparisons, and runs out of memory on ordinary models. So a categorical split
gets a column of its own, looked up by the category, in which 1 means "right".
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import numpy_helper

from graftboost.extend import LEAF, Array, Levels, Member, Topology, Tree
from graftboost.formats.onnx.graph import Value
from graftboost.formats.onnx.inputs import Table

# Trees are divided among several nodes, so that each adds about this many columns to a batch.
_MOST_ADDED_COLUMNS = 512
_BITS = (1 << np.arange(8))[:, None]


def forest_margins(
    table: Table, members: Sequence[Member], levels: Mapping[int, Levels], outputs: int
) -> Iterator[Value]:
    """Yield (rows, outputs) parts of the margin."""
    for group in _groups([it for it in members if it.tree.linear is None]):
        votes = [(member.first_output, member.values) for member in group]
        yield _ensemble(table, [member.tree for member in group], levels, votes, outputs)
    for group in _groups([it for it in members if it.tree.linear is not None]):
        yield _linear_leaves(table, group, levels, outputs)


def _groups(members: Sequence[Member]) -> Iterator[list[Member]]:
    group: list[Member] = []
    columns = 0
    for member in members:
        if columns >= _MOST_ADDED_COLUMNS:
            yield group
            group, columns = [], 0
        group.append(member)
        columns += int(np.count_nonzero(member.tree.is_categorical))
        if (linear := member.tree.linear) is not None:
            columns += 1 + np.diff(linear.starts).max()
    if group:
        yield group


def _ensemble(
    table: Table,
    trees: Sequence[Tree],
    levels: Mapping[int, Levels],
    votes: Sequence[tuple[int, Array]],
    width: int,
) -> Value:
    """Return the float32 (rows, width) sums of the votes of the rows' leaves.

    A tree's votes are the first column that they add to, and (nodes, columns) values.
    """
    bounds = np.cumsum([0, *(tree.num_nodes for tree in trees)])
    links = Topology.of(bounds, _joined(trees, "left"), _joined(trees, "right"))
    table, feature, threshold = _as_numeric_splits(table, trees, links, levels)

    # ONNX takes no nodes that the root does not lead to, so the others are numbered anew.
    nodes = np.sort(np.concatenate([bounds[:-1], *(below.ravel() for _, below in links.levels())]))
    tree_of, is_leaf = links.tree_of(nodes), links.left[nodes] == LEAF
    number, left, right = np.zeros((3, bounds[-1]), np.int64)
    number[nodes] = np.arange(len(nodes)) - nodes.searchsorted(bounds)[tree_of]
    left[links.splits], right[links.splits] = number[links.left_child], number[links.right_child]

    voters, columns, weights = [], [], []
    leaves = np.split(nodes[is_leaf], nodes[is_leaf].searchsorted(bounds[1:-1]))
    for start, own, (first, values) in zip(bounds[:-1], leaves, votes, strict=True):
        voters.append(own.repeat(values.shape[1]))
        columns.append(np.tile(first + np.arange(values.shape[1]), len(own)))
        weights.append(values[own - start].ravel())
    voter, dtype = np.concatenate(voters), table.values.dtype
    return table.values.graph.apply(
        "TreeEnsembleRegressor",
        table.values,
        dtype=np.float32,
        n_targets=width,
        nodes_treeids=tree_of,
        nodes_nodeids=number[nodes],
        nodes_modes=np.where(is_leaf, b"LEAF", b"BRANCH_LT"),
        nodes_featureids=table.places[feature[nodes]],
        nodes_truenodeids=left[nodes],
        nodes_falsenodeids=right[nodes],
        nodes_missing_value_tracks_true=_joined(trees, "default_left")[nodes].astype(int),
        target_treeids=links.tree_of(voter),
        target_nodeids=number[voter],
        target_ids=np.concatenate(columns),
        **_reals("nodes_values", np.where(is_leaf, 0, threshold[nodes]).astype(dtype)),
        **_reals("target_weights", np.concatenate(weights).astype(dtype)),
    )


def _joined(trees: Sequence[Tree], name: str) -> Array:
    return np.concatenate([getattr(tree, name) for tree in trees])


def _reals(name: str, values: Array) -> dict[str, Any]:
    """Return an attribute of floats. Lists of them are float32, so float64 goes in a tensor."""
    if values.dtype == np.float32:
        return {name: values}
    return {f"{name}_as_tensor": numpy_helper.from_array(values)}


def _as_numeric_splits(
    table: Table, trees: Sequence[Tree], links: Topology, levels: Mapping[int, Levels]
) -> tuple[Table, Array, Array]:
    """Add the columns that the splits need. Also return each node's feature and threshold."""
    graph, is_split = table.values.graph, links.left != LEAF
    is_wide = table.values.dtype == np.float64
    threshold = _joined(trees, "unrounded_threshold" if is_wide else "threshold")
    feature = np.where(is_split, _joined(trees, "feature"), 0)
    is_categorical = _joined(trees, "is_categorical") & is_split
    blocks, first = [], len(table.places)
    count = first

    if (is_marked := _joined(trees, "zero_is_missing") & is_split & ~is_categorical).any():
        marked, places = np.unique(feature[is_marked], return_inverse=True)
        cells = table.columns(marked)
        blocks.append(graph.where(cells.astype(np.float32).equals(0), np.nan, cells))
        feature[is_marked], count = count + places, count + len(marked)

    by_feature = defaultdict(list)
    for node in np.flatnonzero(is_categorical).tolist():
        by_feature[int(feature[node])].append(node)
    for at, nodes in by_feature.items():
        # Each 8 splits share a byte for each code. The last row, that of code -1, is for missing.
        goes_right = np.zeros((levels[at].count + 1, 8, -(-len(nodes) // 8)), np.bool_)
        by_split = goes_right.reshape(len(goes_right), -1)
        for place, (node, index) in enumerate(
            zip(nodes, links.tree_of(np.array(nodes)), strict=True)
        ):
            tree, own = trees[index], node - links.bounds[index]
            codes = tree.right_categories(own)
            by_split[codes[codes < levels[at].count], place] = True
            by_split[-1, place] = not tree.default_left[own]
        packed = graph.constant(np.packbits(goes_right, 1, bitorder="little")[:, 0], np.uint8)
        bits = graph.apply("BitwiseAnd", packed.take(table.codes[at], axis=0), _BITS)
        blocks.append(bits.reshape(0, by_split.shape[1]))
        feature[nodes], threshold[nodes] = count + np.arange(len(nodes)), 0.5
        count += by_split.shape[1]
    return table.appended(blocks, count - first), feature, threshold


def _linear_leaves(
    table: Table, members: Sequence[Member], levels: Mapping[int, Levels], outputs: int
) -> Value:
    """Find each row's leaf in each tree, and then compute that leaf's linear model."""
    graph, trees = table.values.graph, [member.tree for member in members]
    starts = np.cumsum([0, *(tree.num_nodes for tree in trees)])
    votes = [(at, np.arange(tree.num_nodes)[:, None]) for at, tree in enumerate(trees)]
    leaf = _ensemble(table, trees, levels, votes, len(trees)).astype(np.int64) + starts[:-1]

    # All leaves get the same number of terms. Those that they lack use a last column of zeros.
    terms = max(1, *(np.diff(tree.linear.starts).max() for tree in trees if tree.linear))
    width = max(tree.num_outputs for tree in trees)
    places = np.full((starts[-1], terms), table.width)
    coefficients = np.zeros((starts[-1], terms, width))
    intercepts, plain = np.zeros((2, starts[-1], width))
    to_outputs = np.zeros((len(trees), width, outputs))
    for at, member in enumerate(members):
        tree, linear, span = member.tree, member.tree.linear, slice(*starts[at : at + 2])
        assert linear is not None
        node = np.arange(tree.num_nodes).repeat(np.diff(linear.starts))
        term, own = np.arange(len(node)) - linear.starts[node], slice(tree.num_outputs)
        places[span][node, term] = table.places[linear.features]
        coefficients[span][node, term, own] = linear.coefficients
        intercepts[span, own], plain[span, own] = linear.intercepts, tree.value
        to_outputs[at, own, member.outputs] = member.weight * np.eye(tree.num_outputs)

    def of_leaf(array: Array) -> Value:
        return graph.constant(array, array.dtype).take(leaf, axis=0)

    values = graph.joined([table.values, table.zeros()], np.float32)
    cells = graph.apply(
        "GatherElements", values, of_leaf(places).reshape(0, len(trees) * terms), axis=1
    )
    cells = cells.astype(np.float64).reshape(0, len(trees), terms, 1)
    fitted = of_leaf(intercepts) + (cells * of_leaf(coefficients)).reduce("ReduceSum", 2)
    added = graph.where(fitted.is_finite(), fitted, of_leaf(plain))  # Finite if all cells are
    return graph.apply(
        "MatMul", added.reshape(0, len(trees) * width), to_outputs.reshape(-1, outputs)
    )
