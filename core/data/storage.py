"""Large arrays, in memory or in files that the system pages in and out."""

import math
import mmap
import os
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.data.features import BLOCK_CELLS, is_rounded
from graftboost.core.data.numbers import as_float32

_CACHE_LINE = 64
_WRITTEN_BYTES = 1 << 20


def zeros(shape: tuple[int, ...], dtype: Any, folder: Path | None) -> Array:
    """Return zeros that begin on a cache line; in a nameless file, if there is a folder."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if folder is None or size == 0:
        buffer = np.zeros(size + _CACHE_LINE, np.uint8)
        start = -int(buffer.ctypes.data) % _CACHE_LINE
        return np.ndarray(shape, dtype, buffer, start)
    with tempfile.TemporaryFile(dir=folder) as file:
        # Take the space now: writing through the map to a full disk is a crash, not an error.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        else:  # macOS and Windows
            for start in range(0, size, _WRITTEN_BYTES):
                file.write(bytes(min(_WRITTEN_BYTES, size - start)))
            file.flush()
        return _mapped(file, dtype).reshape(shape)


def untouched(shape: tuple[int, ...], dtype: Any) -> Array:
    """Return an array whose pages cost memory only once they are used.

    NumPy would ask for huge pages, of which a scattered use touches many.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, mmap.mmap(-1, size, access=mmap.ACCESS_COPY))


def mapped_copy(file: IO[bytes], folder: Path | None) -> mmap.mmap:
    """Map a nameless copy of a file, made in `folder` or else in the system's temporary one.

    A map of the file itself would change when the file does, and kill the process if it shrank.
    """
    with tempfile.TemporaryFile(dir=folder) as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        return mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)


class Spool:
    """A flat array that grows piece by piece; in a nameless file, if there is a folder."""

    def __init__(self, dtype: Any, folder: Path | None) -> None:
        self._folder = folder
        self._start(dtype)

    def _start(self, dtype: Any) -> None:
        self._dtype, self._array, folder = dtype, np.empty(0, dtype), self._folder
        self._file = None if folder is None else tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def append(self, piece: Array) -> None:
        flat = np.ascontiguousarray(piece, self._dtype).reshape(-1)
        if self._file is None:
            done = len(self._array)
            # A large array is remapped, and so is never held twice.
            self._array.resize(done + len(flat), refcheck=False)
            self._array[done:] = flat
        else:
            self._file.write(flat.data)

    def append_unrounded(self, piece: Array) -> None:
        """Append to float32 values. The first piece that float32 would round makes all float64."""
        flat = piece.reshape(-1)
        if self._dtype == np.float32 and is_rounded(flat, as_float32(flat)):
            earlier = self.finish()
            self._start(np.float64)
            for start in range(0, len(earlier), BLOCK_CELLS):
                self.append(earlier[start : start + BLOCK_CELLS])
        self.append(as_float32(flat) if self._dtype == np.float32 else flat)

    def finish(self) -> Array:
        if self._file is not None:
            with self._file as file:
                file.flush()
                if file.tell():
                    return _mapped(file, self._dtype)
        return self._array


def _mapped(file: IO[bytes], dtype: Any) -> Array:
    return np.frombuffer(mmap.mmap(file.fileno(), 0), dtype)
