"""Reading text as numbers, with a decimal point or a decimal comma."""

from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graftboost.core.base.errors import DataError
from graftboost.core.io.files.reference import Reference
from graftboost.core.io.files.text import all_match, cast_or_none, has, misfits, show_cell

_SPACE = "[ '\u2019\xa0\u202f\u2009]"  # Between thousands
_OTHER = {".": ",", ",": "."}
NUMBER = {  # By decimal mark
    mark: rf"^[+\-{chr(0x2212)}]?((([1-9]\d{{0,2}}(([{_OTHER[mark]}]|{_SPACE})\d{{3}})+|\d+)"
    rf"([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
    for mark in _OTHER
}
_UNUSUAL_DELIMITER = {".": ";", ",": ","}  # By decimal mark
_EXACT_INTEGERS = 2.0**53  # float64 holds all up to here.


class Marks(NamedTuple):
    """By mark, a cell in which it must be decimal (1.5), and one in which it may not be (1.500)."""

    sure: dict[str, str]
    doubtful: dict[str, str]

    def add(self, name: str, column: Any) -> None:
        """Take note of a column, if it holds numbers."""
        fits = {mark: all_match(column, pattern) for mark, pattern in NUMBER.items()}
        for mark, other in _OTHER.items():
            if fits[mark] and not fits[other]:
                self.sure.setdefault(mark, show_cell(name, column, misfits(column, NUMBER[other])))
            elif fits[mark] and has(column, mark):
                flags = pc.match_substring(column, mark)
                self.doubtful.setdefault(mark, show_cell(name, column, flags))


def decimal_mark(
    used: Marks, unused: Marks, delimiter: str | None, reference: Reference
) -> str | None:
    """Return the mark that a file's numbers show, or else that of training. Raise if it is open."""
    if len(used.sure) == 2:
        raise DataError(
            f"{used.sure[',']}, with a decimal comma. {used.sure['.']}, with a decimal point. "
            "Write all numbers alike, or name the column that is not numbers in categorical."
        )
    trained = reference.notation
    mark = next(iter(used.sure), trained.decimal)
    if not used.doubtful or (mark == trained.decimal and mark and delimiter == trained.delimiter):
        return mark
    if mark is None:
        mark = "."
        is_open = delimiter == ";" or "," in used.doubtful or "," in unused.sure
    elif used.sure:  # Between commas, a decimal comma is too rare for 1.500 to be surely 1500.
        is_open = mark == delimiter == ","
    else:  # The file may come from another country than the training file.
        is_open = delimiter == _UNUSUAL_DELIMITER[mark]
    if is_open:
        raise DataError(
            f"{used.doubtful.get('.') or used.doubtful[',']}, whose mark may stand before decimals "
            f"or between thousands. Pass decimal='.' or decimal=','.{reference.advice}"
        )
    return mark


def respelled(column: Any, mark: str) -> Any:
    """Write numbers with a decimal point, and with nothing between their thousands."""
    column = pc.replace_substring_regex(column, f"[{_OTHER[mark]}]|{_SPACE}", "")
    return pc.replace_substring(pc.replace_substring(column, ",", "."), "\u2212", "-")


def respelled_where_numeric(column: Any, mark: str) -> Any:
    """Apply `respelled` to the cells that are numbers with this mark, and keep the others."""
    return pc.if_else(misfits(column, NUMBER[mark]), column, respelled(column, mark))


def plain_numbers(column: Any) -> Any:
    """Return float64, or integers if they are too large for it. None unless all are plain."""
    numbers = cast_or_none(column, pa.float64())
    if numbers is None or (pc.max(pc.abs(numbers)).as_py() or 0) < _EXACT_INTEGERS:
        return numbers
    if all_match(column, r"^[+-]?\d+$"):
        digits = pc.utf8_ltrim(column, "+")
        for kind in (pa.int64(), pa.uint64(), pa.decimal128(38)):
            if (integers := cast_or_none(digits, kind)) is not None:
                return integers
    return numbers
