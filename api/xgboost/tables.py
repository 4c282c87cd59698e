"""Reading features by XGBoost's rules, under which an absent sparse cell is missing."""

import math
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, DataTypeError, warn
from graftboost.core.data.alignment import align
from graftboost.core.data.feature_input import Table, described, is_frame, read_features
from graftboost.core.data.features import DenseFeatures, Features, SparseFeatures, is_rounded
from graftboost.core.data.numbers import as_float32, as_numbers
from graftboost.core.data.schema import CATEGORICAL, Levels, Schema
from graftboost.xgboost.categories import Categories


def marker(missing: float | None) -> float:
    """Return the value that marks missing cells, where XGBoost's None means NaN."""
    return math.nan if missing is None else missing


def read_table(
    data: Any,
    missing: float | None,
    names: Any = None,
    types: Any = None,
    *,
    enable_categorical: bool = True,
    check_precision: bool = False,
) -> Table:
    """Return a table that may still refer to the user's arrays."""
    data = _as_table(data)
    if getattr(data, "shape", ())[1:] == (0,):  # Programs use this to hold only labels.
        return Table(DenseFeatures(np.empty(data.shape, np.float32)), Schema(num_features=0))
    if is_frame(data):
        _refuse_unconverted_columns(data)
        _warn_of_sparse_columns(data)
    elif data.ndim != 2:
        raise DataError(f"Please reshape data from {data.shape} into a 2-dimensional matrix.")
    features, schema = read_features(data, None, None, marker(missing), check_precision)
    if schema.levels and not enable_categorical:
        raise DataError(
            f"DataFrame.dtypes has categories, in {schema.describe(min(schema.levels))}. "
            "Pass enable_categorical=True, or convert them to numbers."
        )
    if isinstance(features, SparseFeatures):
        features = SparseFeatures(features.wide_matrix, math.nan)
    table = Table(features, with_names(schema, names), is_frame(data))
    return table if types is None else with_types(table, types)


def with_names(schema: Schema, names: Any) -> Schema:
    if names is None:
        return schema
    names = listed(names, "feature_names")
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise DataError(f"feature_names must be unique. Duplicates found: {repeated}")
    return schema.renamed(_for_each_column(names, "feature_names", schema))


def _for_each_column(values: list[Any], argument: str, schema: Schema) -> list[Any]:
    if len(values) != schema.num_features:
        raise DataError(
            f"{argument} must have the same length as the data has columns: it has "
            f"{len(values)} items for {schema.num_features}."
        )
    return values


def with_types(table: Table, types: Any) -> Table:
    """Declare the types of the features, or recode them to another table's Categories."""
    features, schema = table.features, table.schema
    if isinstance(types, Categories):
        if types.empty():
            return table
        names = schema.names and (types.schema.names or schema.names)
        known = attrs.evolve(types.schema, names=names)
        places = known.locate_in(schema) or range(known.num_features)
        levels = {
            at: _with_new(it, schema.levels.get(places[at])) for at, it in known.levels.items()
        }
        known = attrs.evolve(known, levels=levels)
        return Table(align(features, schema, known, table.from_frame), known, table.from_frame)
    kinds = [] if types is None else listed(types, "feature_types")
    kinds = kinds and _for_each_column(kinds, "feature_types", schema)
    kept = {at for at, kind in enumerate(kinds) if kind == CATEGORICAL} & set(schema.levels)
    schema = attrs.evolve(schema, types=None, levels={at: schema.levels[at] for at in sorted(kept)})
    schema = described(features.at_bin_precision(), schema, None, kinds or None)
    return attrs.evolve(table, schema=schema)


def _with_new(known: Levels, given: Levels | None) -> Levels:
    """Give unseen categories the next codes, for training to learn and prediction to refuse."""
    names = (given and given.names) or ()
    if not known.names or known.may_be_cut or not known.known_names.could_include(names):
        return known
    new = [names[code] for code in np.flatnonzero(known.known_names.places_of(names) < 0)]
    return attrs.evolve(known, count=known.count + len(new), names=(*known.names, *new))


def listed(values: Any, argument: str) -> list[Any]:
    try:
        return list(values)
    except TypeError:
        raise DataTypeError(f"{argument} must be a list of strings; got {values!r}.") from None


