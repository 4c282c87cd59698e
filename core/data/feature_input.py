"""Turning whatever holds the user's features into Features and a Schema."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.errors import DataError
from graftboost.core.cuda.interface import adopted, is_foreign
from graftboost.core.data.features import DenseFeatures, Features, SparseFeatures
from graftboost.core.data.numbers import as_numbers, require
from graftboost.core.data.objects import merges_python_integers, read_objects
from graftboost.core.data.precision import merged_columns, refuse_merged
from graftboost.core.data.schema import CATEGORICAL, MAX_CATEGORIES, MAX_COLUMNS, Levels, Schema

_MAX_ROWS = 2**32 - 1


@attrs.frozen(eq=False)
class Table:
    """Features that are already read. An API with its own reading rules passes this as `data`."""

    features: Features
    schema: Schema
    from_frame: bool = False


def is_frame(data: Any) -> bool:
    if isinstance(data, Table):
        return data.from_frame
    # Asking a lazy frame for its columns would run part of its query.
    return hasattr(data, "collect_schema") or hasattr(data, "columns")


def require_paired(data: Any, fields: Iterable[Any]) -> None:
    """Refuse lazy features whose rows may not be in the order of the fields, if any is given."""
    if hasattr(data, "collect_schema") and any(field is not None for field in fields):
        from graftboost.core.data.frames import require_fixed_order

        require_fixed_order(data, "data")


def read_features(
    data: Any,
    names: Sequence[str] | None,
    types: Sequence[str] | None,
    missing: Any,
    check_precision: bool = False,
) -> tuple[Features, Schema]:
    """Read an array, a sparse matrix or a frame. Names and types that are given win.

    With `check_precision`, refuse a column of integers that float64 cannot tell apart.
    """
    if isinstance(data, Table):
        return data.features, described(data.features, data.schema, names, types)
    missing = read_missing(missing)
    features: Features
    if is_frame(data):
        from graftboost.core.data.frames import read_frame

        features, schema, merged = read_frame(data, missing, check_precision)
        _check_shape((features.num_rows, features.num_columns))
    elif type(data) is np.ndarray and data.dtype == object:
        _check_shape(data.shape)
        features, schema = read_objects(data, missing)
        checked = enumerate(data.T if check_precision else ())
        merged = [place for place, column in checked if merges_python_integers(column)]
    else:
        features, merged = _read_array(data, missing, check_precision)
        width, is_float32 = features.num_columns, getattr(data, "dtype", None) == np.float32
        schema = Schema(num_features=width, float32_columns=range(width if is_float32 else 0))
    schema = described(features, schema, names, types)
    refuse_merged(merged, schema)
    return features, schema


def read_missing(missing: Any) -> float:
    """Return `missing` as a Python float, which NumPy compares at the array's own precision."""
    if not isinstance(missing, numbers.Real):
        raise DataError(f"missing must be a number; got {missing!r}.")
    return float(missing)


def _read_array(data: Any, missing: float, check_precision: bool) -> tuple[Features, list[int]]:
    """Return an array or a sparse matrix, and the columns whose integers float64 would merge."""
    if is_foreign(data):
        from graftboost.core.data.device_features import DeviceFeatures, host_sample

        data = adopted(data, "data")
        _check_shape(data.shape)
        return DeviceFeatures(data, missing), merged_columns(host_sample(data, check_precision))
    is_sparse = hasattr(data, "tocsr")
    data = data if is_sparse else as_numbers(data, "data")
    _check_shape(data.shape)
    features = (SparseFeatures.reading if is_sparse else DenseFeatures.reading)(data, missing)
    return features, merged_columns(data) if check_precision else []


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[1] == 0:
        raise DataError(f"data must have rows and at least one column; its shape is {shape}.")
    if shape[0] > _MAX_ROWS:
        raise DataError(f"data has {shape[0]} rows; the limit is {_MAX_ROWS}.")
    if shape[1] > MAX_COLUMNS:
        raise DataError(f"data has {shape[1]} columns; the limit is {MAX_COLUMNS}.")


def described(
    features: Features, schema: Schema, names: Sequence[str] | None, types: Sequence[str] | None
) -> Schema:
    """Return the schema with the names and types that are given."""
    if names is not None:
        schema = schema.renamed(names)
    if types is not None:
        levels = {
            feature: schema.levels.get(feature) or _count_codes(features, feature, schema)
            for feature, kind in enumerate(schema.checked_types(types) or ())
            if kind == CATEGORICAL
        }
        coded = levels.keys() - schema.levels.keys()
        kinds = {at: kind for at, kind in schema.kinds.items() if at not in coded}
        schema = attrs.evolve(schema, levels={**schema.levels, **levels}, kinds=kinds)
        schema = schema.retyped(types)
    return schema


def _count_codes(features: Features, feature: int, schema: Schema) -> Levels:
    codes = features.read(slice(None), slice(feature, feature + 1))[:, 0]
    is_code = (codes >= 0) & (codes < MAX_CATEGORIES) & (codes == np.floor(codes))
    expected = f"whole numbers from 0 to {MAX_CATEGORIES - 1}, or NaN"
    message = f"The categories of {schema.describe(feature)} must be {expected}"
    require(is_code | np.isnan(codes), codes, message)
    return Levels(int(codes[is_code].max(initial=-1)) + 1)
