"""The container of a saved Dataset: a JSON header, then raw arrays that can be memory-mapped.

The file begins with MAGIC, and the header's length and CRC-32 as little-endian uint64. The header
has "version", "content", and "arrays": for each name its dtype, shape and CRC-32. The arrays follow
in that order, little-endian and in C order, each from the next multiple of 64 bytes.
"""

import json
import math
import os
import struct
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.data.storage import mapped_copy

MAGIC = b"\x89GBDATA\n"
# Version 1 has no float64 values, fields or bin edges, no column kinds and no named fields.
VERSION = 2

_PREFIX = struct.Struct("<8sQQ")
_ALIGNMENT = 64
_DTYPES = ("|b1", "|u1", "<u2", "<i4", "<i8", "<f4", "<f8")


class Blocks(NamedTuple):
    """An array as blocks of rows. `pieces` is called twice: for the checksum, then to write."""

    dtype: Any
    shape: tuple[int, ...]
    pieces: Callable[[], Iterable[Array]]

    @classmethod
    def of(cls, array: Array) -> "Blocks":
        return cls(array.dtype, array.shape, lambda: [array])

    def raw(self) -> Iterable[memoryview]:
        for piece in self.pieces():
            yield (
                np.ascontiguousarray(piece, np.dtype(self.dtype).newbyteorder("<")).reshape(-1).data
            )


def write(file: IO[bytes], content: Any, arrays: Mapping[str, Blocks]) -> None:
    """Write JSON-able `content` and named arrays."""
    described = {}
    for name, blocks in arrays.items():
        checksum = 0
        for raw in blocks.raw():
            checksum = zlib.crc32(raw, checksum)
        dtype = np.dtype(blocks.dtype).newbyteorder("<").str
        described[name] = {"dtype": dtype, "shape": blocks.shape, "crc32": checksum}
    header = json.dumps({"version": VERSION, "content": content, "arrays": described}).encode()
    file.write(_PREFIX.pack(MAGIC, len(header), zlib.crc32(header)) + header)
    for blocks in arrays.values():
        file.write(bytes(-file.tell() % _ALIGNMENT))
        file.writelines(blocks.raw())


def read(path: str | os.PathLike[str], folder: Path | None = None) -> tuple[Any, dict[str, Array]]:
    """Return the content, and read-only arrays that are mapped from a copy under `folder`."""
    with open(path, "rb") as file:
        prefix = file.read(_PREFIX.size)
        if len(prefix) < _PREFIX.size or not prefix.startswith(MAGIC):
            raise DataError("It is not a saved Dataset. For CSV and the like, use from_file.")
        file.seek(0)
        mapped = mapped_copy(file, folder)
    _, length, checksum = _PREFIX.unpack(prefix)
    place = _PREFIX.size + length
    if place > len(mapped) or zlib.crc32(text := mapped[_PREFIX.size : place]) != checksum:
        raise DataError("Its header is cut short or damaged.")
    header = json.loads(text)
    if header["version"] not in range(1, VERSION + 1):
        raise DataError(f"It has format version {header['version']}; upgrade graftboost.")
    arrays = {}
    for name, described in header["arrays"].items():
        dtype, shape = described["dtype"], described["shape"]
        if dtype not in _DTYPES or min(shape) < 0:
            raise DataError(f"Its array {name!r} has the dtype {dtype} and the shape {shape}.")
        place += -place % _ALIGNMENT
        size = math.prod(shape) * np.dtype(dtype).itemsize
        raw = memoryview(mapped)[place : place + size]
        if len(raw) != size or zlib.crc32(raw) != described["crc32"]:
            raise DataError(f"Its array {name!r} is cut short or damaged.")
        arrays[name] = np.frombuffer(raw, dtype).reshape(shape)
        place += size
    return header["content"], arrays
