"""The per-row arrays that users name themselves, such as a treatment or an exposure."""

from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, DataTypeError
from graftboost.core.data.feature_input import is_frame
from graftboost.plugins.errors import suggest

# Where all per-row arrays are in one dict, this begins the key of each named field.
PREFIX = "fields/"


class AbsentFieldError(DataError, KeyError):
    """A Dataset lacks a named field. It is a KeyError too, so that `in` and `get` work."""

    __str__ = DataError.__str__  # KeyError's would put the message in quotes.


@attrs.frozen(eq=False, repr=False)
class NamedFields(Mapping[str, Array]):
    """Read-only float64 arrays of (rows,) or (rows, columns), by name."""

    _arrays: Mapping[str, Array] = attrs.Factory(dict)

    def __getitem__(self, name: str) -> Array:
        if name not in self._arrays:
            present = f"Its fields are {list(self)}." if self else "It has no named fields."
            raise AbsentFieldError(
                f"The data has no field {name!r}. {present}{suggest(str(name), self)} "
                f"Pass it as in fields={{{name!r}: values}}."
            )
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return repr(self._arrays)


def flattened(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return a Dataset's arguments with each entry of `fields` as one more, under PREFIX.

    Code that copies, cuts or joins rows can then treat all per-row arrays alike.
    """
    flat = dict(arguments)
    named = by_name(flat.pop("fields", None))
    return flat | {PREFIX + name: values for name, values in named.items()}


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `flattened`."""
    named = {key.removeprefix(PREFIX): it for key, it in flat.items() if key.startswith(PREFIX)}
    others = {key: it for key, it in flat.items() if not key.startswith(PREFIX)}
    return {**others, "fields": named} if named else others


def describe_key(key: str) -> str:
    """Return what errors call an entry of `flattened`."""
    return f"field {key.removeprefix(PREFIX)!r}" if key.startswith(PREFIX) else key


def by_name(fields: Any) -> Mapping[str, Any]:
    """Return the entries of a dict, or the columns of a frame or of a structured array."""
    if fields is None:
        return {}
    if isinstance(fields, np.ndarray) and fields.dtype.names:
        return {name: fields[name] for name in fields.dtype.names}
    if hasattr(fields, "npartitions") and is_frame(fields):  # Dask's, which must stay lazy
        fields = {name: fields[name] for name in fields.columns}
    elif is_frame(fields):
        from graftboost.core.data.frames import columns_by_name

        fields = columns_by_name(fields, "fields")
    if not isinstance(fields, Mapping):
        raise DataTypeError(
            "fields must be a dict of arrays by name, a frame or a structured array; "
            f"got {type(fields).__name__}."
        )
    for name in fields:
        if not (isinstance(name, str) and name):
            raise DataTypeError(f"The name of a field must be text; got {name!r}.")
    return fields
