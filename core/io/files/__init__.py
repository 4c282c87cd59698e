"""Reading CSV, Parquet and LIBSVM files as the keyword arguments of a Dataset."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from graftboost.core.base.errors import ParameterError
from graftboost.core.base.extras import require_extra
from graftboost.core.data.schema import FILE_OPTIONS_KEY
from graftboost.core.io.files.options import Columns, Dialect, LibsvmOptions
from graftboost.core.io.files.reference import Notation, Reference

__all__ = ["parquet_batches", "read_file"]

FilePath = str | os.PathLike[str]

_FORMATS = {
    ".csv": "csv",
    ".dat": "csv",
    ".data": "csv",
    ".prn": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".libsvm": "libsvm",
    ".svm": "libsvm",
    ".svmlight": "libsvm",
}


class Reading(NamedTuple):
    arguments: dict[str, Any]  # Of a Dataset
    notation: Notation


def format_of(path: Path) -> str | None:
    """Return the format that the end of a file's name stands for."""
    _require("pyarrow")
    from graftboost.core.io.files.text import COMPRESSED

    plain = path.with_suffix("") if path.suffix.lower() in COMPRESSED else path
    return _FORMATS.get(plain.suffix.lower())


def read_file(path: FilePath, label: Any = None, **options: Any) -> dict[str, Any]:
    """Read a whole file. The options are the fields of Columns, Dialect and LibsvmOptions."""
    labelled = options if label is None else {"label": label, **options}
    return read(path, labelled).arguments


def read(path: FilePath, options: Mapping[str, Any], columns: type[Columns] = Columns) -> Reading:
    """Read a file by its `format`, and as the `reference` among the options was read."""
    file, own = existing(path), dict(options)
    _require("pyarrow")
    format = own.pop("format", None) or format_of(file)
    reference = Reference.of(own.pop("reference", None))
    if format in ("csv", "tsv"):
        _require("duckdb")
        from graftboost.core.io.files.delimited import read_delimited

        defaults = {"delimiter": "\t"} if format == "tsv" else {}
        parts, dialect = _route(defaults | own, format, columns, Dialect)
        reading = Reading(*read_delimited(file, parts, dialect, reference))
        note = {FILE_OPTIONS_KEY: json.dumps(reading.notation.as_json())}
        reading.arguments["data"] = reading.arguments["data"].replace_schema_metadata(note)
        return reading
    if format == "parquet":
        from graftboost.core.io.files.parquet import read_parquet

        (parts,) = _route(own, format, columns)
        return Reading(read_parquet(file, parts, reference), Notation())
    if format == "libsvm":
        _require("scipy")
        from graftboost.core.io.files.libsvm import read_libsvm

        known = {
            "num_features": reference.num_features,
            "first_index": reference.notation.first_index or 0,
        }
        (libsvm,) = _route(known | own, format, LibsvmOptions)
        return Reading(read_libsvm(file, libsvm), Notation(first_index=int(libsvm.first_index)))
    raise ParameterError(
        f"The format of {file} is not known. Pass format='csv', 'tsv', 'parquet' or 'libsvm'."
    )


def parquet_batches(
    paths: FilePath | Iterable[FilePath],
    label: Any = None,
    *,
    batch_rows: int = 250_000,
    reference: Any = None,
    **options: Any,
) -> Iterator[dict[str, Any]]:
    """Yield the rows of Parquet files in order, at most `batch_rows` at a time.

    The options are the fields of Columns. Each `data` is an Arrow table with the first file's
    columns in its order; the other values are arrays. A query may go on in the next batch.
    """
    files = [
        existing(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]
    if not files:
        raise ParameterError("No Parquet files were given.")
    if not isinstance(batch_rows, int) or batch_rows < 1:
        raise ParameterError(f"batch_rows must be a positive whole number; got {batch_rows!r}.")
    _require("pyarrow")
    from graftboost.core.io.files.parquet import read_batches

    (columns,) = _route({"label": label, **options}, "parquet", Columns)
    yield from read_batches(files, columns, Reference.of(reference), batch_rows)


def existing(path: FilePath) -> Path:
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
