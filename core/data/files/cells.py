"""Deciding what the text in each column of a file stands for."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graftboost.core.data.files import dates
from graftboost.core.data.files.layout import Layout, as_text, as_written, is_text
from graftboost.core.data.files.options import Dialect
from graftboost.core.data.files.reference import AS_IN_TRAINING, Notation, Reference
from graftboost.core.data.files.text import all_match, cast_or_none, tidy
from graftboost.core.data.identity import Kind, number_of
from graftboost.core.errors import DataError

_MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "#N/A", "NaT", "\\N")
# Among words these can be categories, but not among numbers.
_MISSING_NUMBER = (
    *(word.lower() for word in _MISSING),
    *("n.a.", "none", "nil", "missing", "?", "-", "--", "."),
)

_SPACE = "[ '\u2019\xa0\u202f\u2009]"  # Between thousands
_OTHER = {".": ",", ",": "."}
_NUMBER = {
    mark: rf"^[+\-{chr(0x2212)}]?((([1-9]\d{{0,2}}(([{_OTHER[mark]}]|{_SPACE})\d{{3}})+|\d+)"
    rf"([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
    for mark in _OTHER
}
_WHOLE_WITH_MARK = r"^(-?\d+)[.,]0$"  # An export may write 7 as 7.0 once the column has a gap.
_AMOUNT = r"^[-+(<>~\p{Sc} ]*[.,]?\d[\d.,\pZ]*([eE][+-]?\d+)?[-)%\p{Sc}\pZ]*$"
_MEASURE = r"^([-+]?\p{Nd}[\p{Nd}.,]*\pZ?[\pL°/²³]*|\pL+\.?\pZ[-+]?[\d.,]+[.,]\d+)$"
_MOST_GRADES = 20  # So few values, such as "36 months" and "60 months", serve well as categories.
_EVIDENCE_ROWS = 2000


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?", text))


def is_value(text: str) -> bool:
    """Whether a cell holds a number, a boolean or a time, as against a word."""
    times = "|".join((dates.ISO_DATE, dates.OTHER_DATE, dates.MONTH, dates.CLOCK))
    return is_number(text) or text.lower() in ("true", "false") or bool(re.match(times, text))


def is_missing(text: str) -> bool:
    return not text or text.lower() in _MISSING_NUMBER


def is_kept_as_written(category: Any) -> bool:
    """Whether a cell that holds this category gives just that, even with no model to go by."""
    return not isinstance(category, str) or (
        category == tidy(category)
        and category not in ("", *_MISSING)
        and not re.match(_WHOLE_WITH_MARK, category)
    )


@attrs.define
class CellReader:
    """Turns one file's columns of text into numbers, booleans, times or categories.

    A column that the reference knows is read as it was then. Where its cells can be read in two
    ways, the options decide, or else the file's other cells, or else the reference.
    """

    dialect: Dialect
    reference: Reference
    layout: Layout
    delimiter: str | None = None
    # Why a column that was read as categories may be none. Only a model can settle that.
    doubts: list[str] = attrs.Factory(list)
    _mark: str | None = attrs.field(init=False, default=None)
    _date_formats: dict[str, str] = attrs.field(init=False, factory=dict)
    _open_dates: dict[str, dict[str, Any]] = attrs.field(init=False, factory=dict)

    def read(self, cells: Any) -> Any:
        """Return the columns that are used, from a table of text."""
        layout = self.layout
        texts = layout.categorical | set(layout.targets.get("qid", ()))
        texts |= set(layout.targets["label"] if layout.classes else ())
        known = {name: self._categories(name) for name in layout.features}
        texts |= {name for name, names in known.items() if names is not None}
        numbered = {
            name for name, names in known.items() if names and not isinstance(names[0], str)
        }
        # The columns that tell the decimal mark: training's labels do, even if not asked for.
        numeric = {*layout.interpreted, *self.reference.notation.targets} - (texts - numbered)
        telling = [name for name in cells.column_names if name in numeric]
        others = [name for name in cells.column_names if name not in numeric and name not in texts]
        self._find_mark(cells.select(telling), cells.select(others))
        columns = self._all_typed(
            {name: cells[name] for name in layout.interpreted if name not in texts}
        )
        columns |= {name: self._as_categories(name, cells[name], is_asked=True) for name in texts}
        for part, names in layout.targets.items():
            for name in names:
                if (row := pc.index(pc.is_null(columns[name]), True).as_py()) >= 0:
                    raise DataError(
                        f"The {part} column {name!r} has no value in row {row + 1} of the data. "
                        "Fill it in, or remove the line if it holds units, notes or totals."
                    )
        return pa.table(columns | {as_written(name): cells[name] for name in layout.kept or ()})

    def retyped(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of a typed file's features that the reference read otherwise."""
        changed, texts = {}, {}
        markers = [number_of(word) for word in self._na_values or ()]
        for name, model_name in self.layout.model_names.items():
            column = columns[name]
            if model_name in self.reference.categories:
                if not (is_text(column) or pa.types.is_dictionary(column.type)):
                    changed[name] = as_text(column)
            elif model_name not in self.reference.kinds:
                continue
            elif is_text(column) or pa.types.is_dictionary(column.type):
                texts[name] = as_text(column)
            elif markers and (
                pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
            ):
                numbers = column.cast(pa.float64(), safe=False)
                is_marker = pc.is_in(numbers, pa.array(markers, pa.float64()))
                changed[name] = pc.if_else(is_marker, None, column)
        self._find_mark(pa.table(texts), pa.table({}))
        return changed | self._all_typed(texts)

    def notation(self) -> Notation:
        """Return how the cells turned out to be written."""
        layout, na_values = self.layout, self._na_values
        return Notation(
            decimal=self._mark,
            has_comma_delimiter=self._mark == self.delimiter == ",",
            date_formats={
                layout.model_names.get(name, name): format
                for name, format in self._date_formats.items()
            },
            na_values=None if na_values is None else list(na_values),
            quote=self.dialect.quote,
            targets=[
                name for part, names in layout.targets.items() for name in names if part != "qid"
            ],
        )

    @property
    def _na_values(self) -> Any:
        given = self.dialect.na_values
        return self.reference.notation.na_values if given is None else given

    def _categories(self, name: str) -> tuple[Any, ...] | None:
        return self.reference.categories.get(self.layout.model_names.get(name, name))

    def _without_missing(self, column: Any, among_numbers: bool = False) -> Any:
        column, listed = pc.utf8_trim_whitespace(column), self._na_values
        is_gap = pc.is_in(column, pa.array(["", *(_MISSING if listed is None else listed)]))
        if among_numbers:
            is_gap = pc.or_(is_gap, pc.is_in(pc.ascii_lower(column), pa.array(_MISSING_NUMBER)))
        return pc.if_else(is_gap, None, column)

    def _find_mark(self, telling: Any, others: Any) -> None:
        """Settle the decimal mark, or raise if a number such as 1.500 needs one and none is sure."""
        if self.dialect.decimal is not None:
            self._mark = self.dialect.decimal
            return
        evidence, doubtful = self._marks_in(telling[:_EVIDENCE_ROWS])
        if not evidence and len(telling) > _EVIDENCE_ROWS:
            evidence, doubtful = self._marks_in(telling)
        if len(evidence) == 2:
            raise DataError(
                f"{evidence[',']}, with a decimal comma. {evidence['.']}, with a decimal point. "
                "Write all numbers alike, or name the column that is not numbers in categorical."
            )
        trained = self.reference.notation
        self._mark = next(iter(evidence), trained.decimal)
        # In a comma-separated file, a decimal comma is too rare for 1.500 to be surely 1500.
        is_weak = self._mark == self.delimiter == "," and not trained.has_comma_delimiter
        if not doubtful or (self._mark and not (is_weak and "." in doubtful)):
            return
        is_usual = self._mark is None and self.delimiter != ";" and "," not in doubtful
        if not is_usual or "," in self._marks_in(others[:_EVIDENCE_ROWS])[0]:
            raise DataError(
                f"{doubtful.get('.') or doubtful[',']}, whose mark may stand before decimals or "
                f"between thousands. Pass decimal='.' or decimal=','. {AS_IN_TRAINING}"
            )
        self._mark = "."

    def _marks_in(self, cells: Any) -> tuple[dict[str, str], dict[str, str]]:
        """Show, by mark, a number that needs it to be decimal (1.5), and one that may not (1.500)."""
        evidence: dict[str, str] = {}
        doubtful: dict[str, str] = {}
        for name, text in zip(cells.column_names, cells.columns, strict=True):
            if not any(pc.any(pc.match_substring(text, mark)).as_py() for mark in _OTHER):
                continue
            column = self._without_missing(text, among_numbers=True)
            if dates.dates_by_format(column, self._named_formats(name)):
                continue
            fits = {mark: all_match(column, pattern) for mark, pattern in _NUMBER.items()}
            for mark, other in _OTHER.items():
                if fits[mark] and not fits[other]:
                    evidence.setdefault(mark, _show(name, column, _misfits(column, _NUMBER[other])))
                elif fits[mark] and pc.any(has_mark := pc.match_substring(column, mark)).as_py():
                    doubtful.setdefault(mark, _show(name, column, has_mark))
        return evidence, doubtful

    def _named_formats(self, name: str) -> list[str]:
        """Return the date formats that the options and the reference give for a column."""
        model_name = self.layout.model_names.get(name, name)
        if self.reference.kinds.get(model_name) is Kind.NUMBERS:
            return []
        trained = self.reference.notation.date_formats.get(model_name)
        if self.dialect.date_format:
            return [self.dialect.date_format]
        return [trained] if trained else []

    def _all_typed(self, texts: Mapping[str, Any]) -> dict[str, Any]:
        columns = {name: self._typed(name, text) for name, text in texts.items()}
        # A column that tells day from month speaks for the others, unless it is as in training.
        orders = {
            dates.day_comes_first(format)
            for name, format in self._date_formats.items()
            if [format] != self._named_formats(name) or self.dialect.date_format
        }
        for name, readings in self._open_dates.items():
            fitting = [format for format in readings if dates.day_comes_first(format) in orders]
            if len(fitting) != 1:
                trained = map(dates.day_comes_first, self._named_formats(name))
                fitting = [
                    it for order in trained for it in readings if dates.day_comes_first(it) == order
                ]
            if len(fitting) == 1:
                self._date_formats[name], columns[name] = fitting[0], readings[fitting[0]]
            else:
                shown = _show(name, texts[name], pc.is_valid(next(iter(readings.values()))))
                choice = " or ".join(f"date_format={format!r}" for format in readings)
                doubt = f"{shown}, whose day may come first or second. Pass {choice}."
                columns[name] = self._in_doubt(name, texts[name], doubt)
        return columns

    def _typed(self, name: str, text: Any) -> Any:
        """Return None for dates that are left open until the other columns are read."""
        model_name = self.layout.model_names.get(name, name)
        is_known, kind = model_name in self.reference.kinds, self.reference.kinds.get(model_name)
        column, formats = self._without_missing(text), self._named_formats(name)
        if not formats and self._mark != "," and (numbers := _numbers(column)) is not None:
            return numbers
        if is_known or self._na_values is None:
            column = self._without_missing(text, among_numbers=True)
        distinct = column.unique().drop_null()
        if not len(distinct):  # Only words like "None", or nothing at all
            is_empty = is_known or not self._without_missing(text).drop_null().length()
            return (
                pa.chunked_array([pa.nulls(len(text), pa.float64())])
                if is_empty
                else self._as_categories(name, text)
            )
        readings = dates.dates_by_format(column, formats)
        if not readings:
            if all_match(distinct, _NUMBER[self._mark or "."]):
                return _numbers(_with_plain_numbers(column, self._mark or "."))
            if all_match(distinct, "(?i)^(true|false)$"):
                return pc.equal(pc.ascii_lower(column), "true")
            if (
                times := dates.standard_times(column, distinct, kind is Kind.DURATIONS)
            ) is not None:
                return times
            readings = dates.dates_by_format(column)
        elif not self.dialect.date_format and dates.day_comes_first(formats[0]) is not None:
            readings = dates.dates_by_format(column) | readings
        if len(readings) > 1:
            self._open_dates[name] = readings
            return None
        for format, times in readings.items():
            self._date_formats[name] = format
            return times
        doubt = self._doubt_about(name, column, distinct, kind if is_known else Kind.CATEGORIES)
        return self._in_doubt(name, text, doubt) if doubt else self._as_categories(name, text)

    def _doubt_about(self, name: str, column: Any, distinct: Any, kind: Kind | None) -> str | None:
        """Say why a column of text seems to be numbers or dates with a few flaws."""
        is_timed = kind not in (Kind.CATEGORIES, Kind.NUMBERS, None)
        if is_timed or _share(column, f"{dates.ISO_DATE}|{dates.OTHER_DATE}") >= 0.5:
            return (
                f"{_show(name, column, _misfits(column, dates.ISO_DATE))}, and seems to hold "
                "dates. They must all be valid and written alike, with zones on all or none. "
                "Unless they are like 2024-01-31 12:00, pass date_format, such as '%d/%m/%y'."
            )
        is_measure = len(distinct) > _MOST_GRADES and _share(column, _MEASURE) >= 0.9
        if kind is not Kind.CATEGORIES or is_measure or _share(column, _AMOUNT) >= 0.5:
            mark = self._mark or "."
            why = "seems numeric" if kind is Kind.CATEGORIES else "was numeric in training"
            return (
                f"{_show(name, column, _misfits(column, _NUMBER[mark]))}, which is not a "
                f"number with decimal={mark!r}, though the column {why}. Mend it, list it in "
                "na_values if it means missing, or remove its line if it is not data."
            )
        return None

    def _in_doubt(self, name: str, text: Any, doubt: str) -> Any:
        if self.layout.model_names.get(name) in self.reference.kinds:
            raise DataError(doubt)
        doubt += f" If the column holds categories, pass categorical=[{name!r}]."
        # A file without labels is for a model, which will tell how to read it.
        if self.layout.targets or self.dialect.date_format or self.reference.num_features:
            raise DataError(f"{doubt} {AS_IN_TRAINING}")
        self.doubts.append(doubt)
        return self._as_categories(name, text)

    def _as_categories(self, name: str, text: Any, is_asked: bool = False) -> Any:
        """Return tidy text. A cell that is exactly one of the reference's categories stays."""
        known, listed = self._categories(name) or (), self._na_values
        exact, gaps = set(known), {"", *(_MISSING if listed is None else listed)}
        is_numbered = any(not isinstance(category, str) for category in known)
        mark = self._mark or "."

        def category(cell: str) -> str | None:
            if cell in exact:
                return cell
            if (cell := tidy(cell)) in gaps and cell not in exact:
                return None
            if is_numbered and re.match(_NUMBER[mark], cell):
                return str(_with_plain_numbers(pa.array([cell]), mark)[0].as_py())
            return re.sub(_WHOLE_WITH_MARK, r"\1", cell) if is_asked and cell not in exact else cell

        # Some writers quote an empty text, to tell it from a missing one, and some do not.
        if "" in exact and not pc.any(pc.equal(text, "")).as_py():
            text = text.fill_null("")
        return _mapped(text, category)


