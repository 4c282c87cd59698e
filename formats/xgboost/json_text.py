"""JSON as XGBoost has it, with bare NaN and Infinity."""

import json
import re
from typing import Any

import numpy as np

from graftboost import ModelFileError

# XGBoost refuses these two escapes. The third keeps an escaped backslash from starting one.
_ESCAPES = {r"\b": r"\u0008", r"\f": r"\u000c", "\\\\": "\\\\"}
_ESCAPE = re.compile(r"\\[bf\\]")


def decode(content: bytes | str) -> Any:
    try:
        text = content if isinstance(content, str) else content.rstrip(b"\0").decode("utf-8-sig")
        return json.loads(text, strict=False)
    except RecursionError:
        raise ModelFileError("Its JSON is nested too deep.") from None
    except ValueError as error:
        raise ModelFileError(f"Its JSON is truncated or damaged: {error}.") from None


def encode(document: Any) -> bytes:
    """Write a document of dicts, lists, strings, numbers and flat arrays."""
    return _text(document).encode()


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_text(key)}:{_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_text, value)) + "]"
    if isinstance(value, memoryview):
        value = np.asarray(value)
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        # Nine digits identify a float32, and the exponent keeps XGBoost from seeing an integer.
        text = ",".join(["%.8e"] * len(value)) % tuple(value.tolist())
        return "[" + text.replace("inf", "Infinity").replace("nan", "NaN") + "]"
    if isinstance(value, np.ndarray):
        return json.dumps(value.tolist(), separators=(",", ":"))
    return _ESCAPE.sub(lambda found: _ESCAPES[found[0]], json.dumps(value, ensure_ascii=False))
