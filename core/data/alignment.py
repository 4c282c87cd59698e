"""Presenting data with a model's column order and category codes.

`feature` is a column's index in the model, and `place` is its index in the data. `own` is the
data's schema, and `model` the model's.
"""

import datetime
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import DataError
from graftboost.core.data.features import Features, SparseFeatures, Splits
from graftboost.core.data.identity import (
    DATES,
    Kind,
    kind_of_name,
    number_of,
    value_of,
)
from graftboost.core.data.numbers import FLOAT64_INTEGERS, as_float32
from graftboost.core.data.schema import Levels, Schema
from graftboost.core.data.times import as_datetimes

_ZONE_ADVICE = {
    (Kind.ZONED_TIMES, Kind.NAIVE_TIMES): " Give them the zone that they are in.",
    (Kind.NAIVE_TIMES, Kind.ZONED_TIMES): " Convert them to training's zone, and drop the zone.",
}
_SPELLING_ADVICE = {
    Kind.NAIVE_TIMES: " As text, write them like '2024-01-31 14:30'.",
    Kind.ZONED_TIMES: " As text, write them like '2024-01-31T14:30Z'.",
    Kind.DURATIONS: " As text, write them like 'P1DT2H30M' or '26:30:00'.",
    Kind.TIMES_OF_DAY: " As text, write them like '14:30:00'.",
}


class _Translation(NamedTuple):
    """A lookup table from one column's values in the data to the model's values."""

    table: Array  # Indexed by the data's category code, or by an index into `numbers`
    numbers: Array | None = None  # The column's sorted distinct values, if those are not codes
    spare: int | None = None  # The code for unseen categories. Without one, they are missing.

    def apply(self, cells: Array) -> None:
        """Translate (rows,) values in place."""
        is_present = ~np.isnan(cells)
        if self.numbers is not None:
            cells[is_present] = np.searchsorted(self.numbers, cells[is_present])
        is_known = (cells >= 0) & (cells < len(self.table))
        if self.spare is None:
            is_known &= cells == np.floor(cells)
        translated = self.table[cells[is_known].astype(np.intp)]
        cells[:] = np.nan
        cells[is_known] = translated
        if self.spare is not None:
            cells[is_present & np.isnan(cells)] = self.spare


