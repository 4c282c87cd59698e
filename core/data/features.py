"""Feature values, served as float32 blocks whatever their storage.

Values are *wide* if float32 may not hold them. `read_wide` serves those as float64.
"""

import abc
import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import DataError
from graftboost.core.data.derived import HasDerived
from graftboost.core.data.numbers import as_float32, as_numbers, exceeds_float64, is_present
from graftboost.core.data.shared import SharedArrays

BLOCK_CELLS = 1 << 20
_COMPARED_AT_ONCE = 1 << 16

# Returns the feature index and float64 threshold of each of a model's splits, or None if the model
# needs exact values, as a linear one does.
Splits = Callable[[], tuple[Array, Array] | None]


class Features(HasDerived, abc.ABC):
    """A table of numbers with NaN for missing values."""

    num_rows: int
    num_columns: int
    # For data larger than memory, the folder for arrays of its size, such as its bins.
    folder: Path | None = None
    # The GPU that holds the user's array, if any, such as "cuda:0".
    device: str | None = None
    # Whether `read_wide` may differ from `read`.
    has_wide_values: bool = False
    # The user's own arrays, if the values are read from those.
    shared: tuple[SharedArrays, ...] = ()

    @abc.abstractmethod
    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        """Return those cells as a read-only, C-ordered float32 array."""

    def read_wide(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        """Return those cells unrounded, as a new C-ordered float64 array."""
        return self.read(rows, columns).astype(np.float64)

    def verbatim(self, column: int) -> Array | None:
        """Return a column as the user gave it, if reading it as numbers lost something.

        That is so for text such as "1.10", and for integers beyond 2**53: a model may know either
        as the names of categories. The result is (rows,) objects, with None for missing values.
        """
        return None

    def take(self, rows: Array) -> "Features":
        """Return a table of those rows."""
        return _SomeRows(self, rows)

    def at_bin_precision(self) -> "Features":
        """Return a readable table: this one, or a value for each bin if only bins are kept."""
        return self

    def comparable_with(self, splits: Splits) -> "Features":
        """Return a table whose values go the same way at each split as the raw values would.

        A table that keeps only bins raises if a threshold falls inside a bin.
        """
        return self

    @property
    def block_rows(self) -> int:
        """How many rows to read at a time, so that a converted copy stays small."""
        return max(1, BLOCK_CELLS // self.num_columns)

    def note_reading(self) -> None:
        """Record that the user's arrays were read, so that the next edit check covers them."""
        for arrays in self.shared:
            arrays.was_read = True


class _SomeRows(Features):
    def __init__(self, source: Features, rows: Array) -> None:
        self.num_rows, self.num_columns = len(rows), source.num_columns
        self._source, self._rows, self.folder = source, rows, source.folder
        self.has_wide_values, self.shared = source.has_wide_values, source.shared

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return self._source.read(self._rows[rows], columns)

    def read_wide(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return self._source.read_wide(self._rows[rows], columns)

    def verbatim(self, column: int) -> Array | None:
        given = self._source.verbatim(column)
        return None if given is None else given[self._rows]


class DenseFeatures(Features):
    """An array of any real dtype and layout. It is not copied.

    `verbatim` holds, by column index, the integers or objects that `values` was converted from.
    """

    def __init__(
        self, values: Array, missing: float = np.nan, verbatim: Mapping[int, Array] | None = None
    ) -> None:
        self.num_rows, self.num_columns = values.shape
        self._values = values
        self._missing = missing
        self._verbatim = verbatim or {}
        self.has_wide_values = is_wide(values.dtype)

    @classmethod
    def reading(cls, given: Array, missing: float) -> "DenseFeatures":
        """Take an array that the user can still write to."""
        features = cls(given, missing)
        features.shared = (SharedArrays(given),)
        return features

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        cells = self._cells(rows, columns)
        block = as_float32(cells)
        if not np.isnan(self._missing):
            block = as_float32(np.where(cells == self._missing, np.float32("nan"), block))
        return read_only(block)

    def read_wide(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return widened(self._cells(rows, columns), self._missing)

    def verbatim(self, column: int) -> Array | None:
        if (given := self._verbatim.get(column)) is None:
            given = self._values[:, column]
            if given.dtype.kind not in "iu" or not exceeds_float64(given).any():
                return None
        is_missing = ~is_present(given) if given.dtype == object else given == self._missing
        return np.where(is_missing, np.array(None), given.astype(object))

    def _cells(self, rows: slice | Array, columns: slice | Array) -> Array:
        self.note_reading()
        if isinstance(rows, slice) or isinstance(columns, slice):
            return np.asarray(self._values[rows, columns])
        return np.asarray(self._values[np.ix_(rows, columns)])


class FrameFeatures(DenseFeatures):
    """A frame's cells as float32. `originals` has, by index, the columns that float32 rounds.

    An original is an array or a pandas Series, and is not copied. Holding a Series makes pandas
    copy it on write, so an edit to the frame does not reach it.
    """

    def __init__(
        self, values: Array, originals: Mapping[int, Any], verbatim: Mapping[int, Array]
    ) -> None:
        super().__init__(values, verbatim=verbatim)
        self._originals, self.has_wide_values = originals, bool(originals)

    def read_wide(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        block = super().read_wide(rows, columns)
        for cells, feature in zip(block.T, np.arange(self.num_columns)[columns], strict=True):
            if feature in self._originals:
                given = np.asarray(self._originals[feature])[rows]
                # A cell that does not round to its copy was marked as missing, or edited since.
                np.copyto(cells, given, where=as_float32(given) == cells)
        return block


class SparseFeatures(Features):
    """A CSR matrix with sorted, unique indices. Other cells are `absent`: 0 or NaN.

    `matrix` is float32. `wide_matrix` has the unrounded values, and is `matrix` if none differs.
    """

    def __init__(self, matrix: Any, absent: float = 0.0) -> None:
        self.num_rows, self.num_columns = matrix.shape
        self._matrix, self.absent = with_data(matrix, as_float32(matrix.data)), absent
        self.has_wide_values = is_rounded(matrix.data, self._matrix.data)
        self._wide_matrix = matrix if self.has_wide_values else self._matrix

    @property
    def matrix(self) -> Any:
        self.note_reading()
        return self._matrix

    @property
    def wide_matrix(self) -> Any:
        self.note_reading()
        return self._wide_matrix

    @property
    def num_stored(self) -> int:
        return int(self._matrix.nnz)

    @classmethod
    def reading(cls, given: Any, missing: float) -> "SparseFeatures":
        """Take a user's SciPy matrix, of any format and dtype. Canonical CSR is not copied."""
        as_numbers(np.empty(0, given.dtype), "data")
        with _refusing_malformed():
            matrix = copy.copy(given)  # Checking may replace its arrays.
            # SciPy's own routines trust the indices, so each form is checked before it is used.
            if matrix.format == "coo":  # Building one checks it.
                matrix = type(matrix)((matrix.data, (matrix.row, matrix.col)), shape=matrix.shape)
            elif matrix.format in ("csc", "bsr"):
                matrix.check_format(full_check=True)
            matrix = matrix.tocsr()
            matrix.check_format(full_check=True)
            # Built anew, since SciPy remembers being canonical even after its arrays change.
            matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        if not np.isnan(missing):
            matrix.data = np.where(matrix.data == missing, np.float32("nan"), matrix.data)
        features = cls(matrix, np.nan if missing == 0 else 0.0)
        if given.format == "csr":  # Other formats have been copied.
            held = features._wide_matrix
            features.shared = (SharedArrays(held.data, held.indices, held.indptr),)
        return features

    @classmethod
    def of(
        cls, values: Array, indices: Array, starts: Array, columns: int, absent: float
    ) -> "SparseFeatures":
        """Wrap CSR arrays, which may be mapped from files, without copying them."""
        import scipy.sparse

        if len(indices) < 2**31 and np.array_equal(starts, starts.astype(np.int32)):
            starts = starts.astype(indices.dtype)  # Else SciPy would widen the indices in memory.
        with _refusing_malformed():
            shape = (len(starts) - 1, columns)
            matrix = scipy.sparse.csr_array((values, indices, starts), shape=shape)
            matrix.check_format(full_check=True)
            if not matrix.has_canonical_format:
                raise ValueError("a row's indices are not sorted")
        return cls(matrix, absent)

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return read_only(self._dense(self.matrix[rows][:, columns], np.float32))

    def read_wide(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return self._dense(self.wide_matrix[rows][:, columns], np.float64)

    def _dense(self, cells: Any, dtype: type) -> Array:
        block: Array = np.full(cells.shape, self.absent, dtype)
        block[np.repeat(np.arange(len(block)), np.diff(cells.indptr)), cells.indices] = cells.data
        return block

    def take(self, rows: Array) -> "SparseFeatures":
        return SparseFeatures(self.wide_matrix[rows], self.absent)

    def reordered(self, columns: Any) -> "SparseFeatures":
        """Return a table of those columns."""
        return SparseFeatures(self.wide_matrix[:, columns].sorted_indices(), self.absent)


def is_wide(dtype: np.dtype[Any]) -> bool:
    """Whether float32 cannot hold every value of that type."""
    return not np.can_cast(dtype, np.float32)


def is_rounded(given: Array, rounded: Array) -> bool:
    """Whether any value of a 1-D array differs from its float32 copy."""
    if not is_wide(given.dtype):
        return False
    blocks = (slice(at, at + _COMPARED_AT_ONCE) for at in range(0, len(given), _COMPARED_AT_ONCE))
    return any(((given[at] < rounded[at]) | (given[at] > rounded[at])).any() for at in blocks)


def widened(cells: Array, missing: float) -> Array:
    """Return a float64 copy, with NaN for the cells that equal `missing`."""
    with np.errstate(over="ignore"):
        block = cells.astype(np.float64, order="C")
    if not np.isnan(missing):
        block[cells == missing] = np.nan
    return block


def with_data(matrix: Any, data: Array) -> Any:
    """Return a CSR matrix with other stored values, which shares the indices."""
    result = copy.copy(matrix)
    result.data = data
    return result


@contextlib.contextmanager
def _refusing_malformed() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise DataError(f"The sparse matrix is malformed: {error}") from error
