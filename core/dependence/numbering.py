"""Numbering and ranking values, and joining rows into groups."""

import attrs
import numpy as np

from graftboost.core.base.arrays import Array


@attrs.frozen(eq=False)
class RowKey:
    """A number for each row, such as its group or its time. `source` tells the user where from."""

    values: Array
    source: str
    column: int | None = None


def numbered(values: Array) -> Array:
    """Return each value's index among the sorted distinct ones. NaN is one value, the last."""
    return np.asarray(np.unique(values, return_inverse=True)[1])


def joined(roots: Array, first: Array, second: Array) -> Array:
    """Join the groups of the rows `first[i]` and `second[i]`. A group's root is its lowest row."""
    roots = roots.copy()
    while (is_apart := roots[first] != roots[second]).any():
        first, second = roots[first[is_apart]], roots[second[is_apart]]
        np.minimum.at(roots, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(higher := roots[roots], roots):
            roots = higher
    return roots


def roots_of(groups: Array) -> Array:
    """Return the lowest row of each row's group."""
    _, lowest, numbers = np.unique(groups, return_index=True, return_inverse=True)
    return np.asarray(lowest[numbers])
