"""Functions that turn one Python value into a model's cell, made once for each feature.

Each knows the common values alone, and gives what a table with that value would give. For any
other value it returns None, which leaves the decision to the code that reads tables.
"""

import datetime
import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from graftboost.core.data.identity import DATES, Kind, value_of
from graftboost.core.data.numbers import FLOAT32_INTEGERS, FLOAT64_INTEGERS, as_float32
from graftboost.core.data.schema import Levels, Schema
from graftboost.core.data.times import seconds_of
from graftboost.core.io.files.reference import Notation

CellReader = Callable[[Any], float | None]

_FLOATS = frozenset((float, np.float64, np.float32))
_INTEGERS = frozenset((int, bool, *(np.dtype(code).type for code in "?bhilqBHILQ")))
_NULLS = ("NoneType", "NAType", "NaTType")  # By name, since two of them are pandas's


def cell_readers(schema: Schema, missing: float) -> list[CellReader]:
    """Return a reader for each feature of a table or a record, whose numbers may be names."""
    notation, markers = Notation.of(schema), markers_of(schema, missing)
    gaps = frozenset(notation.gaps if notation.delimiter is not None else ())
    # A training file's decimal mark and date formats decide what text means.
    by_kind = {
        kind: _of_kind(kind, markers, reads_text=not schema.file_options) for kind in (*Kind, None)
    }
    readers = [by_kind[schema.kinds.get(feature)] for feature in range(schema.num_features)]
    for feature, levels in schema.levels.items():
        if levels.may_be_cut:
            readers[feature] = _read_null
        elif levels.names is None:
            readers[feature] = of_codes(levels, markers)
        else:
            readers[feature] = _of_names(levels, markers, gaps)
    return readers


def markers_of(schema: Schema, missing: float) -> frozenset[float]:
    """Return the numbers that may stand for a missing value, in float64 and as float32 has them."""
    markers = np.array([missing, *Notation.of(schema).numeric_gaps])
    markers = markers[~np.isnan(markers)]
    return frozenset((*markers.tolist(), *as_float32(markers).tolist()))


def of_codes(levels: Levels, markers: Collection[float]) -> CellReader:
    """Return a reader of the codes of categories."""
    count = levels.count

    def read(value: Any) -> float | None:
        is_number = type(value) in _FLOATS or type(value) in _INTEGERS
        if is_number and 0 <= value < count and not value % 1 and value not in markers:
            return float(value)
        return _read_null(value)

    return read


def of_known_numbers(levels: Levels, markers: Collection[float]) -> CellReader:
    """Return a reader for an array's floats that name categories. An unseen one may be a code."""
    place_of = levels.known_names.place_of

    def read(value: float) -> float | None:
        if (
            abs(value) < FLOAT32_INTEGERS
            and value not in markers
            and (code := place_of(value)) >= 0
        ):
            return code
        return _read_null(value)

    return read


def _of_names(levels: Levels, markers: Collection[float], gaps: Collection[str]) -> CellReader:
    known, unseen = levels.known_names, levels.count - 1 if levels.has_spare else math.nan
    place_of = known.place_of

    def read(value: Any) -> float | None:
        if (own := type(value)) is str:
            if gaps and value.strip() in gaps:
                return None
        elif own in _INTEGERS or own in _FLOATS:
            # A large float may be a name that float32 has rounded.
            limit = FLOAT32_INTEGERS if own in _FLOATS else FLOAT64_INTEGERS
            if not -limit < value < limit or value in markers:
                return _read_null(value)
        else:
            return _read_null(value)
        if (code := place_of(value)) >= 0:
            return code
        return unseen if known.could_include([value]) else None

    return read


def _of_kind(kind: Kind | None, markers: Collection[float], reads_text: bool) -> CellReader:
    """Return a reader for a feature that is not categorical. An array does not tell its kind."""

    def read_number(value: Any) -> float | None:
        own = type(value)
        if own in _FLOATS or (own in _INTEGERS and -FLOAT64_INTEGERS < value < FLOAT64_INTEGERS):
            return None if markers and value in markers else value
        if own is str and kind and reads_text and not markers:
            return value_of(value, kind)
        return _read_null(value)

    def read_date(value: Any) -> float | None:
        if type(value) is str:
            return value_of(value, kind) if kind and reads_text else None
        if not isinstance(value, datetime.date) or value != value:
            return _read_null(value)
        is_zoned = getattr(value, "tzinfo", None) is not None
        return seconds_of(value) if is_zoned == (kind == Kind.ZONED_TIMES) else None

    def read_time(value: Any) -> float | None:
        if type(value) is str:
            return value_of(value, kind) if kind and reads_text else None
        is_duration = kind == Kind.DURATIONS and isinstance(value, datetime.timedelta)
        return seconds_of(value) if is_duration else _read_null(value)

    if kind in (Kind.NUMBERS, None):
        return read_number
    return read_date if kind in DATES else read_time


def _read_null(value: Any) -> float | None:
    is_null = math.isnan(value) if type(value) in _FLOATS else type(value).__name__ in _NULLS
    return math.nan if is_null else None
