"""The fast path for a few rows, where call overhead dominates. Each row walks 8 trees at once."""

from typing import Any

import numpy as np

from graftboost.boosters.predictor.packing import PackedTrees
from graftboost.boosters.predictor.walking import (
    BLOCK_ROWS,
    GROUP,
    descend_group,
    encode,
    walk_dense,
)
from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.jit import kernel, unsigned
from graftboost.core.contracts.booster import FewRows
from graftboost.core.data.numbers import FLOAT64_INTEGERS

_TREE = np.dtype([(name, "i8") for name in ("root", "depth", "first_output", "outputs")])
_VARIANT = np.dtype([("feature", "i4"), ("if_missing", "i4"), ("if_zero", "i4")], align=True)
_MOST_WALKS = 20_000


def few_rows_of(trees: PackedTrees, intercept: Array) -> FewRows | None:
    """Return the fast path, or None if the trees have both wide splits and linear leaves."""
    if trees.terms is not None:
        return None if trees.wide else _with_linear_leaves(trees, intercept)
    # Record arrays keep the arguments few: passing one takes as long as walking several trees.
    count, nodes, values, wide = len(trees.roots), trees.nodes, trees.values, trees.wide
    table = np.zeros(-(-count // GROUP) * GROUP, _TREE)  # The padding adds to no output.
    per_tree = (trees.roots, trees.depths, trees.first_outputs, trees.output_counts)
    table[:count] = np.rec.fromarrays(per_tree, _TREE)
    per_variant = (trees.variant_features, trees.variant_missing, trees.variant_zero)
    variants = np.asarray(np.rec.fromarrays(per_variant, _VARIANT)).view(_VARIANT)
    categories = (
        (trees.category_starts, trees.category_words) if trees.has_categories.any() else None
    )
    start, scratch_size = np.array(intercept), len(variants) + GROUP

    def margins(rows: Array, variants: Array = variants, features: Array | None = None) -> Array:
        margin = np.empty((len(rows), len(start)), start.dtype)
        scratch = np.empty(scratch_size, np.int32)
        if wide is None or rows.dtype == np.float32:
            _walk_rows(nodes, categories, values, table, variants, start, rows, scratch, margin)
        else:
            numbers = wide.buckets.number_rows(rows, features)
            _walk_rows(
                wide.nodes, categories, values, table, variants, start, numbers, scratch, margin
            )
        return margin

    # Sparse rows are made dense in just the features that the trees use.
    renumbered = variants.copy()
    used, renumbered["feature"] = np.unique(trees.variant_features, return_inverse=True)
    used = used.astype(np.int64)

    def sparse_margins(matrix: Any, absent: float) -> Array | None:
        (count, width), cells = matrix.shape, matrix.data.astype(np.float64)
        starts, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
        rows = np.empty((count, len(used)))
        if not _gather(starts, indices, cells, width, used, absent, rows):
            return None
        return margins(rows, renumbered, used)

    return FewRows(margins, max(1, _MOST_WALKS // count), sparse_margins)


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
    categories: tuple[Array, Array] | None,
    values: Array,
    trees: Array,
    variants: Array,
    intercept: Array,
    rows: Array,
    scratch: Array,
    margin: Array,
) -> None:
    """Fill the (rows, outputs) margin from (rows, features). `scratch` is (GROUP + variants,)."""
    positions, encoded = scratch[:GROUP], scratch[GROUP:]
    for row in range(len(rows)):
        for index in range(len(variants)):
            variant = variants[index]
            value = encode(np.float32(rows[row, unsigned(variant.feature)]), variant.if_missing)
            encoded[index] = value or variant.if_zero
        for output in range(len(intercept)):
            margin[row, output] = intercept[output]
        for first in range(0, len(trees), GROUP):
            group, depth = trees[first:], 0
            for walk in range(GROUP):
                positions[walk], depth = group[walk].root, max(depth, group[walk].depth)
            descend_group(nodes, categories, encoded, 1, 0, depth, positions)
            for walk in range(GROUP):
                tree, leaf = group[walk], unsigned(positions[walk])
                for output in range(tree.outputs):
                    margin[row, unsigned(tree.first_output + output)] += values[leaf, output]