class AlignedFeatures(Features):
    """Another table's columns, reordered and recoded."""

    def __init__(
        self, source: Features, order: Array, translations: dict[int, _Translation]
    ) -> None:
        self.num_rows, self.num_columns = source.num_rows, len(order)
        self._source, self._order, self._translations = source, order, translations
        self.folder, self.shared = source.folder, source.shared
        self.has_wide_values = source.has_wide_values or any(
            it.table.dtype == np.float64 for it in translations.values()
        )

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        if any(it.numbers is not None for it in self._translations.values()):
            return read_only(as_float32(self.read_wide(rows, columns)))
        block = self._source.read(rows, self._order[columns]).copy()
        return read_only(self._recoded(block, columns))

    def read_wide(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return self._recoded(self._source.read_wide(rows, self._order[columns]), columns)

    def _recoded(self, block: Array, columns: slice | Array) -> Array:
        for place, feature in enumerate(np.arange(self.num_columns)[columns].tolist()):
            if (translation := self._translations.get(feature)) is not None:
                translation.apply(block[:, place])
        return block

    def comparable_with(self, splits: Splits) -> Features:
        def in_source() -> tuple[Array, Array] | None:
            listed = splits()
            return listed and (self._order[listed[0]], listed[1])

        source = self._source.comparable_with(in_source)
        if source is self._source:
            return self
        return AlignedFeatures(source, self._order, self._translations)


def align(
    features: Features, own: Schema, model: Schema, is_frame: bool, missing: float = math.nan
) -> Features:
    """Return the features in the model's order and codes; the same object if they are already."""
    order = model.locate_in(own)
    if own.kinds and (order is not None or own.kinds != model.kinds):
        _check_kinds(features, own, model, order or range(model.num_features))
    if order is None and own.levels == model.levels:
        return features
    places = np.arange(model.num_features) if order is None else np.array(order)
    if isinstance(features, SparseFeatures) and not own.levels and not model.levels:
        return features.reordered(places)
    translations = {}
    for feature in np.flatnonzero(np.isin(places, list(own.levels))).tolist() + list(model.levels):
        column = ModelColumn(features, own, int(places[feature]), is_frame, model, feature)
        is_categorical = feature in model.levels
        translations[feature] = column.to_codes() if is_categorical else column.to_numbers(missing)
    return AlignedFeatures(features, places, translations)


def _check_kinds(features: Features, own: Schema, model: Schema, places: Sequence[int]) -> None:
    """Refuse a column whose Kind has changed, such as dates for numbers: all are floats by now."""
    for feature, then in model.kinds.items():
        now = own.kinds.get(places[feature], then)
        if now == then or Kind.CATEGORIES in (then, now):
            continue  # A ModelColumn converts to or from categories, or says why it cannot.
        if len(_distinct(features, places[feature])):
            raise DataError(
                f"In training, {model.describe(feature)} held {then}, but in this data it holds "
                f"{now}.{_ZONE_ADVICE.get((then, now), '')}"
            )


def _distinct(features: Features, place: int) -> Array:
    cells = features.at_bin_precision().read_wide(slice(None), np.array([place]))
    return np.unique(cells[~np.isnan(cells)])


def _described(kind: Kind) -> str:
    return "numeric" if kind == Kind.NUMBERS else f"a column of {kind}"


class ModelColumn(NamedTuple):
    """The data's column at `place`, as a model's `feature`. One of the two is categorical."""

    features: Features
    own: Schema
    place: int
    is_frame: bool
    model: Schema
    feature: int

    def distinct_cells(self) -> Array:
        """Return the column's sorted distinct values."""
        return _distinct(self.features, self.place)

    def to_numbers(self, missing: float) -> _Translation:
        """Parse category names as numbers or dates, for a feature that is not categorical."""
        names, kind = self.own.levels[self.place].names, self.model.kinds.get(self.feature)
        if not len(codes := self.distinct_cells().astype(np.intp)):
            return _Translation(np.empty(0, np.float32))
        if names is None or kind is None or kind == Kind.CATEGORIES:
            raise self._mismatch("numeric", "categorical")
        table = np.full(len(names), np.nan)
        for code in codes:
            if (value := value_of(names[code], kind)) is None:
                spelt = kind_of_name(names[code])
                now = _described(spelt) if spelt in DATES else "categorical"
                advice = _ZONE_ADVICE.get((kind, spelt)) or _SPELLING_ADVICE.get(kind, "")
                raise self._mismatch(
                    _described(kind), f"{now}, with values like {names[code]!r}", advice
                )
            table[code] = np.nan if (kind, value) == (Kind.NUMBERS, missing) else value
        return _Translation(table)

    def to_codes(self) -> _Translation:
        """Find the model's code for each of the column's categories or numbers."""
        given, known = self.own.levels.get(self.place), self.model.levels[self.feature]
        names, numbers = None, None
        if given is not None and given.names is not None:
            names = None if self._keeps_own_codes(given) else self.unrounded(given.names)
        elif self._holds_names():
            cells = self.distinct_cells()
            if (names := self.names_of(cells)) is not None:
                numbers = cells
        table = np.arange(known.count) if names is None else known.known_names.places_of(names)
        spare = known.count - 1 if known.has_spare else None
        return _Translation(as_float32(np.where(table < 0, np.nan, table)), numbers, spare)

    def names_of(self, numbers: Array) -> Sequence[Any] | None:
        """Return the categories that the column's distinct numbers are, or None for codes."""
        if not (len(numbers) and self._holds_names()):
            return None
        known, kind = self.model.levels[self.feature], self.own.kinds.get(self.place, Kind.NUMBERS)
        names = self.unrounded([number_of(number) for number in numbers.tolist()])
        if kind in DATES:
            names = as_datetimes(numbers, datetime.UTC if kind == Kind.ZONED_TIMES else None)
        if not (self._is_in_table() or known.has_spare):  # A spare takes the rare ones too.
            self._refuse_codes(numbers, names)
        if kind not in (Kind.NUMBERS, *DATES) or not known.known_names.could_include(names):
            raise self._mismatch("categorical", _described(kind))
        if (np.isfinite(numbers) & (np.abs(numbers) >= FLOAT64_INTEGERS)).any():
            raise DataError(
                f"The numbers in {self._subject} are too large to name its categories exactly. "
                "Give the column as integers, as text, or as a categorical."
            )
        self.features.read(slice(0, 0))  # Refuses if only the bins of the numbers are kept.
        return names

    def unrounded(self, names: Sequence[Any]) -> Sequence[Any]:
        """If the column came as float32, replace rounded IDs with the model's exact ones."""
        if self.place not in self.own.float32_columns:
            return names
        return self.model.levels[self.feature].known_names.before_rounding(names, self._subject)

    @property
    def _subject(self) -> str:
        return self.model.describe(self.feature)

    def _is_in_table(self) -> bool:
        """Whether the column is from a frame or a file, whose numbers are never codes."""
        return self.is_frame or self.place in self.own.kinds

    def _holds_names(self) -> bool:
        """Whether the column's numbers name categories, and are not codes. Types alone decide."""
        known = self.model.levels[self.feature]
        if known.names is None or known.may_be_cut or self.place in self.own.levels:
            return False
        return self._is_in_table() or self.model.takes_numbers_as_names(self.feature)

    def _refuse_codes(self, numbers: Array, names: Sequence[Any]) -> None:
        """Raise if an array has a code that is no category: it was probably meant as a code."""
        known = self.model.levels[self.feature]
        is_code = np.isin(numbers, np.arange(known.count))
        for number in numbers[is_code & (known.known_names.places_of(names) < 0)][:1]:
            raise DataError(
                f"The categories of {self._subject} are numbers, so an array must hold those. Its "
                f"{number:g} is none of them, and may be a category's code. Mark codes with 'c' in "
                "a Dataset's feature_types, or give unseen categories in a frame."
            )

    def _keeps_own_codes(self, given: Levels) -> bool:
        """Whether the data's codes are used as they are, and not matched by name.

        Raise if neither will do.
        """
        known, names = self.model.levels[self.feature], given.names or ()
        if known.may_be_cut:
            return self._are_the_cut_names(names)
        if known.has_spare and known.names is None:
            # The model was imported without names. Its writer used a pandas categorical's own
            # codes, or the column's numbers.
            are_numbers = not all(isinstance(name, str) for name in names)
            if names != tuple(range(given.count)) and (are_numbers or not given.are_declared):
                raise DataError(
                    f"The model knows the categories of {self._subject} by code alone, and values "
                    f"like {names[0]!r} do not tell theirs. "
                    "Give the numbers that it was trained on."
                )
            return True
        if not known.known_names.could_include(names):
            raise DataError(
                f"The model knows the categories of {self._subject} as values like "
                f"{(known.names or [0])[0]!r}, but the data has {names[0]!r}. "
                "Their index type must match between the training and test sets"
                + (", as must having a time zone." if kind_of_name(names[0]) in DATES else ".")
            )
        return False

    def _are_the_cut_names(self, names: Sequence[Any]) -> bool:
        """Whether these names, truncated as XGBoost before 3.4 stored them, are the model's.

        It counted characters but cut bytes. Raise if the names cannot be matched either way.
        """
        stored, texts = self.model.levels[self.feature].names or (), list(map(str, names))
        joined, stops = "".join(texts).encode(), np.cumsum([0, *map(len, texts)]).tolist()
        cut = (joined[start:stop].decode(errors="replace") for start, stop in pairwise(stops))
        if tuple(cut) == stored:
            return True
        if not names or (set(names) <= set(stored) and "\ufffd" not in "".join(stored)):
            return False
        raise DataError(
            f"XGBoost before 3.4 cut non-ASCII names short, so the categories of {self._subject} "
            "cannot be matched by name. Give a pandas categorical with just the categories of "
            "training, in their order, or give their codes."
        )

    def _mismatch(self, then: str, now: str, advice: str = "") -> DataError:
        return DataError(
            f"The data type doesn't match: in training, {self._subject} was {then}, "
            f"but in this data it is {now}.{advice}"
        )
