"""Splitting the text of a CSV file into cells, with DuckDB."""

import contextlib
import re
import statistics
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import duckdb

from graftboost.core.base.errors import DataError
from graftboost.core.io.files.options import BLANKS
from graftboost.core.io.files.text import tidy

_DUCKDB_MAX_ROW_BYTES = 2_000_000  # Its default, under which it reads in parallel
_OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


class Row(NamedTuple):
    """The cells of lines[start:end]. A quoted cell may span several lines."""

    start: int
    end: int
    cells: list[str]


@attrs.frozen
class Splitter:
    """Runs DuckDB on a temporary copy of the text: it reads only UTF-8, and no bzip2 or xz."""

    database: Any
    copy: Path
    quote: str

    def sample_rows(self, lines: Iterable[str], delimiter: str, start: int) -> list[Row]:
        """Split a few lines, from line `start` on, into rows of any length. Skip empty rows."""
        lines, delimiter = _with_one_delimiter(lines, delimiter)
        # DuckDB would drop a blank line, and so upset the count of lines.
        text = "".join(line if line.strip() else "\xa0\n" for line in lines)
        self.copy.write_text(text, "utf-8", newline="\n")
        # DuckDB needs a width. It pads shorter rows, and cuts those of over twice the usual length.
        quote = re.escape(self.quote)
        unquoted = re.sub(f"{quote}[^{quote}]*{quote}", "", text) if quote else text
        counts = [line.count(delimiter) for line in unquoted.split("\n") if delimiter in line] or [
            0
        ]
        width = min(max(counts), 2 * max(counts[0], statistics.median_low(counts))) + 2
        options = f"null_padding = true, strict_mode = false, nullstr = '\x1e', {self._long_rows()}"
        rows = []
        for padded in self._query(delimiter, width, options).fetchall():
            cells = [cell for cell in padded if cell is not None]
            end = start + 1 + sum(cell.count("\n") for cell in cells)
            if any(cells := list(map(tidy, cells))):
                rows.append(Row(start, end, cells))
            start = end
        return rows

    def table(self, lines: Iterable[str], delimiter: str, start: int, width: int) -> Any:
        """Split rows of `width` cells into an Arrow table. Empty unquoted cells are null."""
        lines, delimiter = _with_one_delimiter(lines, delimiter)
        with self.copy.open("w", encoding="utf-8", newline="\n") as copy:
            copy.write("-\n" * start)  # So that DuckDB's errors give the file's line numbers
            # A line of blanks counts as empty, unless they are the tabs between empty cells.
            copy.writelines(
                "\n" if line.isspace() and line.count(delimiter) < max(1, width - 1) else line
                for line in lines
            )
        options = f"skip = {start}, allow_quoted_nulls = false"
        try:
            return self._query(delimiter, width, options).to_arrow_table()
        except duckdb.Error:
            if self.copy.stat().st_size < _DUCKDB_MAX_ROW_BYTES:
                raise
        return self._query(delimiter, width, f"{options}, {self._long_rows()}").to_arrow_table()

    def _long_rows(self) -> str:
        """Return the options under which a row may be as long as the file, on one thread."""
        size = self.copy.stat().st_size + 1024
        return f"parallel = false, max_line_size = {size}, buffer_size = {size}"

    def _query(self, delimiter: str, width: int, options: str) -> Any:
        query = (  # With hive_partitioning, a folder named like "job=12" would add a column.
            "from read_csv(?, auto_detect = false, header = false, delim = ?, quote = ?, "
            f"escape = ?, columns = ?, hive_partitioning = false, {options})"
        )
        types = {f"c{place}": "VARCHAR" for place in range(width)}
        return self.database.sql(
            query, params=[str(self.copy), delimiter, self.quote, self.quote, types]
        )


@contextlib.contextmanager
def open_splitter(file_name: str, quote: str) -> Iterator[Splitter]:
    """Yield a Splitter, and turn DuckDB's complaints about the text into a DataError."""
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=_OFFLINE) as database:
        database.sql("set enable_progress_bar = false")
        try:
            yield Splitter(database, Path(folder, "plain.csv"), quote)
        except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
            cause = " ".join(str(error).split("Possible")[0].split())
            cause = cause if len(cause) <= 400 else f"{cause[:300]} ... {cause[-100:]}"
            raise DataError(
                f"{file_name} is not a table. {cause} Mend that line, or pass delimiter or "
                "skip_rows, or quote='' if quotes are ordinary characters."
            ) from error


def _with_one_delimiter(lines: Iterable[str], delimiter: str) -> tuple[Iterable[str], str]:
    """Leave one space between aligned columns, since DuckDB takes each for a delimiter."""
    if delimiter != BLANKS:
        return lines, delimiter
    return (re.sub("[ \t]+", " ", line.strip(" \t\n")) + "\n" for line in lines), " "
