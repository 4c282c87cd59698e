"""The fast path for a few rows, where call overhead dominates. Each row walks 8 trees at once."""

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

    def margins(rows: Array) -> Array:
        margin = np.empty((len(rows), len(start)), start.dtype)
        scratch = np.empty(scratch_size, np.int32)
        if wide is None or rows.dtype == np.float32:
            _walk_rows(nodes, categories, values, table, variants, start, rows, scratch, margin)
        else:
            numbers = wide.buckets.number_rows(rows)
            _walk_rows(
                wide.nodes, categories, values, table, variants, start, numbers, scratch, margin
            )
        return margin

    return FewRows(margins, max(1, _MOST_WALKS // count))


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
