"""Writing predictions as CSV or Parquet."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from graftboost.cli.terminal import printable
from graftboost.core.base.arrays import Array
from graftboost.core.base.atomic import replacing
from graftboost.core.base.errors import DataError, ParameterError

_FORMULA = r"^([\t\r\n]|[\s\pZ]*[-+=@\x{FF0B}\x{FF0D}\x{FF1D}\x{FF20}])"
_NUMBER = r"^-(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"


def check_format(out: Path) -> None:
    if out.suffix.lower() not in (".csv", ".parquet", ".pq"):
        raise ParameterError(f"The output must end in .csv or .parquet; got {out.name!r}.")


def write(out: Path | None, kept: Any, predictions: Mapping[str, Array]) -> None:
    """Write a table of `kept` columns, if any, and then the predictions."""
    columns = {} if kept is None else dict(zip(kept.column_names, kept.columns, strict=True))
    for name in columns.keys() & predictions.keys():
        raise DataError(f"The column {name!r} cannot be kept, since the output has one so named.")
    table = pa.table({**columns, **predictions})
    if out is None:
        pyarrow.csv.write_csv(_for_spreadsheets(table, sys.stdout.isatty()), sys.stdout.buffer)
        sys.stdout.flush()
        return
    with replacing(out) as file:
        if out.suffix.lower() == ".csv":
            pyarrow.csv.write_csv(_for_spreadsheets(table, is_shown=False), file)
        else:
            pyarrow.parquet.write_table(table, file)


def _for_spreadsheets(table: Any, is_shown: bool) -> Any:
    """Put an apostrophe before text that would be run as a formula, in the header too."""

    def as_text(column: Any) -> Any:
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if pa.types.is_nested(kind):
            raise DataError(f"A CSV file cannot hold values of type {kind}. Write Parquet.")
        if not ("string" in str(kind) or "binary" in str(kind)):
            return column
        text = column.cast(pa.large_string())
        if is_shown:
            text = pa.array([cell and printable(cell) for cell in text.to_pylist()], text.type)
        is_formula = pc.and_not(*(pc.match_substring_regex(text, at) for at in (_FORMULA, _NUMBER)))
        return pc.if_else(is_formula, pc.utf8_replace_slice(text, 0, 0, "'"), text)

    names = as_text(pa.array(table.column_names)).to_pylist()
    return pa.table([as_text(column) for column in table.columns], names)
