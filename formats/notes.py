"""What XGBoost's schema has no place for, kept in two attributes that other readers pass over.

`graftboost` is JSON: the format version, parameters and category names. `graftboost.arrays` is
UBJSON in base64: the exact intercept, and whatever else is numbers.
"""

import binascii
import json
import math
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from graftboost.core.arrays import Array, read_only
from graftboost.core.errors import ModelFileError
from graftboost.formats import fields, json_text, ubjson

FORMAT_VERSION = 1

_FACTS, _ARRAYS = KEYS = ("graftboost", "graftboost.arrays")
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
    """Sum up a model. XGBoost keeps our notes when it changes one, and then they no longer hold."""
    checksum = zlib.crc32(objective.encode(errors="replace"))
    for array in arrays:
        checksum = zlib.crc32(np.ascontiguousarray(array, "<f4").data, checksum)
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


def lost_bits(exact: Array, rounded: Array) -> Array:
    """Return what float32 lost of float64 values, in half their size; nothing if it lost none."""
    lost = exact.view(np.int64) - rounded.astype(np.float64).view(np.int64)
    lowest, highest = lost.min(initial=0), lost.max(initial=0)
    if lowest == highest == 0:
        return lost[:0]
    return lost.astype(">i4") if lowest >= -(2**31) and highest < 2**31 else lost


def with_lost_bits(rounded: Array, section: dict[str, Any], key: str) -> Array:
    exact, lost = rounded.astype(np.float64), fields.integers(section, key, [])
    if len(lost):
        exact.view(np.int64)[:] += fields.sized(lost, key, len(exact)).astype(np.int64)
    return exact
