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
_NUMPY_PERIODS = {"period[M]": "datetime64[M]", "period[D]": "datetime64[D]"}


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
        if column.get("pandas_type") == "categorical":
            columns[name] = columns[name].dictionary_encode()
        elif (dtype := str(column.get("numpy_type"))).startswith("period["):
            # A model that records no kinds (None) was trained on the periods' counts.
            kind = reference.kinds.get(name, periods if dtype in _NUMPY_PERIODS else Kind.NUMBERS)
            counts = columns[name].combine_chunks()
            counts = getattr(counts, "storage", counts)
            columns[name] = pa.chunked_array(
                [_starts(counts, dtype) if kind == Kind.NAIVE_TIMES else counts]
            )
    reader = CellReader(Dialect(), reference)
    features = reader.read_as_trained({name: columns[name] for name in layout.features})
    return layout.arguments(columns | features, pa.table(columns))


def _starts(counts: Any, dtype: str) -> Any:
    """Return the time at which each period starts. They are counted from 1970."""
    ordinals = counts.fill_null(0).to_numpy()
    if dtype in _NUMPY_PERIODS:
        times = ordinals.astype(_NUMPY_PERIODS[dtype]).astype("datetime64[s]")
    else:
        import pandas

        times = pandas.arrays.PeriodArray(ordinals, pandas.PeriodDtype(dtype)).start_time.to_numpy()
    return pa.array(times, mask=counts.is_null().to_numpy(zero_copy_only=False))
