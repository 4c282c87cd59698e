"""The prediction kernels: walking a block of rows down packed trees.

The rows of a block go down each tree together. Their steps are independent, so the CPU overlaps
them. `encoded` is (variants, BLOCK_ROWS), flattened, and `positions` holds the node that each row
is at. packing.py explains variants, and how the encoding routes missing values.

A test of `argument is None` is resolved when compiling, so callers pay only for what they use.
"""

from typing import Any

import numpy as np

from graftboost.boosters.predictor.packing import (
    MAGNITUDE_BITS,
    PackedTerms,
    PackedTrees,
)
from graftboost.core.base.arrays import Array
from graftboost.core.compute import simd
from graftboost.core.compute.intrinsics import bits_of_float32, float32_of_bits, prefetch
from graftboost.core.compute.jit import inlined, kernel, on_gpu, signed, subroutine, unsigned

BLOCK_ROWS = 64
# Walks that are interleaved. Eight fit in registers, and hide the latency of each other's loads.
GROUP = 8
_ENCODED_INFINITY = 0x7F800000
_ENCODED_NO_CODE = 0x4E800000  # 2**30, which is beyond any category
# A deeper tree is likely to be unbalanced, so further steps stop once all walks are at leaves.
_STEPS_UNCHECKED = 8
_TOP_LEVELS = 3
_NODES_FETCHED_PER_ROW, _NODES_PER_LINE = 8, 4


@inlined
def encode(value: float | np.float32, if_missing: int) -> int:
    """Return an int32 that sorts as the float32 does, or `if_missing` for NaN."""
    bits = bits_of_float32(value)
    ordered: int = -(bits & MAGNITUDE_BITS) if bits < 0 else bits
    return if_missing if np.isnan(value) else ordered


@kernel
def walk_dense(
    trees: PackedTrees,
    terms: PackedTerms | None,
    block: Array,
    first_row: int,
    encoded: Array,
    positions: Array,
    margin: Array | None,
    leaves: Array | None,
) -> None:
    """Walk (rows, features) values, which start at `first_row`. For the rest see `walk_block`."""
    for start in range(0, len(block), BLOCK_ROWS):
        rows = block[start : start + BLOCK_ROWS]
        _encode_rows(
            trees.variant_features, trees.variant_missing, trees.variant_zero, rows, encoded
        )
        walk_block(trees, terms, encoded, positions[: len(rows)], first_row + start, margin, leaves)


@subroutine
def _encode_rows(features: Array, missing: Array, zero: Array, rows: Array, encoded: Array) -> None:
    """Fill `encoded` from (rows, features) values. The first three arguments are (variants,)."""
    for variant in range(len(features)):
        feature, if_missing = unsigned(features[variant]), missing[variant]
        for row in range(len(rows)):
            encoded[variant * BLOCK_ROWS + row] = encode(rows[row, feature], if_missing)
        if zero[variant]:
            for cell in range(variant * BLOCK_ROWS, variant * BLOCK_ROWS + len(rows)):
                encoded[cell] = encoded[cell] or if_missing


@inlined
def walk_block(
    trees: PackedTrees,
    terms: PackedTerms | None,
    encoded: Array,
    positions: Array,
    start: int,
    margin: Array | None,
    leaves: Array | None,
) -> None:
    """Walk the encoded rows down all trees. They are the data's rows from `start` on.

    Add to a (rows, outputs) `margin`, or write (rows, trees) `leaves`. `positions` is scratch, with
    an entry for each row of the block.
    """
    for tree in range(len(trees.roots)):
        _descend(trees, tree, encoded, positions)
        if leaves is not None:
            for row in range(len(positions)):
                leaves[start + row, tree] = positions[row] - trees.roots[tree]
        if margin is not None:
            margins = margin[start : start + len(positions)]
            if terms is not None:  # noqa: SIM102
                if terms.is_linear[tree]:
                    _add_linear_leaves(trees, terms, tree, encoded, positions, margins)
                    continue
            for output in range(trees.output_counts[tree]):
                target = unsigned(trees.first_outputs[tree] + output)
                for row in range(len(positions)):
                    margins[row, target] += trees.values[positions[row], output]


