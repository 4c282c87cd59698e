"""One column of a pandas, polars or Arrow table, as numbers or as codes of categories."""

from typing import Any, TypeAlias

import narwhals as nw
import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.data.numbers import as_numbers
from graftboost.core.data.times import TIME_OBJECTS, as_seconds, objects_as_seconds
from graftboost.core.errors import DataTypeError

Column: TypeAlias = "nw.Series[Any]"

_PLAIN_ARROW_TYPES = {"string_view": "large_string", "date64[ms]": "timestamp[ms]"}


def unwrapped(column: Column) -> Column:
    """Return the plain column inside one of pandas's wrappers or Arrow's rarer types."""
    if column.implementation.is_pandas_like():
        native = column.to_native()
        if hasattr(native.dtype, "pyarrow_dtype"):
            column = nw.from_native(native.array.__arrow_array__(), series_only=True)
        elif hasattr(native.dtype, "fill_value"):
            column = nw.from_native(native.sparse.to_dense(), series_only=True)
        elif hasattr(native.dtype, "freq"):
            column = nw.from_native(native.dt.start_time, series_only=True)
    if column.implementation.is_pyarrow():
        native = column.to_native()
        if plain := _PLAIN_ARROW_TYPES.get(str(native.type)):
            column = nw.from_native(native.cast(plain), series_only=True)
    return column


def is_categorical(column: Column) -> bool:
    dtype = column.dtype
    if dtype == nw.String:
        return column.null_count() < len(column)
    return dtype in (nw.Categorical, nw.Enum)


def read_numbers(column: Column, subject: str) -> tuple[Array, bool]:
    """Return a column at its own precision, with NaN for nulls, and whether it holds times."""
    dtype = column.dtype
    if dtype.is_temporal():
        return as_seconds(_times(column)), True
    if dtype.is_numeric() or dtype == nw.Boolean:
        is_plain = dtype.is_float() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128))
        if is_plain and (values := column.to_numpy()).dtype.kind in "iuf":
            return values, False
        return column.cast(nw.Float64).to_numpy(), False
    is_present = ~column.is_null().to_numpy()
    values, is_time = np.full(len(column), np.nan), False
    if is_present.any():
        if dtype.is_nested() or dtype == nw.Binary:
            raise DataTypeError(
                f"{subject} is of type {dtype}. Convert it to numbers or categories."
            )
        present = column.to_numpy()[is_present]
        is_time = all(isinstance(value, TIME_OBJECTS) for value in present)
        values[is_present] = (
            objects_as_seconds(present) if is_time else as_numbers(present, subject)
        )
    return values, is_time


def read_categories(column: Column) -> tuple[Array, tuple[Any, ...]]:
    """Return each row's code, which is -1 for a null, and the names of the codes.

    pandas categories keep their order. All others are the sorted values that occur.
    """
    native, library = column.to_native(), nw.get_native_namespace(column)
    if column.implementation.is_pandas_like():
        values = (native if column.dtype != nw.String else native.astype("category")).array
        codes, names = values.codes, values.categories.tolist()
    elif column.implementation.is_polars():
        names = sorted(native.unique().drop_nulls().to_list())
        physical = native.cast(library.Enum(names)).to_physical()
        codes = physical.cast(library.Int32).fill_null(-1).to_numpy()
    else:
        codes, names = _arrow_categories(native)
    # A model file has to hold the names, so intervals and dates go by their text.
    return codes, tuple(
        name if isinstance(name, str | int | float) else str(name) for name in names
    )


def _arrow_categories(native: Any) -> tuple[Array, list[Any]]:
    encoded = native.dictionary_encode().unify_dictionaries().combine_chunks()
    stored = [*encoded.dictionary.to_pylist(), None]
    places = encoded.indices.cast("int32").fill_null(len(stored) - 1).to_numpy()
    used = {stored[place] for place in np.flatnonzero(np.bincount(places))}
    names = sorted(name for name in used if name is not None and name == name)
    codes = {name: code for code, name in enumerate(names)}
    return np.array([codes.get(name, -1) for name in stored], np.int32)[places], names


def _times(column: Column) -> Array:
    """Return datetime64 in UTC, or timedelta64."""
    native = column.to_native()
    if column.implementation.is_pandas_like():
        has_zone = getattr(native.dtype, "tz", None) is not None
        return np.asarray(native.dt.tz_convert(None) if has_zone else native)
    if column.dtype != nw.Time:
        return np.asarray(native.to_numpy())
    if column.implementation.is_pyarrow():
        return np.asarray(native.cast("time64[ns]").cast("int64").cast("duration[ns]").to_numpy())
    return np.asarray(native.cast(nw.get_native_namespace(column).Duration("ns")).to_numpy())