def owned(table: Table, threads: int = 1) -> Table:
    """Return a copy of the user's data, in float32 if that is exact. Refuse infinities."""
    from graftboost.core.compute.pool import map_ranges

    features = table.features
    if isinstance(features, SparseFeatures):
        refuse_infinity(features)
        return attrs.evolve(table, features=SparseFeatures(features.wide_matrix.copy(), math.nan))
    if not features.num_columns or (table.from_frame and isinstance(features, DenseFeatures)):
        refuse_infinity(features)
        return table  # Reading a frame has copied it.
    step = max(1, features.block_rows // 8)  # A block of rows that fits the CPU cache
    is_wide = features.has_wide_values and any(
        _is_rounded_in(features, slice(at, at + step)) for at in range(0, features.num_rows, step)
    )
    values = np.empty((features.num_rows, features.num_columns), "f8" if is_wide else "f4")
    read = features.read_wide if is_wide else features.read

    def copy(start: int, stop: int) -> None:
        values[start:stop] = read(slice(start, stop))
        _require_no_infinity(as_float32(values[start:stop]))

    map_ranges(threads, copy, len(values), step, step)
    return attrs.evolve(table, features=DenseFeatures(values))


def _is_rounded_in(features: Features, rows: slice) -> bool:
    return is_rounded(features.read_wide(rows).ravel(), features.read(rows).ravel())


def present_cells(features: Features) -> Any:
    """Return a new CSR matrix of the cells that are not missing, zeros included, unrounded."""
    import scipy.sparse

    features, shape = features.at_bin_precision(), (features.num_rows, features.num_columns)
    if isinstance(features, SparseFeatures):
        matrix = features.wide_matrix
        is_present = ~np.isnan(matrix.data)
        starts = np.append(0, np.cumsum(is_present))[matrix.indptr]
        parts = (matrix.data[is_present], matrix.indices[is_present], starts)
        return scipy.sparse.csr_matrix(parts, shape)
    values = unrounded(features)
    is_present = ~np.isnan(values)
    starts = np.append(0, np.cumsum(is_present.sum(axis=1)))
    return scipy.sparse.csr_matrix((values[is_present], is_present.nonzero()[1], starts), shape)


def unrounded(features: Features) -> Array:
    """Return all cells as a dense array: float64 if float32 may not hold them."""
    return (features.read_wide if features.has_wide_values else features.read)(slice(None))


def count_present(features: Features) -> int:
    return sum(int((~np.isnan(values)).sum()) for values in _stored_values(features))


def refuse_infinity(features: Features) -> None:
    for values in _stored_values(features):
        _require_no_infinity(values)


def _require_no_infinity(values: Array) -> None:
    if np.isinf(values).any():
        raise DataError(
            "Input data contains `inf`, or a number beyond float32. "
            "If that marks missing values, pass missing=np.inf."
        )


def _stored_values(features: Features) -> Iterable[Array]:
    features = features.at_bin_precision()
    if isinstance(features, SparseFeatures):
        return [features.matrix.data]
    step = features.block_rows if features.num_columns else max(1, features.num_rows)
    return (features.read(slice(at, at + step)) for at in range(0, features.num_rows, step))


def _as_table(data: Any) -> Any:
    """Return a frame, a sparse matrix or an array."""
    if hasattr(data, "to_frame") and not is_frame(data):
        return data.to_frame()
    if is_frame(data):
        if hasattr(type(data), "iloc") and data.columns.nlevels > 1:
            return data.set_axis([" ".join(map(str, key)) for key in data.columns], axis=1)
        return data
    if hasattr(data, "tocsr"):
        return data
    if isinstance(data, list | tuple) or hasattr(data, "__array__"):
        return as_numbers(data, "data")
    raise DataTypeError(
        f"Not supported type for data: {type(data).__name__}. It must be an array, a list, a frame "
        "or a sparse matrix."
    )


def _refuse_unconverted_columns(data: Any) -> None:
    """Refuse text and time columns, as XGBoost does. Programs rely on it to find unencoded ones."""
    import narwhals as nw

    if hasattr(type(data), "iloc") and not data.columns.is_unique:
        repeated = data.columns[data.columns.duplicated()].unique().tolist()
        raise DataError(f"Duplicate column names: feature_names must be unique, unlike {repeated}.")
    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return
    invalid = [
        f"{name}: {dtype}"
        for name, dtype in frame.collect_schema().items()
        if dtype in (nw.String, nw.Object) or dtype.is_temporal()
    ]
    if invalid:
        raise DataError(
            "DataFrame.dtypes for data must be numbers, booleans or, with `enable_categorical`, "
            f"categories. Invalid columns: {', '.join(invalid)}"
        )


def _warn_of_sparse_columns(data: Any) -> None:
    if hasattr(type(data), "iloc") and any(hasattr(dtype, "fill_value") for dtype in data.dtypes):
        warn(
            "Sparse arrays from pandas are made dense, and their fill values count as values. "
            "To save memory, and have those cells missing, pass a SciPy matrix."
        )
