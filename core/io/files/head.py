"""Finding the delimiter and the header of a CSV file, from its first lines.

DuckDB splits them. Its own guesses are not used, since it takes the rows above a ragged one for a
title, and the first row of a file of words for a header.
"""

import functools
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs

from graftboost.core.base.errors import DataError
from graftboost.core.io.files.cells import is_missing, is_number, is_value
from graftboost.core.io.files.options import BLANKS, Dialect
from graftboost.core.io.files.reference import Notation
from graftboost.core.io.files.text import match_columns, tidy

NO_DELIMITER = "\x1f"  # For a file of one column: a control character that text does not hold

_DELIMITERS = "\t;,|"  # On a tie the first wins, since 1,5;2,5 splits evenly on commas too.
_ALIGNED_NUMBERS = re.compile(r'\d  +([-+.]?\d|")')


class Row(NamedTuple):
    start: int  # The number of lines before it
    end: int
    cells: list[str]


@attrs.frozen(slots=False)
class Head:
    """The first rows that are not empty, as one delimiter splits them."""

    delimiter: str
    rows: list[Row]
    wanted: Sequence[str]  # Names that the header is expected to hold
    may_have_title: bool

    @functools.cached_property
    def width(self) -> int:
        return statistics.median_high(len(row.cells) for row in self.rows)

    @functools.cached_property
    def top(self) -> int:
        """The place of the row that names the columns, if any does."""
        if not self.may_have_title:
            return 0
        # A title, unlike a header, fills few cells. The first always counts: an index has no name.
        filled = [1 + sum(map(bool, row.cells[1:])) for row in self.rows]
        usual = min(self.width, max(filled))
        full = [place for place, count in enumerate(filled) if 2 * count > usual]
        if self._names_in(full[0]) == len(self.wanted):
            return full[0]
        return max(full, key=self._names_in)

    @functools.cached_property
    def names_found(self) -> int:
        return self._names_in(self.top)

    @property
    def header(self) -> Row:
        return self.rows[self.top]

    @functools.cached_property
    def body(self) -> list[list[str]]:
        return [row.cells for row in self.rows[self.top + 1 :]]

    @property
    def is_ragged(self) -> bool:
        width = len(self.header.cells)
        return any(len(cells) < width or any(cells[width:]) for cells in self.body)

    def column(self, place: int) -> list[str]:
        return [cells[place] for cells in self.body if place < len(cells)]

    def columns_that(self, test: Callable[[str], bool]) -> Iterator[int]:
        """Yield the places of the columns in which most cells that have a value pass a test."""
        for place in range(len(self.header.cells)):
            cells = [cell for cell in self.column(place) if not is_missing(cell)]
            if 2 * sum(map(test, cells)) > len(cells):
                yield place

    def has_header(self, is_expected: bool | None, categories: set[Any]) -> bool:
        """Tell names from data, or raise.

        `is_expected` decides where the rows give no sign. `categories` are known to be data.
        """
        start, _, first = self.header
        # Among words, a name is one that its column does not hold again.
        repeated = [cell for at, cell in enumerate(first) if cell and cell in self.column(at)]
        if self.names_found and not (self.top and repeated):
            return True
        values = [cell for cell in first if is_value(cell)]
        if not values and not all(is_missing(first[at]) for at in self.columns_that(is_value)):
            return True
        if is_expected is False:
            return False
        gaps = [first[at] for at in self.columns_that(is_value) if first[at]]
        signs = [*values, *gaps, *repeated, *categories.intersection(first)]
        if self.top == 0 and is_expected and not signs:
            return True
        # Files that were joined repeat their header, but only as a whole.
        is_mixed_in = any(cells != first and set(cells) & set(repeated) for cells in self.body)
        if self.top == 0 and len(repeated) == len(first) and is_mixed_in and not values:
            return False
        doubt = f"its {signs[0]!r} looks like data" if signs else "nothing tells it from data"
        raise DataError(
            f"Line {start + 1} should name the columns, but {doubt}. Pass header=False if it is "
            "data, or header=True, or skip_rows to get past a title."
        )

    def _names_in(self, place: int) -> int:
        return sum(at >= 0 for at in match_columns(self.wanted, self.rows[place].cells))


