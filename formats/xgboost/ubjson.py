"""Universal Binary JSON. A typed array is a numpy array, in both directions."""

import functools
import itertools
import struct
from typing import Any

import numpy as np

from graftboost import ModelFileError

_DEEPEST = 32
_CODES = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_SCALARS = {ord(marker): struct.Struct(f">{code}") for marker, code in _CODES.items()}
_DTYPES = {ord(marker): np.dtype(f">{code}") for marker, code in _CODES.items()}
_MARKERS = {dtype.str[1:]: marker for marker, dtype in _DTYPES.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_OBJECT, _END_OBJECT, _ARRAY, _END_ARRAY, _STRING, _CHARACTER, _TYPE, _COUNT, _LONG = b"{}[]SC$#L"

_EMPTY = {dtype: np.frombuffer(b"", dtype) for dtype in _DTYPES.values()}

# For each entry: its key, the bytes that lead up to its value, their number, a function that reads
# those and the count after them, and the kind of value.
_Layout = list[tuple[str, bytes, int, Any, Any]]

_long_at = struct.Struct(">q").unpack_from
_long = struct.Struct(">cq").pack
_typed_header = struct.Struct(">2sB2sq").pack


def decode(content: bytes) -> Any:
    """Parse a document. Its arrays are big-endian views of `content`."""
    try:
        value, end = _value(content, 0, _DEEPEST)
    except (IndexError, struct.error):
        raise ModelFileError(f"It is truncated, at {len(content)} bytes.") from None
    except UnicodeDecodeError:
        raise ModelFileError("A string in it is not UTF-8.") from None
    if content[end:].strip(b"\0 \r\n"):
        raise ModelFileError(f"Its document ends at byte {end}, but more follows.")
    return value


def encode(document: Any) -> bytes:
    """Write a document of dicts, lists, strings, integers and flat arrays, as XGBoost would.

    A memoryview stands for an array that is big-endian already.
    """
    return b"".join(pieces(document))


def pieces(document: Any) -> list[Any]:
    """Return buffers that make up `encode`'s bytes, which saves a copy on the way to a file."""
    parts: list[Any] = []
    _append(document, parts)
    return parts


def _value(content: bytes, at: int, depth: int) -> tuple[Any, int]:
    """Return the value that starts at an offset, and the offset after it."""
    marker = content[at]
    if marker == _ARRAY:
        return _array(content, at + 1, depth)
    if marker == _STRING:
        size, at = _size(content, at + 1)
        return str(memoryview(content)[at : at + size], "utf-8"), at + size
    if marker == _OBJECT:
        return _object(content, at + 1, depth)
    if marker in _SCALARS:
        scalar = _SCALARS[marker]
        return scalar.unpack_from(content, at + 1)[0], at + 1 + scalar.size
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at + 1
    if marker == _CHARACTER:
        return chr(content[at + 1]), at + 2
    raise ModelFileError(f"Byte {at} is {bytes([marker])!r}, which starts no UBJSON value.")


def _size(content: bytes, at: int, item_size: int = 1) -> tuple[int, int]:
    """Read a count of things, which must fit in the rest of the file."""
    if content[at] == _LONG:
        size, end = _long_at(content, at + 1)[0], at + 9
    elif content[at] in b"iUIl":
        size, end = _value(content, at, 0)
    else:
        raise ModelFileError(f"Byte {at} is {content[at : at + 1]!r}, where a length should start.")
    if not 0 <= size * item_size <= len(content) - end:
        raise ModelFileError(
            f"The count {size} at byte {at} goes beyond its {len(content)} bytes: "
            "it is truncated or damaged."
        )
    return size, end


def _array(content: bytes, at: int, depth: int) -> tuple[Any, int]:
    if content[at] == _TYPE:
        dtype = _DTYPES.get(content[at + 1])
        if content[at + 2] != _COUNT or dtype is None:
            raise ModelFileError(f"The typed array at byte {at} has no numeric type and count.")
        length, at = _size(content, at + 3, dtype.itemsize)
        return np.frombuffer(content, dtype, length, at), at + length * dtype.itemsize
    values: list[Any] = []
    layout: _Layout = []
    size, at, depth = _open(content, at, depth)
    while content[at] != _END_ARRAY if size is None else len(values) < size:
        found = None
        if layout and content[at] == _OBJECT:
            found = _object_like(layout, content, at + 1, depth - 1)
        value, at = found or _value(content, at, depth)
        if not values and isinstance(value, dict):
            layout = _layout_of(value)
        values.append(value)
    return values, at + (size is None)


def _object(content: bytes, at: int, depth: int) -> tuple[Any, int]:
    values: dict[str, Any] = {}
    size, at, depth = _open(content, at, depth)
    while content[at] != _END_OBJECT if size is None else len(values) < size:
        length, at = _size(content, at)
        key = content[at : at + length].decode()
        values[key], at = _value(content, at + length, depth)
    return values, at + (size is None)


def _layout_of(example: dict[str, Any]) -> _Layout:
    """Return the bytes with which XGBoost starts each entry of an object with these keys."""
    layout: _Layout = []
    for key, value in example.items():
        kind: Any = None
        lead = _key(key)
        if isinstance(value, np.ndarray):
            lead, kind = lead + b"[$%c#L" % _MARKERS[value.dtype.str[1:]], value.dtype
        elif isinstance(value, str):
            lead, kind = lead + b"SL", str
        elif isinstance(value, dict):
            lead, kind = lead + b"{", _layout_of(value)
        read = struct.Struct(f">{len(lead)}sq").unpack_from
        layout.append((key, lead, len(lead), read, kind))
    return layout


def _object_like(layout: _Layout, content: bytes, at: int, depth: int) -> tuple[Any, int] | None:
    """Read an object from after its brace, or return None if it is not laid out so.

    A forest is thousands of objects with one layout, and this halves the cost of reading it.
    """
    values: dict[str, Any] = {}
    end, array = len(content), np.ndarray
    for key, lead, lead_size, read, kind in layout:
        if at + lead_size + 8 > end:
            return None
        found, size = read(content, at)
        if found != lead:
            return None
        at += lead_size
        if kind is None:
            if content[at] in b"[{":  # Read twice at each depth, nested ones could take forever.
                return None
            values[key], at = _value(content, at, depth)
        elif type(kind) is list:
            if (inner := _object_like(kind, content, at, depth - 1)) is None:
                return None
            values[key], at = inner
        else:
            start = at + 8
            at = start + (size if kind is str else size * kind.itemsize)
            if not start <= at <= end:
                return None
            if kind is str:
                values[key] = content[start:at].decode()
            else:
                values[key] = array(size, kind, content, start) if size else _EMPTY[kind]
    return (values, at + 1) if content[at] == _END_OBJECT else None


def _open(content: bytes, at: int, depth: int) -> tuple[int | None, int, int]:
    """Return a container's count if it has one, where its items start, and the depth left."""
    if depth == 0:
        raise ModelFileError(f"It is nested more than {_DEEPEST} deep.")
    if content[at] != _COUNT:
        return None, at, depth - 1
    return *_size(content, at + 1), depth - 1


def _append(value: Any, parts: list[Any]) -> None:
    if isinstance(value, np.ndarray | memoryview):
        header, dtype = _array_header(np.asarray(value).dtype, len(value))
        parts += (header, np.ascontiguousarray(value, dtype))
    elif isinstance(value, str):
        text = value.encode()
        parts += (b"S", _long(b"L", len(text)), text)
    elif isinstance(value, dict):
        parts.append(b"{")
        for key, item in value.items():
            parts.append(_key(key))
            _append(item, parts)
        parts.append(b"}")
    elif isinstance(value, list):
        parts += (b"[#", _long(b"L", len(value)))
        if set(map(type, value)) == {dict} and len(set(map(tuple, value))) == 1:
            columns = _object_columns(value)
            parts += itertools.chain.from_iterable(zip(*columns, strict=True))
        else:
            for item in value:
                _append(item, parts)
    elif isinstance(value, float):
        parts.append(struct.pack(">cf", b"d", value))
    else:
        parts.append(_long(b"L", value))


def _object_columns(objects: list[dict[str, Any]]) -> list[list[Any]]:
    """Encode objects that have the same keys, as columns that each hold a piece of every object.

    A forest is thousands of such objects, and going by key leaves the loops over them to C.
    """
    columns: list[list[Any]] = []
    lead = b"{"  # What all objects have in common since the last column
    for key in objects[0]:
        values, lead = [it[key] for it in objects], lead + _key(key)
        kinds = set(map(type, values))
        if (
            kinds == {np.ndarray}
            and len({it.dtype for it in values}) == 1
            and not any(map(len, values))
        ):
            lead += _array_header(values[0].dtype, 0)[0]
            continue
        if kinds == {memoryview} and len({it.format for it in values}) == 1:
            sizes, dtype = list(map(len, values)), np.asarray(values[0]).dtype
            headers = {size: lead + _array_header(dtype, size)[0] for size in set(sizes)}
            columns += ([headers[size] for size in sizes], values)
        elif kinds == {dict} and len(set(map(tuple, values))) == 1:
            inner = zip(*_object_columns(values), strict=True)
            columns.append([lead + b"".join(pieces) for pieces in inner])
        elif kinds == {int}:
            columns.append([lead + _long(b"L", value) for value in values])
        elif kinds == {str}:
            encoded = {value: lead + encode(value) for value in set(values)}
            columns.append([encoded[value] for value in values])
        else:
            columns.append([lead + encode(value) for value in values])
        lead = b""
    return [*columns, [lead + b"}"] * len(objects)]


def _array_header(dtype: "np.dtype[Any]", size: int) -> tuple[bytes, "np.dtype[Any]"]:
    marker = _MARKERS[dtype.str[1:]]
    return _typed_header(b"[$", marker, b"#L", size), _DTYPES[marker]


@functools.lru_cache(1024)
def _key(key: str) -> bytes:
    text = key.encode()
    return _long(b"L", len(text)) + text
