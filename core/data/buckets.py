"""Comparing float64 values with float64 thresholds, in kernels that know only float32.

Some thresholds cut a feature's range into intervals, called *buckets*. Replacing each value, and
each threshold, by the number of its bucket changes no comparison between the two, and those numbers
fit in float32. Zero is alone in bucket 0, so signs are kept and a sparse matrix stays sparse. NaN
and infinities stay as they are.
"""

import functools
from collections.abc import Mapping

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.data.features import Features, SparseFeatures, with_data
from graftboost.core.data.numbers import as_float32

# Numbers up to twice this, and the midpoints between them, are exact in float32.
MOST_EDGES = 2**22

_AROUND_ZERO = (0.0, np.nextafter(0.0, 1))


def ceil_to_float32(values: Array) -> Array:
    """Return the least float32 that is not below each value."""
    rounded = as_float32(values)
    with np.errstate(over="ignore"):
        return np.where(rounded < values, np.nextafter(rounded, np.float32("inf")), rounded)


def as_wide_thresholds(thresholds: Array) -> Array:
    """Return the least float64 that rounds to each float32 threshold, and so splits alike."""
    with np.errstate(over="ignore"):
        below = np.nextafter(thresholds, np.float32("-inf")).astype(np.float64)
    # Rounding treats the infinities as the next powers of two.
    middle = (np.maximum(below, -(2.0**128)) + np.minimum(thresholds, 2.0**128, dtype="f8")) / 2
    least = np.where(as_float32(middle) < thresholds, np.nextafter(middle, np.inf), middle)
    return np.where(thresholds == -np.inf, -np.inf, least)


@attrs.frozen(eq=False, slots=False)
class Buckets:
    """For each wide feature, the sorted float64 values at which its buckets begin."""

    edges: Mapping[int, Array] = attrs.Factory(dict)

    @classmethod
    def at(cls, thresholds: Mapping[int, Array]) -> "Buckets":
        """Return the buckets between each feature's thresholds: at most MOST_EDGES."""
        return cls(
            {
                feature: np.union1d(own[np.isfinite(own)] + 0.0, _AROUND_ZERO)
                for feature, own in sorted(thresholds.items())
            }
        )

    def __bool__(self) -> bool:
        return bool(self.edges)

    @functools.cached_property
    def _table(self) -> Array:
        """Return where each feature's edges start and stop, and the index of its edge at 0."""
        table, start = np.zeros((max(self.edges, default=0) + 1, 3), np.int64), 0
        for feature, edges in self.edges.items():
            table[feature] = start, start + len(edges), start + np.searchsorted(edges, 0)
            start += len(edges)
        return table

    @functools.cached_property
    def _joined_edges(self) -> Array:
        return np.concatenate([[], *self.edges.values()])

    def number_rows(self, values: Array, features: Array | None = None) -> Array:
        """Return (rows, features) values as float32: bucket numbers if wide, and else rounded."""
        from graftboost.core.compute.bucketing import number_rows  # Loads numba.

        features = np.arange(values.shape[1]) if features is None else features
        cells, numbers = np.ascontiguousarray(values, np.float64), np.empty(values.shape, "f4")
        arguments = read_only(cells), read_only(np.ascontiguousarray(features, np.int64))
        number_rows(self._table, self._joined_edges, *arguments, numbers)
        return numbers

    def number_cells(self, features: Array, values: Array) -> Array:
        """The same for a list of cells, each of its own feature."""
        return self.number_rows(values[None], features).reshape(-1)

    def numbers(self, feature: int, values: Array) -> Array:
        """The same for one feature's values or thresholds."""
        return self.number_rows(values[:, None], np.array([feature])).reshape(-1)

    def least_values(self, feature: int, numbers: Array) -> Array:
        """Undo `numbers` for thresholds: return the least value whose number is not below each."""
        edges = np.concatenate([[-np.inf], self.edges[feature], [np.inf]])
        places = np.ceil(np.nan_to_num(numbers), dtype="f8") + np.searchsorted(edges, 0)
        found = edges[np.clip(places, 0, len(edges) - 1).astype(np.intp)]
        return np.where(np.isfinite(numbers), found, numbers)

    def applied_to(self, features: Features) -> Features:
        """Return a table with bucket numbers in the wide features' columns."""
        if not self:
            return features
        if not isinstance(features, SparseFeatures):
            return _BucketedFeatures(features, self)
        matrix = features.wide_matrix
        numbers = self.number_cells(matrix.indices, matrix.data)
        result = SparseFeatures(with_data(matrix, numbers), features.absent)
        result.folder = features.folder
        return result


class _BucketedFeatures(Features):
    def __init__(self, source: Features, buckets: Buckets) -> None:
        self.num_rows, self.num_columns = source.num_rows, source.num_columns
        self._source, self._buckets, self.folder = source, buckets, source.folder

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        features = np.arange(self.num_columns)[columns]
        return read_only(self._buckets.number_rows(self._source.read_wide(rows, columns), features))
