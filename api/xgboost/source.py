"""The data that a QuantileDMatrix was made from, so that its values can be read again.

Bins serve only models whose thresholds are their edges. For any other model the matrix goes back
to the user's data, which it neither copies nor, if that is large, keeps alive.
"""

import os
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.dataset import Dataset
from graftboost.xgboost.iterators import DataIter

# Data up to this size is held strongly, so that a temporary such as `X[rows]` stays readable.
SMALL_BYTES = 1 << 24

Reference = Callable[[], Any]  # Returns its object, or None once that is freed.


class Source:
    """The user's `data`, which `read` turned into `first`.

    `is_wide` has the checksum cover the digits beyond float32, which takes longer.
    """

    def __init__(
        self, data: Any, read: Callable[[Any], Dataset], first: Dataset, is_wide: bool, threads: int
    ) -> None:
        self._data = _reference_to(data, first.features)
        self._read, self._is_wide, self._threads = read, is_wide, threads
        self._fingerprint = self._fingerprint_of(first)

    def read_again(self) -> Dataset:
        """Return the rows as they were first read. Raise if they are gone or have changed."""
        if (data := self._data()) is None:
            raise _unreadable("has been freed")
        try:
            again = self._read(data)
        except DataError as error:
            raise _unreadable("cannot be read again") from error
        if self._fingerprint_of(again) != self._fingerprint:
            raise _unreadable("has changed")
        return again

    def _fingerprint_of(self, data: Dataset) -> tuple[Any, ...]:
        checksums = _checksums(data.features.at_bin_precision(), self._is_wide, self._threads)
        return data.num_rows, data.schema.names, data.schema.levels, checksums


def _unreadable(reason: str) -> DataError:
    return DataError(
        "The model needs more than this QuantileDMatrix's bins, and the data that the matrix was "
        f"made from {reason}. Keep that data, pass the model's training set as `ref`, or use a "
        "DMatrix."
    )


def _checksums(features: Features, is_wide: bool, threads: int) -> list[Any]:
    from graftboost.core.compute.checksums import checksum  # Loads numba.

    if isinstance(features, SparseFeatures):
        cells = features.wide_matrix
        return [checksum(part, threads) for part in (cells.data, cells.indices, cells.indptr)]
    if features.shared:  # The user's own array, which needs no converting
        for arrays in features.shared:
            if not arrays.is_watched:
                arrays.check(threads)
        return [arrays.checksum for arrays in features.shared]
    read, step = features.read_wide if is_wide else features.read, features.block_rows
    blocks = (slice(start, start + step) for start in range(0, features.num_rows, step))
    return [checksum(read(rows), threads) for rows in blocks]


def _reference_to(data: Any, features: Features) -> Reference:
    """Refer to small data strongly, and to large data weakly, so that `del X` frees it."""
    if type(data) in (np.ndarray, np.memmap) and data.dtype != object:
        return _view_reference(data, _owner_of(data).nbytes <= SMALL_BYTES)
    if hasattr(type(data), "iloc") and data.ndim == 2 and (columns := _frame_reference(data)):
        return columns
    cells = features.num_rows * features.num_columns
    if isinstance(features, SparseFeatures):
        cells = features.num_stored
    # A path holds no rows, and nor does an iterator whose user keeps them on disk.
    is_on_disk = isinstance(data, str | os.PathLike) or (
        isinstance(data, DataIter) and getattr(data, "cache_prefix", None)
    )
    if is_on_disk or 8 * cells <= SMALL_BYTES:
        return lambda: data
    try:
        return weakref.ref(data)
    except TypeError:  # A list cannot be referred to weakly.
        return lambda: None


def _view_reference(view: Array, is_strong: bool) -> Reference:
    """A slice such as `X[:n]` is often a temporary, so refer to the array that owns its memory."""
    if is_strong:
        return lambda: view
    owner = _owner_of(view)
    if owner is view or not owner.flags.forc:
        return weakref.ref(view)
    weak, offset = weakref.ref(owner), view.ctypes.data - owner.ctypes.data
    shape, dtype, strides = view.shape, view.dtype, view.strides

    def rebuilt() -> Array | None:
        if (alive := weak()) is None:
            return None
        return np.ndarray(shape, dtype, alive.ravel("K"), offset, strides)

    return rebuilt


def _frame_reference(frame: Any) -> Reference | None:
    """Refer to a pandas frame by its columns' arrays, which `df[names]` shares with `df`.

    Return None if a column is neither a NumPy array nor a categorical.
    """
    import pandas  # type: ignore[import-untyped,unused-ignore]

    names, dtypes = frame.columns, list(frame.dtypes)
    if not all(isinstance(dtype, np.dtype | pandas.CategoricalDtype) for dtype in dtypes):
        return None
    arrays = [
        column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array.codes
        for _, column in frame.items()
    ]
    sizes = {id(owner): owner.nbytes for owner in map(_owner_of, arrays)}
    is_small = sum(sizes.values()) <= SMALL_BYTES
    references = [_view_reference(array, is_small) for array in arrays]

    def rebuilt() -> Any:
        columns = []
        for reference, dtype in zip(references, dtypes, strict=True):
            if (array := reference()) is None:
                return None
            is_plain = isinstance(dtype, np.dtype)
            columns.append(array if is_plain else pandas.Categorical.from_codes(array, dtype=dtype))
        return pandas.DataFrame(dict(enumerate(columns)), copy=False).set_axis(names, axis=1)

    return rebuilt


def _owner_of(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
