"""One column of a pandas, polars or Arrow table, as numbers or as codes of categories."""

from typing import Any, TypeAlias

import narwhals as nw
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataTypeError
from graftboost.core.data.identity import Kind, kind_of_objects
from graftboost.core.data.numbers import is_present
from graftboost.core.data.objects import objects_as_categories, objects_as_numbers
from graftboost.core.data.times import as_seconds

Column: TypeAlias = "nw.Series[Any]"

_PLAIN_ARROW_TYPES = {"string_view": "large_string", "date64[ms]": "timestamp[ms]"}
_TIME_KINDS: dict[Any, Kind] = {
    nw.Date: Kind.NAIVE_TIMES,
    nw.Datetime: Kind.NAIVE_TIMES,
    nw.Duration: Kind.DURATIONS,
    nw.Time: Kind.TIMES_OF_DAY,
}


def unwrapped(column: Column) -> Column:
    """Return the plain column inside one of pandas's wrappers or Arrow's rarer types."""
    column = _with_pandas_types(column)
    if column.implementation.is_pandas_like():
        native = column.to_native()
        if hasattr(native.dtype, "pyarrow_dtype"):
            column = nw.from_native(native.array.__arrow_array__(), series_only=True)
        elif hasattr(native.dtype, "fill_value"):
            column = nw.from_native(native.sparse.to_dense(), series_only=True)
        elif hasattr(native.dtype, "freq"):
            column = nw.from_native(native.dt.start_time, series_only=True)
        elif hasattr(native.dtype, "closed"):  # Intervals
            column = nw.from_native(native.astype("category"), series_only=True)
    if column.implementation.is_pyarrow():
        native = column.to_native()
        if plain := _PLAIN_ARROW_TYPES.get(str(native.type)):
            column = nw.from_native(native.cast(plain), series_only=True)
    return column


def _with_pandas_types(column: Column) -> Column:
    """Hand periods and intervals, which Arrow and polars hold as extension types, to pandas."""
    if column.implementation.is_pandas_like():
        return column
    native = column.to_native()
    if column.implementation.is_polars():
        if "pandas." not in str(native.dtype):
            return column
        native = native.to_frame().to_arrow().column(0)
    is_encoded = hasattr(native.type, "index_type")
    stored = native.type.value_type if is_encoded else native.type
    if not getattr(stored, "extension_name", "").startswith("pandas."):
        return column
    import pandas

    if is_encoded:
        native = native.combine_chunks().dictionary_decode()
    # Nulls are put back afterwards, since pandas cannot convert them among intervals of integers.
    values = stored.to_pandas_dtype().__from_arrow__(native.drop_null())
    rows = np.flatnonzero(np.asarray(native.is_valid()))
    series = pandas.Series(values, rows, "category" if is_encoded else None)
    converted: Column = nw.from_native(series.reindex(range(len(native))), series_only=True)
    return converted


def kind_of(column: Column, subject: str) -> Kind:
    """Tell what a column holds: by its type, or by all its values if they are Python objects."""
    dtype = column.dtype
    if _holds_objects(column):
        values = column.to_numpy()
        return kind_of_objects(values[is_present(values)], subject)
    if dtype in (nw.Categorical, nw.Enum):
        return Kind.CATEGORIES
    if dtype == nw.String and column.null_count() < len(column):
        return Kind.CATEGORIES
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return Kind.ZONED_TIMES
    return _TIME_KINDS.get(dtype.base_type(), Kind.NUMBERS)


def is_float32(column: Column, dtype: Any) -> bool:
    """Whether a column's numbers, or a pandas categorical's categories, are float32."""
    if column.implementation.is_pandas_like() and dtype in (nw.Categorical, nw.Enum):
        return bool(column.to_native().dtype.categories.dtype == np.float32)
    return bool(dtype == nw.Float32)


def read_numbers(column: Column, kind: Kind, subject: str) -> Array:
    """Return a column of numbers or times at its own precision, with NaN for nulls."""
    dtype = column.dtype
    if dtype.is_temporal():
        return as_seconds(_times(column))
    if dtype.is_numeric() or dtype == nw.Boolean:
        is_plain = dtype.is_float() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128))
        if is_plain and (values := column.to_numpy()).dtype.kind in "iuf":
            return values
        return column.cast(nw.Float64).to_numpy()
    if column.null_count() == len(column):
        return np.full(len(column), np.nan)
    if dtype.is_nested() or dtype == nw.Binary or (values := column.to_numpy()).ndim > 1:
        raise DataTypeError(f"{subject} is of type {dtype}. Convert it to numbers or categories.")
    return objects_as_numbers(values.astype(object, copy=False), kind, subject)


def read_categories(column: Column) -> tuple[Array, tuple[Any, ...]]:
    """Return each row's code, which is -1 for a null, and the names of the codes.

    pandas categories keep their order. All others are the sorted values that occur.
    """
    native, library = column.to_native(), nw.get_native_namespace(column)
    if column.implementation.is_pandas_like():
        values = (native if hasattr(native, "cat") else native.astype("category")).array
        codes, names = values.codes, values.categories.tolist()
    elif column.dtype == nw.Object:
        return objects_as_categories(column.to_numpy())
    elif column.implementation.is_polars():
        names = sorted(native.unique().drop_nulls().to_list())
        physical = native.cast(library.Enum(names)).to_physical()
        codes = physical.cast(library.Int32).fill_null(-1).to_numpy()
    else:
        codes, names = _arrow_categories(native)
    # A model file has to hold the names, so intervals and dates are named by their text.
    kinds = (str, int, float)
    return codes, tuple(name if isinstance(name, kinds) else str(name) for name in names)


def _holds_objects(column: Column) -> bool:
    """Ask pandas itself, since narwhals judges a column of objects by its first rows only."""
    is_pandas = column.implementation.is_pandas_like()
    return bool(column.to_native().dtype == object if is_pandas else column.dtype == nw.Object)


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
