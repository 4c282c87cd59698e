"""Reading text as numbers, with a decimal point or a decimal comma."""

from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graftboost.core.base.errors import DataError
from graftboost.core.data.numbers import FLOAT64_INTEGERS
from graftboost.core.io.files.reference import Reference
from graftboost.core.io.files.text import all_match, cast_or_none, has, misfits, show_cell

_SPACE = "[ '\u2019\xa0\u202f\u2009]"  # Between thousands
_OTHER = {".": ",", ",": "."}
NUMBER = {  # By decimal mark
    mark: rf"^[+\-{chr(0x2212)}]?((([1-9]\d{{0,2}}(([{_OTHER[mark]}]|{_SPACE})\d{{3}})+|\d+)"
    rf"([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
    for mark in _OTHER
}
_UNUSUAL_DELIMITER = {".": ";", ",": ","}  # The delimiter that seldom goes with each decimal mark


class Marks(NamedTuple):
    """The evidence for a file's decimal mark. Each dict maps "." or "," to an example cell."""

    sure: dict[str, str]  # The mark must be decimal, as in 1.5.
    doubtful: dict[str, str]  # It may also separate thousands, as in 1.500.

    def add(self, name: str, column: Any) -> None:
        """Add a column's evidence, if it holds numbers."""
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
    """Return the mark that the used columns show, or else training's. Raise if it is ambiguous."""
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
        is_ambiguous = delimiter == ";" or "," in used.doubtful or "," in unused.sure
    elif used.sure:  # Between commas, a decimal comma is too rare for 1.500 to be surely 1500.
        is_ambiguous = mark == delimiter == ","
    else:  # The file may come from another country than the training file.
        is_ambiguous = delimiter == _UNUSUAL_DELIMITER[mark]
    if is_ambiguous:
        raise DataError(
            f"{used.doubtful.get('.') or used.doubtful[',']}, whose mark may stand before decimals "
            f"or between thousands. Pass decimal='.' or decimal=','.{reference.advice}"
        )
    return mark


def respelled(column: Any, mark: str) -> Any:
    """Write numbers with a decimal point, and with nothing between their thousands."""
    column = pc.replace_substring_regex(column, f"[{_OTHER[mark]}]|{_SPACE}", "")
    return pc.replace_substring(pc.replace_substring(column, ",", "."), "\u2212", "-")


def plain_numbers(column: Any) -> Any:
    """Cast text to float64, or to integers if float64 would round them. None if it fails."""
    numbers = cast_or_none(column, pa.float64())
    if numbers is None or (pc.max(pc.abs(numbers)).as_py() or 0) < FLOAT64_INTEGERS:
        return numbers
    if all_match(column, r"^[+-]?\d+$"):
        digits = pc.utf8_ltrim(column, "+")
        for kind in (pa.int64(), pa.uint64(), pa.decimal128(38)):
            if (integers := cast_or_none(digits, kind)) is not None:
                return integers
    return numbers
