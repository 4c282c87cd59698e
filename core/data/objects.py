"""Reading columns of Python objects, whether a frame or an array holds them."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.data.features import DenseFeatures
from graftboost.core.data.identity import Kind, kind_in_array, kinds_of_types
from graftboost.core.data.numbers import as_numbers, exceeds_float64, is_present
from graftboost.core.data.precision import DEFAULT_BINS
from graftboost.core.data.schema import CATEGORICAL, Levels, Schema
from graftboost.core.data.times import objects_as_seconds


def read_objects(objects: Array, missing: float) -> tuple[DenseFeatures, Schema]:
    """Read a 2-D array of objects, such as `frame.to_numpy()`, as a frame without column names.

    Without text or times it is read as any other array, whose numbers may be category codes.
    """
    if kinds_of_types(objects[is_present(objects)]) <= {Kind.NUMBERS}:
        schema = Schema(num_features=objects.shape[1])
        values = as_numbers(objects, "data")
        return DenseFeatures(values, missing, _verbatim(objects, values, {})), schema
    values, kinds, levels = np.empty(objects.shape), {}, {}
    for place, (column, cells) in enumerate(zip(objects.T, values.T, strict=True)):
        subject, present = f"Column {place}", column[is_present(column)]
        kind = kind_in_array(present, subject)
        if kind == Kind.CATEGORIES:
            codes, names = objects_as_categories(column)
            cells[:], levels[place] = np.where(codes < 0, np.nan, codes), Levels(len(names), names)
        else:
            cells[:] = objects_as_numbers(column, kind, subject)
            cells[(cells == missing) & (kind == Kind.NUMBERS)] = np.nan
        if len(present):
            kinds[place] = kind
    types = tuple(CATEGORICAL if at in levels else "float" for at in range(objects.shape[1]))
    schema = Schema(num_features=len(types), types=types, levels=levels, kinds=kinds)
    return DenseFeatures(values, verbatim=_verbatim(objects, values, kinds)), schema


def _verbatim(objects: Array, values: Array, kinds: Mapping[int, Kind]) -> dict[int, Array]:
    """Copy the columns that became numbers from text, or from integers that float64 rounds."""
    is_large, kept = exceeds_float64(values).any(axis=0), {}
    for place, column in enumerate(objects.T):
        if kinds.get(place) == Kind.NUMBERS and Kind.CATEGORIES in kinds_of_types(column):
            kept[place] = column.copy()
        elif is_large[place] and (integers := as_exact_integers(column)) is not None:
            kept[place] = integers
    return kept


def as_exact_integers(objects: Array) -> Array | None:
    """Return a copy of a column of integers or decimals, or None if it has other values."""
    types = set(map(type, objects[is_present(objects)]))
    is_exact = all(issubclass(own, int | np.integer | Decimal) for own in types)
    return objects.copy() if is_exact else None


def merges_python_integers(values: Iterable[Any]) -> bool:
    """Do as `merges_integers` does, for the integers and whole decimals among some objects."""
    whole = {
        int(value)
        for value in values
        if isinstance(value, int | np.integer)
        or (isinstance(value, Decimal) and value.is_finite() and int(value) == value)
    }
    return len(set(map(float, whole))) < min(len(whole), DEFAULT_BINS)


def objects_as_numbers(column: Array, kind: Kind, subject: str) -> Array:
    """Return numbers, or times as seconds, in float64 with NaN for missing."""
    if kind == Kind.NUMBERS:
        return as_numbers(column, subject)
    seconds, has_value = np.full(len(column), np.nan), is_present(column)
    seconds[has_value] = objects_as_seconds(column[has_value])
    return seconds


def objects_as_categories(column: Array) -> tuple[Array, tuple[str, ...]]:
    """Return each row's code, which is -1 where it is missing, and the sorted names of the codes.

    A value that is not text, such as an interval, is named by its text.
    """
    codes, has_value = np.full(len(column), -1), is_present(column)
    texts = list(map(str, column[has_value]))
    places = {name: place for place, name in enumerate(sorted(set(texts)))}
    codes[has_value] = [places[name] for name in texts]
    return codes, tuple(places)
