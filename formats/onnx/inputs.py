"""The inputs of a graph, and reading them as numbers and codes."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost import ModelFileError
from graftboost.extend import Array, Levels, Schema
from graftboost.formats.onnx.graph import Graph, Value

_ARRAY_INPUT = "X"
# A string tensor has no null. Python's ONNX Runtime turns missing objects into the last three.
_MISSING_TEXTS = ("", "None", "nan", "<NA>")


@attrs.frozen(eq=False)
class Table:
    """Features in a graph.

    `values` is (rows, width) floats with NaN for missing values, and has each feature at its item
    of `places`. `codes` has each categorical feature as int64 (rows, 1), with -1 for missing.
    """

    values: Value
    width: int
    places: Array
    codes: Mapping[int, Value]

    def columns(self, features: Any) -> Value:
        return self.values.take(self.places[np.asarray(features, int)], axis=1)

    def zeros(self) -> Value:
        """Return (rows, 1) zeros."""
        return self.columns([0]).is_nan().astype(np.float32) * 0

    def appended(self, blocks: Sequence[Value], width: int) -> "Table":
        """Add features from blocks that have `width` columns in all."""
        values = self.values.graph.joined([self.values, *blocks], self.values.dtype)
        places = np.append(self.places, self.width + np.arange(width))
        return Table(values, self.width + width, places, self.codes)


def input_names(schema: Schema) -> list[str]:
    """Return the name of each column's input, or the name of the one input for all."""
    if not _has_input_per_column(schema):
        return [_ARRAY_INPUT]
    if "" in (schema.names or ()):
        raise ModelFileError("ONNX cannot name an input after a column whose name is empty.")
    return list(schema.names or (f"f{at}" for at in range(schema.num_features)))


def read_inputs(
    graph: Graph, schema: Schema, wide: Collection[int], markers: Sequence[float]
) -> Table:
    """Declare the inputs. `wide` columns need float64, and each of `markers` means missing."""
    for at, levels in schema.levels.items():
        if levels.may_be_cut:
            raise ModelFileError(
                f"ONNX cannot match the categories of {schema.describe(at)} by name, "
                "since XGBoost may have cut their names short."
            )
    if _has_input_per_column(schema):
        return _read_columns(graph, schema, wide, markers)

    # An array holds codes, unless it was trained on the numbers that name the categories.
    named = {at: it for at, it in schema.levels.items() if it.names and at in schema.kinds}
    is_wide = wide or any(_type_of_names(it) == np.float64 for it in named.values())
    count = schema.num_features
    values = _marked(
        graph.input(_ARRAY_INPUT, np.float64 if is_wide else np.float32, count), markers
    )
    codes = {
        at: (_codes_of_names if at in named else _checked_codes)(values.take([at], axis=1), levels)
        for at, levels in schema.levels.items()
    }
    places = np.arange(count)
    places[list(codes)] = count + np.arange(len(codes))
    values = graph.joined([values, *map(_as_numbers, codes.values())], values.dtype)
    return Table(values, count + len(codes), places, codes)


def _has_input_per_column(schema: Schema) -> bool:
    """A frame gives its columns names and types. Text cannot share a tensor with numbers."""
    is_frame = bool(schema.names and schema.types)
    return is_frame or any(
        it.names and _type_of_names(it) is object for it in schema.levels.values()
    )


def _read_columns(
    graph: Graph, schema: Schema, wide: Collection[int], markers: Sequence[float]
) -> Table:
    columns, codes = [], {}
    for at, name in enumerate(input_names(schema)):
        levels = schema.levels.get(at)
        is_time = schema.kinds.get(at, "numbers") not in ("numbers", "categories")
        if levels is None or levels.names is None:
            cells = graph.input(name, np.float64 if is_time or at in wide else np.float32, 1)
            cells = cells if is_time else _marked(cells, markers)
            if levels is not None:
                codes[at] = _checked_codes(cells, levels)
        else:
            cells = graph.input(name, _type_of_names(levels), 1)
            if cells.dtype == object and len(set(map(str, levels.names))) < len(levels.names):
                raise ModelFileError(f"Two categories of {schema.describe(at)} have the same text.")
            codes[at] = _codes_of_names(cells, levels, markers)
        columns.append(_as_numbers(codes[at]) if at in codes else cells)
    dtype = np.result_type(*{column.dtype for column in columns})
    return Table(graph.joined(columns, dtype), len(columns), np.arange(len(columns)), codes)


def _marked(cells: Value, markers: Sequence[float]) -> Value:
    for marker in markers:
        with np.errstate(over="ignore"):  # A column that was float32 holds the marker rounded.
            spellings = {float(np.float32(marker)), float(cells.dtype.type(marker))}
        for value in sorted(spellings):
            cells = cells.graph.where(cells.equals(value), np.nan, cells)
    return cells


def _type_of_names(levels: Levels) -> type:
    """Numbers come as floats, which can be missing, unless float64 would merge them."""
    names = levels.names or ()
    if not names or not all(isinstance(name, int | float) for name in names):
        return object
    if all(abs(name) < 2**53 or isinstance(name, float) for name in names):
        numbers = np.array(names, np.float64)
        is_short = np.abs(numbers).max() < 2**24 and (numbers.astype(np.float32) == numbers).all()
        return np.float32 if is_short else np.float64
    return np.int64 if all(type(it) is int and abs(it) < 2**63 for it in names) else object


def _codes_of_names(cells: Value, levels: Levels, markers: Sequence[float] = ()) -> Value:
    is_text, names = cells.dtype == object, levels.names or ()
    if not is_text and _type_of_names(levels) is np.float32:
        cells = cells.astype(np.float32)
    codes: dict[Any, int] = {}
    if levels.has_spare:  # Unseen categories then differ from missing ones.
        codes = dict.fromkeys(_MISSING_TEXTS if is_text else markers, -1)
    codes |= {str(name) if is_text else name: code for code, name in enumerate(names)}
    keys, unseen = np.array(list(codes), cells.dtype), levels.count - 1 if levels.has_spare else -1
    found = cells.places_among(keys, np.array(list(codes.values())), unseen)
    return cells.graph.where(cells.is_nan(), -1, found) if cells.dtype.kind == "f" else found


def _checked_codes(cells: Value, levels: Levels) -> Value:
    graph, is_known = cells.graph, (cells >= 0) & (cells < levels.count)
    if levels.has_spare:
        cells = graph.where(cells.is_nan(), -1, graph.where(is_known, cells, levels.count - 1))
    else:
        cells = graph.where(is_known & cells.equals(graph.apply("Floor", cells)), cells, -1)
    return cells.astype(np.int64)


def _as_numbers(codes: Value) -> Value:
    return codes.graph.where(codes < 0, np.nan, codes.astype(np.float32))
