"""Reading pandas, polars and Arrow tables, through narwhals."""

import json
import re
from typing import Any

import narwhals as nw
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, DataTypeError
from graftboost.core.data.features import FrameFeatures, is_rounded, is_wide
from graftboost.core.data.frame_columns import (
    Column,
    is_float32,
    kind_of,
    read_categories,
    read_numbers,
    unwrapped,
)
from graftboost.core.data.identity import Kind
from graftboost.core.data.numbers import FLOAT32_INTEGERS, FLOAT64_INTEGERS
from graftboost.core.data.objects import as_exact_integers, merges_python_integers
from graftboost.core.data.precision import merges_integers
from graftboost.core.data.schema import CATEGORICAL, FILE_OPTIONS_KEY, Levels, Schema

# The steps of a polars query after which its rows may come in another order at each run
_UNORDERED = re.compile(
    r"(?i)aggregate|join|unique|sort|top_k|bottom_k|sample|shuffle|value_counts|\bmode\b|python"
)


def read_frame(
    native: Any, missing: float = np.nan, check_precision: bool = False
) -> tuple[FrameFeatures, Schema, list[int]]:
    """Return a table's cells, its schema, and the columns whose integers float64 would merge.

    Categories become codes, which `missing` does not touch. Times become seconds.
    """
    frame = _in_memory(native, "data")
    values = np.empty(frame.shape, np.float32, order="F")
    types, levels, kinds, losses, originals = [], {}, {}, [], {}
    float32_columns, verbatim = [], {}
    for place, given in enumerate(frame.iter_columns()):
        column, cells, subject = unwrapped(given), values[:, place], f"Column {given.name!r}"
        kinds[place] = kind = kind_of(column, subject)
        dtype = column.dtype  # Kept, since asking for it is slow under pandas.
        if is_float32(column, dtype):
            float32_columns.append(place)
        if kind == Kind.CATEGORIES:
            codes, names = read_categories(column)
            cells[:] = codes
            cells[codes < 0] = np.nan
            is_declared = column.implementation.is_pandas_like() and dtype in (
                nw.Categorical,
                nw.Enum,
            )
            levels[place] = Levels(len(names), names, are_declared=is_declared)
            types.append(CATEGORICAL)
            continue
        numbers = read_numbers(column, kind, subject)
        with np.errstate(over="ignore"):
            cells[:] = numbers
        if is_wide(numbers.dtype):
            largest = max(np.fmax.reduce(cells, initial=0), -np.fmin.reduce(cells, initial=0))
            if (original := _unrounded(column, numbers, cells, largest)) is not None:
                originals[place] = original
            if largest >= FLOAT64_INTEGERS and not dtype.is_float():
                if check_precision and _merges_integers(column, numbers):
                    losses.append(place)
                if (integers := _exact_integers(column, numbers, original)) is not None:
                    verbatim[place] = integers
        if kind == Kind.NUMBERS and not np.isnan(missing):
            cells[numbers == missing] = np.nan
        types.append("i" if dtype == nw.Boolean else "int" if dtype.is_integer() else "float")
    for place in np.flatnonzero(np.isnan(values[:1]).all(axis=0)).tolist():
        if place not in levels and np.isnan(values[:, place]).all():
            del kinds[place]  # An all-missing column's dtype says nothing about its kind.
    schema = Schema(
        num_features=len(types),
        types=tuple(types),
        levels=levels,
        kinds=kinds,
        file_options=_file_options(frame),
        float32_columns=tuple(float32_columns),
    )
    names = tuple(str(name) for name in frame.columns)
    return FrameFeatures(values, originals, verbatim), schema.renamed(names), losses


def require_fixed_order(native: Any, name: str) -> None:
    """Refuse a lazy frame whose rows may not come in the order of the arguments beside it."""
    frame = nw.from_native(native, pass_through=True)
    if not isinstance(frame, nw.LazyFrame):
        return
    if frame.implementation.is_polars():
        plan = frame.to_native().explain(optimized=False)
        if not _UNORDERED.search(re.sub(r'"[^"]*"|SCAN \[.*\]', "", plan)):  # Ignore names
            return
    raise DataError(
        f"{name} is a lazy query whose rows may come in another order each time that it runs, so "
        "features and labels might not stay paired. Collect it once, and take both from the result."
    )


