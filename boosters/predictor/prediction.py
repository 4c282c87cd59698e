"""Predicting with packed trees: choosing the kernel, and sharing the rows among threads."""

import numpy as np

from graftboost.boosters.predictor.first_walks import is_left_to_numpy, walk_with_numpy
from graftboost.boosters.predictor.packing import PackedTrees, packed, prepared_for
from graftboost.boosters.predictor.sparse_prediction import sparse_walker
from graftboost.boosters.predictor.vector_packing import VECTOR_ROWS, pack_vectors
from graftboost.boosters.predictor.vector_prediction import add_vectors, is_faster
from graftboost.boosters.predictor.walking import BLOCK_ROWS, add_leaf_values, walk_dense
from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.pool import map_ranges
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.device import Device
from graftboost.core.data.column_reader import ColumnReader
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.model.tree import Forest
from graftboost.plugins.errors import PluginError

_WALKS_PER_THREAD = 20_000
_WALKS_PER_CALL = 20_000_000
_VALUES_PER_WALK = 256  # A larger tree may be deep, and counts as several.
# Smaller jobs would not repay compiling the vector predictor, or packing the trees for it.
_LEAST_VECTOR_ROWS, _LEAST_VECTOR_TREES, _LEAST_VECTOR_WALKS = VECTOR_ROWS // 2, 8, 50_000


def add_forest(
    forest: Forest, rounds: range, features: Features, margin: Array, threads: int
) -> None:
    """Do as `add_trees` does, with the vector predictor where that is faster."""
    trees, features = prepared_for(whole := packed(forest, rounds), features)
    rows, count = features.num_rows, len(trees.roots)
    if (
        rows >= _LEAST_VECTOR_ROWS
        and count >= _LEAST_VECTOR_TREES
        and rows * count >= _LEAST_VECTOR_WALKS
        and not isinstance(features, SparseFeatures)
        and not isinstance(margin, DeviceArray)
        and not is_left_to_numpy(trees, rows)
    ):
        settings = (rounds, trees.nodes is whole.nodes)  # Wide splits have nodes of their own.
        vectors = forest.derived("vector trees", settings, lambda: pack_vectors(trees))
        if vectors is not None and is_faster(vectors, trees, rows):
            add_vectors(vectors, features, margin, threads)
            return
    _for_blocks(trees, features, margin, None, threads)


def add_trees(trees: PackedTrees, features: Features, margin: Array, threads: int) -> None:
    """Add the trees, one after another, to a (rows, outputs) margin of their values' dtype."""
    _for_blocks(*prepared_for(trees, features), margin, None, threads)


def find_leaves(
    trees: PackedTrees, features: Features, threads: int, device: Device | None = None
) -> Array:
    """Return the node at which each row ends in each tree, as (rows, trees)."""
    allocate = np.empty if device is None else device.empty
    leaves = allocate((features.num_rows, len(trees.roots)), np.int32)
    _for_blocks(*prepared_for(trees, features), None, leaves, threads)
    return np.asarray(leaves)


def add_known_leaves(
    values: Array, first_output: int, leaf_of_row: Array, margin: Array, threads: int
) -> None:
    """Add a tree's (nodes, outputs) values to the margin of rows whose leaves are known."""
    if isinstance(margin, DeviceArray):
        from graftboost.boosters.predictor import device_rows

        device_rows.add_values(values, first_output, leaf_of_row, margin)
        return
    leaves = read_only(np.ascontiguousarray(leaf_of_row, np.int32))

    def add(start: int, stop: int) -> bool:
        return add_leaf_values(
            read_only(values), first_output, leaves[start:stop], margin[start:stop]
        )

    if leaves.shape != margin.shape[:1] or not all(map_ranges(threads, add, len(margin), 100_000)):
        raise PluginError("An updater's leaf_of_row must name a node of its tree for each row.")


def _for_blocks(
    trees: PackedTrees, features: Features, margin: Array | None, leaves: Array | None, threads: int
) -> None:
    count, terms = len(trees.roots), None if margin is None else trees.terms
    if trees.terms is not None:  # Terms go separately, so `trees` has one type for numba.
        trees = trees._replace(terms=None)
    if isinstance(target := leaves if margin is None else margin, DeviceArray):
        from graftboost.boosters.predictor import device_rows

        device_rows.walk(target.device, trees, terms, features, margin, leaves)
        return
    largest = max(BLOCK_ROWS, _WALKS_PER_CALL // max(count, trees.values.size // _VALUES_PER_WALK))
    if sparse := sparse_walker(trees, features):
        walk, read, block_rows = sparse
    else:
        reader = ColumnReader(features, trees.variant_features)
        walk, read, block_rows = walk_dense, reader.read, reader.block_rows
        if reader.places is not trees.variant_features:
            trees = trees._replace(variant_features=reader.places)
        if terms is None and is_left_to_numpy(trees, features.num_rows):
            for start in range(0, features.num_rows, block_rows):
                block = read(start, min(start + block_rows, features.num_rows))
                walk_with_numpy(trees, block, start, margin, leaves)
            return

    def run(start: int, stop: int) -> None:
        encoded = np.empty(len(trees.variant_features) * BLOCK_ROWS, np.int32)
        positions = np.empty(BLOCK_ROWS, np.uint32)
        walk(trees, terms, read(start, stop), start, encoded, positions, margin, leaves)

    smallest = max(BLOCK_ROWS, _WALKS_PER_THREAD // count)
    map_ranges(threads, run, features.num_rows, smallest, min(largest, block_rows))
