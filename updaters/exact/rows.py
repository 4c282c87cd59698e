"""The passes over rows: taking in their gradients, and sending them down a level."""

import math

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.compute.jit import kernel, unsigned
from graftboost.core.tree import LEAF
from graftboost.updaters.exact.state import GRADIENT, HESSIAN, ROWS, Rows


@kernel
def load_gradients(
    gradients: Array, sampled: Array, has_weight: Array, rows: Rows, root_sums: Array
) -> bool:
    """Put all rows in the root, given (rows, 2) gradients. Return False if one is not finite.

    Values are rounded to the last digit that a float64 keeps of their total size. Then every sum
    is exact in any order, and splits that divide the rows alike have the very same gain.
    """
    gradient_size = hessian_size = count = 0.0
    for row in range(len(gradients)):
        gradient, hessian = gradients[row, GRADIENT], gradients[row, HESSIAN]
        # A caller's own gradients are used as given, whatever the weights.
        is_active = sampled[row] & (has_weight[row] | (gradient != 0) | (hessian != 0))
        rows.is_active[row], rows.node[row] = is_active, 0
        count += is_active
        gradient_size += abs(gradient) * is_active
        hessian_size += abs(hessian) * is_active
    if not np.isfinite(gradient_size + hessian_size):
        return False
    root_sums[ROWS] = count
    for part, size in ((GRADIENT, gradient_size), (HESSIAN, hessian_size)):
        scale = math.ldexp(1.0, 52 - math.frexp(size)[1])
        unit, total = 1 / scale, 0.0
        for row in range(len(gradients)):
            rounded = np.rint(gradients[row, part] * scale) * unit * rows.is_active[row]
            rows.pairs[row, part] = rounded
            total += rounded
        root_sums[part] = total
    return True


@kernel
def descend(values: Array, nodes: Array, rows: Rows, start: int, stop: int) -> None:
    """Move those rows from split nodes to their children; `values` is (features, rows)."""
    for row in range(start, stop):
        node = nodes[unsigned(rows.node[row])]
        if node.left != LEAF:
            value = values[unsigned(node.feature), row]
            goes_right = (value >= node.threshold) | (np.isnan(value) & (not node.default_left))
            rows.went_right[row], rows.node[row] = goes_right, node.left + goes_right
