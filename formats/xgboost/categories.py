"""The names of categories: in XGBoost's `cats` section, and in our notes."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import attrs
import numpy as np

from graftboost import DataError, ModelFileError
from graftboost.extend import Levels, Schema
from graftboost.formats.xgboost import fields
from graftboost.formats.xgboost.objective_blocks import Version

_MOST_LEVELS = 2**24 + 1
_INTEGER_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), start=9))
_INT64 = 15
_FIRST_TO_COUNT_BYTES = (3, 4)


def read_names(
    cats: dict[str, Any], features: int, version: Version = ()
) -> dict[int, tuple[Any, ...]]:
    """Return the names that XGBoost stored, by feature and code."""
    columns = fields.items(cats, "enc", dict, [])
    if len(columns) not in (0, features):
        raise ModelFileError(f"It names the categories of {len(columns)} of {features} features.")
    names: dict[int, tuple[Any, ...]] = {}
    for feature, column in enumerate(columns):
        values = fields.integers(column, "values")
        if "offsets" not in column:
            if (dtype := _INTEGER_TYPES.get(fields.count(column, "type"))) is None:
                raise ModelFileError(f"The categories of feature {feature} are of no known type.")
            names[feature] = tuple(values.astype(dtype).tolist())
        elif len(offsets := fields.integers(column, "offsets").tolist()) > 1:
            text = values.astype(np.uint8).tobytes()
            if offsets != sorted(offsets) or offsets[0] < 0 or offsets[-1] > len(text):
                raise ModelFileError(f"The category names of feature {feature} are out of range.")
            names[feature] = tuple(
                text[start:stop].decode(errors="replace") for start, stop in pairwise(offsets)
            )
    return {feature: found for feature, found in names.items() if found}


def named_levels(names: tuple[Any, ...], version: Version) -> Levels:
    """Return the levels of names that XGBoost stored, with a spare code for unseen categories."""
    # Earlier releases took a pandas name's length in characters for its length in bytes.
    may_be_cut = version < _FIRST_TO_COUNT_BYTES and not "".join(map(str, names)).isascii()
    return Levels(len(names) + 1, names, has_spare=True, may_be_cut=may_be_cut)


def write_names(schema: Schema) -> dict[str, Any] | None:
    """Return the `cats` section, if any category has a name.

    Names that are neither strings nor integers stand as their codes, as XGBoost has no others.
    """
    if not any(levels.names for levels in schema.levels.values()):
        return None
    columns: list[dict[str, Any]] = []
    orders: list[int] = []
    segments = [0]
    for feature in range(schema.num_features):
        levels = schema.levels.get(feature, Levels(0))
        names: Any = levels.names or ()
        if all(isinstance(name, str) for name in names) and (names or not levels.count):
            texts = [name.encode() for name in names]
            offsets = np.cumsum([0, *map(len, texts)] if names else [], dtype=np.int32)
            columns.append({"offsets": offsets, "values": np.frombuffer(b"".join(texts), np.int8)})
            # XGBoost searches them as signed bytes.
            names = [np.frombuffer(text, np.int8).tolist() for text in texts]
        else:
            if not names or not all(type(name) is int and abs(name) < 2**63 for name in names):
                names = range(levels.count)
            columns.append({"type": _INT64, "values": np.array(names, np.int64)})
        orders += sorted(range(len(names)), key=names.__getitem__)
        segments.append(len(orders))
    return {
        "enc": columns,
        "feature_segments": np.array(segments, np.int32),
        "sorted_idx": np.array(orders, np.int32),
    }


def note_columns(schema: Schema) -> dict[str, Any]:
    """Return the facts of a schema that XGBoost's names and types leave out, as JSON."""
    return {"levels": _note_levels(schema.levels), **schema.reading_notes()}


def noted_columns(facts: dict[str, Any], schema: Schema) -> Schema:
    """Complete a schema of names and types with what `note_columns` returned."""
    schema = attrs.evolve(schema, levels=_noted_levels(facts, schema.num_features))
    try:
        return schema.with_reading_notes(facts)
    except DataError as error:
        raise ModelFileError(str(error)) from None


def _note_levels(levels: Mapping[int, Levels]) -> list[dict[str, Any]]:
    """Describe levels in JSON. Names of other types than its own, such as dates, become text."""
    noted = []
    for feature, level in levels.items():
        names = level.names and [
            name.item() if isinstance(name, np.number | np.bool_) else name for name in level.names
        ]
        is_plain = all(isinstance(name, str | int | float) for name in names or ())
        noted.append(
            {
                "feature": int(feature),
                "count": int(level.count),
                "names": names if is_plain else [str(name) for name in names or ()],
                "has_spare": level.has_spare,
                "may_be_cut": level.may_be_cut,
            }
        )
    return noted


def _noted_levels(facts: dict[str, Any], features: int) -> dict[int, Levels]:
    levels = {}
    for noted in fields.items(facts, "levels", dict):
        feature = fields.count(noted, "feature", at_most=features - 1)
        count = fields.count(noted, "count", at_most=_MOST_LEVELS)
        names = fields.field(noted, "names", list, None)
        has_spare = fields.field(noted, "has_spare", bool)
        if count < has_spare or not (
            names is None
            or (
                len(names) == count - has_spare
                and all(isinstance(n, str | int | float) for n in names)
            )
        ):
            raise ModelFileError(f"The names do not fit the categories of feature {feature}.")
        may_be_cut = fields.field(noted, "may_be_cut", bool, False)
        levels[feature] = Levels(
            count, None if names is None else tuple(names), has_spare, may_be_cut
        )
    return levels
