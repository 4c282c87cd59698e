"""Reading an in-memory table again, by a model's schema.

A Dataset is built before it meets a model, so it reads each column by the column's own type. The
model may know better: that "1.10" names a category and is not 1.1, or that its training file wrote
1500 as "1.500" and a missing value as -9. (files/source.py does the same for a Dataset's file.)
"""

from collections.abc import Mapping
from typing import NamedTuple

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.extras import require_extra
from graftboost.core.data.features import Features
from graftboost.core.data.identity import Kind
from graftboost.core.data.marking import with_missing
from graftboost.core.data.numbers import as_float32
from graftboost.core.data.objects import objects_as_categories
from graftboost.core.data.schema import CATEGORICAL, Levels, Schema
from graftboost.core.io.files.options import Dialect
from graftboost.core.io.files.reference import Notation, Reference


class _Column(NamedTuple):
    """A column that has been read again."""

    cells: Array  # (rows,) float64 numbers, seconds or category codes, with NaN for missing
    kind: Kind | None  # None if all cells are missing
    levels: Levels | None = None


def reread(
    features: Features, own: Schema, model: Schema, missing: float
) -> tuple[Features, Schema] | None:
    """Return a table and its schema as the model reads them, or None if nothing changes.

    The columns keep their order and categories keep their names: `align` matches those afterwards.
    """
    # If `own` has file options, its text has been through a file reader already.
    notation = Notation() if own.file_options else Notation.of(model)
    is_as_file = notation.delimiter is not None
    places = model.locate_in(own) or range(model.num_features)
    columns: dict[int, _Column] = {}
    texts: dict[str, Array] = {}
    for feature in range(model.num_features) if is_as_file else model.levels:
        place, known = places[feature], model.levels.get(feature)
        if known is None and model.names:
            if (text := _as_text(features, own, place)) is not None:
                texts[model.names[feature]] = text
        elif known is not None and known.names is not None and not known.may_be_cut:
            words = set(notation.gaps).difference(known.names) if is_as_file else set()
            if column := _as_categories(features, own, place, words):
                columns[place] = column
    for name, column in _parse(texts, model, missing).items():
        columns[places[model.index_of(name, "data")]] = column
    markers = notation.numeric_gaps
    if not (columns or markers):
        return None
    schema = _with_columns(own, columns)
    if is_as_file:
        schema = attrs.evolve(schema, file_options=model.file_options)
    if columns:
        features = _ReplacedColumns(features, {at: it.cells for at, it in columns.items()})
    # Times and category codes are not the numbers that a file had.
    kept = {*schema.levels, *(places[feature] for feature in model.levels)}
    kept = {at for at in (*kept, *schema.kinds) if schema.kinds.get(at) != Kind.NUMBERS}
    for marker in markers:
        features = with_missing(features, schema, marker, kept)
    return features, schema


def _as_text(features: Features, own: Schema, place: int) -> Array | None:
    """Return a column of text as (rows,) objects, with None for missing; else None."""
    if (levels := own.levels.get(place)) is None:
        given = features.verbatim(place)
        return given if given is not None and str in set(map(type, given)) else None
    if not levels.names or not all(isinstance(name, str) for name in levels.names):
        return None
    codes = features.read(slice(None), np.array([place]))[:, 0]
    return np.array([*levels.names, None], object)[np.nan_to_num(codes, nan=-1).astype(np.intp)]


def _as_categories(
    features: Features, own: Schema, place: int, missing_words: set[str]
) -> _Column | None:
    """Return a column as named categories without those words, or None if it needs no change."""
    if (levels := own.levels.get(place)) is None:
        values = features.verbatim(place)
    elif missing_words and any(str(name).strip() in missing_words for name in levels.names or ()):
        values = _as_text(features, own, place)
    else:
        return None
    if values is None:
        return None
    is_missing = [value is None or str(value).strip() in missing_words for value in values]
    codes, names = objects_as_categories(np.where(is_missing, np.array(None), values))
    return _Column(np.where(codes < 0, np.nan, codes), Kind.CATEGORIES, Levels(len(names), names))


def _parse(texts: Mapping[str, Array], model: Schema, missing: float) -> dict[str, _Column]:
    """Turn text into numbers and times with the cell reader that read the training file."""
    if not texts:
        return {}
    require_extra("pyarrow", "files", "Reading text as the model's training file was read")
    import pyarrow as pa

    from graftboost.core.data.frames import read_frame
    from graftboost.core.io.files.cells import CellReader

    reference = Reference.of(model)
    # The saved decimal mark is binding, so that a cell's value does not depend on other rows.
    reader = CellReader(Dialect(decimal=reference.notation.decimal), reference)
    cells = {
        name: pa.chunked_array([[it if it is None else str(it) for it in text]], pa.large_string())
        for name, text in texts.items()
    }
    features, schema, _ = read_frame(pa.table(reader.read_as_trained(cells)), missing)
    values = features.read_wide(slice(None))
    return {
        name: _Column(values[:, at], schema.kinds.get(at), schema.levels.get(at))
        for at, name in enumerate(schema.names or ())
    }


def _with_columns(own: Schema, columns: Mapping[int, _Column]) -> Schema:
    """Return the schema of the table in which those columns are replaced."""
    kinds = {**own.kinds, **{at: column.kind for at, column in columns.items()}}
    levels = {**own.levels, **{at: column.levels for at, column in columns.items()}}
    types = list(own.types or ("float",) * own.num_features)
    for at, column in columns.items():
        types[at] = "float" if column.levels is None else CATEGORICAL
    return attrs.evolve(
        own,
        types=tuple(types),
        kinds={at: kind for at, kind in kinds.items() if kind is not None},
        levels={at: it for at, it in levels.items() if it is not None},
    )


class _ReplacedColumns(Features):
    """Another table, with some of its columns replaced by (rows,) float64 arrays."""

    has_wide_values = True

    def __init__(self, source: Features, replacements: Mapping[int, Array]) -> None:
        self.num_rows, self.num_columns = source.num_rows, source.num_columns
        self.folder, self.shared = source.folder, source.shared
        self._source, self._replacements = source, replacements

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return read_only(as_float32(self.read_wide(rows, columns)))

    def read_wide(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        block = self._source.read_wide(rows, columns)
        for at, place in enumerate(np.arange(self.num_columns)[columns].tolist()):
            if place in self._replacements:
                block[:, at] = self._replacements[place][rows]
        return block
