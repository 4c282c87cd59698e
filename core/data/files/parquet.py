"""Reading Parquet files, whole or in batches."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from graftboost.core.data.files.layout import Layout
from graftboost.core.data.files.options import Columns
from graftboost.core.errors import DataError

_BATCH_CELLS = 1 << 23  # Wide tables come in shorter batches.
_BUFFER_BYTES = 1 << 16  # Without a buffer, a whole row group is read at once.


def read_parquet(path: Path, columns: Columns) -> dict[str, Any]:
    with _opened(path) as file:
        layout = _layout(file, columns)
        return layout.arguments(_with_categories(file.read(layout.used), file))


def read_batches(paths: Sequence[Path], columns: Columns, rows: int) -> Iterator[dict[str, Any]]:
    layouts = []
    for path in paths:  # A misfit is found before the long read.
        with _opened(path) as file:
            layouts.append(_layout(file, columns))
        first, last = layouts[0], layouts[-1]
        if set(last.features) != set(first.features) or last.targets != first.targets:
            differing = sorted(set(last.used) ^ set(first.used)) or dict(last.targets)
            raise DataError(f"The columns of {path} and {paths[0]} differ: {differing}.")
    layout = layouts[0]
    rows = max(1, min(rows, _BATCH_CELLS // len(layout.used)))
    for path in paths:
        with _opened(path) as file:
            for batch in file.iter_batches(rows, columns=layout.used, use_threads=False):
                yield layout.arguments(_with_categories(pa.table(batch), file))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with pa.OSFile(str(path)) as stored:
        try:
            yield pq.ParquetFile(stored, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
            raise DataError(f"{path.name} cannot be read as Parquet: {error}") from error


def _layout(file: Any, columns: Columns) -> Layout:
    """The index that pandas saved with a frame is no more a feature than it was in the frame."""
    schema = file.schema_arrow
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return Layout.resolve(columns, schema.names, [name for name in index if isinstance(name, str)])


def _with_categories(table: Any, file: Any) -> Any:
    """Restore pandas's categories of numbers, which Parquet stores as plain numbers."""
    for column in (file.schema_arrow.pandas_metadata or {}).get("columns", []):
        name = column.get("field_name")
        if column.get("pandas_type") == "categorical" and name in table.column_names:
            place = table.column_names.index(name)
            table = table.set_column(place, name, table[name].dictionary_encode())
    return table
