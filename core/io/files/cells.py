"""Converting columns of text to numbers, booleans, times or categories."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graftboost.core.base.errors import DataError
from graftboost.core.data.identity import Kind, match_names
from graftboost.core.io.files import dates
from graftboost.core.io.files.layout import Layout, as_text, describe_role, is_text
from graftboost.core.io.files.numerals import NUMBER, Marks, decimal_mark, plain_numbers, respelled
from graftboost.core.io.files.options import Dialect
from graftboost.core.io.files.reference import DEFAULT_NA_VALUES, Notation, Reference
from graftboost.core.io.files.text import all_match, has, misfits, show_cell, tidy

# These mean missing in a numeric column, in any letter case. Among words they can be categories.
_MISSING_NUMBER = (
    *(word.lower() for word in DEFAULT_NA_VALUES),
    *("n.a.", "none", "nil", "missing", "?", "-", "--", "."),
)

_WHOLE_WITH_MARK = r"^(-?\d+)[.,]0$"  # An export may write 7 as 7.0 once the column has a gap.
# Text that was probably meant as a number: an amount ("$5", "5%") or a measure ("5 kg").
_AMOUNT = r"^[-+(<>~\p{Sc} ]*[.,]?\d[\d.,\pZ]*([eE][+-]?\d+)?[-)%\p{Sc}\pZ]*$"
_MEASURE = r"^([-+]?\p{Nd}[\p{Nd}.,]*\pZ?[\pL°/²³]*|\pL+\.?\pZ[-+]?[\d.,]+[.,]\d+)$"
# Beside ranges such as "1-10%", values such as "0%" and "<100" are categories too.
_RANGE = r"\d%?\s*(-|\x{2013}|to|<=?\pL<=?)\s*\p{Sc}?\d"
_MOST_GRADES = 20  # Up to so many measures, such as "36 months", are fine as categories.
_MOST_UNITS = 3  # With more suffixes they are not units, as in the seats 12A to 12F.
_EVIDENCE_ROWS = 2000  # The decimal mark is looked for in these first.


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?", text))


def is_value(text: str) -> bool:
    """Whether a cell holds a number, a boolean or a time, as against a word."""
    is_time = bool(re.match(f"{dates.DATE}|{dates.MONTH}|{dates.CLOCK}", text))
    return is_time or is_number(text) or text.lower() in ("true", "false")


def is_missing(text: str) -> bool:
    return not text or text.lower() in _MISSING_NUMBER


def is_kept_as_written(category: Any) -> bool:
    """Whether reading leaves a cell with this category unchanged, even without a reference."""
    return not isinstance(category, str) or (
        category == tidy(category)
        and category not in Notation().gaps
        and not re.match(_WHOLE_WITH_MARK, category)
    )


@attrs.define
class CellReader:
    """Converts the columns of one file, which share a decimal mark and an order of day and month.

    A column that the reference knows gets the type that it had in training. Where a cell can be
    read in two ways, the options decide, or else the file's other cells, or else the reference.
    """

    dialect: Dialect
    reference: Reference  # By the file's own names for the columns
    delimiter: str | None = None
    notation: Notation = attrs.field(init=False)  # How the cells turn out to be written

    def __attrs_post_init__(self) -> None:
        given = self.dialect.na_values
        na_values = self.reference.notation.na_values if given is None else list(given)
        self.notation = Notation(
            delimiter=self.delimiter, quote=self.dialect.quote, na_values=na_values
        )

    def read(self, cells: Any, layout: Layout) -> dict[str, Any]:
        """Convert the features and targets in an Arrow table of text."""
        known = self.reference.categories
        texts = layout.categorical | known.keys() | set(layout.targets.get("qid", ()))
        texts |= set(layout.targets["label"] if layout.classes else ())
        typed = {name: cells[name] for name in layout.interpreted if name not in texts}
        unused = [name for name in cells.column_names if name not in typed and name not in texts]
        self._find_mark(typed, {name: cells[name] for name in unused})
        columns = self._all_typed(typed)
        for name in texts:
            text = self._with_iso_dates(name, cells[name])
            columns[name] = self._as_categories(name, text, is_asked=True)
        for role, names in layout.targets.items():
            for name in names:
                if (row := pc.index(pc.is_null(columns[name]), True).as_py()) >= 0:
                    raise DataError(
                        f"{describe_role(role, [name])} has no value in row {row + 1} of the data. "
                        "Fill it in, or remove the line if it holds units, notes or totals."
                    )
        return columns

    def read_as_trained(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """Read typed Arrow columns, of Parquet or a frame, as the training file's cells were.

        Text becomes numbers or times where the model has those, and `na_values` become nulls.
        """
        result, texts = dict(columns), {}
        for name, column in columns.items():
            is_categorical = is_text(column) or pa.types.is_dictionary(column.type)
            if is_categorical and name in self.reference.kinds:
                texts[name] = as_text(column)
            elif not is_categorical and name in self.reference.categories:
                result[name] = as_text(column)
            else:
                result[name] = self._without_numeric_gaps(column)
        self._find_mark(texts, {})
        return result | self._all_typed(texts)

    @property
    def _numeric_gaps(self) -> list[float]:
        """A model's `na_values` are written with its own decimal mark."""
        return (self.reference if self.dialect.na_values is None else self).notation.numeric_gaps

    def _without_numeric_gaps(self, column: Any) -> Any:
        """Make null the numbers that are among `na_values`."""
        is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        if not (is_numeric and (gaps := self._numeric_gaps)):
            return column
        is_gap = pc.is_in(column.cast(pa.float64(), safe=False), pa.array(gaps))
        return pc.if_else(is_gap, None, column)

    def _without_missing(self, column: Any, among_numbers: bool = False) -> Any:
        """Trim the cells, and make null those whose text means missing."""
        column = pc.utf8_trim_whitespace(column)
        is_gap = pc.is_in(column, pa.array(self.notation.gaps))
        if among_numbers:
            is_gap = pc.or_(is_gap, pc.is_in(pc.ascii_lower(column), pa.array(_MISSING_NUMBER)))
        return pc.if_else(is_gap, None, column)

    def _find_mark(self, used: Mapping[str, Any], unused: Mapping[str, Any]) -> None:
        """Settle the file's decimal mark."""
        if (mark := self.dialect.decimal) is None:
            if not (marks := self._marks_in(used, _EVIDENCE_ROWS)).sure:
                marks = self._marks_in(used, None)
            # In a comma-separated file, "1,2" in an unused column is more likely a list.
            others = self._marks_in({} if self.delimiter == "," else unused, _EVIDENCE_ROWS)
            mark = decimal_mark(marks, others, self.delimiter, self.reference)
        self.notation = attrs.evolve(self.notation, decimal=mark)

    def _marks_in(self, columns: Mapping[str, Any], rows: int | None) -> Marks:
        marks = Marks({}, {})
        for name, text in columns.items():
            if has(text[:rows], ".") or has(text[:rows], ","):
                column = self._without_missing(text[:rows], among_numbers=True)
                if not dates.read_by_formats(column, self._expected_formats(name)):
                    marks.add(name, column)
        return marks

    def _expected_formats(self, name: str) -> list[str]:
        """Return the date format, if any, that the options or the reference give for a column."""
        format = self.dialect.date_format or self.reference.notation.date_formats.get(name)
        return [format] if format and self.reference.kinds.get(name) is not Kind.NUMBERS else []

    def _all_typed(self, texts: Mapping[str, Any]) -> dict[str, Any]:
        """Convert columns, then choose one format for each that holds dates."""
        columns = {name: self._typed(name, text) for name, text in texts.items()}
        readings = {name: found for name, found in columns.items() if isinstance(found, dict)}
        trained = self.reference.notation.date_formats
        for name, format in dates.choose_formats(readings, trained).items():
            if format is None:
                choice = " or ".join(f"date_format={format!r}" for format in readings[name])
                column = self._without_missing(texts[name], among_numbers=True)
                cell = show_cell(name, column, pc.is_valid(column))
                self._refuse(name, f"{cell}, whose day may come first or second. Pass {choice}.")
            self.notation.date_formats[name], columns[name] = format, readings[name][format]
        return columns

    def _typed(self, name: str, text: Any) -> Any:
        """Convert one column. For dates not in ISO 8601, return a column per fitting format."""
        mark, formats = self.notation.decimal or ".", self._expected_formats(name)
        column, is_known = self._without_missing(text), name in self.reference.kinds
        if not formats and mark == "." and (numbers := plain_numbers(column)) is not None:
            return self._without_numeric_gaps(numbers)
        has_words = column.null_count < len(column)
        if is_known or self.notation.na_values is None:
            column = self._without_missing(text, among_numbers=True)
        if not len(distinct := column.unique().drop_null()):  # Nothing, or words such as "None"
            is_empty = is_known or not has_words
            return column.cast(pa.float64()) if is_empty else self._as_categories(name, text)
        if readings := dates.read_by_formats(column, formats):
            is_given = self.dialect.date_format is not None
            return readings if is_given else readings | dates.read_by_usual_formats(column)
        if all_match(distinct, NUMBER[mark]):
            return self._without_numeric_gaps(plain_numbers(respelled(column, mark)))
        if all_match(distinct, "(?i)^(true|false)$"):
            return pc.equal(pc.ascii_lower(column), "true")
        trained = self.reference.kinds.get(name, Kind.TIMES_OF_DAY)
        if (times := dates.read_standard(column, distinct, trained)) is not None:
            return times
        if readings := dates.read_by_usual_formats(column):
            return readings
        self._check_is_text(name, column)
        return self._as_categories(name, text)

    def _check_is_text(self, name: str, column: Any) -> None:
        """Raise if a column is mostly numbers or dates, so a typo does not make it categorical."""
        values, counts = column.drop_null().value_counts().flatten()

        def share(pattern: str) -> float:
            """Return the share of cells or of distinct values that match, whichever is larger."""
            fits = pc.match_substring_regex(values, pattern).to_numpy(zero_copy_only=False)
            return float(max(fits.mean(), np.average(fits, weights=counts.to_numpy())))

        kind = self.reference.kinds.get(name, Kind.CATEGORIES)
        was_timed = kind not in (Kind.CATEGORIES, Kind.NUMBERS, None)
        # Seasons, such as 2011-12 and 2012-13, look like months in part.
        if was_timed or share(dates.DATE) >= 0.5 or share(dates.MONTH) >= 0.9:
            flags = dates.first_unreadable(column, self._expected_formats(name))
            self._refuse(
                name,
                f"{show_cell(name, column, flags)}, and seems to hold dates. They must all be "
                "valid and written alike, with zones on all or none. Unless they are like "
                "2024-01-31 12:00, pass date_format, such as '%d/%m/%y'.",
            )
        is_measure = len(values) > _MOST_GRADES and share(_MEASURE) >= 0.9
        if is_measure:
            units = pc.replace_substring_regex(values, r"[-+.,\p{Nd}\pZ]", "").unique()
            is_measure = len(units) <= _MOST_UNITS
        is_amount = share(_AMOUNT) >= 0.5 and share(_RANGE) < 0.3
        if kind is not Kind.CATEGORIES or is_measure or is_amount:
            mark = self.notation.decimal or "."
            why = "seems numeric" if kind is Kind.CATEGORIES else "was numeric in training"
            self._refuse(
                name,
                f"{show_cell(name, column, misfits(column, NUMBER[mark]))}, which is not a number "
                f"with decimal={mark!r}, though the column {why}. Mend it, list it in na_values "
                "if it means missing, or remove its line if it is not data.",
            )

    def _refuse(self, name: str, cause: str) -> NoReturn:
        if name not in self.reference.kinds and name not in self.reference.categories:
            cause += f" If the column holds categories, pass categorical=[{name!r}]."
        raise DataError(cause + self.reference.advice)

    def _with_iso_dates(self, name: str, text: Any) -> Any:
        """Undo a spreadsheet's rewriting, as 1/25/2024, of categories that were ISO dates."""
        known = [str(category) for category in self.reference.categories.get(name, ())]
        is_iso = f"{dates.ISO_DATE}|{dates.MONTH}"
        known = list(filter(re.compile(f"{dates.DATE}|{dates.MONTH}").match, known))
        if not known or not all_match(pa.array(known), is_iso):
            return text
        cells = pc.utf8_trim_whitespace(text)
        is_rewritten = pc.and_not(misfits(cells, is_iso), misfits(cells, dates.DATE))
        if not pc.any(is_rewritten).as_py():
            return text
        times = self._all_typed({name: pc.if_else(is_rewritten, cells, None)})[name]
        iso = pc.strftime(times, "%Y-%m") if all_match(pa.array(known), dates.MONTH) else times
        return pc.coalesce(iso.cast(text.type), text)

    def _as_categories(self, name: str, text: Any, is_asked: bool = False) -> Any:
        """Return tidied text, but keep a cell that is exactly one of the reference's categories.

        `is_asked` means that the column is categorical by request. Then 7.0 is spelled 7.
        """
        known = self.reference.categories.get(name, ())
        exact, gaps, numeric_gaps = set(known), set(self.notation.gaps), self._numeric_gaps
        if known and not any(isinstance(category, str) for category in known):
            text = _as_numbered(pc.utf8_trim_whitespace(text), known, self.notation.decimal)

        def category(cell: str) -> str | None:
            if cell in exact or (cell := tidy(cell)) in exact:
                return cell
            if cell in gaps or (numeric_gaps and self.notation.number_in(cell) in numeric_gaps):
                return None
            return re.sub(_WHOLE_WITH_MARK, r"\1", cell) if is_asked else cell

        # Some writers quote an empty text, to tell it from a missing one, and some do not.
        if "" in exact and not pc.any(pc.equal(text, "")).as_py():
            text = text.fill_null("")
        return _mapped(text, category)


def _as_numbered(column: Any, known: tuple[Any, ...], likelier_mark: str | None) -> Any:
    """Respell categories that are numbers, by the decimal mark that gives more known ones."""
    marks = ",." if likelier_mark == "," else ".,"
    spellings = [
        pc.if_else(misfits(column, NUMBER[mark]), column, respelled(column, mark)) for mark in marks
    ]
    found = [match_names(it.unique().drop_null().to_pylist(), known) >= 0 for it in spellings]
    return spellings[int(found[1].sum() > found[0].sum())]


def _mapped(column: Any, change: Callable[[str], str | None]) -> Any:
    """Apply a Python function to a column of text, once for each distinct value."""
    encoded = column.cast(pa.large_string()).combine_chunks().dictionary_encode()
    values = pa.array(map(change, encoded.dictionary.to_pylist()), pa.large_string())
    return pa.chunked_array([values.take(encoded.indices)])
