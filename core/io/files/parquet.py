"""Reading Parquet files, whole or in batches."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from graftboost.core.base.errors import DataError
from graftboost.core.data.identity import Kind
from graftboost.core.io.files.cells import CellReader
from graftboost.core.io.files.layout import Layout
from graftboost.core.io.files.options import Columns, Dialect
from graftboost.core.io.files.reference import Reference

_BATCH_CELLS = 1 << 23  # Wide tables come in shorter batches.
_BUFFER_BYTES = 1 << 16  # Without a buffer, a whole row group is read at once.
_PERIOD_UNITS = {"period[M]": "M", "period[D]": "D"}


def read_parquet(path: Path, columns: Columns, reference: Reference) -> dict[str, Any]:
    with _opened(path) as file:
        layout = _layout(file, columns, reference)
        return _arguments(file.read(layout.used), file, layout, reference, Kind.NAIVE_TIMES)


def read_batches(
    paths: Sequence[Path], columns: Columns, reference: Reference, rows: int
) -> Iterator[dict[str, Any]]:
    layouts = []
    for path in paths:  # Check all files' columns before the long read.
        with _opened(path) as file:
            layouts.append(_layout(file, columns, reference))
        first, last = layouts[0], layouts[-1]
        if set(last.features) != set(first.features) or last.targets != first.targets:
            differing = sorted(set(last.used) ^ set(first.used)) or dict(last.targets)
            raise DataError(f"The columns of {path} and {paths[0]} differ: {differing}.")
    layout = layouts[0]
    rows = max(1, min(rows, _BATCH_CELLS // len(layout.used)))
    for path in paths:
        with _opened(path) as file:
            for batch in file.iter_batches(rows, columns=layout.used, use_threads=False):
                # Periods stay counts: a stored model may need that, and batches are read once.
                yield _arguments(pa.table(batch), file, layout, reference, Kind.NUMBERS)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with pa.OSFile(str(path)) as stored:
        try:
            yield pq.ParquetFile(stored, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
            raise DataError(f"{path.name} cannot be read as Parquet: {error}") from error


def _layout(file: Any, columns: Columns, reference: Reference) -> Layout:
    """Resolve the columns. An index that pandas saved with the frame is not a feature."""
    schema = file.schema_arrow
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    spare = [name for name in index if isinstance(name, str)]
    return Layout.resolve(columns, schema.names, spare, reference)


def _arguments(
    table: Any, file: Any, layout: Layout, reference: Reference, periods: Kind
) -> dict[str, Any]:
    """Return a Dataset's arguments. pandas's periods become `periods`, unless a model says."""
    reference = reference.renamed(layout.model_names)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    # Parquet stores pandas's periods and its categories of numbers as plain numbers.
    for column in (file.schema_arrow.pandas_metadata or {}).get("columns", []):
        if (name := column.get("field_name")) not in columns:
            continue
        unit = _PERIOD_UNITS.get(column.get("numpy_type"))
        if column.get("pandas_type") == "categorical":
            columns[name] = columns[name].dictionary_encode()
        # A model that records no kinds was trained on the periods' counts.
        elif unit and reference.kinds.get(name, periods) == Kind.NAIVE_TIMES:
            columns[name] = _starts(columns[name], unit)
    reader = CellReader(Dialect(), reference)
    features = reader.read_as_trained({name: columns[name] for name in layout.features})
    return layout.arguments(columns | features, pa.table(columns))


def _starts(periods: Any, unit: str) -> Any:
    """Return the time at which each period starts. They are counted from 1970."""
    periods = periods.combine_chunks()
    counts = getattr(periods, "storage", periods)
    times = counts.fill_null(0).to_numpy().astype(f"datetime64[{unit}]").astype("datetime64[s]")
    return pa.chunked_array([pa.array(times, mask=counts.is_null().to_numpy(zero_copy_only=False))])
