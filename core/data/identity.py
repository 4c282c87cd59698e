"""What a column holds, and which category names are the same, whatever the input format.

A Schema records each column's Kind and the names of its categories, and a model saves its Schema.
alignment.py applies the rules of this module to present later data as the model knows it.
"""

import contextlib
import datetime
import decimal
import enum
import functools
import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, DataTypeError
from graftboost.core.data.numbers import FLOAT32_INTEGERS, FLOAT64_INTEGERS
from graftboost.core.data.times import duration_in, seconds_of, time_of_day_in

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?0?[0-9]{1,2})?|[+-]?inf")
_INTERVAL = re.compile(r"([(\[])([^,]+),([^,]+)([)\]])")  # As pandas writes one: (0, 10]
_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d")
_ZERO_PADDED = re.compile(r"\s*0\d")
_SPACES = re.compile(r"[\s\0\u200b\ufeff]")
_BOOLEANS = {"false": 0, "true": 1}
# What people write for a missing number, without case or spaces
_GAPS = ("", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", "unknown")


class Kind(enum.StrEnum):
    """What a table's column holds. All times are read as seconds, so only this tells them apart."""

    NUMBERS = "numbers"
    CATEGORIES = "categories"
    NAIVE_TIMES = "dates without a time zone"
    ZONED_TIMES = "dates with a time zone"
    DURATIONS = "durations"
    TIMES_OF_DAY = "times of day"


DATES = (Kind.NAIVE_TIMES, Kind.ZONED_TIMES)


def kind_of_objects(values: Array, subject: str) -> Kind:
    """Return the Kind of a column of Python objects. `values` has no missing ones."""
    kinds = kinds_of_types(values) or {Kind.NUMBERS}
    if Kind.NAIVE_TIMES in kinds:  # Only the value tells whether it has a zone.
        kinds = set(map(_kind_of_value, values))
    if kinds == {Kind.NUMBERS, Kind.CATEGORIES} and _texts_are_numbers(values):
        return Kind.NUMBERS
    if len(kinds) > 1:
        examples = {_kind_of_value(value): value for value in values[::-1]}
        shown = " and ".join(f"{kind} such as {examples[kind]!r}" for kind in sorted(kinds))
        raise DataTypeError(f"{subject} mixes {shown}. Convert all its values to one type.")
    return kinds.pop()


def kind_in_array(values: Array, subject: str) -> Kind:
    """Return the Kind of a column of an array of objects, where numeric text counts as numbers.

    Identifiers such as "007" stay text, as do those that are too long for float64.
    """
    kind = kind_of_objects(values, subject)
    if kind != Kind.CATEGORIES or not _texts_are_numbers(values):
        return kind
    has_identifiers = any(
        _ZERO_PADDED.match(text) or (text.isdecimal() and float(text) >= FLOAT64_INTEGERS)
        for text in set(values)
    )
    return Kind.CATEGORIES if has_identifiers else Kind.NUMBERS


def kinds_of_types(values: Array) -> set[Kind]:
    """Return the kinds among Python objects, with all dates counted as naive."""
    return {_kind_of_type(own) for own in set(map(type, values))}


class KnownNames:
    """The names of categories or classes, among which others are looked up.

    An exact name wins. Any other matches the known name from which it differs only by spaces, case,
    Unicode form or the spelling of a number, boolean or date, if there is exactly one such.
    """

    def __init__(self, names: Iterable[Any]) -> None:
        self._names = tuple(names)
        self._exact = {name: place for place, name in enumerate(self._names)}

    def places_of(self, names: Iterable[Any]) -> Array:
        """Return the index of each name among the known ones, or -1 if it is unseen."""
        return np.array(list(map(self.place_of, names)), np.intp)

    def place_of(self, name: Any) -> int:
        """The same for one name."""
        place = self._exact.get(name)
        return self._alike(name) if place is None else place

    def could_include(self, names: Sequence[Any]) -> bool:
        """Whether `names` could be of the same column as the known ones; words and numbers cannot.

        Any text may be an unseen category of a text column, unless one side holds only dates with
        a time zone and the other only dates without.
        """
        if not (names and self._exact) or any(name in self._exact for name in names):
            return True
        kinds = set(map(kind_of_name, names))
        if kinds & self._kinds:
            return True
        are_texts = all(any(isinstance(name, str) for name in own) for own in (names, self._exact))
        return are_texts and kinds | self._kinds != set(DATES)

    @property
    def are_all_numbers(self) -> bool:
        """Whether each name is a number, or spells one."""
        first = next(iter(self._exact), "")  # Checked first: it is cheap, and usually decides
        return number_of(first) is not None and self._kinds == {Kind.NUMBERS}

    @functools.cached_property
    def _kinds(self) -> set[Kind]:
        return set(map(_kind_of_value, self._spellings[0]))

    def before_rounding(self, names: Sequence[Any], subject: str) -> list[Any]:
        """Replace each large number of a float32 column with the known name that rounds to it."""
        restored = list(names)
        for at, name in enumerate(names):
            if abs(name) < FLOAT32_INTEGERS or (place := self._spellings[1].get(name)) is None:
                continue
            if place < 0:
                raise DataError(
                    f"As float32, {name:.0f} may be any of several categories of {subject}. "
                    "Give the column as integers, float64 or text."
                )
            restored[at] = self._names[place]
        return restored

    def _alike(self, name: Any) -> int:
        meaning, (by_meaning, by_float32) = _meaning(name), self._spellings
        if meaning in by_meaning or (rounded := _rounded(meaning)) is None:
            return by_meaning.get(meaning, -1)
        # One side may have passed through float32, as 0.1 does to become 0.10000000149.
        if rounded % 1:
            return (by_float32 if rounded == meaning else by_meaning).get(rounded, -1)
        # An unseen ID must not pass for its neighbour, unless training saw them rounded too.
        was_rounded = abs(rounded) >= FLOAT32_INTEGERS and self._are_float32
        return by_meaning.get(rounded, -1) if was_rounded else -1

    @functools.cached_property
    def _are_float32(self) -> bool:
        return all(isinstance(name, float) and _rounded(name) == name for name in self._names)

    @functools.cached_property
    def _spellings(self) -> tuple[dict[Hashable, int], dict[Hashable, int]]:
        """Each name's index by its `_meaning`, and by its nearest float32; -1 if ambiguous."""
        by_meaning: dict[Hashable, int] = {}
        by_float32: dict[Hashable, int] = {}
        for name, place in self._exact.items():
            meaning = _meaning(name)
            by_meaning[meaning] = -1 if meaning in by_meaning else place
            if (rounded := _rounded(meaning)) is not None:
                by_float32[rounded] = -1 if rounded in by_float32 else place
        return by_meaning, by_float32


def match_names(given: Iterable[Any], known: Iterable[Any]) -> Array:
    """Return the index of each given name among the known ones, as `KnownNames` finds it."""
    return KnownNames(known).places_of(given)


def merged_names(first: Sequence[Any], second: Sequence[Any]) -> tuple[Any, ...]:
    """Return the categories of two parts of one table, those of the first part first.

    Two texts are two categories, as they would be within one part. Any other name may be a known
    one in another type, such as 2 for "2".
    """
    if not all(isinstance(name, str) for name in (*first, *second)):
        known = zip(second, match_names(second, first).tolist(), strict=True)
        second = [
            name
            for name, place in known
            if place < 0 or (isinstance(name, str) and isinstance(first[place], str))
        ]
    return tuple(dict.fromkeys((*first, *second)))


def number_of(name: Any) -> float | None:
    """Return the number that a name is or spells, if any; a whole one as an int. True is 1."""
    if not isinstance(meaning := _meaning(name), int | float | decimal.Decimal):
        return None
    is_whole = -(2**64) <= meaning <= 2**64 and meaning % 1 == 0
    return int(meaning) if is_whole else float(meaning)


def kind_of_name(name: Any) -> Kind:
    """Return what a name is or spells: a number, a date as ISO 8601 has it, or else a category."""
    return _kind_of_value(_meaning(name))


def value_of(name: Any, kind: Kind) -> float | None:
    """Return the cell that a name stands for in a column that is not categorical, if any."""
    if (meaning := _meaning(name)) in _GAPS:
        return np.nan
    if kind == Kind.NUMBERS:
        return number_of(name)
    if kind == Kind.DURATIONS:
        return duration_in(str(name).strip())
    if kind == Kind.TIMES_OF_DAY:
        return time_of_day_in(str(name).strip())
    if isinstance(meaning, datetime.datetime) and _kind_of_value(meaning) == kind:
        return seconds_of(meaning)
    return None


def _meaning(name: Any) -> Hashable:
    """Return a name's canonical form: a number, a datetime, or case-folded text without spaces."""
    if isinstance(name, np.number | np.bool_):
        name = name.item()
    if isinstance(name, int | float):
        return name
    text = unicodedata.normalize("NFKC", str(name))
    if _DATE.match(text):
        with contextlib.suppress(ValueError):
            return datetime.datetime.fromisoformat(text.strip())
    text = _SPACES.sub("", text).casefold().replace("\u2212", "-")
    if parts := _INTERVAL.fullmatch(text):
        opening, *ends, closing = parts.groups()
        if all(map(_NUMBER.fullmatch, ends)):  # pandas turns 0 into 0.0 once a value is missing.
            return f"{opening}{number_of(ends[0])},{number_of(ends[1])}{closing}"
    if not _NUMBER.fullmatch(text):
        return _BOOLEANS.get(text, text)
    # A long ID has more digits than a float holds.
    return number if abs(number := float(text)) < FLOAT64_INTEGERS else decimal.Decimal(text)


def _texts_are_numbers(values: Array) -> bool:
    """Whether each category among the values is text that spells a number, as `float` reads it."""
    textual = {own for own in set(map(type, values)) if _kind_of_type(own) == Kind.CATEGORIES}
    try:
        for text in {value for value in values if type(value) in textual}:
            float(str(text))
    except ValueError:
        return False
    return True


def _rounded(meaning: Hashable) -> float | None:
    """Return the float32 that is nearest to a number, if there is one."""
    if isinstance(meaning, int | float | decimal.Decimal) and -(2**127) < meaning < 2**127:
        return float(np.float32(float(meaning)))
    return None


def _kind_of_type(own: type) -> Kind:
    """Any type but text and times counts as a number, and is refused later if it is none."""
    if issubclass(own, str) or hasattr(own, "closed_left"):  # Text, or a pandas Interval
        return Kind.CATEGORIES
    if issubclass(own, datetime.date | np.datetime64) or hasattr(own, "start_time"):  # Or a Period
        return Kind.NAIVE_TIMES
    if issubclass(own, datetime.timedelta | np.timedelta64):
        return Kind.DURATIONS
    return Kind.TIMES_OF_DAY if issubclass(own, datetime.time) else Kind.NUMBERS


def _kind_of_value(value: Any) -> Kind:
    is_zoned = isinstance(value, datetime.datetime) and value.tzinfo is not None
    return Kind.ZONED_TIMES if is_zoned else _kind_of_type(type(value))
