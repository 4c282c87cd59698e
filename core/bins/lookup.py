"""Finding the bin index of a value, by searching its feature's edges."""

from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.bins.mappers import MISSING_BIN, BinMappers
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.compute import simd
from graftboost.core.compute.jit import inlined, kernel, signed, subroutine, unsigned

_ROWS_PER_SEARCH = 256
_WINDOW = 16  # The edges in two SIMD vectors

PLAIN, ZERO_IS_MISSING, MISSING_IS_ZERO = range(3)


class BinLookup(NamedTuple):
    """The arrays of BinMappers, in a form that kernels take."""

    starts: Array
    limits: Array
    policies: Array  # (features,) how zeros and missing values are treated

    @classmethod
    def of(cls, mappers: BinMappers) -> "BinLookup":
        policies = policies_of(mappers.parameters, mappers.is_categorical)
        return cls(read_only(mappers.starts), read_only(mappers.limits), policies)


def policies_of(parameters: BinParameters, is_categorical: Array) -> Array:
    """Return how each feature treats zeros and missing values, for `under_policy`."""
    policy = ZERO_IS_MISSING if parameters.zero_as_missing else PLAIN
    return np.where(is_categorical, PLAIN, policy if parameters.use_missing else MISSING_IS_ZERO)


def bins_of(lookup: BinLookup, features: Array, values: Array) -> Array:
    """Return the uint16 bin index of each float32 value, given its feature."""
    bin_indices = np.empty(values.shape, np.uint16)
    features = np.broadcast_to(features, values.shape).astype(np.int64, order="C")
    _fill_bins(lookup, features.reshape(-1), read_only(values.reshape(-1)), bin_indices.reshape(-1))
    return bin_indices


@kernel
def _fill_bins(lookup: BinLookup, features: Array, values: Array, bin_indices: Array) -> None:
    for place in range(len(values)):
        bin_indices[place] = bin_of(lookup, features[place], values[place])


def bin_table(lookup: BinLookup, rows: Array, bin_indices: Array) -> None:
    """Write the bin indices of finite float32 (rows, features) values to an array of that shape."""
    _bin_table(lookup, rows, bin_indices, *new_scratch())


def new_scratch() -> tuple[Array, Array]:
    """Return `values` and `bin_indices` for `bin_column`, for up to `len(bin_indices)` rows."""
    return np.empty(_ROWS_PER_SEARCH, np.float32), np.empty(_ROWS_PER_SEARCH, np.uint32)


@kernel
def _bin_table(
    lookup: BinLookup, rows: Array, table: Array, values: Array, bin_indices: Array
) -> None:
    for start in range(0, len(rows), len(bin_indices)):
        target = table[start : start + len(bin_indices)]
        for feature in range(rows.shape[1]):
            bin_column(lookup, rows[start : start + len(bin_indices)], feature, values, bin_indices)
            for row in range(len(target)):
                target[row, feature] = bin_indices[row]


@inlined
def under_policy(value: Any, policy: int) -> Any:
    """Return a value as it is binned under `zero_as_missing` or `use_missing=False`."""
    value = np.float32(np.nan) if (policy == ZERO_IS_MISSING) & (value == 0) else value
    return np.float32(0) if (policy == MISSING_IS_ZERO) & np.isnan(value) else value


@inlined
def bin_of(lookup: BinLookup, feature: int, value: float) -> int:
    """Return one value's bin index, by a binary search without branches."""
    value = under_policy(value, lookup.policies[unsigned(feature)])
    first = lookup.starts[unsigned(feature)]
    place, span = first, lookup.starts[unsigned(feature + 1)] - first - 1
    while span > 1:
        half = span // 2
        place += half * (lookup.limits[unsigned(place + half)] <= value)
        span -= half
    return MISSING_BIN if np.isnan(value) else int(place - first + 1)


@subroutine
def bin_column(
    lookup: BinLookup, rows: Array, feature: int, values: Array, bin_indices: Array
) -> bool:
    """Write the bin indices of one feature of (rows, features). Return False for an infinity.

    There are no branches on the values, so the core overlaps the rows' searches.
    """
    policy, is_finite = lookup.policies[feature], True
    for row in range(len(rows)):  # A loop of its own, so that the next is vectorised
        values[row] = rows[row, unsigned(feature)]
    for row in range(len(rows)):
        values[row] = under_policy(values[row], policy)
        is_finite &= abs(values[row]) != np.inf
        bin_indices[row] = 0
    edges = lookup.limits[lookup.starts[feature] + 1 : lookup.starts[feature + 1] - 1]
    span = len(edges) + 1
    if _WINDOW <= len(edges) <= _WINDOW * _WINDOW:
        _count_by_windows(edges, values[: len(rows)], bin_indices)
        span = 1
    while span > 1:
        half = span // 2
        probes = edges[half - 1 :]
        for row in range(len(rows)):
            bin_indices[row] += half * (probes[bin_indices[row]] <= values[row])
        span -= half
    for row in range(len(rows)):
        bin_indices[row] = MISSING_BIN if np.isnan(values[row]) else bin_indices[row] + 1
    return is_finite


@inlined
def _count_by_windows(edges: Array, values: Array, counts: Array) -> None:
    """Count the edges at or below each value, by a two-level SIMD search.

    The first level compares with the last edge of each window of 16, and the second with the edges
    of one window. `counts` must be zeros.
    """
    last = len(edges) - _WINDOW
    for window in range(len(edges) // _WINDOW):
        end = edges[_WINDOW * window + _WINDOW - 1]
        for row in range(len(values)):  # Vectorised
            counts[row] = np.uint32(counts[row] + (end <= values[row]))
    for row in range(len(values)):
        start = min(_WINDOW * signed(counts[row]), last)
        counts[row] = start + _count_up_to(values[row], edges, start)


@inlined
def _count_up_to(value: Any, items: Array, start: int) -> int:
    lower, upper = simd.load(items, start), simd.load(items, start + _WINDOW // 2)
    return int(simd.count(value >= lower) + simd.count(value >= upper))
