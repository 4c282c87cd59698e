"""Walking rows down packed trees."""

from collections.abc import Callable

import numpy as np

from graftboost.boosters.packing import HIGHEST_KEY, PackedTrees
from graftboost.core.arrays import Array, read_only
from graftboost.core.compute.intrinsics import bits_of_float32, float32_of_bits
from graftboost.core.compute.jit import inlined, kernel, subroutine, unsigned
from graftboost.core.compute.pool import map_ranges
from graftboost.core.data.features import Features
from graftboost.plugins.errors import PluginError

# Rows that go down a tree together. Their steps are independent, so the core overlaps them.
_LANES = 64
_WALKS_PER_THREAD = 20_000
_WALKS_PER_CALL = 20_000_000


def add_trees(trees: PackedTrees, features: Features, margin: Array, threads: int) -> None:
    """Add the trees, one after another, to a (rows, outputs) margin of their values' dtype."""
    _for_blocks(_add_trees, trees, features, margin, threads)


def find_leaves(trees: PackedTrees, features: Features, threads: int) -> Array:
    """Return the node at which each row ends in each tree, as (rows, trees)."""
    leaves = np.empty((features.num_rows, len(trees.roots)), np.int32)
    _for_blocks(_find_leaves, trees, features, leaves, threads)
    return leaves


def add_known_leaves(
    values: Array, first_output: int, leaf_of_row: Array, margin: Array, threads: int
) -> None:
    """Add a tree's (nodes, outputs) values to the margin of rows whose leaves are known."""
    leaves = read_only(np.ascontiguousarray(leaf_of_row, np.int32))

    def add(start: int, stop: int) -> bool:
        return _add_values(read_only(values), first_output, leaves[start:stop], margin[start:stop])

    if leaves.shape != margin.shape[:1] or not all(map_ranges(threads, add, len(margin), 100_000)):
        raise PluginError("An updater's leaf_of_row must name a node of its tree for each row.")


def _for_blocks(
    walk: Callable[..., None], trees: PackedTrees, features: Features, result: Array, threads: int
) -> None:
    def run(start: int, stop: int) -> None:
        keys = np.empty(len(trees.slot_features) * _LANES, np.int32)
        places = np.empty(_LANES, np.uint32)
        walk(trees, features.read(slice(start, stop)), keys, places, result[start:stop])

    count = len(trees.roots)
    smallest = max(_LANES, _WALKS_PER_THREAD // count)
    largest = min(features.block_rows, max(_LANES, _WALKS_PER_CALL // count))
    map_ranges(threads, run, features.num_rows, smallest, largest)


@kernel
def _add_trees(trees: PackedTrees, block: Array, keys: Array, places: Array, margin: Array) -> None:
    """`block` is (rows, features) and `margin` (rows, outputs); the rest is scratch."""
    for start in range(0, len(block), _LANES):
        rows, margins = block[start : start + _LANES], margin[start : start + _LANES]
        _write_keys(trees.slot_features, trees.slot_missing_keys, rows, keys)
        for tree in range(len(trees.roots)):
            _descend(trees, tree, keys, places[: len(rows)])
            for output in range(trees.output_counts[tree]):
                target = unsigned(trees.first_outputs[tree] + output)
                for row in range(len(rows)):
                    margins[row, target] += trees.values[places[row], output]


@kernel
def _find_leaves(
    trees: PackedTrees, block: Array, keys: Array, places: Array, leaves: Array
) -> None:
    """`block` is (rows, features) and `leaves` (rows, trees); the rest is scratch."""
    for start in range(0, len(block), _LANES):
        rows = block[start : start + _LANES]
        _write_keys(trees.slot_features, trees.slot_missing_keys, rows, keys)
        for tree in range(len(trees.roots)):
            _descend(trees, tree, keys, places[: len(rows)])
            for row in range(len(rows)):
                leaves[start + row, tree] = places[row] - trees.roots[tree]


@subroutine
def _write_keys(features: Array, missing_keys: Array, rows: Array, keys: Array) -> None:
    """Fill `keys`, slot after slot, from (rows, features) values."""
    for slot in range(len(features)):
        feature, missing_key = unsigned(features[slot]), missing_keys[slot]
        for row in range(len(rows)):
            value = rows[row, feature]
            bits = bits_of_float32(value)
            key = -(bits & HIGHEST_KEY) if bits < 0 else bits
            keys[slot * _LANES + row] = missing_key if np.isnan(value) else key


@subroutine
def _descend(trees: PackedTrees, tree: int, keys: Array, places: Array) -> None:
    """Move all rows from the root to their leaves, a level at a time."""
    for row in range(len(places)):
        places[row] = trees.roots[tree]
    if trees.has_categories[tree]:
        while _step_down(trees, keys, places, True):
            pass
    else:
        while _step_down(trees, keys, places, False):
            pass


@inlined
def _step_down(trees: PackedTrees, keys: Array, places: Array, has_categories: bool) -> int:
    """Return whether any row moved. Without categories there is no branch to mispredict."""
    moved = 0
    for row in range(len(places)):
        place = places[row]
        node = trees.nodes[place]
        key = keys[unsigned(node.slot) * unsigned(_LANES) + unsigned(row)]
        goes_right = key > node.last_left_key
        if has_categories:
            start, stop = trees.category_starts[place], trees.category_starts[place + 1]
            if start < stop:
                code = float32_of_bits(key) if key >= 0 else np.float32(np.inf)
                goes_right = key == HIGHEST_KEY
                if code < 32 * (stop - start):
                    word = trees.category_words[start + (int(code) >> 5)]
                    goes_right = word >> (int(code) & 31) & 1 == 1
        places[row] = node.children[unsigned(goes_right)]
        moved |= places[row] != place
    return moved


@kernel
def _add_values(values: Array, first_output: int, leaf_of_row: Array, margin: Array) -> bool:
    """Return False, leaving the margin half done, if a leaf is out of range."""
    for output in range(values.shape[1]):
        target = unsigned(first_output + output)
        for row in range(len(leaf_of_row)):
            leaf = unsigned(leaf_of_row[row])
            if leaf >= unsigned(len(values)):
                return False
            margin[row, target] += values[leaf, output]
    return True
