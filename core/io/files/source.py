"""The file behind a Dataset, to be read again if a model's training data was read otherwise."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.data.identity import DATES
from graftboost.core.data.schema import Schema
from graftboost.core.io import files
from graftboost.core.io.files.reference import Reference

_MOST_KEPT_BYTES = 1 << 23


@attrs.frozen(kw_only=True, eq=False)
class Source:
    """A file and the options that it was read with. A small one is kept, so it may be deleted."""

    path: Path
    options: Mapping[str, Any]
    stamp: tuple[int, int] | None
    content: bytes | None
    rows: Array | None = None  # Those that a subset took
    fields: frozenset[str]  # The Dataset's fields that came from the file

    @classmethod
    def read(
        cls, path: files.FilePath, options: Mapping[str, Any]
    ) -> tuple["Source", files.Reading]:
        file = files.existing(path)
        stamp = _stamp(file)
        reading = files.read(file, options)
        source = cls(
            path=file,
            options={name: value for name, value in options.items() if name != "reference"},
            stamp=stamp,
            content=file.read_bytes() if stamp and stamp[0] <= _MOST_KEPT_BYTES else None,
            fields=frozenset(reading.arguments) - {"data", "qid"},
        )
        return source, reading

    def take(self, rows: Array) -> "Source":
        return attrs.evolve(self, rows=rows if self.rows is None else self.rows[rows])

    def without(self, fields: Mapping[str, Any]) -> "Source":
        """Note that these fields no longer come from the file."""
        return attrs.evolve(self, fields=self.fields - fields.keys())

    def read_as(self, model: Schema, own: Schema) -> dict[str, Any] | None:
        """Return `data` and the file's fields as a model needs them; None if they are so now."""
        if not _needs_reading(Reference.of(own), Reference.of(model)):
            return None
        with tempfile.TemporaryDirectory() as folder:
            path = self.path
            if self.content is not None:
                (path := Path(folder, path.name)).write_bytes(self.content)
            elif _stamp(path) != self.stamp:
                raise DataError(
                    f"{path} must be read again, as the model's training data was, but it has "
                    "changed or gone. Pass the model to from_file, as reference."
                )
            arguments = files.read(path, {**self.options, "reference": model}).arguments
        return {
            name: _take(values, self.rows)
            for name, values in arguments.items()
            if name == "data" or name in self.fields
        }


def _needs_reading(own: Reference, model: Reference) -> bool:
    """Whether the file might give other values with the model as its reference."""
    from graftboost.core.io.files.cells import is_kept_as_written, is_value

    ours, theirs = own.notation, model.notation
    if ours.first_index is not None:
        shapes = {(it.notation.first_index, it.num_features) for it in (own, model)}
        return theirs.first_index is not None and len(shapes) > 1
    if len(own.names) > len(model.names) > 0:  # Columns that a model lacks are refused.
        return False
    if model.names and (
        set(own.names) != set(model.names)
        or own.categories.keys() != model.categories.keys()
        or any(kind and own.kinds[name] not in (None, kind) for name, kind in model.kinds.items())
    ):
        return True
    if theirs.na_values not in (None, ours.na_values):
        return True
    if ours.delimiter is None:  # Parquet, whose periods a model without kinds took for counts
        return any(not kind and own.kinds[name] in DATES for name, kind in model.kinds.items())
    absent = (set(names) - set(own.categories[name]) for name, names in model.categories.items())
    unseen = (set(own.categories[name]) - set(names) for name, names in model.categories.items())
    return (
        (None not in (ours.decimal, theirs.decimal) and ours.decimal != theirs.decimal)
        or any(theirs.date_formats.get(name, it) != it for name, it in ours.date_formats.items())
        or theirs.quote not in (None, ours.quote)
        or not all(all(map(is_kept_as_written, names)) for names in absent)
        or any(is_value(it) and not it.isdigit() for names in unseen for it in map(str, names))
    )


def _take(values: Any, rows: Array | None) -> Any:
    if rows is None:
        return values
    return values.take(rows) if hasattr(values, "column_names") else values[rows]


def _stamp(path: Path) -> tuple[int, int] | None:
    status = path.stat() if path.is_file() else None
    return status and (status.st_size, status.st_mtime_ns)