@subroutine
def _add_linear_leaves(
    trees: PackedTrees,
    terms: PackedTerms,
    tree: int,
    encoded: Array,
    positions: Array,
    margins: Array,
) -> None:
    """Add a tree's linear leaves. A row without all their values gets the leaf's plain value."""
    for output in range(trees.output_counts[tree]):
        target = unsigned(trees.first_outputs[tree] + output)
        for row in range(len(positions)):
            leaf = positions[row]
            total, is_complete = terms.intercepts[leaf, output], True
            for term in range(unsigned(terms.starts[leaf]), unsigned(terms.starts[leaf + 1])):
                bits = encoded[unsigned(terms.variants[term] * BLOCK_ROWS + row)]
                is_complete &= abs(bits) < _ENCODED_INFINITY
                value = float32_of_bits(abs(bits) | bits & ~MAGNITUDE_BITS)
                total += terms.coefficients[term, output] * value
            if terms.grid:
                total = np.rint(total / terms.grid) * terms.grid
            margins[row, target] += total if is_complete else trees.values[leaf, output]


@subroutine
def _descend(trees: PackedTrees, tree: int, encoded: Array, positions: Array) -> None:
    """Move all rows from the root to their leaves, a level at a time."""
    grouped = 0 if trees.has_categories[tree] else _descend_groups(trees, tree, encoded, positions)
    for row in range(grouped, len(positions)):
        positions[row] = trees.roots[tree]
    while _step_down(trees, encoded[grouped:], positions[grouped:]):
        pass


def _descend_no_groups(trees: PackedTrees, tree: int, encoded: Array, positions: Array) -> int:
    """The GPU's version: a thread has one row, so there are no groups."""
    return 0


@on_gpu(_descend_no_groups)
@inlined
def _descend_groups(trees: PackedTrees, tree: int, encoded: Array, positions: Array) -> int:
    """Move whole groups of rows down a tree of numeric splits. Return how many rows that is."""
    grouped = len(positions) // GROUP * GROUP
    _descend_top(trees.nodes, trees.roots[tree], encoded, positions[:grouped])
    following = trees.roots[min(tree + 1, len(trees.roots) - 1)]
    depth = trees.depths[tree] - _TOP_LEVELS
    for start in range(0, grouped, GROUP):
        _prefetch_next_tree(trees, following + start * _NODES_FETCHED_PER_ROW)
        _descend_group(trees.nodes, encoded[start:], depth, positions[start:])
    return grouped


@inlined
def _descend_top(nodes: Array, root: int, encoded: Array, positions: Array) -> None:
    """Take the first _TOP_LEVELS steps with SIMD: test all 7 top nodes, a row in each lane."""
    top = _load_split(nodes, root)
    left, right = _load_split(nodes, top[2]), _load_split(nodes, top[3])
    under_left = (_load_split(nodes, left[2]), _load_split(nodes, left[3]))
    under_right = (_load_split(nodes, right[2]), _load_split(nodes, right[3]))
    for start in range(0, len(positions), GROUP):
        if_left = _two_steps(left, under_left, encoded, start)
        if_right = _two_steps(right, under_right, encoded, start)
        simd.store(positions, start, simd.choose(_go_right(top, encoded, start), if_left, if_right))


@inlined
def _load_split(nodes: Array, position: int) -> tuple[int, int, int, int]:
    """Return a node's offset in `encoded`, its `last_left` and its children.

    They are copied into a tuple, so that the compiler need not reload them after each store.
    """
    node = nodes[unsigned(position)]
    return (
        unsigned(node.variant) * unsigned(BLOCK_ROWS),
        node.last_left,
        node.children[0],
        node.children[1],
    )


