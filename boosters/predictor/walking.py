"""Walking a few rows, whose keys are written, down packed trees.

Rows go down a tree together, each in a *lane*. Their steps are independent, so the core overlaps
them. `keys` holds LANES keys for each slot. Branches on an argument that may be None are settled
when compiling, so no caller pays for what it does not use.
"""

from typing import Any

import numpy as np

from graftboost.boosters.predictor.packing import HIGHEST_KEY, PackedTerms, PackedTrees
from graftboost.core.base.arrays import Array
from graftboost.core.compute import simd
from graftboost.core.compute.intrinsics import bits_of_float32, float32_of_bits, prefetch
from graftboost.core.compute.jit import inlined, on_gpu, subroutine, unsigned

LANES = 64
# So many walks fit in registers, and are enough to keep the core busy while loads arrive.
GROUP = 8
_INFINITE_KEY = 0x7F800000
# Beyond this depth a tree is likely to be lopsided, and it pays to see whether all have arrived.
_STEPS_UNCHECKED = 8
_TOP_LEVELS = 3
_NODES_FETCHED_PER_ROW, _NODES_PER_LINE = 8, 4


@inlined
def key_of(value: float | np.float32, missing_key: int) -> int:
    bits = bits_of_float32(value)
    key: int = -(bits & HIGHEST_KEY) if bits < 0 else bits
    return missing_key if np.isnan(value) else key


@inlined
def walk_lanes(
    trees: PackedTrees,
    terms: PackedTerms | None,
    keys: Array,
    places: Array,
    start: int,
    margin: Array | None,
    leaves: Array | None,
) -> None:
    """Add to a (rows, outputs) margin, or write (rows, trees) leaves, from row `start` on.

    `places` is scratch, with an entry for each lane in use.
    """
    for tree in range(len(trees.roots)):
        _descend(trees, tree, keys, places)
        if leaves is not None:
            for row in range(len(places)):
                leaves[start + row, tree] = places[row] - trees.roots[tree]
        if margin is not None:
            margins = margin[start : start + len(places)]
            if terms is not None:  # noqa: SIM102
                if terms.is_linear[tree]:
                    _add_models(trees, terms, tree, keys, places, margins)
                    continue
            for output in range(trees.output_counts[tree]):
                target = unsigned(trees.first_outputs[tree] + output)
                for row in range(len(places)):
                    margins[row, target] += trees.values[places[row], output]


@subroutine
def _add_models(
    trees: PackedTrees, terms: PackedTerms, tree: int, keys: Array, places: Array, margins: Array
) -> None:
    """Add what a tree's linear leaves give the rows that have arrived at `places`."""
    for output in range(trees.output_counts[tree]):
        target = unsigned(trees.first_outputs[tree] + output)
        for row in range(len(places)):
            place = places[row]
            total, is_complete = terms.intercepts[place, output], True
            for term in range(unsigned(terms.starts[place]), unsigned(terms.starts[place + 1])):
                key = keys[unsigned(terms.slots[term] * LANES + row)]
                is_complete &= abs(key) < _INFINITE_KEY
                value = float32_of_bits(abs(key) | key & ~HIGHEST_KEY)
                total += terms.coefficients[term, output] * value
            if terms.grid:
                total = np.rint(total / terms.grid) * terms.grid
            margins[row, target] += total if is_complete else trees.values[place, output]


@subroutine
def _descend(trees: PackedTrees, tree: int, keys: Array, places: Array) -> None:
    """Move all rows from the root to their leaves, a level at a time."""
    grouped = 0 if trees.has_categories[tree] else _descend_groups(trees, tree, keys, places)
    for row in range(grouped, len(places)):
        places[row] = trees.roots[tree]
    while _step_down(trees, keys[grouped:], places[grouped:]):
        pass


def _descend_no_groups(trees: PackedTrees, tree: int, keys: Array, places: Array) -> int:
    """A GPU's thread has one row."""
    return 0


