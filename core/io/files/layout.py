"""Sorting a table's columns into features, labels and the rest."""

import collections
import difflib
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pyarrow as pa

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.data.frames import read_identifiers, read_target
from graftboost.core.data.identity import match_names
from graftboost.core.data.named_fields import PREFIX, nested
from graftboost.core.io.files.options import Columns, RawColumns
from graftboost.core.io.files.reference import Reference
from graftboost.core.io.files.text import match_columns, tidy

TARGETS = ("label", "weight", "qid", "base_margin", "label_lower_bound", "label_upper_bound")


@attrs.frozen
class Layout:
    """The user's choice of columns, resolved to the file's own column names."""

    features: list[str]
    categorical: set[str]
    targets: Mapping[str, list[str]]  # The columns of each per-row array, keyed as by `flattened`
    classes: tuple[Any, ...]
    kept: list[str] | None  # The columns to copy to the output; None unless given RawColumns
    model_names: Mapping[str, str]  # The model's name for each feature, by the file's name

    @classmethod
    def resolve(
        cls, columns: Columns, names: Sequence[str], spare: Sequence[str], reference: Reference
    ) -> "Layout":
        """Look the columns up in `names`. Those in `spare` are features only on request."""
        columns = attrs.evolve(columns, features=columns.features or reference.names)
        for name, count in collections.Counter(names).items():
            if count > 1:
                raise DataError(f"Column names must differ, but {name!r} is repeated.")
        chosen = {
            role: [_find(key, names, role, spare) for key in getattr(columns, role)]
            for role in (*TARGETS, "ignore", "features", "categorical")
        }
        targets = {role: chosen[role] for role in TARGETS if chosen[role]}
        for field, key in columns.fields.items():
            column = _find(key, names, "fields", spare)
            targets[PREFIX + (field if isinstance(field, str) else column)] = [column]
        taken = {name for group in (*targets.values(), chosen["ignore"]) for name in group}
        for name in taken.intersection(chosen["features"]):
            raise ParameterError(f"Column {name!r} is in features, but has another role as well.")
        left_out = taken | (set(spare) - set(chosen["categorical"]))
        features = chosen["features"] or [name for name in names if name not in left_out]
        if not features:
            raise DataError(f"No column is left as a feature; the file has {list(names)[:10]}.")
        kept, may_be_text = None, set(features)
        if isinstance(columns, RawColumns):
            kept = list(dict.fromkeys(_find(key, names, "keep") for key in columns.keep))
            may_be_text.update(chosen["label"])
        for name in set(chosen["categorical"]) - may_be_text:
            raise ParameterError(f"Column {name!r} is in categorical, but it is not a feature.")
        if columns.classes and len(chosen["label"]) != 1:
            raise ParameterError("classes needs one label column.")
        for name, count in collections.Counter(features).items():
            if count > 1:
                raise DataError(f"The column {name!r} would have to stand for {count} features.")
        places = match_columns(reference.names, features)
        known = {
            features[at]: name for name, at in zip(reference.names, places, strict=True) if at >= 0
        }
        return cls(features, set(chosen["categorical"]), targets, columns.classes, kept, known)

    @property
    def used(self) -> list[str]:
        return list(dict.fromkeys(self.interpreted + (self.kept or [])))

    @property
    def interpreted(self) -> list[str]:
        """The features and targets, as against the columns that are only copied."""
        return self.features + [name for names in self.targets.values() for name in names]

    def arguments(self, table: Mapping[str, Any], original: Any) -> dict[str, Any]:
        """Return a Dataset's keyword arguments, from converted Arrow columns.

        The columns to keep are copied from the `original` table instead.
        """

        def selected(names: list[str]) -> Any:
            columns = [
                as_text(table[name]) if name in self.categorical else table[name] for name in names
            ]
            return pa.table(columns, names)

        renamed = [self.model_names.get(name, name) for name in self.features]
        arguments = {"data": selected(self.features).rename_columns(renamed)}
        if self.kept:
            arguments["keep"] = original.select(self.kept)
        for role, names in self.targets.items():
            subject = describe_role(role, names)
            if role == "label" and self.kept is not None:
                arguments[role] = selected(names)
            elif role == "qid":
                arguments[role] = read_identifiers(table[names[0]], subject)
            elif role == "label" and len(names) == 1 and (self.classes or is_text(table[names[0]])):
                arguments[role] = self._class_numbers(table[names[0]], subject)
            else:
                arguments[role] = read_target(selected(names), subject)
        return nested(arguments)

    def _class_numbers(self, column: Any, subject: str) -> Array:
        """Number the labels by `classes` alone, since another file may hold other labels."""
        encoded = as_text(column).combine_chunks().dictionary_encode()
        found = [tidy(name) for name in encoded.dictionary.to_pylist()]
        if found and not self.classes:
            raise DataError(
                f"{subject} holds text. Say which class is 0, 1, ... with classes="
                f"{sorted(found)[:20]}, and pass the same list for every file."
            )
        numbers = match_names(encoded.dictionary.to_pylist(), self.classes)
        for place in np.flatnonzero(numbers < 0):
            known = list(self.classes[:20])
            raise DataError(f"{subject} has {found[place]!r}, which is not in classes={known}.")
        places = encoded.indices.fill_null(len(found)).to_numpy()
        return np.asarray(np.append(numbers, np.nan)[places], np.float32)


def describe_role(role: str, names: Sequence[str]) -> str:
    """Begin an error about the columns of one of a Layout's `targets`."""
    kind = "field" if role.startswith(PREFIX) else role
    return f"The {kind} column {', '.join(map(repr, names))}"


def is_text(column: Any) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def as_text(column: Any) -> Any:
    """Spell 7 and 7.0 alike, so that categories match between files of any format."""
    if pa.types.is_floating(column.type):
        numbers = column.to_numpy(zero_copy_only=False)
        column = pa.chunked_array([pa.array(numbers, from_pandas=True)])  # NaN is missing.
        if np.all(np.isnan(numbers) | ((np.abs(numbers) < 2**63) & (numbers == np.floor(numbers)))):
            column = column.cast(pa.int64())
    try:
        return column.cast(pa.large_string())
    except pa.ArrowException as error:
        raise DataError(f"Values of type {column.type} cannot be categories.") from error


def _find(key: str | int, names: Sequence[str], role: str, spare: Sequence[str] = ()) -> str:
    if not isinstance(key, str):
        if key < 0 and role in (*TARGETS, "fields"):  # -1 is no saved index or empty last column.
            names = [name for name in names if name not in spare]
        if not -len(names) <= key < len(names):
            raise DataError(f"{role} is column {key}, but the file has {len(names)} columns.")
        return names[key]
    if key in names:
        return key
    if (place := match_columns([key], names)[0]) >= 0:
        return names[place]
    nearest = difflib.get_close_matches(key, names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise DataError(f"The file has no column {key!r} for {role}; it has {list(names)[:20]}.{hint}")
