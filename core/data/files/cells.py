"""Deciding what the text in each column of a CSV file stands for."""

import collections
import datetime
import re
import unicodedata
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graftboost.core.data.files.layout import Layout, as_written
from graftboost.core.data.files.options import Dialect
from graftboost.core.data.files.text import tidy
from graftboost.core.errors import DataError, warn

_MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "#N/A", "NaT", "\\N")
# Among words these can be categories, but not among numbers.
_MISSING_NUMBER = (
    "na",
    "n/a",
    "n.a.",
    "nan",
    "null",
    "none",
    "nil",
    "missing",
    "?",
    "-",
    "--",
    ".",
)

_SPACE = "[ '\u2019\xa0\u202f\u2009]"  # Between thousands
_OTHER = {".": ",", ",": "."}
_NUMBER = {
    mark: rf"^[+\-\x{{2212}}]?((([1-9]\d{{0,2}}(([{_OTHER[mark]}]|{_SPACE})\d{{3}})+|\d+)"
    rf"([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
    for mark in _OTHER
}
_AMOUNT = r"^[-+(<>~\p{Sc} ]*[.,]?\d[\d.,\pZ]*([eE][+-]?\d+)?[-)%\p{Sc}\pZ]*$"
_MEASURE = r"^(\pL+\.?\pZ)?[-+]?\p{Nd}[\p{Nd}.,]*\pZ?[\pL°/²³]*$"
_ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]|$)"
_OTHER_DATE = r"^(\d{1,2}[-/. ](\d{1,2}|\pL{3})[-/. ]\d{2,4}|\d{4}[-/.]\d{1,2}[-/.]\d{1,2})([T ]|$)"
_CLOCK = r"^([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,6})?)?$"
_TIMES = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
_EVIDENCE_ROWS = 2000


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?", text))


@attrs.frozen
class CellReader:
    """Turns columns of text into numbers, booleans, times or categories."""

    dialect: Dialect
    delimiter: str

    def read(self, cells: Any, layout: Layout) -> Any:
        """Return the columns that are used. Raises where there are two ways to read one."""
        as_text = layout.categorical | set(layout.targets.get("qid", ()))
        as_text |= set(layout.targets["label"] if layout.classes else ())
        only_kept = set(layout.used) - set(layout.interpreted)
        heads = {
            name: self._without_missing(cells[name][:_EVIDENCE_ROWS], among_numbers=True)
            for name in layout.used
            if name not in as_text and name not in only_kept
        }
        mark = self.dialect.decimal or self._decimal_mark(heads)
        columns = {as_written(name): cells[name] for name in layout.kept or ()}
        for name in dict.fromkeys(layout.interpreted):
            column = self._without_missing(cells[name])
            if name in as_text:  # An export may write 7 as 7.0 once the column has a gap.
                column = pc.replace_substring_regex(column, r"^(-?\d+)[.,]0$", r"\1")
            columns[name] = _tidied(column) if name in as_text else self._typed(name, column, mark)
        for part, names in layout.targets.items():
            for name in names:
                if (row := pc.index(pc.is_null(columns[name]), True).as_py()) >= 0:
                    raise DataError(
                        f"The {part} column {name!r} has no value in row {row + 1} of the data. "
                        "Fill it in, or remove the line if it holds units, notes or totals."
                    )
        return pa.table(columns)

    def _without_missing(self, column: Any, among_numbers: bool = False) -> Any:
        column, given = pc.utf8_trim_whitespace(column), self.dialect.na_values
        is_missing = pc.is_in(column, pa.array(["", *(_MISSING if given is None else given)]))
        if among_numbers and given is None:
            is_missing = pc.or_(
                is_missing, pc.is_in(pc.ascii_lower(column), pa.array(_MISSING_NUMBER))
            )
        return pc.if_else(is_missing, None, column)

    def _decimal_mark(self, heads: dict[str, Any]) -> str | None:
        """Return the mark that some number needs: 1.5 does, but 1.500 might be 1500."""
        evidence: dict[str, str] = {}
        for name, column in heads.items():
            fits = {mark: _matches(column, pattern) for mark, pattern in _NUMBER.items()}
            for mark, other in _OTHER.items():
                if _all(fits[mark]) and not _all(fits[other]):
                    evidence.setdefault(mark, _show(name, column, pc.invert(fits[other])))
        if len(evidence) == 2:
            raise DataError(
                f"{evidence[',']}, with a decimal comma. {evidence['.']}, with a decimal point. "
                "Write all numbers alike, or name the column that is not numbers in categorical."
            )
        return next(iter(evidence), None)

    def _typed(self, name: str, text: Any, mark: str | None) -> Any:
        if (times := _formatted_times(text, self.dialect.date_format)) is not None:
            return times
        points_are_decimal = mark == "." or (mark is None and self.delimiter != ";")
        if points_are_decimal and (numbers := _cast(text, pa.float64())) is not None:
            return numbers
        column = self._without_missing(text, among_numbers=True)
        distinct = column.unique().drop_null()
        if not len(distinct):  # Only words like "None", or nothing at all
            return _tidied(text)
        if _all(_matches(distinct, _NUMBER[mark or "."])):
            return self._numbers(name, column, mark)
        if _all(_matches(distinct, "(?i)^(true|false)$")):
            return pc.equal(pc.ascii_lower(column), "true")
        if _all(_matches(distinct, _CLOCK)):
            column = pc.replace_substring_regex(column, r"^(\d):", r"0\1:")
            return pc.replace_substring_regex(column, "^(.+)$", r"1970-01-01 \1").cast(_TIMES[0])
        if _all(_matches(distinct, _ISO_DATE)):
            for kind in _TIMES:
                if (times := _cast(column, kind)) is not None:
                    return times
        _check_is_text(name, column, mark or ".")
        return _tidied(text, name)

    def _numbers(self, name: str, column: Any, mark: str | None) -> Any:
        # A comma in a comma-separated file is too weak a sign for reading 1.500 as 1500.
        if mark is None or (mark == self.delimiter == "," and self.dialect.decimal is None):
            doubtful = "[.]" if mark else "[.,]" if self.delimiter == ";" else ","
            if pc.any(is_doubtful := _matches(column, doubtful)).as_py():
                raise DataError(
                    f"{_show(name, column, is_doubtful)}, whose mark may stand before decimals or "
                    "between thousands. Pass decimal='.' or decimal=','."
                )
        column = pc.replace_substring_regex(column, f"[{_OTHER[mark or '.']}]|{_SPACE}", "")
        column = pc.replace_substring(pc.replace_substring(column, ",", "."), "\u2212", "-")
        return column.cast(pa.float64())