@inlined
def _go_right(split: Any, encoded: Array, start: int) -> Any:
    return simd.load(encoded, split[0] + unsigned(start)) > split[1]


@inlined
def _two_steps(split: Any, under: Any, encoded: Array, start: int) -> Any:
    left, right = under
    return simd.choose(
        _go_right(split, encoded, start),
        simd.choose(_go_right(left, encoded, start), left[2], left[3]),
        simd.choose(_go_right(right, encoded, start), right[2], right[3]),
    )


@inlined
def _prefetch_next_tree(trees: PackedTrees, first: int) -> None:
    """Prefetch a group's part of the next tree, since a large model does not stay in the cache."""
    for line in range(GROUP * _NODES_FETCHED_PER_ROW // _NODES_PER_LINE):
        prefetch(trees.nodes, first + line * _NODES_PER_LINE)


@inlined
def _descend_group(nodes: Array, encoded: Array, depth: int, positions: Array) -> None:
    """Move the first GROUP rows down numeric splits to their leaves, in `depth` steps."""

    def step(position: Any, row: int) -> Any:
        node = nodes[position]
        value = encoded[unsigned(node.variant) * unsigned(BLOCK_ROWS) + unsigned(row)]
        return unsigned(node.children[unsigned(value > node.last_left)])

    def step_four(at: Any, row: int) -> Any:
        return (
            step(at[0], row),
            step(at[1], row + 1),
            step(at[2], row + 2),
            step(at[3], row + 3),
        )

    first = (
        unsigned(positions[0]),
        unsigned(positions[1]),
        unsigned(positions[2]),
        unsigned(positions[3]),
    )
    last = (
        unsigned(positions[4]),
        unsigned(positions[5]),
        unsigned(positions[6]),
        unsigned(positions[7]),
    )
    for _ in range(min(depth, _STEPS_UNCHECKED)):  # Two loops, or registers would spill.
        first, last = step_four(first, 0), step_four(last, 4)
    for _ in range(_STEPS_UNCHECKED, depth):
        before = (first, last)
        first, last = step_four(first, 0), step_four(last, 4)
        if before == (first, last):
            break
    positions[0], positions[1], positions[2], positions[3] = first
    positions[4], positions[5], positions[6], positions[7] = last


@inlined
def category_of(value: int) -> int:
    """Return the code that an encoded value is. A negative or missing one is beyond any code."""
    bits = min(signed(value) & 0xFFFFFFFF, _ENCODED_NO_CODE)
    code: int = signed(float32_of_bits(np.int32(bits)))
    return code


@inlined
def is_listed(categories: tuple[Array, Array], position: int, value: int) -> bool:
    """Whether a split lists the category of an encoded value. This takes no branch."""
    starts, words = categories
    start, stop = starts[unsigned(position)], starts[unsigned(position) + unsigned(1)]
    code = category_of(value)
    word = start + (code >> 5)
    return bool(words[unsigned(min(word, stop))] >> (code & 31) & (word < stop))


@inlined
def _step_down(trees: PackedTrees, encoded: Array, positions: Array) -> int:
    """Take one step with each row, at a numeric or categorical split. Return whether any moved."""
    moved, categories = 0, (trees.category_starts, trees.category_words)
    for row in range(len(positions)):
        position = positions[row]
        node = trees.nodes[position]
        value = encoded[unsigned(node.variant) * unsigned(BLOCK_ROWS) + unsigned(row)]
        goes_right = (value > node.last_left) | is_listed(categories, position, value)
        positions[row] = node.children[unsigned(goes_right)]
        moved |= positions[row] != position
    return moved


@kernel
def add_leaf_values(values: Array, first_output: int, leaf_of_row: Array, margin: Array) -> bool:
    """Add each row's leaf value to its margin. If a leaf is out of range, only return False."""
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
