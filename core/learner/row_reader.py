"""Reading records and small tables straight into a model's columns and codes.

Reading a table costs some time for each column and each known category, whatever its rows. Here a
call costs its own cells only.
"""

import collections
import functools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ColumnsError, DataError, DataTypeError, blaming
from graftboost.core.data.feature_input import Table
from graftboost.core.data.features import DenseFeatures
from graftboost.core.data.identity import DATES, Kind
from graftboost.core.data.objects import read_objects
from graftboost.core.data.schema import FILE_OPTIONS_KEY, Schema
from graftboost.core.dataset import Dataset
from graftboost.core.learner import cell_readers
from graftboost.core.learner.cell_readers import CellReader
from graftboost.plugins.errors import suggest

# A longer table is read faster by its columns.
MOST_ROWS = 128

_MOST_NAMED = 10
_FRAMES = {("pandas", "DataFrame"), ("polars", "DataFrame")}
_FRAMES |= {("pyarrow", "Table"), ("pyarrow", "RecordBatch")}


def as_records(data: Any) -> Sequence[Any] | None:
    """Return a record or a list of records as a list; None for any other data."""
    # One of SciPy's sparse matrices is a dict too.
    if type(data) is dict or (isinstance(data, Mapping) and not hasattr(data, "tocsr")):
        return [data]
    if isinstance(data, list | tuple) and (not data or isinstance(data[0], Mapping)):
        return data
    return None


@attrs.frozen
class Cells:
    """Rows that a front end has read for a model already, as a RowReader of that model would."""

    values: Array