@on_gpu(_descend_no_groups)
@inlined
def _descend_groups(trees: PackedTrees, tree: int, keys: Array, places: Array) -> int:
    """Move the rows that make whole groups down a numeric tree. Return how many they are."""
    grouped = len(places) // GROUP * GROUP
    _descend_top(trees.nodes, trees.roots[tree], keys, places[:grouped])
    following = trees.roots[min(tree + 1, len(trees.roots) - 1)]
    depth = trees.depths[tree] - _TOP_LEVELS
    for start in range(0, grouped, GROUP):
        _fetch(trees, following + start * _NODES_FETCHED_PER_ROW)
        descend_group(trees.nodes, keys[start:], LANES, 1, depth, places[start:])
    return grouped


@inlined
def _descend_top(nodes: Array, root: int, keys: Array, places: Array) -> None:
    """Take whole groups _TOP_LEVELS steps down, trying each of those few nodes on all rows."""
    top = _fork_at(nodes, root)
    left, right = _fork_at(nodes, top[2]), _fork_at(nodes, top[3])
    under_left = (_fork_at(nodes, left[2]), _fork_at(nodes, left[3]))
    under_right = (_fork_at(nodes, right[2]), _fork_at(nodes, right[3]))
    for start in range(0, len(places), GROUP):
        if_left = _two_steps(left, under_left, keys, start)
        if_right = _two_steps(right, under_right, keys, start)
        simd.store(places, start, simd.choose(_go_right(top, keys, start), if_left, if_right))


@inlined
def _fork_at(nodes: Array, place: int) -> tuple[int, int, int, int]:
    """Return a node's first key, its last left key and its children, which no store can change."""
    node = nodes[unsigned(place)]
    return (
        unsigned(node.slot) * unsigned(LANES),
        node.last_left_key,
        node.children[0],
        node.children[1],
    )


@inlined
def _go_right(fork: Any, keys: Array, start: int) -> Any:
    return simd.load(keys, fork[0] + unsigned(start)) > fork[1]


@inlined
def _two_steps(fork: Any, under: Any, keys: Array, start: int) -> Any:
    left, right = under
    return simd.choose(
        _go_right(fork, keys, start),
        simd.choose(_go_right(left, keys, start), left[2], left[3]),
        simd.choose(_go_right(right, keys, start), right[2], right[3]),
    )


@inlined
def _fetch(trees: PackedTrees, first: int) -> None:
    """Start loading a group's share of the next tree: a large model does not stay in the cache."""
    for line in range(GROUP * _NODES_FETCHED_PER_ROW // _NODES_PER_LINE):
        prefetch(trees.nodes, first + line * _NODES_PER_LINE)


@inlined
def descend_group(
    nodes: Array, keys: Array, slot_stride: int, lane_stride: int, depth: int, places: Array
) -> None:
    """Move the first GROUP `places` down numeric splits to their leaves, within `depth` steps."""

    def step(place: Any, lane: int) -> Any:
        node = nodes[place]
        key = keys[unsigned(node.slot) * unsigned(slot_stride) + unsigned(lane * lane_stride)]
        return unsigned(node.children[unsigned(key > node.last_left_key)])

    def step_four(at: Any, lane: int) -> Any:
        return (
            step(at[0], lane),
            step(at[1], lane + 1),
            step(at[2], lane + 2),
            step(at[3], lane + 3),
        )

    first = (unsigned(places[0]), unsigned(places[1]), unsigned(places[2]), unsigned(places[3]))
    last = (unsigned(places[4]), unsigned(places[5]), unsigned(places[6]), unsigned(places[7]))
    for _ in range(min(depth, _STEPS_UNCHECKED)):  # A loop of its own, or registers run short.
        first, last = step_four(first, 0), step_four(last, 4)
    for _ in range(_STEPS_UNCHECKED, depth):
        before = (first, last)
        first, last = step_four(first, 0), step_four(last, 4)
        if before == (first, last):
            break
    places[0], places[1], places[2], places[3] = first
    places[4], places[5], places[6], places[7] = last


@inlined
def _step_down(trees: PackedTrees, keys: Array, places: Array) -> int:
    """Return whether any row moved."""
    moved = 0
    for row in range(len(places)):
        place = places[row]
        node = trees.nodes[place]
        key = keys[unsigned(node.slot) * unsigned(LANES) + unsigned(row)]
        goes_right = key > node.last_left_key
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
