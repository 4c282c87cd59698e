"""Finding the delimiter and the header of a CSV file, from its first lines.

DuckDB's own detection is not used, since it loses rows: it takes all that are above a ragged row
for a title, and the first row of a file of words for a header.
"""

import functools
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs

from graftboost.core.base.errors import DataError
from graftboost.core.io.files.cells import is_missing, is_number, is_value
from graftboost.core.io.files.options import BLANKS, Dialect
from graftboost.core.io.files.reference import Notation
from graftboost.core.io.files.splitting import Row, Splitter
from graftboost.core.io.files.text import match_columns

NO_DELIMITER = "\x1f"  # For a file of one column: a control character that text does not hold

_DELIMITERS = "\t;,|"  # On a tie the first wins, since 1,5;2,5 splits evenly on commas too.
_ALIGNED_NUMBERS = re.compile(r'\d  +([-+.]?\d|")')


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
        """The index in `rows` of the header, or of the first row of data. A title is above it."""
        if not self.may_have_title:
            return 0
        # A title fills at most half the cells. The first counts as filled: an index has no name.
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
        """Whether the top row holds names and not data. Raise if that is ambiguous.

        `is_expected` decides where the rows do not. `categories` are words known to be data.
        """
        start, _, first = self.header
        # A word that comes again further down its column is probably data.
        repeated = [cell for at, cell in enumerate(first) if cell and cell in self.column(at)]
        if self.names_found and not (self.top and repeated):
            return True
        values = [cell for cell in first if is_value(cell)]
        if not values and not all(is_missing(first[at]) for at in self.columns_that(is_value)):
            return True  # Only words, and one is above a column of numbers or times.
        if is_expected is False:
            return False
        gaps = [first[at] for at in self.columns_that(is_value) if first[at]]
        signs = [*values, *gaps, *repeated, *categories.intersection(first)]
        if self.top == 0 and is_expected and not signs:
            return True
        # All of the words recur. That is data, unless they recur only as a whole row, as the
        # header does in concatenated files.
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
    lines: list[str], splitter: Splitter, dialect: Dialect, wanted: Sequence[str], trained: Notation
) -> Head:
    """Split the first lines by the delimiter that fits best: a usual one, or that of training.

    The best finds the most `wanted` names, then gives rows of equal length, then needs no title.
    """

    def by(delimiter: str) -> Head:
        if not (rows := splitter.sample_rows(lines, delimiter, dialect.skip_rows or 0)):
            raise DataError("The file is empty.")
        # A printed DataFrame has only blanks above its index, so its header is one cell short.
        is_indented = delimiter == BLANKS and dialect.header is not False and lines[0][0] == " "
        if is_indented and {len(row.cells) - 1 for row in rows[1:]} == {len(rows[0].cells)}:
            rows[0].cells.insert(0, "")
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
    may_be_aligned = is_aligned or all(head.is_ragged or head.top for head in heads)
    if may_be_aligned and " " in text and _is_aligned_table(aligned := by(BLANKS), "  " in text):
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


def _is_table(head: Head) -> bool:
    """Whether there are several columns. One column of numbers such as 1,5 does not count."""
    has_names = head.names_found or not any(map(is_value, head.header.cells))
    return len(head.header.cells) > 1 and bool(has_names or head.top == 0)


def _is_aligned_table(head: Head, is_padded: bool) -> bool:
    """Whether blanks separate columns, not just words: that needs known names or numbers."""
    if not _is_table(head) or len(head.header.cells) != head.width:
        return False
    numbers = len(list(head.columns_that(is_number)))
    return bool(head.names_found) or numbers >= (1 if is_padded else 2)
