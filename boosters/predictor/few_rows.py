"""Predicting so few rows that the time goes on the call. Each goes down several trees at once."""

import numpy as np

from graftboost.boosters.predictor.packing import PackedTrees
from graftboost.boosters.predictor.walking import GROUP, descend_group, key_of
from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import kernel, unsigned
from graftboost.core.contracts.booster import FewRows

_TREE = np.dtype([(name, "i8") for name in ("root", "depth", "first_output", "outputs")])
_SLOT = np.dtype([("feature", "i4"), ("missing_key", "i4"), ("zero_key", "i4")], align=True)
_MOST_WALKS = 20_000


def few_rows_of(trees: PackedTrees, intercept: Array) -> FewRows | None:
    """Return the quick way for trees with numeric splits and plain leaves."""
    if trees.terms is not None or trees.has_categories.any():
        return None
    # Tables, because each argument of a kernel costs as much as several trees do.
    count, nodes, values, wide = len(trees.roots), trees.nodes, trees.values, trees.wide
    table = np.zeros(-(-count // GROUP) * GROUP, _TREE)  # The filling adds to no output.
    per_tree = (trees.roots, trees.depths, trees.first_outputs, trees.output_counts)
    table[:count] = np.rec.fromarrays(per_tree, _TREE)
    per_slot = (trees.slot_features, trees.slot_missing_keys, trees.slot_zero_keys)
    slots = np.asarray(np.rec.fromarrays(per_slot, _SLOT)).view(_SLOT)
    start, scratch_size = np.array(intercept), len(slots) + GROUP

    def margins(rows: Array) -> Array:
        margin = np.empty((len(rows), len(start)), start.dtype)
        scratch = np.empty(scratch_size, np.int32)
        if wide is None or rows.dtype == np.float32:
            _walk_rows(nodes, values, table, slots, start, rows, scratch, margin)
        else:
            numbers = wide.buckets.number_rows(rows)
            _walk_rows(wide.nodes, values, table, slots, start, numbers, scratch, margin)
        return margin

    return FewRows(margins, max(1, _MOST_WALKS // count))


@kernel
def _walk_rows(
    nodes: Array,
    values: Array,
    trees: Array,
    slots: Array,
    intercept: Array,
    rows: Array,
    scratch: Array,
    margin: Array,
) -> None:
    """Fill the (rows, outputs) margin of (rows, features) values. `scratch` is (GROUP + slots,)."""
    places, keys = scratch[:GROUP], scratch[GROUP:]
    for row in range(len(rows)):
        for index in range(len(slots)):
            slot = slots[index]
            key = key_of(np.float32(rows[row, unsigned(slot.feature)]), slot.missing_key)
            keys[index] = key or slot.zero_key
        for output in range(len(intercept)):
            margin[row, output] = intercept[output]
        for first in range(0, len(trees), GROUP):
            group, depth = trees[first:], 0
            for lane in range(GROUP):
                places[lane], depth = group[lane].root, max(depth, group[lane].depth)
            descend_group(nodes, keys, 1, 0, depth, places)
            for lane in range(GROUP):
                tree, leaf = group[lane], unsigned(places[lane])
                for output in range(tree.outputs):
                    margin[row, unsigned(tree.first_output + output)] += values[leaf, output]