class RowReader:
    """Reads rows as a model with this schema and missing marker does. Threads may share one.

    Its results are float64 (rows, features) *cells*, with codes for categories and NaN for missing.
    """

    def __init__(self, schema: Schema, missing: float) -> None:
        self.schema, self.missing = schema, missing

    def read(self, data: Any, most_rows: int = MOST_ROWS) -> Array | None:
        """Return the cells of up to `most_rows` rows, or None if the data needs a Dataset."""
        if type(data) is Cells:
            fits = data.values.shape[1] == self.schema.num_features
            return data.values if fits and len(data.values) <= most_rows else None
        if type(data) is np.ndarray:
            fits = data.shape[1:] == (self.schema.num_features,) and len(data) <= most_rows
            return self._read_array(data) if fits else None
        if (records := as_records(data)) is not None:
            return self.read_records(records) if len(records) <= most_rows else None
        library = type(data).__module__.partition(".")[0]
        if (library, type(data).__name__) in _FRAMES and 0 < len(data) <= most_rows:
            return self._read_frame(data, library)
        return None

    def dataset(self, data: Any, **fields: Any) -> Dataset:
        """Return a Dataset of any data, records included. `fields` are its other arguments."""
        if (records := as_records(data)) is not None:
            return self.dataset_of(self.read_records(records), **fields)
        return Dataset(
            data.values if type(data) is Cells else data, **{"missing": self.missing, **fields}
        )

    def dataset_of(self, cells: Array, **fields: Any) -> Dataset:
        """Return a Dataset of cells that this reader has returned."""
        table = Table(DenseFeatures(cells), self.schema)
        return Dataset(table, **{**fields, "missing": self.missing})

    def read_records(self, records: Sequence[Any]) -> Array:
        """Return the cells of mappings from feature names to values."""
        values: list[Any] = []
        for index, record in enumerate(records):
            # Any other mapping may make up values for absent keys, as a defaultdict does.
            if type(record) is dict and record.keys() == self._keys:
                values += map(record.__getitem__, self._names)
            else:
                values += self._values_of(record, f"Record {index}" if len(records) > 1 else None)
        cells = list(map(operator.call, self._readers * len(records), values))
        if None in cells:
            self._read_uncommon(values, cells)
        return np.array(cells, np.float64).reshape(-1, self.schema.num_features)

    def _values_of(self, record: Any, subject: str | None) -> list[Any]:
        """Return a record's values in the order of the features, or name its wrong keys."""
        subject, names = subject or "The record", self._names
        if not isinstance(record, Mapping):
            raise DataTypeError(f"{subject} is a {type(record).__name__}, and not a dict.")
        by_name = {str(key): value for key, value in record.items()}  # As a frame's are named
        if len(by_name) < len(record):
            raise DataError(f"{subject} has a key twice, as text and as another type.")
        if by_name.keys() == self._keys:
            return [by_name[name] for name in names]
        absent = [name for name in names if name not in by_name][:_MOST_NAMED]
        unknown = [key for key in by_name if key not in self._keys][:_MOST_NAMED]
        problems = []
        if unknown:
            hint = suggest(unknown[0], absent)
            problems.append(f"{subject} has keys that the model does not know: {unknown}.{hint}")
        if absent:
            problems.append(f"{subject} lacks the keys {absent}. Give None for a missing value.")
        raise ColumnsError(" ".join(problems))

    def _read_uncommon(self, values: Sequence[Any], cells: list[Any]) -> None:
        """Fill the cells that are None, by reading those of one feature and type as a table."""
        places = collections.defaultdict(list)
        for place, cell in enumerate(cells):
            if cell is None:
                places[place % self.schema.num_features, type(values[place])].append(place)
        for (feature, _), own in places.items():
            with blaming(f"key {self._names[feature]!r}"):
                column = self._read_column(feature, [values[place] for place in own])
            for place, cell in zip(own, column.tolist(), strict=True):
                cells[place] = cell

    def _read_column(self, feature: int, values: Sequence[Any]) -> Array:
        if not isinstance(values[0], str) and np.iterable(values[0]):
            raise DataTypeError(
                f"A record has one value for each key, but this is a {type(values[0]).__name__}. "
                "Give several rows as a list of dicts, or as a frame."
            )
        model, name, missing = self.schema, (self._names[feature],), self.missing
        levels = model.levels.get(feature)
        if levels and levels.names and levels.known_names.place_of(missing) >= 0:
            missing = math.nan  # In training the marker named a category of this feature.
        features, own = read_objects(np.fromiter(values, object)[:, None], missing)
        own = attrs.evolve(
            own,
            names=name,
            kinds=own.kinds or {0: Kind.NUMBERS},
            float32_columns=(0,) if isinstance(values[0], np.float32) else (),
        )
        alone = Schema(
            num_features=1,
            names=name,
            levels={} if levels is None else {0: levels},
            kinds={0: model.kinds[feature]} if feature in model.kinds else {},
            file_options=model.file_options,
        )
        data = Dataset(Table(features, own, from_frame=True), missing=missing)
        return data.aligned_to(alone).features.read_wide(slice(None))[:, 0]

    def _read_frame(self, frame: Any, library: str) -> Array | None:
        is_arrow = library == "pyarrow"
        if is_arrow and FILE_OPTIONS_KEY in (frame.schema.metadata or ()):
            return None
        names = frame.column_names if is_arrow else frame.columns
        places = self._places_of(names.tolist() if library == "pandas" else names)
        if places is None:
            return None
        if self._read_by_dtype:
            dtypes = frame.schema.types if is_arrow else list(frame.dtypes)
            if not all(_keeps_meaning(dtypes[places[at]], library) for at in self._read_by_dtype):
                return None
        try:
            if is_arrow:
                rows = list(zip(*(column.to_pylist() for column in frame.columns), strict=True))
            elif library == "polars":
                rows = frame.rows()
            elif len(frame) == 1:  # Unlike `to_numpy`, this does not convert every category.
                rows = [frame.iloc[0].tolist()]
            else:
                rows = frame.to_numpy(object).tolist()
        except (ValueError, TypeError, OverflowError):  # No Python or common type holds them.
            return None
        return self._read_rows(rows if isinstance(places, range) else _picked(rows, places))

    def _places_of(self, names: list[Any]) -> Sequence[int] | None:
        """Return each feature's place among a frame's columns, or None if they are not the same."""
        own, names = self.schema.names, list(map(str, names))
        if not len(names) == len(set(names)) == self.schema.num_features:
            return None
        if own is None or own == tuple(names):
            return range(len(names))
        places = {name: place for place, name in enumerate(names)}
        return [places[name] for name in own] if places.keys() == self._keys else None

    def _read_array(self, array: Array) -> Array | None:
        if array.dtype == object:  # With text it is a table; without, its numbers may be codes.
            rows = array.tolist()
            return self._read_rows(rows) if rows and str in map(type, rows[0]) else None
        if array.dtype.kind != "f" or array.itemsize > 8:
            return None
        cells = array.astype(np.float64, order="C")
        if self._markers and not self._markers.isdisjoint(cells.ravel().tolist()):
            return None
        if self._code_readers:
            for index, row in enumerate(cells.tolist()):
                for feature, read in self._code_readers:
                    if (code := read(row[feature])) is None:
                        return None
                    if code != row[feature]:
                        cells[index, feature] = code
        return cells

    def _read_rows(self, rows: Sequence[Sequence[Any]]) -> Array | None:
        """Read a table's rows, unless a value is uncommon or a column mixes types."""
        cells = [list(map(operator.call, self._readers, row)) for row in rows]
        if any(None in row for row in cells):
            return None
        table = np.array(cells, np.float64)
        if len(rows) > 1:
            types = np.array([list(map(type, row)) for row in rows], object)
            for own, is_present in zip(types.T, ~np.isnan(table.T), strict=True):
                if len(set(own[is_present])) > 1:
                    return None
        return table

    @functools.cached_property
    def _names(self) -> tuple[str, ...]:
        if self.schema.names is None:
            raise DataError(
                "The model's features have no names, so it cannot read a record. Give an array, "
                "train on a frame, or set the Learner's feature_names."
            )
        return self.schema.names

    @functools.cached_property
    def _keys(self) -> frozenset[str]:
        return frozenset(self._names)

    @functools.cached_property
    def _markers(self) -> frozenset[float]:
        return cell_readers.markers_of(self.schema, self.missing)

    @functools.cached_property
    def _readers(self) -> list[CellReader]:
        return cell_readers.cell_readers(self.schema, self.missing)

    @functools.cached_property
    def _code_readers(self) -> list[tuple[int, CellReader]]:
        """The readers of an array's categorical columns."""
        return [
            (feature, cell_readers.of_known_numbers(levels, self._markers))
            if self.schema.takes_numbers_as_names(feature)
            else (feature, cell_readers.of_codes(levels, self._markers))
            for feature, levels in self.schema.levels.items()
        ]

    @functools.cached_property
    def _read_by_dtype(self) -> list[int]:
        """The features whose cells may depend on a column's dtype, and not on its values alone."""
        kinds, levels = self.schema.kinds, self.schema.levels
        return [
            at
            for at in range(self.schema.num_features)
            if (levels[at].names is None if at in levels else kinds.get(at) in _BY_DTYPE)
        ]


_BY_DTYPE = (None, Kind.DURATIONS, *DATES)


def _keeps_meaning(dtype: Any, library: str) -> bool:
    """Whether a column is neither categorical, nor in nanoseconds that its Python values lose."""
    if hasattr(getattr(dtype, "pyarrow_dtype", dtype), "ordered"):
        return False
    return library == "pandas" or getattr(dtype, "time_unit", getattr(dtype, "unit", "")) != "ns"


def _picked(rows: Sequence[Sequence[Any]], places: Sequence[int]) -> list[list[Any]]:
    return [[row[place] for place in places] for row in rows]
