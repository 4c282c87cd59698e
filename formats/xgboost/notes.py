"""Our *notes*: what XGBoost's schema has no field for, in two attributes that others ignore.

`graftboost` is JSON: the format version, parameters and category names. `graftboost.arrays` is
UBJSON in base64: the exact intercept, and whatever else is numbers.
"""

import binascii
import contextlib
import json
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost import ModelFileError
from graftboost.extend import Array
from graftboost.formats.xgboost import fields, json_text, ubjson

FORMAT_VERSION = 2

_FACTS, _ARRAYS = KEYS = ("graftboost", "graftboost.arrays")
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_PARTS_AT_ONCE, _VALUES_AT_ONCE = 24, 16_384
# The types of all arrays that hold no pointers: numbers, text of a fixed width, and times
_DTYPE = re.compile(r"[<|][biufcSUMm]\d{1,6}(\[\w{1,8}\])?")


@attrs.frozen
class Notes:
    facts: dict[str, Any]
    arrays: dict[str, Any]

    @classmethod
    def find(cls, attributes: Mapping[str, str]) -> "Notes | None":
        """Return the notes among a file's attributes, if we wrote any."""
        if _FACTS not in attributes or _ARRAYS not in attributes:
            return None
        facts = fields.field({_FACTS: json_text.decode(attributes[_FACTS])}, _FACTS, dict)
        if (version := fields.count(facts, "format_version")) > FORMAT_VERSION:
            raise ModelFileError(
                f"Its format version is {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade graftboost."
            )
        content = from_base64(attributes[_ARRAYS], _ARRAYS)
        return cls(facts, fields.field({_ARRAYS: ubjson.decode(content)}, _ARRAYS, dict))

    def as_attributes(self) -> dict[str, str]:
        return {
            _FACTS: json.dumps({"format_version": FORMAT_VERSION, **self.facts}),
            _ARRAYS: to_base64(ubjson.encode(self.arrays)),
        }


def to_base64(content: bytes) -> str:
    return binascii.b2a_base64(content, newline=False).decode()


def from_base64(text: str, key: str) -> bytes:
    try:
        return binascii.a2b_base64(text)
    except ValueError as error:
        raise ModelFileError(f"Its {key!r} is damaged: {error}.") from None


def fingerprint(objective: str, arrays: Iterable[Array]) -> int:
    """Checksum a model. XGBoost keeps our notes when it changes the model, so they may be stale."""
    checksum = zlib.crc32(objective.encode(errors="replace"))
    for array in arrays:
        for start in range(0, len(array), _VALUES_AT_ONCE):
            batch = np.ascontiguousarray(array[start : start + _VALUES_AT_ONCE], "<f4")
            checksum = zlib.crc32(batch.data, checksum)
    return checksum


def pack_arrays(arrays: Mapping[str, Array]) -> dict[str, Any]:
    """Describe arrays of any shape and type."""
    packed = {}
    for key, given in arrays.items():
        array = np.asarray(given, given.dtype.newbyteorder("<"))
        if not _DTYPE.fullmatch(array.dtype.str):
            raise ModelFileError(f"An array of {array.dtype} cannot be saved.")
        content = np.frombuffer(array.tobytes(), np.uint8)
        packed[key] = {"dtype": array.dtype.str, "shape": list(array.shape), "bytes": content}
    return packed


def unpack_arrays(section: dict[str, Any]) -> dict[str, Array]:
    """Undo `pack_arrays`. The arrays are read-only."""
    return {key: _unpacked(fields.field(section, key, dict), key) for key in section}


def _unpacked(packed: dict[str, Any], key: str) -> Array:
    dtype, shape = fields.field(packed, "dtype", str), fields.integers(packed, "shape").tolist()
    content = fields.integers(packed, "bytes").tobytes()
    with contextlib.suppress(ValueError, TypeError):
        if _DTYPE.fullmatch(dtype) and min(shape, default=0) >= 0:
            return np.frombuffer(content, dtype).reshape(shape)
    raise ModelFileError(f"The type, shape and size of the array {key!r} disagree.")


def shortened(parts: Sequence[Array]) -> tuple[Array, Array]:
    """Concatenate float64 arrays as float32. Also return the bits lost, or an empty array."""
    size = sum(map(len, parts))
    rounded, lost, start = np.empty(size, ">f4"), np.empty(0, ">i4"), 0
    # In batches that stay in the cache: fresh memory costs more than the arithmetic.
    for first in range(0, len(parts), _PARTS_AT_ONCE):
        exact = np.concatenate(parts[first : first + _PARTS_AT_ONCE])
        short = np.clip(exact, -_FLOAT32_MAX, _FLOAT32_MAX).astype(np.float32)
        span = slice(start, start := start + len(exact))
        rounded[span], gap = short, exact.view(np.int64) - short.astype(np.float64).view(np.int64)
        if gap.any():
            lost = lost if len(lost) else np.zeros(size, ">i4")
            if gap.min() < -(2**31) or gap.max() >= 2**31:  # Beyond float32's normal range
                lost = lost.astype(">i8", copy=False)
            lost[span] = gap
    return rounded, lost


def with_lost_bits(rounded: Array, section: dict[str, Any], key: str) -> Array:
    """Undo `shortened`: add the lost bits under `key`, if any, back to the rounded values."""
    with np.errstate(invalid="ignore"):  # A damaged file may hold a signalling NaN.
        exact, lost = rounded.astype(np.float64), fields.integers(section, key, [])
    if len(lost):
        bits = exact.view(np.int64)
        np.add(bits, fields.sized(lost, key, len(exact)), bits, dtype=np.int64, casting="unsafe")
    return exact
