"""Statistics of a round's residuals, for losses that adapt to their size."""

import math
from collections.abc import Callable

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.compute.jit import inlined
from graftboost.core.compute.pool import map_ranges
from graftboost.core.contracts.placement import on_all_rows
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.data.targets import Targets
from graftboost.objectives.loops import (
    ROWS_PER_THREAD,
    column_of,
    labels_like,
    named_kernel,
    weights_for,
)

Mean = Callable[[Array, Targets, Context, float], Array]


def mean_over_rows(term: Callable[[float, float], float]) -> Mean:
    """Compile `(residual, constant) -> value` into its weighted mean for each output."""
    inlined(term)

    def fill(margin: Array, label: Array, constant: float, terms: Array) -> None:
        for row in range(len(margin)):
            terms[row] = term(np.float64(margin[row]) - np.float64(label[row]), constant)

    compiled = named_kernel(fill, f"{term.__module__}.{term.__qualname__}")

    def mean(margin: Array, targets: Targets, context: Context, constant: float) -> Array:
        label = labels_like(margin, targets)
        if isinstance(margin, DeviceArray):
            from graftboost.objectives import device_loops

            weight = weights_for(margin, targets)
            sums = device_loops.sum_terms(compiled, margin, label, weight, float(constant))
            return sums / targets.derived(_total_weight, None, lambda: _total_weight(targets))
        terms = np.empty(margin.shape[::-1])

        def write(start: int, stop: int) -> None:
            for output in range(len(terms)):
                margins, labels = (
                    column_of(table[start:stop], output) for table in (margin, label)
                )
                compiled(margins, labels, float(constant), terms[output, start:stop])

        map_ranges(context.threads, write, len(margin), ROWS_PER_THREAD // len(terms))
        return targets.mean(terms.T)

    return mean


def _total_weight(targets: Targets) -> float:
    weight = targets.weight
    return float(targets.num_rows if weight is None else targets.shard.total(weight))


def _root_of_size(residual: float, _: float) -> float:
    return math.sqrt(abs(residual))


_mean_root = mean_over_rows(_root_of_size)


def typical_residuals(margin: Array, targets: Targets, context: Context) -> Array:
    """Return each output's squared mean of √|residual|, a size that outliers barely move."""
    return np.square(_mean_root(margin, targets, context, 0.0))


def constant_margin(values: Array, targets: Targets) -> Array:
    """Return a (rows, outputs) margin with the same values in each row, in the labels' dtype."""
    values = np.asarray(values, targets.label.dtype)
    return np.broadcast_to(values, (targets.num_rows, values.size))


def label_quantiles(targets: Targets, levels: Array | float) -> Array:
    """Return quantiles of each label column.

    They lie at position level * (rows + 1), where a whole weight counts as so many rows. Other
    weights give no positions to interpolate between, and the quantile is then one of the labels.
    """
    return on_all_rows(lambda whole: _quantiles(whole, levels), targets)


def _quantiles(targets: Targets, levels: Array | float) -> Array:
    label, weight = targets.label.astype(np.float64), targets.weight
    if weight is None:
        return np.asarray(np.quantile(label, levels, axis=0, method="weibull"))
    weight = weight.astype(np.float64)

    def at(shares: Array | float) -> Array:
        return np.asarray(np.quantile(label, shares, axis=0, method="inverted_cdf", weights=weight))

    if (weight != np.floor(weight)).any():
        return at(levels)
    rows = weight.sum()
    whole, part = np.divmod(np.clip(levels * (rows + 1), 1, rows), 1)
    # The row at a position, counted from 1, covers the shares around (position - 0.5) / rows.
    below, above = at((whole - 0.5) / rows), at(np.minimum(whole + 0.5, rows) / rows)
    return np.asarray(below + part * (above - below))
