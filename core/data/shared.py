"""Noticing edits to the user's arrays, which a Dataset holds without copying them.

Bins and margins are computed from the arrays once and kept, so an edit would leave them stale.
"""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from graftboost.core.base.errors import DataError

_SAMPLED_ROWS = 16


class SharedArrays:
    """Arrays that the user can still write to, on the host or on a GPU.

    Whoever reads their values sets `was_read`, so that a call which needed only the bins can skip
    the pass over them.
    """

    def __init__(self, *arrays: Any) -> None:
        self.was_read = False
        self._arrays = arrays
        self._sample = self._some_rows()
        self.checksum: list[bytes] | None = None  # Of each array, once `check` has been called
        self.paused_by: list[object] = []  # One item for each running `checked_once` block

    def check_sample(self) -> None:
        """Raise if one of a few rows has changed. This is cheap, and notices a refilled buffer."""
        if not self.paused_by and self._some_rows() != self._sample:
            raise _changed()

    @property
    def is_watched(self) -> bool:
        """Whether `check` has been called. Call it before caching anything derived."""
        return self.checksum is not None

    def check(self, threads: int) -> None:
        """Raise if any cell has changed since the first call."""
        if self.paused_by:
            return
        self.check_sample()  # It dates from when the Dataset was made.
        checksum = [_checksum(array, threads) for array in self._arrays]
        if self.checksum not in (None, checksum):
            raise _changed()
        self.checksum, self.was_read = checksum, False

    def _some_rows(self) -> bytes:
        samples = []
        for array in self._arrays:
            wanted = _SAMPLED_ROWS * (8 if array.ndim == 1 else 1)
            rows = np.asarray(array[:: max(1, len(array) // wanted)])
            # A long double has padding, whose bytes mean nothing.
            samples.append((rows if rows.itemsize <= 8 else rows.astype(np.float64)).tobytes())
        return b"".join(samples)


@contextlib.contextmanager
def checked_once(shared: Iterable[SharedArrays], threads: int) -> Iterator[None]:
    """Check the arrays now, and not again inside the block, which may run many rounds."""
    with contextlib.ExitStack() as stack:
        for arrays in shared:
            arrays.check(threads)
            arrays.paused_by.append(stack)
            stack.callback(arrays.paused_by.remove, stack)
        yield


def _checksum(array: Any, threads: int) -> bytes:
    # Both of these load numba.
    if isinstance(array, np.ndarray):
        from graftboost.core.compute.checksums import checksum

        return checksum(array, threads)
    from graftboost.core.cuda import tables

    return tables.checksum(array)


def _changed() -> DataError:
    return DataError(
        "The array behind this Dataset was changed after the Dataset was made. "
        "Make a new Dataset, or give it a copy."
    )
