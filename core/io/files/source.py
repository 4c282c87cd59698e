"""The file behind a Dataset, kept so that it can be read again for a model.

A Dataset is usually read before it meets a model. If the model's training file had, say, a decimal
comma, then "1.500" must be read again, as 1500.
"""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.data.identity import DATES
from graftboost.core.data.named_fields import flattened
from graftboost.core.data.schema import Schema
from graftboost.core.io.files.reading import FilePath, Reading, existing, read
from graftboost.core.io.files.reference import Reference

_MOST_KEPT_BYTES = 1 << 23


@attrs.frozen(kw_only=True, eq=False)
class Source:
    """A file and the options that it was read with. A small file's bytes are kept too."""

    path: Path
    options: Mapping[str, Any]
    stamp: tuple[int, int] | None  # Size and modification time, to notice a change
    content: bytes | None
    rows: Array | None = None  # The rows that `Dataset.subset` took
    fields: frozenset[str]  # The Dataset's fields that came from the file, keyed as by `flattened`

    @classmethod
    def read(cls, path: FilePath, options: Mapping[str, Any]) -> tuple["Source", Reading]:
        file = existing(path)
        stamp = _stamp(file)
        reading = read(file, options)
        source = cls(
            path=file,
            options={name: value for name, value in options.items() if name != "reference"},
            stamp=stamp,
            content=file.read_bytes() if stamp and stamp[0] <= _MOST_KEPT_BYTES else None,
            fields=frozenset(flattened(reading.arguments)) - {"data", "qid"},
        )
        return source, reading

    def take(self, rows: Array) -> "Source":
        return attrs.evolve(self, rows=rows if self.rows is None else self.rows[rows])

    def without(self, fields: Mapping[str, Any]) -> "Source":
        """Note that these fields no longer come from the file."""
        return attrs.evolve(self, fields=self.fields - fields.keys())

    def read_as(self, model: Schema, own: Schema) -> dict[str, Any] | None:
        """Return `data` and the file's `fields` as a model needs them; None if they are so now."""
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
            arguments = read(path, {**self.options, "reference": model}).arguments
        return {
            name: values if self.rows is None else take_rows(values, self.rows)
            for name, values in flattened(arguments).items()
            if name == "data" or name in self.fields
        }


def _needs_reading(own: Reference, model: Reference) -> bool:
    """Whether the file might give other values with the model as its reference."""
    from graftboost.core.io.files.cells import is_kept_as_written, is_value  # Needs pyarrow.

    ours, theirs = own.notation, model.notation
    if ours.first_index is not None:  # LIBSVM
        shapes = {(it.notation.first_index, it.num_features) for it in (own, model)}
        return theirs.first_index is not None and len(shapes) > 1
    if len(own.names) > len(model.names) > 0:  # Extra columns are an error, raised later.
        return False
    if model.names and (
        set(own.names) != set(model.names)
        or own.categories.keys() != model.categories.keys()
        or any(kind and own.kinds[name] not in (None, kind) for name, kind in model.kinds.items())
    ):
        return True
    if theirs.na_values not in (None, ours.na_values):
        return True
    if ours.delimiter is None:  # Parquet. A model without kinds was trained on periods as counts.
        return any(not kind and own.kinds[name] in DATES for name, kind in model.kinds.items())
    # A category may have been changed by reading ("NA", " a") or by a spreadsheet ("1/25/2024").
    absent = (set(names) - set(own.categories[name]) for name, names in model.categories.items())
    unseen = (set(own.categories[name]) - set(names) for name, names in model.categories.items())
    return (
        (None not in (ours.decimal, theirs.decimal) and ours.decimal != theirs.decimal)
        or any(theirs.date_formats.get(name, it) != it for name, it in ours.date_formats.items())
        or theirs.quote not in (None, ours.quote)
        or not all(all(map(is_kept_as_written, names)) for names in absent)
        or any(is_value(it) and not it.isdigit() for names in unseen for it in map(str, names))
    )


def take_rows(values: Any, rows: Array) -> Any:
    """Index the rows of an Arrow table, an array or a sparse matrix."""
    return values.take(rows) if hasattr(values, "column_names") else values[rows]


def _stamp(path: Path) -> tuple[int, int] | None:
    status = path.stat() if path.is_file() else None
    return status and (status.st_size, status.st_mtime_ns)
