"""Reading pandas, polars and Arrow tables, through narwhals."""

from typing import Any

import narwhals as nw
import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.data.numbers import as_float32, as_numbers
from graftboost.core.data.schema import CATEGORICAL, Levels, Schema
from graftboost.core.errors import DataError, DataTypeError


def read_frame(native: Any) -> tuple[Array, Schema]:
    """Return a table's cells as float32, with categories as codes, and its schema."""
    try:
        frame = nw.from_native(native, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"Feature names must differ: {error}") from error
    except TypeError as error:
        raise DataTypeError(f"data cannot be read as a table in memory: {error}") from error
    values = np.empty(frame.shape, np.float32, order="F")
    types, levels = [], {}
    for place, column in enumerate(frame.iter_columns()):
        dtype = column.dtype
        if dtype.is_numeric() or dtype == nw.Boolean:
            values[:, place] = as_float32(column.cast(nw.Float64).to_numpy())
            types.append("i" if dtype == nw.Boolean else "int" if dtype.is_integer() else "float")
        elif column.null_count() == len(column) and dtype != nw.Categorical:
            values[:, place] = np.nan
            types.append("float")
        elif dtype in (nw.Categorical, nw.Enum, nw.String):
            values[:, place], names = _codes_and_names(column)
            levels[place] = Levels(len(names), names)
            types.append(CATEGORICAL)
        elif dtype == nw.Object:
            values[:, place] = as_float32(as_numbers(column.to_numpy(), f"Column {column.name!r}"))
            types.append("float")
        else:
            raise DataTypeError(
                f"Column {column.name!r} is of type {dtype}. Convert it to numbers or categories."
            )
    schema = Schema(num_features=len(types), types=tuple(types), levels=levels)
    return values, schema.renamed([str(name) for name in frame.columns])


def _codes_and_names(column: "nw.Series[Any]") -> tuple[Array, tuple[Any, ...]]:
    if column.dtype != nw.String and column.implementation.is_pandas_like():
        native = column.to_native().astype("category").cat
        codes = native.codes.to_numpy()
        return np.where(codes < 0, np.nan, codes), tuple(native.categories.tolist())
    if column.implementation.is_pyarrow() and column.dtype != nw.String:
        stored = column.to_native()
        column = nw.from_native(stored.cast(stored.type.value_type), series_only=True)
    elif column.implementation.is_polars():
        column = column.cast(nw.String)
    present = column.drop_nulls()
    names = present.unique().sort().to_list()
    codes = np.full(len(column), np.nan)
    if names:
        found = present.replace_strict(names, list(range(len(names))), return_dtype=nw.Int64)
        codes[~column.is_null().to_numpy()] = found.to_numpy()
    return codes, tuple(names)
