"""The fast path for a few rows. Each row goes down a block of trees together, a level at a time.

The steps in different trees are independent, so the CPU overlaps their loads. A large model's time
goes into those loads, so its nodes are packed again, into 8 bytes each.

One formula tests both kinds of split: the row goes right if `(operand << shift) < value`. The
operand belongs to the node, and the shift and the value to the row's cell.

    split        operand                    shift                    value
    numeric      the encoded threshold      0                        the encoded cell
    categorical  a bit for each category    the cell's to the sign   0

Sets of categories that are too large for an operand are the columns of a table of bytes, with a
row for each eight categories. So a cell finds its bit of every set in one short row, however many
categories there are. The operand is then the column, and the value is the start of that row.
"""

from typing import Any, NamedTuple

import numpy as np

from graftboost.boosters.predictor.packing import MISSING_GOES_LEFT, MISSING_GOES_RIGHT, PackedTrees
from graftboost.boosters.predictor.walking import (
    BLOCK_ROWS,
    category_of,
    encode,
    walk_dense,
)
from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.intrinsics import float32_of_bits
from graftboost.core.compute.jit import inlined, kernel, signed, unsigned
from graftboost.core.contracts.booster import FewRows
from graftboost.core.data.numbers import FLOAT64_INTEGERS

# `step` leads to the left child, which the right one follows; a leaf's is 0. The operand of a leaf
# is its place among the packed nodes, or else the bits of its float32 value.
_NODE, _LONG_NODE = (
    np.dtype([("operand", "i4"), ("variant", own), ("step", own)]) for own in ("u2", "u4")
)
_TREE = np.dtype([(name, "u4") for name in ("root", "depth", "first_output", "outputs")])
# A variant of large sets has a table of `height` by `width` bytes from `start` on, and two more
# rows: one that sends a cell left, and one that sends it right.
_VARIANT = np.dtype(
    [(name, "i4") for name in ("feature", "if_missing", "if_zero", "kind")]
    + [(name, "i8") for name in ("start", "height", "width")]
)
_KINDS = _NUMERIC, _SMALL_SET, _LARGE_SET, _LEAF = range(4)
_SMALL_CODES = 31
_BLOCK_TREES = 32
_MOST_WALKS = 20_000


class _Layout(NamedTuple):
    """Record arrays keep the arguments few: passing one takes as long as walking many trees."""

    nodes: Array
    trees: Array
    variants: Array
    large_sets: list[Array]  # For each variant of those, their places among the packed nodes


