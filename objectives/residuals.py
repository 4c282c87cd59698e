"""Statistics of a round's residuals, for losses that adapt to their size."""

import math
from collections.abc import Callable

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.compute.jit import inlined, kernel
from graftboost.core.compute.pool import map_tasks
from graftboost.core.context import Context
from graftboost.core.data.targets import Targets
from graftboost.objectives.elementwise import column_of, labels_like, weights_of

# Fixed, so that the sums do not depend on the number of threads.
_BLOCK_ROWS = 65_536

Mean = Callable[[Array, Targets, Context, float], Array]


def mean_over_rows(term: Callable[[float, float], float]) -> Mean:
    """Compile `(residual, constant) -> value` into its weighted mean for each output."""
    inlined(term)

    def add_up(margin: Array, label: Array, weight: Array, constant: float) -> tuple[float, float]:
        total = mass = 0.0
        for row in range(len(margin)):
            scale = np.float64(weight[row]) if len(weight) else 1.0
            total += scale * term(np.float64(margin[row]) - np.float64(label[row]), constant)
            mass += scale
        return total, mass

    # The disk cache tells kernels apart by name.
    add_up.__qualname__ = f"{term.__module__}.{term.__qualname__}"
    compiled = kernel(add_up)

    def mean(margin: Array, targets: Targets, context: Context, constant: float) -> Array:
        label, weight = labels_like(margin, targets), weights_of(targets)

        def add_block(block: int) -> list[tuple[float, float]]:
            rows = slice(block * _BLOCK_ROWS, (block + 1) * _BLOCK_ROWS)
            return [
                compiled(
                    column_of(margin[rows], output),
                    column_of(label[rows], output),
                    weight[rows],
                    float(constant),
                )
                for output in range(margin.shape[1])
            ]

        blocks = map_tasks(context.threads, add_block, math.ceil(len(margin) / _BLOCK_ROWS))
        totals, masses = np.sum(blocks, axis=0).T
        return np.asarray(totals / masses)

    return mean


def _root_of_size(residual: float, _: float) -> float:
    return math.sqrt(abs(residual))


_mean_root = mean_over_rows(_root_of_size)


def typical_residuals(margin: Array, targets: Targets, context: Context) -> Array:
    """Return each output's squared mean of √|residual|, a size that outliers barely move."""
    return np.square(_mean_root(margin, targets, context, 0.0))


def constant_margin(values: Array, targets: Targets) -> Array:
    """Return a float32 (rows, outputs) margin with the same values in each row."""
    return np.broadcast_to(np.float32(values), (targets.num_rows, np.size(values)))


def label_quantiles(targets: Targets, levels: Array | float) -> Array:
    """Return quantiles of each label column; unweighted ones lie at position level * (rows + 1)."""
    label = targets.label.astype(np.float64)
    if targets.weight is None:
        return np.asarray(np.quantile(label, levels, axis=0, method="weibull"))
    return np.asarray(
        np.quantile(label, levels, axis=0, method="inverted_cdf", weights=targets.weight)
    )
