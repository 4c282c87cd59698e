"""Reading CSV, Parquet and LIBSVM files as the keyword arguments of a Dataset."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import attrs

from graftboost.core.data.files.options import Columns, Dialect, LibsvmOptions
from graftboost.core.errors import ParameterError
from graftboost.core.extras import require_extra

__all__ = ["parquet_batches", "read_file"]

FilePath = str | os.PathLike[str]

_FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".libsvm": "libsvm",
    ".svm": "libsvm",
    ".svmlight": "libsvm",
}


def read_file(
    path: FilePath, label: Any = None, *, format: str | None = None, **options: Any
) -> dict[str, Any]:
    """Read a whole file. The options are the fields of Columns, Dialect and LibsvmOptions."""
    file = _existing(path)
    _require("pyarrow")
    from graftboost.core.data.files.text import COMPRESSED

    if label is not None:
        options["label"] = label
    if format is None:
        plain = file.with_suffix("") if file.suffix.lower() in COMPRESSED else file
        format = _FORMATS.get(plain.suffix.lower())
    if format in ("csv", "tsv"):
        _require("duckdb")
        from graftboost.core.data.files.delimited import read_delimited

        defaults = {"delimiter": "\t"} if format == "tsv" else {}
        return read_delimited(file, *_route(defaults | options, format, Columns, Dialect))
    if format == "parquet":
        from graftboost.core.data.files.parquet import read_parquet

        return read_parquet(file, *_route(options, format, Columns))
    if format == "libsvm":
        _require("scipy")
        from graftboost.core.data.files.libsvm import read_libsvm

        return read_libsvm(file, *_route(options, format, LibsvmOptions))
    raise ParameterError(
        f"The format of {file} is not known. Pass format='csv', 'tsv', 'parquet' or 'libsvm'."
    )


def parquet_batches(
    paths: FilePath | Iterable[FilePath],
    label: Any = None,
    *,
    batch_rows: int = 250_000,
    **options: Any,
) -> Iterator[dict[str, Any]]:
    """Yield the rows of Parquet files in order, at most `batch_rows` at a time.

    The options are the fields of Columns. Each `data` is an Arrow table with the first file's
    columns in its order; the other values are arrays. A query may go on in the next batch.
    """
    files = [
        _existing(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]
    if not files:
        raise ParameterError("No Parquet files were given.")
    if not isinstance(batch_rows, int) or batch_rows < 1:
        raise ParameterError(f"batch_rows must be a positive whole number; got {batch_rows!r}.")
    _require("pyarrow")
    from graftboost.core.data.files.parquet import read_batches

    (columns,) = _route({"label": label, **options}, "parquet", Columns)
    yield from read_batches(files, columns, batch_rows)


def _existing(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ParameterError(f"Expected the path of a file; got {type(path).__name__}.")
    file = Path(path).expanduser().absolute()
    if not file.is_file():
        raise FileNotFoundError(f"There is no local file {os.fspath(path)!r}.")
    return file


def _require(package: str) -> None:
    require_extra(package, "files", "Reading this file")


def _route(options: dict[str, Any], format: str, *groups: Any) -> list[Any]:
    """Build each group of options from its share, and refuse any that are left."""
    shares = [attrs.fields_dict(group) for group in groups]
    known = [name for share in shares for name in share]
    for name in options:
        if name not in known:
            raise ParameterError(
                f"{name!r} is not an option for {format} files. Theirs are: {', '.join(known)}."
            )
    return [
        group(**{name: options[name] for name in options if name in share})
        for group, share in zip(groups, shares, strict=True)
    ]