def few_rows_of(trees: PackedTrees, intercept: Array) -> FewRows | None:
    """Return the fast path, or None if the trees have both wide splits and linear leaves."""
    if trees.terms is not None:
        return None if trees.wide else _with_linear_leaves(trees, intercept)
    holds_values, wide = len(intercept) == 1 and trees.values.dtype == np.float32, trees.wide
    nodes, table, variants, large_sets = _lay_out(trees, holds_values)
    wide_nodes = _lay_out(trees._replace(nodes=wide.nodes), holds_values).nodes if wide else nodes
    sets = np.concatenate([_table_of(trees, it) for it in large_sets]) if large_sets else None
    leaf_values = None if holds_values else trees.values
    start, scratch_size = np.array(intercept), _BLOCK_TREES + 2 * len(variants)

    def margins(rows: Array, variants: Array = variants, features: Array | None = None) -> Array:
        margin, own = np.empty((len(rows), len(start)), start.dtype), nodes
        if wide is not None and rows.dtype != np.float32:
            rows, own = wide.buckets.number_rows(rows, features), wide_nodes
        scratch = np.empty(scratch_size, np.int64)
        _walk_rows(own, sets, leaf_values, table, variants, start, rows, scratch, margin)
        return margin

    # Sparse rows are made dense in just the features that the trees use.
    renumbered = variants.copy()
    used, renumbered["feature"] = np.unique(variants["feature"], return_inverse=True)
    used = used.astype(np.int64)

    def sparse_margins(matrix: Any, absent: float) -> Array | None:
        (count, width), cells = matrix.shape, matrix.data.astype(np.float64)
        starts, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
        rows = np.empty((count, len(used)))
        if not _gather(starts, indices, cells, width, used, absent, rows):
            return None
        return margins(rows, renumbered, used)

    return FewRows(margins, max(1, _MOST_WALKS // len(table)), sparse_margins)


def _lay_out(trees: PackedTrees, holds_values: bool) -> _Layout:
    """Give each node its operand, and put the children of each split side by side."""
    packed, index = trees.nodes, np.arange(len(trees.nodes))
    is_split = packed["children"][:, 0] != index
    counts, bits = np.diff(trees.category_starts), trees.category_words[trees.category_starts[:-1]]
    is_small = (counts == 1) & (bits >> _SMALL_CODES == 0)
    cases = [~is_split, counts == 0, is_small]
    kinds = np.select(cases, [_LEAF, _NUMERIC, _SMALL_SET], _LARGE_SET)
    of_leaves = trees.values[:, 0].view(np.int32) if holds_values else index
    operands = np.select(cases, [of_leaves, packed["last_left"], bits])
    uses, variant_of_node = np.unique(packed["variant"] * len(_KINDS) + kinds, return_inverse=True)
    own, kind = np.divmod(uses, len(_KINDS))
    per_variant = (trees.variant_features, trees.variant_missing, trees.variant_zero)
    large_sets, heights, widths = [], *np.zeros((2, len(uses)), np.int64)
    for variant in np.flatnonzero(kind == _LARGE_SET):
        large_sets.append(places := np.flatnonzero(variant_of_node == variant))
        operands[places] = np.arange(len(places))
        heights[variant], widths[variant] = 4 * counts[places].max(), len(places)
    sizes = (heights + 2) * widths

    # Each tree has its root, and then the two children of each of its splits.
    splits_before = np.cumsum(is_split) - is_split
    lefts = np.searchsorted(trees.roots, index, "right") + 2 * splits_before
    roots = lefts[trees.roots] - 1
    source = np.empty(len(roots) + 2 * is_split.sum(), np.intp)
    source[roots] = trees.roots
    source[lefts[is_split]], source[lefts[is_split] + 1] = packed["children"][is_split].T
    steps = np.where(is_split[source], lefts[source] - np.arange(len(source)), 0)
    node = _NODE if max(len(uses), steps.max()) < 2**16 else _LONG_NODE
    return _Layout(
        _records(node, operands[source], variant_of_node[source], steps),
        _records(_TREE, roots, trees.depths, trees.first_outputs, trees.output_counts),
        _records(
            _VARIANT,
            *(field[own] for field in per_variant),
            kind,
            sizes.cumsum() - sizes,
            heights,
            widths,
        ),
        large_sets,
    )


def _table_of(trees: PackedTrees, places: Array) -> Array:
    """Return the sets of those packed nodes as the columns of a flattened table."""
    starts, stops = trees.category_starts[places], trees.category_starts[places + 1]
    content = trees.category_words.astype("<u4", copy=False).view(np.uint8)
    sets = np.zeros((len(places), 4 * (stops - starts).max() + 2), np.uint8)
    for own, start, stop in zip(sets, (4 * starts).tolist(), (4 * stops).tolist(), strict=True):
        own[: stop - start] = content[start:stop]
    sets[:, -1] = 0xFF
    return sets.T.ravel()


def _records(dtype: np.dtype[Any], *fields: Array) -> Array:
    return np.asarray(np.rec.fromarrays(fields, dtype)).view(dtype)


def _with_linear_leaves(trees: PackedTrees, intercept: Array) -> FewRows:
    """Return a fast path that calls the batches' kernel."""
    terms, trees = trees.terms, trees._replace(terms=None)

    def margins(rows: Array) -> Array:
        margin = np.empty((len(rows), len(intercept)), intercept.dtype)
        margin[:] = intercept
        encoded = np.empty(len(trees.variant_features) * BLOCK_ROWS, np.int32)
        with np.errstate(over="ignore"):
            block = read_only(rows.astype(np.float32))
        walk_dense(trees, terms, block, 0, encoded, np.empty(BLOCK_ROWS, np.uint32), margin, None)
        return margin

    return FewRows(margins, max(1, _MOST_WALKS // len(trees.roots)))


@kernel
def _gather(
    starts: Array, indices: Array, cells: Array, width: int, used: Array, absent: float, rows: Array
) -> bool:
    """Fill (rows, used) from CSR arrays. Return False unless those are sound, sorted and exact."""
    if len(starts) != len(rows) + 1 or starts[0] != 0 or len(indices) != len(cells):
        return False
    for row in range(len(rows)):
        if not starts[row] <= starts[row + 1] <= len(cells):
            return False
        for place in range(len(used)):
            rows[row, place] = absent
        previous = -1
        for stored in range(starts[row], starts[row + 1]):
            feature, low, high = indices[stored], 0, len(used)
            if not previous < feature < width or abs(cells[stored]) >= FLOAT64_INTEGERS:
                return False
            previous = feature
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if used[middle] < feature else (low, middle)
            if low < len(used) and used[low] == feature:
                rows[row, low] = cells[stored]
    return True


@kernel
def _walk_rows(
    nodes: Array,
    sets: Array | None,
    values: Array | None,
    trees: Array,
    variants: Array,
    intercept: Array,
    rows: Array,
    scratch: Array,
    margin: Array,
) -> None:
    """Fill the (rows, outputs) margin from (rows, features). Without `values`, leaves hold them."""
    positions, cells = scratch[:_BLOCK_TREES], scratch[_BLOCK_TREES:]
    for row in range(len(rows)):
        for index in range(len(variants)):
            variant = variants[index]
            encoded = encode(np.float32(rows[row, unsigned(variant.feature)]), variant.if_missing)
            shift, value = _as_cell(encoded or variant.if_zero, variant)
            cells[2 * index], cells[2 * index + 1] = shift, value
        for output in range(len(intercept)):
            margin[row, output] = intercept[output]
        for first in range(0, len(trees), _BLOCK_TREES):
            block, total = trees[first : first + _BLOCK_TREES], margin[row, 0]
            _descend_block(nodes, sets, block, cells, positions)
            for tree in range(len(block)):
                leaf = nodes[unsigned(positions[tree])].operand
                if values is None:
                    total += float32_of_bits(leaf)
                else:
                    for output in range(block[tree].outputs):
                        target = unsigned(block[tree].first_output + output)
                        margin[row, target] += values[unsigned(leaf), output]
            if values is None:
                margin[row, 0] = total


@inlined
def _as_cell(encoded: int, variant: Any) -> tuple[int, int]:
    """Return the shift and the value that a variant's nodes test.

    For large sets, the shift is minus the category's bit within its byte.
    """
    if variant.kind == _LEAF:
        return 0, MISSING_GOES_LEFT
    if variant.kind == _NUMERIC:
        return 0, encoded
    code = category_of(encoded)
    if variant.kind == _LARGE_SET:
        row = min(code >> 3, variant.height) + (encoded == MISSING_GOES_RIGHT)
        return -(1 << (code & 7)), variant.start + row * variant.width
    if code < _SMALL_CODES:
        return 63 - code, 0
    return 0, 1 << _SMALL_CODES if encoded == MISSING_GOES_RIGHT else 0


@inlined
def _descend_block(
    nodes: Array, sets: Array | None, trees: Array, cells: Array, positions: Array
) -> None:
    """Write the node at which the row ends in each tree."""
    depth = 0
    for tree in range(len(trees)):
        positions[tree], depth = trees[tree].root, max(depth, trees[tree].depth)
    for _ in range(depth):
        moved = 0
        for tree in range(len(trees)):
            node = nodes[unsigned(positions[tree])]
            operand, step, cell = signed(node.operand), node.step, unsigned(2) * node.variant
            shift, value = cells[cell], cells[cell + unsigned(1)]
            goes_right = operand << (shift & 63) < value
            if sets is not None:  # A branch here would be mispredicted.
                is_listed = sets[unsigned((value + operand) * (shift < 0))] & -shift != 0
                goes_right = (shift < 0) & is_listed | (shift >= 0) & goes_right
            positions[tree] += signed(step) + goes_right
            moved |= signed(step)
        if not moved:
            break