def read_target(native: Any, name: str) -> Array:
    """Return a series as (rows,) numbers, or a frame as (rows, columns), with NaN for nulls."""
    columns = [_target_numbers(column, name) for column in _columns(native, name)]
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def read_identifiers(native: Any, name: str) -> Array:
    """Return the values of a series or a one-column frame as they are, with no nulls."""
    column, *others = _columns(native, name)
    if others:
        raise DataError(f"{name} must be one column; it has {len(others) + 1}.")
    if column.null_count():
        row = column.is_null().to_numpy().argmax()
        raise DataError(f"{name} must not be missing, but it is in row {row}.")
    return column.to_numpy()


def columns_by_name(native: Any, name: str) -> dict[str, Any]:
    """Return each column of a frame as a series of the frame's own library."""
    require_fixed_order(native, name)
    return {column.name: column.to_native() for column in _in_memory(native, name).iter_columns()}


def _unrounded(column: Column, numbers: Array, cells: Array, largest: float) -> Any:
    """Return the column at full precision if its float32 `cells` are rounded, else None."""
    is_large = largest >= FLOAT32_INTEGERS
    if not ((is_large or numbers.dtype.kind == "f") and is_rounded(numbers, cells)):
        return None
    # Large values are copied: the frame may share the user's array, where one ID could be edited
    # into another with the same float32, unnoticed.
    if is_large:
        return numbers.copy()
    series = column.to_native()
    is_view = column.implementation.is_pandas() and series.dtype == numbers.dtype
    return series if is_view else numbers


def _merges_integers(column: Column, numbers: Array) -> bool:
    if numbers.dtype.kind != "f":
        return merges_integers(numbers)
    return merges_python_integers(column.to_list())  # Its nulls or objects made `numbers` floats.


def _exact_integers(column: Column, numbers: Array, copy: Array | None) -> Array | None:
    """Return a column's integers unrounded. `copy` is a copy of `numbers`, if there is one yet."""
    if numbers.dtype.kind != "f":
        return numbers.copy() if copy is None else copy
    return as_exact_integers(np.array(column.to_list(), object))


def _file_options(frame: "nw.DataFrame[Any]") -> dict[str, Any]:
    metadata = frame.implementation.is_pyarrow() and frame.to_native().schema.metadata
    return dict(json.loads((metadata or {}).get(FILE_OPTIONS_KEY, "{}")))


def _target_numbers(column: Column, name: str) -> Array:
    kind = kind_of(column, name)
    if kind == Kind.CATEGORIES:
        codes, names = read_categories(column)
        if any(isinstance(value, str) for value in names):
            raise DataTypeError(
                f"{name} must hold real numbers, but it has text such as {names[0]!r}. "
                "Map each value to a number, in the same way for all data sets."
            )
        return np.array([*names, np.nan], np.float64)[codes]
    if kind != Kind.NUMBERS:
        raise DataTypeError(f"{name} holds times. Convert them to numbers, in a unit that suits.")
    return read_numbers(column, kind, name)


def _columns(native: Any, name: str) -> list[Column]:
    if hasattr(native, "__arrow_c_array__") and hasattr(native, "type"):  # One chunk of a series
        import pyarrow

        native = pyarrow.chunked_array([native])
    if nw.dependencies.is_into_series(native):
        return [unwrapped(nw.from_native(native, series_only=True))]
    require_fixed_order(native, name)
    columns = [unwrapped(column) for column in _in_memory(native, name).iter_columns()]
    if not columns:
        raise DataError(f"{name} has no columns.")
    return columns


def _in_memory(native: Any, name: str) -> "nw.DataFrame[Any]":
    try:
        frame = nw.from_native(native, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            return frame.collect()
        return (
            frame if isinstance(frame, nw.DataFrame) else nw.from_arrow(native, backend="pyarrow")
        )
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"The column names of {name} must differ: {error}") from error
    except TypeError as error:
        raise DataTypeError(f"{name} cannot be read as a table: {error}") from error
