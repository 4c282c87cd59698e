"""Our *notes*: what XGBoost's schema has no field for, in two attributes that others ignore.

`graftboost` is JSON: the format version, parameters and category names. `graftboost.arrays` is
UBJSON in base64: the exact intercept, and whatever else is numbers.
"""

import binascii
import contextlib
import json
import re
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from graftboost import ModelFileError
from graftboost.extend import Array
from graftboost.formats.xgboost import fields, json_text, ubjson

FORMAT_VERSION = 2

_FACTS, _ARRAYS = KEYS = ("graftboost", "graftboost.arrays")
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_VALUES_AT_ONCE = 16_384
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


def shortened(exact: Array) -> tuple[Array, Array]:
    """Return float64 values as float32, and the bits that they lose as int64."""
    short = np.clip(exact, -_FLOAT32_MAX, _FLOAT32_MAX).astype(np.float32)
    return short, exact.view(np.int64) - short.astype(np.float64).view(np.int64)


def compact_bits(lost: Array) -> Array:
    """Return lost bits as int32, unless a value was beyond float32's normal range."""
    short = lost.astype(np.int32)
    return short if np.array_equal(short, lost) else lost


def add_lost_bits(rounded: Array, section: dict[str, Any], key: str, splits: Array) -> None:
    """Undo `shortened` in a float64 array. `key` has bits for all nodes, the splits or none."""
    bits, lost = rounded.view(np.int64), fields.integers(section, key, [])
    if len(lost) == len(splits):
        np.add.at(bits, splits, lost.astype(np.int64))
    elif len(lost):
        np.add(bits, fields.sized(lost, key, len(bits)), bits, dtype=np.int64, casting="unsafe")
