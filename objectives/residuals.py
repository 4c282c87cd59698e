"""Statistics of a round's residuals, for losses that adapt to their size."""

import math

import numpy as np

from graftboost import Targets
from graftboost.extend import Array, on_all_rows
from graftboost.kernels import Constants, mean_over_rows


def _root_of_size(margin: float, label: float, constants: Constants) -> float:
    return math.sqrt(abs(margin - label))


def typical_residuals(margin: Array, targets: Targets, threads: int = 1) -> Array:
    """Return each output's squared mean of √|residual|, a size that outliers barely move."""
    return np.square(mean_over_rows(_root_of_size, margin, targets, (), threads))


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