def read_head(
    lines: list[str],
    split: Callable[[str, str, int], list[tuple[Any, ...]]],
    dialect: Dialect,
    wanted: Sequence[str],
    trained: Notation,
) -> Head:
    """Split the lines by the delimiter that fits best: a usual one, or that of training.

    `split` takes text, a delimiter and a width, and returns rows that are padded with None.
    """

    def by(delimiter: str) -> Head:
        rows = _rows(lines, split, delimiter, dialect)
        may_have_title = dialect.skip_rows is None and dialect.header is not False
        head = Head(delimiter, rows, wanted, may_have_title)
        # If training had no header and this file names no column, a first row with gaps is data.
        is_headerless = trained.columns and dialect.header is None and not head.names_found
        return attrs.evolve(head, may_have_title=False) if is_headerless else head

    if not (text := "".join(lines)).strip():
        raise DataError("The file is empty.")
    if dialect.delimiter is not None:
        head = by(dialect.delimiter)
        return by(BLANKS) if dialect.delimiter == " " and head.is_ragged else head
    usual = dict.fromkeys([*_DELIMITERS, trained.delimiter or ","])
    heads = [by(delimiter) for delimiter in usual if delimiter in text]
    heads = [head for head in heads if _is_table(head)]
    is_aligned = bool(_ALIGNED_NUMBERS.search(text))
    is_open = is_aligned or all(head.is_ragged or head.top for head in heads)
    if is_open and " " in text and _is_aligned_table(aligned := by(BLANKS), "  " in text):
        # Aligned columns may have a tab among their blanks.
        is_wider = is_aligned and all(aligned.width > head.width for head in heads)
        heads.insert(0 if is_wider else len(heads), aligned)
    if not heads or (wanted and not any(head.names_found for head in heads)):
        single = by(NO_DELIMITER)
        if single.names_found or not heads:
            return single
    return min(
        heads,
        key=lambda head: (
            -head.names_found,
            head.is_ragged,
            -head.width if head.is_ragged else head.top,
        ),
    )


def squeezed(line: str) -> str:
    """Leave one space between aligned columns, since DuckDB takes each for a delimiter."""
    return re.sub("[ \t]+", " ", line.strip(" \t\n")) + "\n"


def _is_table(head: Head) -> bool:
    """A single column of 1,5 splits on commas too, but then its name would be a title."""
    has_names = head.names_found or not any(map(is_value, head.header.cells))
    return len(head.header.cells) > 1 and bool(has_names or head.top == 0)


def _is_aligned_table(head: Head, is_padded: bool) -> bool:
    """Blanks also stand between the words of one column, so it takes more to trust them."""
    if not _is_table(head) or len(head.header.cells) != head.width:
        return False
    numbers = len(list(head.columns_that(is_number)))
    return bool(head.names_found) or numbers >= (1 if is_padded else 2)


def _rows(
    lines: list[str],
    split: Callable[[str, str, int], list[tuple[Any, ...]]],
    delimiter: str,
    dialect: Dialect,
) -> list[Row]:
    may_have_index = delimiter == BLANKS and dialect.header is not False and lines[0][0] == " "
    if delimiter == BLANKS:
        lines, delimiter = list(map(squeezed, lines)), " "
    # DuckDB would drop a blank line, and so upset the count of lines.
    text = "".join(line if line.strip() else "\xa0\n" for line in lines)
    # Cells beyond this width are dropped, which only a ragged row has.
    quote = re.escape(dialect.quote_mark)
    unquoted = re.sub(f"{quote}[^{quote}]*{quote}", "", text) if quote else text
    counts = [line.count(delimiter) for line in unquoted.split("\n") if delimiter in line] or [0]
    width = min(max(counts), 2 * max(counts[0], statistics.median_low(counts))) + 2
    rows, start = [], dialect.skip_rows or 0
    for padded in split(text, delimiter, width):
        cells = [cell for cell in padded if cell is not None]
        end = start + 1 + sum(cell.count("\n") for cell in cells)
        if any(cells := list(map(tidy, cells))):
            rows.append(Row(start, end, cells))
        start = end
    if not rows:
        raise DataError("The file is empty.")
    # A printed frame has only blanks above its index.
    if may_have_index and {len(row.cells) - 1 for row in rows[1:]} == {len(rows[0].cells)}:
        rows[0].cells.insert(0, "")
    return rows
