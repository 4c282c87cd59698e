"""Predicting with packed trees, a block of rows at a time."""

import numpy as np

from graftboost.boosters.predictor.packing import PackedTerms, PackedTrees, fitted_to
from graftboost.boosters.predictor.sparse_prediction import sparse_walker
from graftboost.boosters.predictor.walking import LANES, key_of, walk_lanes
from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.jit import kernel, subroutine, unsigned
from graftboost.core.compute.pool import map_ranges
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.device import Device
from graftboost.core.data.column_reader import ColumnReader
from graftboost.core.data.features import Features
from graftboost.plugins.errors import PluginError

_WALKS_PER_THREAD = 20_000
_WALKS_PER_CALL = 20_000_000
_VALUES_PER_WALK = 256  # A larger tree may be deep, and counts as several.


def add_trees(trees: PackedTrees, features: Features, margin: Array, threads: int) -> None:
    """Add the trees, one after another, to a (rows, outputs) margin of their values' dtype."""
    _for_blocks(trees, features, margin, None, threads)


def find_leaves(
    trees: PackedTrees, features: Features, threads: int, device: Device | None = None
) -> Array:
    """Return the node at which each row ends in each tree, as (rows, trees)."""
    allocate = np.empty if device is None else device.empty
    leaves = allocate((features.num_rows, len(trees.roots)), np.int32)
    _for_blocks(trees, features, None, leaves, threads)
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
        return _add_values(read_only(values), first_output, leaves[start:stop], margin[start:stop])

    if leaves.shape != margin.shape[:1] or not all(map_ranges(threads, add, len(margin), 100_000)):
        raise PluginError("An updater's leaf_of_row must name a node of its tree for each row.")


def _for_blocks(
    trees: PackedTrees, features: Features, margin: Array | None, leaves: Array | None, threads: int
) -> None:
    trees, features = fitted_to(trees, features)
    count, terms = len(trees.roots), None if margin is None else trees.terms
    if trees.terms is not None:  # One compiled form of the trees serves both kinds.
        trees = trees._replace(terms=None)
    if isinstance(target := leaves if margin is None else margin, DeviceArray):
        from graftboost.boosters.predictor import device_rows

        device_rows.walk(target.device, trees, terms, features, margin, leaves)
        return
    largest = max(LANES, _WALKS_PER_CALL // max(count, trees.values.size // _VALUES_PER_WALK))
    if sparse := sparse_walker(trees, features):
        walk, read, block_rows = sparse
    else:
        reader = ColumnReader(features, trees.slot_features)
        walk, read, block_rows = _walk_block, reader.read, reader.block_rows
        if reader.places is not trees.slot_features:
            trees = trees._replace(slot_features=reader.places)

    def run(start: int, stop: int) -> None:
        keys = np.empty(len(trees.slot_features) * LANES, np.int32)
        places = np.empty(LANES, np.uint32)
        walk(trees, terms, read(start, stop), start, keys, places, margin, leaves)

    smallest = max(LANES, _WALKS_PER_THREAD // count)
    map_ranges(threads, run, features.num_rows, smallest, min(largest, block_rows))


@kernel
def _walk_block(
    trees: PackedTrees,
    terms: PackedTerms | None,
    block: Array,
    first_row: int,
    keys: Array,
    places: Array,
    margin: Array | None,
    leaves: Array | None,
) -> None:
    """`block` is (rows, features) from `first_row` on; for the rest see `walk_lanes`."""
    for start in range(0, len(block), LANES):
        rows = block[start : start + LANES]
        _write_keys(trees.slot_features, trees.slot_missing_keys, trees.slot_zero_keys, rows, keys)
        walk_lanes(trees, terms, keys, places[: len(rows)], first_row + start, margin, leaves)


@subroutine
def _write_keys(
    features: Array, missing_keys: Array, zero_keys: Array, rows: Array, keys: Array
) -> None:
    """Fill `keys`, slot after slot, from (rows, features) values."""
    for slot in range(len(features)):
        feature, missing_key = unsigned(features[slot]), missing_keys[slot]
        for row in range(len(rows)):
            keys[slot * LANES + row] = key_of(rows[row, feature], missing_key)
        if zero_keys[slot]:
            for place in range(slot * LANES, slot * LANES + len(rows)):
                keys[place] = keys[place] or missing_key


@kernel
def _add_values(values: Array, first_output: int, leaf_of_row: Array, margin: Array) -> bool:
    """Return False, and add nothing, if a leaf is out of range."""
    highest = np.uint32(0)
    for row in range(len(leaf_of_row)):
        highest = max(highest, np.uint32(leaf_of_row[row]))
    if highest >= len(values):
        return False
    for output in range(values.shape[1]):
        target = unsigned(first_output + output)
        for row in range(len(leaf_of_row)):
            margin[row, target] += values[np.uint32(leaf_of_row[row]), output]
    return True
