"""Features that keep only each cell's bin, and not its value, to save memory."""

import abc
import functools
from pathlib import Path
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import DataError
from graftboost.core.bins.mappers import BinMappers
from graftboost.core.bins.parameters import BINS_PER_BYTE
from graftboost.core.compute.pool import map_ranges
from graftboost.core.data import storage
from graftboost.core.data.features import Features, SparseFeatures, Splits, with_data
from graftboost.core.data.numbers import as_float32

_CELLS_AT_ONCE = 1 << 16
_ADVICE = "Bin it with keep_raw=True, or use the raw data."


class BinValues(Features):
    """A table that is stored as bin indices, and read as one value from each cell's bin."""

    def __init__(self, rows: int, mappers: BinMappers, folder: Path | None) -> None:
        self.num_rows, self.num_columns, self.folder = rows, len(mappers.sizes), folder
        self._starts, self._values = mappers.starts[:-1], mappers.representatives()
        self.has_wide_values = bool(mappers.buckets)

    @abc.abstractmethod
    def read_bins(self, rows: slice | Array, columns: slice | Array) -> Array:
        """Return the bin indices of those cells."""

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return read_only(as_float32(self._cells(rows, columns)))

    def read_wide(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return self._cells(rows, columns).astype(np.float64, order="C")

    def _cells(self, rows: slice | Array, columns: slice | Array) -> Array:
        return np.asarray(self._values[self.read_bins(rows, columns) + self._starts[columns]])


class BinIndexFeatures(BinValues):
    """A (rows, features) array of bin indices."""

    def __init__(self, bin_indices: Array, mappers: BinMappers, folder: Path | None) -> None:
        super().__init__(len(bin_indices), mappers, folder)
        self.num_columns, self.bin_indices = bin_indices.shape[1], bin_indices

    def read_bins(self, rows: slice | Array, columns: slice | Array) -> Array:
        return self.bin_indices[rows][:, columns]


class RoundedFeatures(Features):
    """Values rounded to their bins. They can only be compared with those bins' edges."""

    def __init__(self, values: Features, mappers: BinMappers) -> None:
        self.num_rows, self.num_columns = values.num_rows, values.num_columns
        self.folder, self._values, self._mappers = values.folder, values, mappers

    @functools.cached_property
    def _edges(self) -> Array:
        features = np.repeat(np.arange(self.num_columns), self._mappers.sizes)
        return _pair_keys(features, self._mappers.wide_thresholds())

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        raise DataError(f"This needs raw values, but the Dataset keeps only its bins. {_ADVICE}")

    def take(self, rows: Array) -> Features:
        return RoundedFeatures(self._values.take(rows), self._mappers)

    def at_bin_precision(self) -> Features:
        return self._values

    def comparable_with(self, splits: Splits) -> Features:
        if (listed := splits()) is None:
            return self
        keys = _pair_keys(*listed)
        if (self._edges.take(np.searchsorted(self._edges, keys), mode="clip") != keys).any():
            raise DataError(
                "The model has thresholds that are not edges of this Dataset's bins, "
                f"which are all that it keeps. {_ADVICE}"
            )
        return self._values


class _BinnedCells(SparseFeatures):
    """A sparse matrix that stores each cell's index into `limits`, until its values are needed."""

    def __init__(self, places: Array, like: SparseFeatures, mappers: BinMappers) -> None:
        self.num_rows, self.num_columns, self.absent = like.num_rows, like.num_columns, like.absent
        self._places, self._starts, self._mappers = places, like.matrix.indptr.copy(), mappers
        self.has_wide_values = bool(mappers.buckets)

    @functools.cached_property
    def matrix(self) -> Any:
        return with_data(self.wide_matrix, as_float32(self.wide_matrix.data))

    @functools.cached_property
    def wide_matrix(self) -> Any:
        import scipy.sparse

        features = np.arange(self.num_columns, dtype=self._starts.dtype).repeat(self._mappers.sizes)
        cells = self._mappers.representatives()[self._places], features[self._places], self._starts
        return scipy.sparse.csr_array(cells, shape=(self.num_rows, self.num_columns))

    @property
    def num_stored(self) -> int:
        return len(self._places)


def round_to_bins(features: Features, mappers: BinMappers, threads: int) -> RoundedFeatures:
    """Return features that keep only a bin for each cell, or for a sparse matrix's stored cells."""
    from graftboost.core.bins.lookup import BinLookup, bin_table, bins_of  # Loads numba.

    lookup, features = BinLookup.of(mappers), mappers.buckets.applied_to(features)
    if isinstance(features, SparseFeatures):
        matrix = features.matrix
        places = np.empty(matrix.nnz, np.min_scalar_type(mappers.starts[-1]))

        def place(start: int, stop: int) -> None:
            columns, values = matrix.indices[start:stop], _finite(matrix.data[start:stop])
            places[start:stop] = mappers.starts[columns] + bins_of(lookup, columns, values)

        map_ranges(threads, place, len(places), _CELLS_AT_ONCE, _CELLS_AT_ONCE)
        return RoundedFeatures(_BinnedCells(places, features, mappers), mappers)
    dtype = np.uint8 if mappers.sizes.max() <= BINS_PER_BYTE else np.uint16
    bin_indices = storage.zeros((features.num_rows, features.num_columns), dtype, features.folder)

    def bin_rows(start: int, stop: int) -> None:
        bin_table(lookup, _finite(features.read(slice(start, stop))), bin_indices[start:stop])

    map_ranges(threads, bin_rows, len(bin_indices), features.block_rows // 8, features.block_rows)
    return RoundedFeatures(BinIndexFeatures(bin_indices, mappers, features.folder), mappers)


def _finite(values: Array) -> Array:
    if np.isinf(values).any():
        raise DataError("A value is infinite, or too large for float32, and so has no bin.")
    return values


def _pair_keys(features: Array, values: Array) -> Array:
    """Return complex numbers, which sort by feature and then by value."""
    return np.column_stack([features, values]).astype(np.float64).view(np.complex128)[:, 0]
