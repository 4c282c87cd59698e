"""The passes over rows: quantising their gradients, and moving them down a level."""

import math
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import inlined, kernel, unsigned
from graftboost.core.model.tree import LEAF
from graftboost.updaters.exact.columns import MISSING_KEY, key_of, row_of
from graftboost.updaters.exact.state import GRADIENT, HESSIAN, ROWS, Cells, Level, Rows

_FLOAT64_BITS, _INT64_BITS = 52, 62
_LIGHT_SHARE_OF_TOTAL = 2.0**-36


@kernel
def load_gradients(
    gradients: Array, sampled: Array, has_weight: Array, rows: Rows, root_sums: Array
) -> bool:
    """Quantise (rows, 2) gradients, and put all rows in the root. Return False unless finite.

    Values are rounded to the last digit that a float64 keeps of their total size. Then every sum
    is exact in any order, and splits that divide the rows alike have the very same gain. Where that
    would blur the lightest rows, all the digits of an int64 are used.
    """
    gradient_size = hessian_size = count = 0.0
    lightest = np.inf
    for row in range(len(gradients)):
        gradient, hessian = gradients[row, GRADIENT], gradients[row, HESSIAN]
        # A caller's own gradients are used as given, whatever the weights.
        is_active = sampled[row] & (has_weight[row] | (gradient != 0) | (hessian != 0))
        rows.is_active[row], rows.node[row] = is_active, 0
        count += is_active
        gradient_size += abs(gradient) * is_active
        hessian_size += abs(hessian) * is_active
        if is_active and hessian > 0:
            lightest = min(lightest, hessian)
    if not np.isfinite(gradient_size + hessian_size):
        return False
    root_sums[ROWS] = count
    bits = _INT64_BITS if lightest < _LIGHT_SHARE_OF_TOTAL * hessian_size else _FLOAT64_BITS
    for part, size in ((GRADIENT, gradient_size), (HESSIAN, hessian_size)):
        scale, total = math.ldexp(1.0, bits - math.frexp(size)[1]), 0
        for row in range(len(gradients)):
            rows.pairs[row, part] = np.rint(gradients[row, part] * scale * rows.is_active[row])
            total += rows.pairs[row, part]
        rows.step_sizes[part], root_sums[part] = 1 / scale, total / scale
    return True


@kernel
def descend(
    cells: Cells, nodes: Array, made: Array, rules: Array, level: Level, rows: Rows
) -> None:
    """Move the active rows of a level's split nodes to their children.

    Rows whose value is absent have no cell to find them by. So all rows are first sent as if it
    were absent, and then those that have a cell are sent again, by their value.
    """
    for row in range(len(rows.node)):
        index = unsigned(rows.node[row])
        if nodes[index].left != LEAF:
            key = 0 if rules[0].are_zeros_absent else MISSING_KEY
            _send(row, key, nodes[index].left, made[index], rows)
    for index in range(level.first, level.first + level.batch_size):
        if nodes[index].left != LEAF:
            for cell in cells.working[made[index].start : made[index].stop]:
                _send(row_of(cell), key_of(cell), nodes[index].left, made[index], rows)


@inlined
def _send(row: int, key: int, left: int, split: Any, rows: Rows) -> None:
    goes_right = not split.default_left if key == MISSING_KEY else key >= split.above
    rows.went_right[row], rows.node[row] = goes_right, left + goes_right
