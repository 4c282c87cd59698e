"""Our *notes*: what XGBoost's schema has no field for, in two attributes that others ignore.

`graftboost` is JSON: the format version, parameters and category names. `graftboost.arrays` is
UBJSON in base64: the exact intercept, and whatever else is numbers.
"""

import binascii
import json
import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import ModelFileError
from graftboost.formats.xgboost import fields, json_text, ubjson

FORMAT_VERSION = 2

_FACTS, _ARRAYS = KEYS = ("graftboost", "graftboost.arrays")
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_PARTS_AT_ONCE, _VALUES_AT_ONCE = 24, 16_384
_DTYPES = ["|b1", "|i1", "|u1", *(f"<{kind}{size}" for kind in "iuf" for size in (2, 4, 8))]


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
        try:
            content = binascii.a2b_base64(attributes[_ARRAYS])
        except ValueError as error:
            raise ModelFileError(f"The attribute {_ARRAYS!r} is damaged: {error}.") from None
        return cls(facts, fields.field({_ARRAYS: ubjson.decode(content)}, _ARRAYS, dict))

    def as_attributes(self) -> dict[str, str]:
        return {
            _FACTS: json.dumps({"format_version": FORMAT_VERSION, **self.facts}),
            _ARRAYS: binascii.b2a_base64(ubjson.encode(self.arrays), newline=False).decode(),
        }


def fingerprint(objective: str, arrays: Iterable[Array]) -> int:
    """Checksum a model. XGBoost keeps our notes when it changes the model, so they may be stale."""
    checksum = zlib.crc32(objective.encode(errors="replace"))
    for array in arrays:
        for start in range(0, len(array), _VALUES_AT_ONCE):
            batch = np.ascontiguousarray(array[start : start + _VALUES_AT_ONCE], "<f4")
            checksum = zlib.crc32(batch.data, checksum)
    return checksum


def pack_array(array: Array) -> dict[str, Any]:
    """Describe an array of any shape and real dtype."""
    array = np.asarray(array, array.dtype.newbyteorder("<"))
    if array.dtype.str not in _DTYPES:
        raise ModelFileError(f"An array of {array.dtype} cannot be saved.")
    content = np.frombuffer(array.tobytes(), np.uint8)
    return {"dtype": array.dtype.str, "shape": list(array.shape), "bytes": content}


def unpack_array(section: dict[str, Any], key: str) -> Array:
    packed = fields.field(section, key, dict)
    dtype, shape = fields.field(packed, "dtype", str), fields.integers(packed, "shape").tolist()
    content = fields.integers(packed, "bytes").tobytes()
    try:
        if dtype in _DTYPES and math.prod(shape[:32]) * int(dtype[2:]) == len(content):
            return read_only(np.frombuffer(content, dtype).reshape(shape))
    except (ValueError, TypeError):
        pass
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
