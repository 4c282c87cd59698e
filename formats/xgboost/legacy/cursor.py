"""Reading little-endian fields in order, never past the end."""

import struct
from typing import Any

import attrs
import numpy as np
import numpy.typing as npt

from graftboost import ModelFileError
from graftboost.extend import Array


def damaged(fault: str) -> ModelFileError:
    return ModelFileError(f"The binary XGBoost model {fault}.")


@attrs.define
class Cursor:
    """A position in a file. Each method's `subject` names what is being read, for messages."""

    content: bytes
    position: int = 0

    @property
    def remaining(self) -> int:
        return len(self.content) - self.position

    def require(self, count: int, item_size: int, subject: str) -> None:
        """Raise unless the rest of the file has room for so many items."""
        if count < 0:
            raise damaged(f"has a count of {count} for {subject}")
        if count * item_size > self.remaining:
            raise damaged(
                f"is truncated or damaged: it needs {count * item_size} bytes for {subject}, "
                f"but has {self.remaining} left"
            )

    def take(self, size: int, subject: str) -> bytes:
        self.require(size, 1, subject)
        self.position += size
        return self.content[self.position - size : self.position]

    def rest(self) -> bytes:
        return self.take(self.remaining, "the rest")

    def fields(self, layout: str, subject: str) -> tuple[Any, ...]:
        """Read a record in the notation of `struct`."""
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}"), subject))

    def array(self, dtype: npt.DTypeLike, count: int, subject: str) -> Array:
        item_size = np.dtype(dtype).itemsize
        self.require(count, item_size, subject)
        return np.frombuffer(self.take(count * item_size, subject), dtype)

    def count(self, subject: str) -> int:
        """Read the length that begins a string or a vector."""
        return int(self.fields("Q", subject)[0])

    def floats(self, subject: str) -> Array:
        return self.array("<f4", self.count(subject), subject)

    def string(self, subject: str) -> str:
        return self.take(self.count(subject), subject).decode(errors="backslashreplace")

    def strings(self, subject: str, per_item: int = 1) -> list[str]:
        """Read a vector of strings, or of tuples of them, as one flat list."""
        count = self.count(subject) * per_item
        self.require(count, 8, subject)
        return [self.string(subject) for _ in range(count)]
