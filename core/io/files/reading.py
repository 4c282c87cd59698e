"""Choosing a file's reader, which is imported only then: each needs optional libraries."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from graftboost.core.base.errors import ParameterError
from graftboost.core.base.extras import require_extra
from graftboost.core.io.files.options import COMPRESSIONS, Columns, Dialect, LibsvmOptions
from graftboost.core.io.files.reference import Notation, Reference

FilePath = str | os.PathLike[str]

_FORMATS = {
    **dict.fromkeys((".csv", ".dat", ".data", ".prn", ".txt"), "csv"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".libsvm", ".svm", ".svmlight"), "libsvm"),
}


class Reading(NamedTuple):
    """A Dataset's keyword arguments, and how their file was written."""

    arguments: dict[str, Any]
    notation: Notation


def format_of(path: Path) -> str | None:
    """Return the format that the end of a file's name stands for."""
    plain = path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path
    return _FORMATS.get(plain.suffix.lower())


def read_file(path: FilePath, label: Any = None, **options: Any) -> dict[str, Any]:
    """Return just the arguments from `read`."""
    labelled = options if label is None else {"label": label, **options}
    return read(path, labelled).arguments


def read(path: FilePath, options: Mapping[str, Any], columns: type[Columns] = Columns) -> Reading:
    """Read a whole file.

    The options are `format`, `reference`, and the fields of `columns`, Dialect or LibsvmOptions.
    """
    file, own = existing(path), dict(options)
    _require("pyarrow")
    format = own.pop("format", None) or format_of(file)
    reference = Reference.of(own.pop("reference", None))
    if format in ("csv", "tsv"):
        _require("duckdb")
        from graftboost.core.io.files.delimited import read_delimited

        defaults = {"delimiter": "\t"} if format == "tsv" else {}
        roles, dialect = _build_options(defaults | own, format, columns, Dialect)
        return Reading(*read_delimited(file, roles, dialect, reference))
    if format == "parquet":
        from graftboost.core.io.files.parquet import read_parquet

        (roles,) = _build_options(own, format, columns)
        return Reading(read_parquet(file, roles, reference), Notation())
    if format == "libsvm":
        _require("scipy")
        from graftboost.core.io.files.libsvm import read_libsvm

        known = {
            "num_features": reference.num_features,
            "first_index": reference.notation.first_index or 0,
        }
        (libsvm,) = _build_options(known | own, format, LibsvmOptions)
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

    (columns,) = _build_options({"label": label, **options}, "parquet", Columns)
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


def _build_options(options: dict[str, Any], format: str, *groups: Any) -> list[Any]:
    """Build each attrs class in `groups` from the options that it has. Refuse any other."""
    fields = [attrs.fields_dict(group) for group in groups]
    known = [name for own in fields for name in own]
    for name in options:
        if name not in known:
            raise ParameterError(
                f"{name!r} is not an option for {format} files. Theirs are: {', '.join(known)}."
            )
    return [
        group(**{name: options[name] for name in options if name in own})
        for group, own in zip(groups, fields, strict=True)
    ]
