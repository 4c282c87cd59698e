"""Taking values of a known kind out of a parsed file, which may hold anything."""

import json
from typing import Any

import numpy as np

from graftboost import ModelFileError
from graftboost.extend import Array

LARGEST_INDEX = 2**31 - 1

_REQUIRED: Any = object()
_NO_NUMBERS = {str, list, dict, np.ndarray}
_INTEGER, _LIST = (int, np.integer), (list, tuple)
_WORDS = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}


def field(section: dict[str, Any], key: str, kind: type, default: Any = _REQUIRED) -> Any:
    """Return a value of that type."""
    if not isinstance(value := _value(section, key, default), kind) and value is not default:
        raise ModelFileError(f"{key!r} must be {_WORDS.get(kind, kind)}, not {_brief(value)}.")
    return value


def items(section: dict[str, Any], key: str, kind: type, default: Any = _REQUIRED) -> list[Any]:
    """Return a list whose items are all of that type."""
    values: list[Any] = field(section, key, list, default)
    if not all(isinstance(value, kind) for value in values):
        raise ModelFileError(f"Each item of {key!r} must be {_WORDS[kind]}.")
    return values


def count(
    section: dict[str, Any], key: str, default: Any = _REQUIRED, at_most: int = LARGEST_INDEX
) -> int:
    """Return a whole number, which XGBoost mostly writes as a string."""
    value = _value(section, key, default)
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        value = int(value)
    if not isinstance(value, _INTEGER) or not 0 <= int(value) <= at_most:
        raise ModelFileError(f"{key!r} must be a count from 0 to {at_most}, not {_brief(value)}.")
    return int(value)


def integers(section: dict[str, Any], key: str, default: Any = _REQUIRED) -> Array:
    """Return a flat array of the file's own integer type and byte order."""
    return _numbers(_value(section, key, default), key, "iub", "integers")


def reals(section: dict[str, Any], key: str, default: Any = _REQUIRED) -> Array:
    """Return a flat array of the file's own numeric type and byte order."""
    return _numbers(_value(section, key, default), key, "fiu", "numbers")


def sized(values: Array, key: str, size: int) -> Array:
    if len(values) != size:
        raise ModelFileError(f"{key!r} has {len(values)} entries, where {size} are needed.")
    return values


def numbers_in_text(section: dict[str, Any], key: str) -> Array:
    """Read a string such as "0.5", "[5E-1,1E0]" or "(0.5,)" as float32."""
    value = _value(section, key, _REQUIRED)
    try:
        if isinstance(value, str):
            value = [float(part) for part in value.strip("[(,)] ").split(",")]
        with np.errstate(over="ignore"):
            return np.array(value, np.float32).ravel()
    except (ValueError, TypeError, OverflowError):
        raise ModelFileError(f"{key!r} must hold numbers, not {_brief(value)}.") from None


def as_text(values: Any) -> str:
    """Undo `numbers_in_text`."""
    return json.dumps(np.ravel(values).astype(np.float32).tolist(), separators=(",", ":"))


def as_scores(values: Array) -> list[str]:
    """Spell an array's values as XGBoost does. Before 3.1, it takes a longer base_score for 0.5."""
    digits = (np.format_float_scientific(x, trim="-", exp_digits=1) for x in values)
    return [text.upper().replace("+", "") for text in digits]


def _value(section: dict[str, Any], key: str, default: Any) -> Any:
    if (value := section.get(key, default)) is _REQUIRED:
        raise ModelFileError(f"{key!r} is missing.")
    return value


def _numbers(value: Any, key: str, kinds: str, words: str) -> Array:
    # Strings are ruled out first, as numpy would give every item the width of the longest.
    if isinstance(value, _LIST) and _NO_NUMBERS.isdisjoint(map(type, value)):
        value = np.array(value, None if value else np.int64)
    if not isinstance(value, np.ndarray) or value.ndim != 1 or value.dtype.kind not in kinds:
        raise ModelFileError(f"{key!r} must be a list of {words}.")
    return value


def _brief(value: Any) -> str:
    return "a list" if isinstance(value, list | np.ndarray) else repr(value)[:40]
