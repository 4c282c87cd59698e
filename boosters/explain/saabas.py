"""Approximate contributions: each split credits its feature with the change in expected value."""

from graftboost.boosters.explain.outline import Outline, goes_right
from graftboost.boosters.explain.paths import Paths
from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import kernel
from graftboost.core.model.tree import LEAF


@kernel
def approximate_block(
    outline: Outline, paths: Paths, block: Array, totals: Array, result: Array
) -> None:
    """Write the used features' places in a (rows, outputs, features + 1) `result`.

    `block` is (rows, features), and `totals` (lanes, slots, outputs) scratch. As many rows as
    there are lanes take a tree in turn, which keeps it in the cache.
    """
    for start in range(0, len(block), len(totals)):
        rows = block[start : start + len(totals)]
        totals.fill(0)
        for tree in range(len(paths.first_outputs)):
            first_output = paths.first_outputs[tree]
            for lane in range(len(rows)):
                node = outline.starts[tree]
                while outline.right[node] != LEAF:
                    is_right = goes_right(outline, node, rows[lane, outline.feature[node]])
                    child = outline.right[node] if is_right else node + 1
                    for output in range(paths.output_counts[tree]):
                        change = paths.expected[child, output] - paths.expected[node, output]
                        totals[lane, paths.slot[node], first_output + output] += change
                    node = child
        for lane in range(len(rows)):
            for slot, feature in enumerate(paths.slot_features):
                for output in range(totals.shape[2]):
                    result[start + lane, output, feature] = totals[lane, slot, output]
