"""Saabas's approximation: each split credits its feature with the change in expected value."""

from graftboost.boosters.explain.outline import Outline, goes_right
from graftboost.boosters.explain.paths import Paths
from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import kernel
from graftboost.core.model.tree import LEAF


@kernel
def approximate_block(
    outline: Outline, paths: Paths, block: Array, totals: Array, result: Array
) -> None:
    """Write the used features' values into a (rows, outputs, features + 1) `result`.

    `block` is (rows, features), and `totals` is (batch rows, columns, outputs) scratch. A batch of
    rows goes down each tree in turn, which keeps the tree in the cache.
    """
    for start in range(0, len(block), len(totals)):
        rows = block[start : start + len(totals)]
        totals.fill(0)
        for tree in range(len(paths.first_outputs)):
            first_output = paths.first_outputs[tree]
            for row in range(len(rows)):
                node = outline.starts[tree]
                while outline.right[node] != LEAF:
                    is_right = goes_right(outline, node, rows[row, outline.feature[node]])
                    child = outline.right[node] if is_right else node + 1
                    for output in range(paths.output_counts[tree]):
                        change = paths.expected[child, output] - paths.expected[node, output]
                        totals[row, paths.column[node], first_output + output] += change
                    node = child
        for row in range(len(rows)):
            for column, feature in enumerate(paths.column_features):
                for output in range(totals.shape[2]):
                    result[start + row, output, feature] = totals[row, column, output]
