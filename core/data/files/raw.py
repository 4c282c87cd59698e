"""Reading a file for a caller that makes sense of the labels itself."""

from pathlib import Path
from typing import Any

from graftboost.core.data.files import _FORMATS, _existing, _require, _route, read_file
from graftboost.core.data.files.options import Dialect, RawColumns
from graftboost.core.data.files.parquet import read_parquet
from graftboost.core.data.files.text import COMPRESSED


def format_of(path: Path) -> str | None:
    """Return the format that the end of a file's name stands for."""
    plain = path.with_suffix("") if path.suffix.lower() in COMPRESSED else path
    return _FORMATS.get(plain.suffix.lower())


def read_raw(path: Path, /, *, format: str | None = None, **options: Any) -> dict[str, Any]:
    """Do as `read_file` does, but leave a table's `label` and the columns to `keep` as they are."""
    format = format or format_of(path)
    if format == "parquet":
        return read_parquet(_existing(path), *_route(options, format, RawColumns))
    if format not in ("csv", "tsv"):
        return read_file(path, format=format, **options)
    _require("duckdb")
    from graftboost.core.data.files.delimited import read_delimited

    options = {"delimiter": "\t", **options} if format == "tsv" else options
    return read_delimited(_existing(path), *_route(options, format, RawColumns, Dialect))