def _check_is_text(name: str, column: Any, mark: str) -> None:
    """Stop a column of numbers or dates with a few flaws from becoming categories."""
    way_out = f"If the column holds categories, pass categorical=[{name!r}]."
    if _share(column, f"{_ISO_DATE}|{_OTHER_DATE}") >= 0.5:
        is_odd = pc.invert(_matches(column, _ISO_DATE))
        raise DataError(
            f"{_show(name, column, is_odd)}, and seems to hold dates. They must all be valid and "
            "like 2024-01-31 or 2024-01-31 12:00, with zones on all or none, or else fit "
            f"date_format, such as '%d/%m/%Y'. {way_out}"
        )
    amounts = _share(column, _AMOUNT)
    if amounts >= 0.5:
        raise DataError(
            f"{_show(name, column, pc.invert(_matches(column, _NUMBER[mark])))}, which is not a "
            f"number with decimal={mark!r}, though the column seems numeric. Mend it, list it in "
            f"na_values if it means missing, or remove its line if it is not data. {way_out}"
        )
    if amounts >= 0.1 or _share(column, _MEASURE) >= 0.9:
        warn(
            f"{_show(name, column, pc.invert(_matches(column, _NUMBER[mark])))}, so it is read as "
            f"categories, though many of its cells hold numbers. {way_out}"
        )


def _tidied(column: Any, checked_name: str | None = None) -> Any:
    """Return tidy text. For a named column, warn of categories that differ only in spelling."""
    encoded = column.cast(pa.large_string()).combine_chunks().dictionary_encode()
    values = [tidy(value) for value in encoded.dictionary.to_pylist()]
    if checked_name is not None:
        spellings = collections.defaultdict(set)
        for value in values:
            if len(value) > 1:  # Single letters are codes, whose case counts.
                spellings[unicodedata.normalize("NFKC", value).casefold().rstrip(".")].add(value)
        if alike := next((group for group in spellings.values() if len(group) > 1), None):
            warn(
                f"Column {checked_name!r} has {sorted(alike)}, which are separate categories. "
                f"Spell them alike, or pass categorical=[{checked_name!r}] to accept them."
            )
    return pa.array(values, pa.large_string()).take(encoded.indices)


def _formatted_times(column: Any, date_format: str | None) -> Any:
    """Return None unless all cells fit. Arrow's strptime would take 31 February for March."""
    if date_format is None:
        return None
    encoded = column.combine_chunks().dictionary_encode()
    try:
        times = [
            datetime.datetime.strptime(cell.as_py(), date_format) for cell in encoded.dictionary
        ]
    except ValueError:
        return None
    return pa.array(times, _TIMES[0]).take(encoded.indices)


def _cast(column: Any, kind: Any) -> Any:
    try:
        return column.cast(kind)
    except pa.ArrowInvalid:
        return None


def _matches(column: Any, pattern: str) -> Any:
    return pc.match_substring_regex(column, pattern)


def _all(flags: Any) -> bool:
    return bool(pc.all(flags, min_count=0).as_py())


def _share(column: Any, pattern: str) -> float:
    """Of the cells or of the distinct values, whichever is more: one word may fill most cells."""
    values, counts = column.drop_null().value_counts().flatten()
    fits = _matches(values, pattern).to_numpy(zero_copy_only=False)
    return float(max(fits.mean(), np.average(fits, weights=counts.to_numpy())))


def _show(name: str, column: Any, flags: Any) -> str:
    """Point at the first flagged cell, or else at the first filled one."""
    row = pc.index(flags if pc.any(flags).as_py() else pc.is_valid(column), True).as_py()
    return f"Column {name!r} has {column[row].as_py()[:60]!r} in row {row + 1} of the data"
