"""Reading a DMatrix from a path, such as "train.txt?format=libsvm"."""

import os
import urllib.parse
from typing import Any

import numpy as np

from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.dataset import Dataset

_OPTIONS = {"libsvm": {"indexing_mode"}, "csv": {"label_column", "weight_column", "delimiter"}}


def read_uri(uri: str | os.PathLike[str]) -> Dataset | dict[str, Any]:
    """Return what `save_binary` wrote, or a text file's data and fields."""
    path, _, query = os.path.expanduser(uri).partition("?")
    if "#" in query:
        raise ParameterError("A text file cannot be cached on disk. Read it through a DataIter.")
    options = dict(urllib.parse.parse_qsl(query))
    try:
        return _read_text(path, options) if options else _read_binary(path)
    except OSError as error:
        raise DataError(f"Cannot read {path!r}: {error}") from error


def _read_binary(path: str) -> Dataset:
    try:
        return Dataset.load(path)
    except DataError as error:
        raise DataError(
            f"{error} For a text file, the URI parameter `format` is required, "
            "as in 'train.txt?format=libsvm'."
        ) from None


def _read_text(path: str, options: dict[str, str]) -> dict[str, Any]:
    from graftboost.core.io.files import read_file

    format = options.pop("format", "")
    if format not in _OPTIONS:
        raise ParameterError(f"The URI parameter `format` must be libsvm or csv; got {format!r}.")
    if unknown := sorted(options.keys() - _OPTIONS[format]):
        raise ParameterError(f"Files of {format} take {sorted(_OPTIONS[format])}, not {unknown}.")
    if format == "libsvm":
        mode = _whole(options, "indexing_mode", 0)
        content = read_file(path, format=format, first_index=int(mode > 0))
        if mode < 0 and content["data"].indices.all():  # No index is 0, so they count from 1.
            content["data"] = content["data"][:, 1:]
        return content
    columns = {name: _whole(options, f"{name}_column", -1) for name in ("label", "weight")}
    roles: dict[str, Any] = {name: place for name, place in columns.items() if place >= 0}
    delimiter = options.get("delimiter", ",")
    content = read_file(path, format=format, header=False, delimiter=delimiter, **roles)
    try:  # Such a file has neither names nor types.
        return {**content, "data": np.asarray(content["data"], np.float64)}
    except (ValueError, TypeError) as error:
        raise DataError(f"{path!r} must hold numbers alone, with no header: {error}") from None


def _whole(options: dict[str, str], name: str, default: int) -> int:
    try:
        return int(options.get(name, default))
    except ValueError:
        raise ParameterError(f"`{name}` must be an integer; got {options[name]!r}.") from None
