"""Compiled Newton steps on one coefficient at a time, for one output.

`residuals` is float32 (2 * rows,): each row's hessian, and its gradient as the steps so far have
left it. For dense columns all gradients come first, which suits vector instructions; for sparse
ones each is beside its hessian, which saves a cache miss. `coefficients` is (features + 1,).
"""

from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.intrinsics import prefetch
from graftboost.core.compute.jit import inlined, kernel, subroutine, unsigned
from graftboost.core.matrix.linear_columns import Columns

# A dense column is summed in this many interleaved partial sums, as SIMD lanes would. That fixes
# the order of the additions on any processor.
LANES = 256
CELLS_PER_CALL = 1 << 27  # Python sees Ctrl-C only between calls.

# With more residuals than fit in a core's cache, prefetch them, even past the column's end.
_MOST_CACHED = 1 << 17
_CELLS_AHEAD = 48


class Rule(NamedTuple):
    """The learning rate, and the penalties times the total weight of the rows.

    A feature is left alone if its curvature, the sum of hessian * x², is below its least curvature.
    """

    eta: float
    l1: float
    l2: float
    least_curvatures: Array  # (features,)


@kernel
def sum_pairs(pairs: Array) -> tuple[float, float]:
    """Zero the (rows, 2) gradient `pairs` that have a negative hessian, and sum the others."""
    slope = curvature = 0.0
    for row in range(len(pairs)):
        if pairs[row, 1] < 0:
            pairs[row, 0] = pairs[row, 1] = 0
        slope += pairs[row, 0]
        curvature += pairs[row, 1]
    return slope, curvature


@kernel
def start_residuals(pairs: Array, step: np.float32, is_dense: bool, residuals: Array) -> None:
    """Fill `residuals` from (rows, 2) `pairs`, as a step of the bias leaves them."""
    stride, gap = (1, len(pairs)) if is_dense else (2, 1)
    for row in range(len(pairs)):
        residuals[unsigned(row * stride)] = pairs[row, 0] + pairs[row, 1] * step
        residuals[unsigned(row * stride + gap)] = pairs[row, 1]


@kernel
def step_features(
    order: Array, columns: Columns, rule: Rule, coefficients: Array, residuals: Array, lanes: Array
) -> int:
    """Move the features of `order` in turn. Return how many were done before it was time to pause.

    `lanes` is (2, LANES) scratch.
    """
    is_dense, starts, rows, values = columns
    cells = 0
    for index in range(len(order)):
        if cells > CELLS_PER_CALL:
            return index
        feature = unsigned(order[index])
        start, stop = starts[feature], starts[feature + unsigned(1)]
        cells += stop - start
        change = _best_change(columns, feature, rule, coefficients, residuals, lanes)
        step = np.float32(rule.eta * change)
        if step == 0:
            continue
        coefficients[feature] += step
        if is_dense:
            _shift_dense(values[start:stop], step, residuals)
        else:
            for place in range(unsigned(start), unsigned(stop)):
                at = unsigned(2) * rows[place]
                residuals[at] += residuals[at + unsigned(1)] * values[place] * step
    return len(order)


@kernel
def size_changes(
    first: int,
    columns: Columns,
    rule: Rule,
    coefficients: Array,
    residuals: Array,
    lanes: Array,
    sizes: Array,
) -> None:
    """Fill `sizes` with how far each feature from `first` on would move, if it were the next."""
    for index in range(len(sizes)):
        change = _best_change(columns, first + index, rule, coefficients, residuals, lanes)
        sizes[index] = abs(change)


@inlined
def _best_change(
    columns: Columns, feature: int, rule: Rule, coefficients: Array, residuals: Array, lanes: Array
) -> float:
    """Return the best change of one feature's coefficient."""
    start, stop = columns.starts[feature], columns.starts[unsigned(feature) + unsigned(1)]
    if columns.is_dense:
        slope, curvature = _sum_dense(columns.values[start:stop], residuals, lanes)
    else:
        slope = curvature = 0.0
        looks_ahead = len(residuals) > _MOST_CACHED and stop + _CELLS_AHEAD <= len(columns.rows)
        for place in range(unsigned(start), unsigned(stop)):
            if looks_ahead:
                prefetch(residuals, unsigned(2) * columns.rows[place + unsigned(_CELLS_AHEAD)])
            value, at = np.float64(columns.values[place]), unsigned(2) * columns.rows[place]
            slope += residuals[at] * value
            curvature += residuals[at + unsigned(1)] * value * value
    return change_for(slope, curvature, rule, feature, coefficients)


@inlined
def change_for(
    slope: float, curvature: float, rule: Rule, feature: int, coefficients: Array
) -> float:
    """Return the change that minimises the penalised quadratic, stopping at zero on the way."""
    if curvature < rule.least_curvatures[feature]:
        return 0.0
    coefficient = coefficients[feature]
    slope += rule.l2 * coefficient
    curvature += rule.l2
    # The L1 penalty pulls towards zero from the side where the optimum would lie without it.
    side = np.copysign(1.0, coefficient * curvature - slope)
    change = -(slope + side * rule.l1) / curvature
    return float(-coefficient if side * (coefficient + change) < 0 else change)


@subroutine
def _sum_dense(column: Array, residuals: Array, lanes: Array) -> tuple[float, float]:
    """Return the loss's first and second derivatives by the coefficient of a whole column."""
    used = min(LANES, len(column))
    slopes, curvatures = lanes[0][:used], lanes[1][:used]
    slopes[:] = 0.0
    curvatures[:] = 0.0
    for start in range(0, len(column), LANES):
        values = column[start : start + LANES]
        gradients, hessians = residuals[start:], residuals[len(column) + start :]
        for lane in range(len(values)):
            value = np.float64(values[lane])
            slopes[lane] += gradients[lane] * value
            curvatures[lane] += hessians[lane] * value * value
    slope = curvature = 0.0
    for lane in range(used):
        slope += slopes[lane]
        curvature += curvatures[lane]
    return slope, curvature


@subroutine
def _shift_dense(column: Array, step: np.float32, residuals: Array) -> None:
    """Update the gradients for a step on a dense column's coefficient."""
    hessians = residuals[len(column) :]
    for row in range(len(column)):
        residuals[row] += hessians[row] * column[row] * step
