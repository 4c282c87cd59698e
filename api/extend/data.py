"""Data, and random draws."""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.base.keys import derive_key
from graftboost.core.compute.draws import fill_uniform
from graftboost.core.dataset import Dataset

__all__ = ["Array", "Context", "derive_key", "feature_values", "uniform_draws"]


def feature_values(
    data: Dataset,
    rows: slice | Array = slice(None),
    columns: slice | Array = slice(None),
    *,
    unrounded: bool = False,
) -> Array:
    """Return some cells, however they are stored, as read-only float32, or `unrounded` as float64.

    Missing values are NaN, and categories are their codes.
    """
    return (data.features.read_wide if unrounded else data.features.read)(rows, columns)


def uniform_draws(key: int, count: int) -> Array:
    """Return draws in [0, 1). Each depends on its index and on a key from `derive_key` alone."""
    draws = np.empty(count)
    fill_uniform(draws, key)
    return draws
