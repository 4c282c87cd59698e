"""Feature values, served as float32 blocks whatever their storage."""

import abc
from typing import Any

import numpy as np

from graftboost.core.arrays import Array, read_only
from graftboost.core.data.numbers import as_float32, as_numbers
from graftboost.core.errors import DataError

_BLOCK_CELLS = 1 << 20
_WITNESS_ROWS = 16


class Features(abc.ABC):
    """A table of numbers with NaN for missing values."""

    num_rows: int
    num_columns: int

    @abc.abstractmethod
    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        """Return those cells as a read-only, C-ordered float32 array."""

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise if the user is seen to have written to storage that is shared with them."""

    @property
    def block_rows(self) -> int:
        """How many rows to read at a time, so that a converted copy stays small."""
        return max(1, _BLOCK_CELLS // self.num_columns)


class DenseFeatures(Features):
    """An array of any real dtype and layout. It is not copied."""

    def __init__(self, values: Array, missing: float = np.nan) -> None:
        self.num_rows, self.num_columns = values.shape
        self._values = values
        self._missing = missing
        self._witness = self._some_rows()

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        if isinstance(rows, slice) or isinstance(columns, slice):
            cells = self._values[rows, columns]
        else:
            cells = self._values[np.ix_(rows, columns)]
        block = as_float32(cells)
        if not np.isnan(self._missing):
            block = as_float32(np.where(cells == self._missing, np.float32("nan"), block))
        return read_only(block)

    def check_unchanged(self) -> None:
        if self._some_rows() != self._witness:
            raise DataError(
                "The array behind this Dataset was changed after the Dataset was made. "
                "Make a new Dataset, or give it a copy."
            )

    def _some_rows(self) -> bytes:
        rows = self._values[:: max(1, self.num_rows // _WITNESS_ROWS)]
        return as_float32(rows).tobytes()


class SparseFeatures(Features):
    """A copy of a SciPy matrix, as float32 CSR with sorted, unique indices. Absent cells are 0."""

    def __init__(self, matrix: Any, missing: float = np.nan) -> None:
        self.num_rows, self.num_columns = matrix.shape
        as_numbers(np.empty(0, matrix.dtype), "data")
        try:
            copy = matrix.copy()
            if hasattr(copy, "check_format"):  # SciPy's own routines trust the indices.
                copy.check_format(full_check=True)
            self.matrix = copy.tocsr()
        except ValueError as error:
            raise DataError(f"The sparse matrix is malformed: {error}") from error
        self.matrix.sum_duplicates()
        is_missing = self.matrix.data == missing
        self.matrix.data = as_float32(np.where(is_missing, np.float32("nan"), self.matrix.data))
        self._zero_is_missing = missing == 0

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        cells = self.matrix[rows] if isinstance(rows, slice) else self.matrix
        cells = cells[:, columns]
        block = (cells if isinstance(rows, slice) else cells[rows]).toarray(order="C")
        if self._zero_is_missing:
            block[block == 0] = np.nan
        return read_only(block)