def _mapped(column: Any, change: Callable[[str], str | None]) -> Any:
    encoded = column.cast(pa.large_string()).combine_chunks().dictionary_encode()
    values = pa.array(map(change, encoded.dictionary.to_pylist()), pa.large_string())
    return pa.chunked_array([values.take(encoded.indices)])


def _with_plain_numbers(column: Any, mark: str) -> Any:
    """Write numbers with a decimal point, and with nothing between their thousands."""
    column = pc.replace_substring_regex(column, f"[{_OTHER[mark]}]|{_SPACE}", "")
    return pc.replace_substring(pc.replace_substring(column, ",", "."), "\u2212", "-")


def _numbers(column: Any) -> Any:
    """Return int64 if all are written as integers, else float64, or None if they are not plain."""
    if (numbers := cast_or_none(column, pa.float64())) is None:
        return None
    # A cast that fails is slow, so it is tried only where the values are whole.
    is_whole = pc.all(pc.equal(pc.floor(numbers), numbers)).as_py()
    is_whole = is_whole and not pc.any(pc.match_substring(column, ".")).as_py()
    integers = cast_or_none(column, pa.int64()) if is_whole else None
    return numbers if integers is None else integers


def _misfits(column: Any, pattern: str) -> Any:
    return pc.invert(pc.match_substring_regex(column, pattern))


def _share(column: Any, pattern: str) -> float:
    """Of the cells or of the distinct values, whichever is more: one word may fill most cells."""
    values, counts = column.drop_null().value_counts().flatten()
    fits = pc.match_substring_regex(values, pattern).to_numpy(zero_copy_only=False)
    return float(max(fits.mean(), np.average(fits, weights=counts.to_numpy())))


def _show(name: str, column: Any, flags: Any) -> str:
    """Point at the first flagged cell, or else at the first filled one."""
    row = pc.index(flags if pc.any(flags).as_py() else pc.is_valid(column), True).as_py()
    return f"Column {name!r} has {column[row].as_py()[:60]!r} in row {row + 1} of the data"
