"""What a column holds, and which of its values are the same, whatever brought them."""

import collections
import contextlib
import datetime
import decimal
import enum
import math
import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.errors import DataTypeError

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,4})?|[+-]?inf")
_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d")
_SPACES = re.compile(r"[\s\0\u200b\ufeff]")
_BOOLEANS = {"false": 0, "true": 1}
_FLOAT32_WHOLE, _FLOAT64_WHOLE = 2**23, 2**53  # From these on, the type holds no fractions.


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
    """Judge a column of Python objects by all of them. There must be some, and no gaps."""
    kinds = {_kind_of_type(own) for own in set(map(type, values))}
    if Kind.NAIVE_TIMES in kinds:  # Only the value tells whether it has a zone.
        kinds = set(map(_kind_of_value, values))
    if kinds == {Kind.NUMBERS, Kind.CATEGORIES} and are_numbers_in_text(values):
        return Kind.NUMBERS
    if len(kinds) > 1:
        examples = {_kind_of_value(value): value for value in values[::-1]}
        shown = " and ".join(f"{kind} such as {examples[kind]!r}" for kind in sorted(kinds))
        raise DataTypeError(f"{subject} mixes {shown}. Convert all its values to one type.")
    return kinds.pop()


def are_numbers_in_text(values: Iterable[Any]) -> bool:
    """Whether each string among the values spells a number, as `float` reads them."""
    try:
        for text in {value for value in values if isinstance(value, str)}:
            float(text)
    except ValueError:
        return False
    return True


def match_names(given: Iterable[Any], known: Sequence[Any]) -> Array:
    """Return the place of each given name among the known ones, or -1 if it is unseen.

    An exact name wins. Any other matches the known name from which it differs only by spaces, case,
    Unicode form or the spelling of a number, boolean or date, if there is exactly one such.
    """
    given, exact = list(given), {name: place for place, name in enumerate(known)}
    places = np.array([exact.get(name, -1) for name in given], np.intp)
    if places.min(initial=0) < 0:
        spellings = _Spellings(known)
        for at in np.flatnonzero(places < 0).tolist():
            if len(fitting := spellings.fitting(given[at])) == 1:
                places[at] = fitting[0]
    return places


def number_of(name: Any) -> float | None:
    """Return the number that a name is or spells, if any. True is 1, and false is 0."""
    meaning = _meaning(name)
    return float(meaning) if isinstance(meaning, int | float | decimal.Decimal) else None


class _Spellings:
    """Known names, by what they mean."""

    def __init__(self, known: Sequence[Any]) -> None:
        self._by_meaning = collections.defaultdict(list)
        self._by_float32 = collections.defaultdict(list)
        for place, meaning in enumerate(map(_meaning, known)):
            self._by_meaning[meaning].append(place)
            if (rounded := _float32_fraction(meaning)) is not None:
                self._by_float32[rounded].append(place)

    def fitting(self, name: Any) -> list[int]:
        """Return the places of the names that mean the same."""
        meaning = _meaning(name)
        if meaning in self._by_meaning or (rounded := _float32_fraction(meaning)) is None:
            return self._by_meaning.get(meaning, [])
        # One side may have passed through float32, as 0.1 does to become 0.10000000149.
        return (self._by_float32 if rounded == meaning else self._by_meaning).get(rounded, [])


def _meaning(name: Any) -> Hashable:
    """Return what all spellings of a name have in common."""
    if isinstance(name, np.number | np.bool_):
        name = name.item()
    if isinstance(name, int | float):
        return name
    text = unicodedata.normalize("NFKC", str(name))
    if _DATE.match(text):
        with contextlib.suppress(ValueError):
            return datetime.datetime.fromisoformat(text.strip())
    text = _SPACES.sub("", text).casefold().replace("\u2212", "-")
    if not _NUMBER.fullmatch(text):
        return _BOOLEANS.get(text, text)
    # A long ID has more digits than a float holds.
    return number if abs(number := float(text)) < _FLOAT64_WHOLE else decimal.Decimal(text)


def _float32_fraction(meaning: Any) -> float | None:
    """Round a fraction to float32. Whole numbers are left out: neighbouring IDs must stay apart."""
    if not (isinstance(meaning, float) and abs(meaning) < _FLOAT32_WHOLE):
        return None
    rounded = float(np.float32(meaning))
    return None if rounded == math.floor(rounded) else rounded


def _kind_of_type(own: type) -> Kind:
    """What is neither text nor a time counts as a number, and is refused if it does not convert."""
    if issubclass(own, str):
        return Kind.CATEGORIES
    if issubclass(own, datetime.date | np.datetime64):
        return Kind.NAIVE_TIMES
    if issubclass(own, datetime.timedelta | np.timedelta64):
        return Kind.DURATIONS
    return Kind.TIMES_OF_DAY if issubclass(own, datetime.time) else Kind.NUMBERS


def _kind_of_value(value: Any) -> Kind:
    is_zoned = isinstance(value, datetime.datetime) and value.tzinfo is not None
    return Kind.ZONED_TIMES if is_zoned else _kind_of_type(type(value))
