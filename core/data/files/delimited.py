"""Finding the table in a CSV file. DuckDB tries the delimiters and splits the rows."""

import contextlib
import csv
import functools
import itertools
import statistics
import tempfile
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graftboost.core.data.files.cells import CellReader, is_number
from graftboost.core.data.files.layout import TARGETS, Layout
from graftboost.core.data.files.options import Columns, Dialect
from graftboost.core.data.files.text import blocks_of_lines, tidy
from graftboost.core.errors import DataError, warn

_HEAD_ROWS = 200
_DELIMITERS = "\t;,|"  # On a tie the first wins, since 1,5;2,5 splits evenly on commas too.
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


def read_delimited(path: Path, columns: Columns, dialect: Dialect) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=_SETTINGS) as database:
        database.sql("set enable_progress_bar = false")
        # DuckDB wants UTF-8 with one kind of line end, and it lacks bzip2 and xz.
        plain = Path(folder, "plain.csv")
        with plain.open("w", encoding="utf-8", newline="\n") as copy:
            for lines in blocks_of_lines(path, dialect.encoding):
                copy.writelines("\n" if line.isspace() else line for line in lines)
        delimiter = dialect.delimiter or _find_delimiter(database, plain, dialect)
        try:
            skip, header = _find_header(_head(plain, delimiter, dialect), columns, dialect)
            cells = _split(database, plain, delimiter, dialect.quote, skip, len(header))
        except (duckdb.InvalidInputException, duckdb.ConversionException, csv.Error) as error:
            cause = " ".join(str(error).split("Possible")[0].split())[:400]
            raise DataError(
                f"{path.name} is not a table with the delimiter {delimiter!r}. {cause} "
                "Mend that line, or pass delimiter, quote or skip_rows."
            ) from error

    names = [name or f"f{place}" for place, name in enumerate(header)]
    unnamed = [name for name, given in zip(names, header, strict=True) if not given]
    has_header = dialect.header is not False
    cells = _without_empty_rows(cells.rename_columns(names), is_labelled=bool(columns.label))
    if not len(cells):
        raise DataError(f"{path.name} has no rows of data.")
    # A delimiter at the end of each line makes a column with neither name nor values.
    blank = [name for name in unnamed if has_header and cells[name].null_count == len(cells)]
    layout = Layout.resolve(columns, names, blank)
    if has_header and not columns.features:
        for name in sorted(set(unnamed) & set(layout.features)):
            warn(
                f"A column without a name is used as the feature {name!r}. "
                f"If it is a saved row number, pass ignore={name!r}."
            )
    return layout.arguments(CellReader(dialect, delimiter).read(cells, layout))


def _find_delimiter(database: Any, plain: Path, dialect: Dialect) -> str:
    """Return the delimiter that gives rows of one width, from the earliest line on."""
    head, skip = plain.with_name("head.csv"), dialect.skip_rows or 0
    with plain.open("rb") as file:
        head.write_bytes(b"".join(itertools.islice(file, skip, skip + _HEAD_ROWS)))
    query = (
        "select SkipRows, len(Columns) from sniff_csv(?, delim = ?, quote = ?, escape = ?, "
        "comment = '', all_varchar = true, ignore_errors = ?)"
    )
    fits = []
    for rank, delimiter in enumerate(_DELIMITERS):
        for is_ragged in (False, True):  # For a ragged file, the reader then names the line.
            values = [str(head), delimiter, dialect.quote, dialect.quote, is_ragged]
            with contextlib.suppress(duckdb.InvalidInputException):
                [(skipped, width)] = database.sql(query, params=values).fetchall()
                if width > 1:
                    fits.append((is_ragged, -width if is_ragged else skipped, rank, delimiter))
                    break
    return min(fits)[-1] if fits else ","


def _head(plain: Path, delimiter: str, dialect: Dialect) -> list[tuple[int, int, list[str]]]:
    """Return the first rows that are not empty, each after the lines where it starts and ends."""
    rows, skip = [], dialect.skip_rows or 0
    with plain.open(encoding="utf-8", newline="") as file:
        lines = itertools.islice(file, skip, None)
        reader = csv.reader(lines, delimiter=delimiter, quotechar=dialect.quote or None)
        start = skip
        for row in reader:
            if any(cells := [tidy(cell) for cell in row]):
                rows.append((start, skip + reader.line_num, cells))
            start = skip + reader.line_num
            if len(rows) == _HEAD_ROWS:
                break
    return rows


def _find_header(
    head: list[tuple[int, int, list[str]]], columns: Columns, dialect: Dialect
) -> tuple[int, list[str]]:
    """Return the number of lines before the data, and the column names, of which some may be ''.

    DuckDB's own guess is not used, since it takes the rows above a ragged one for a title.
    """
    if not head:
        raise DataError("The file is empty.")
    keys = [key for part in TARGETS for key in getattr(columns, part)]
    wanted = {tidy(key).casefold() for key in keys if isinstance(key, str)}
    if dialect.header is False:
        skip, _, cells = head[0]
        header = [""] * len(cells)
    else:
        candidates = head[:1]
        if dialect.skip_rows is None:  # A title, unlike a header, fills few of the cells.
            # The first cell always counts, since a saved index has no name.
            filled = [1 + sum(map(bool, cells[1:])) for *_, cells in head]
            width = statistics.median_high(len(cells) for *_, cells in head)
            usual = min(width, max(filled))
            candidates = [row for row, count in zip(head, filled, strict=True) if 2 * count > usual]
        named = [row for row in candidates if wanted & set(map(str.casefold, row[2]))]
        start, skip, header = (named or candidates)[0]
        numbers = [name for name in header if is_number(name)]
        if numbers and not named and dialect.header is None:
            raise DataError(
                f"Line {start + 1} should name the columns, but it has the number {numbers[0]}. "
                "Pass header=False if it is data, or header=True, or skip_rows to get past a title."
            )
    if dialect.names is not None and len(dialect.names) != len(header):
        raise DataError(f"names has {len(dialect.names)} items for {len(header)} columns.")
    return skip, list(dialect.names or header)


def _split(database: Any, plain: Path, delimiter: str, quote: str, skip: int, width: int) -> Any:
    """Return the cells as an Arrow table of text, with nulls for the empty ones."""
    # The lines above the data are overwritten, so that no quote in them upsets their count.
    with plain.open("r+b") as file:
        size = sum(map(len, itertools.islice(file, skip)))
        file.seek(0)
        file.write((b"-" * (size - skip) + b"\n" * skip)[:size])
    query = (
        "from read_csv(?, auto_detect = false, header = false, delim = ?, quote = ?, escape = ?, "
        "skip = ?, columns = ?)"
    )
    types = {f"c{place}": "VARCHAR" for place in range(width)}
    result = database.sql(query, params=[str(plain), delimiter, quote, quote, skip, types])
    return result.to_arrow_table()


def _without_empty_rows(cells: Any, is_labelled: bool) -> Any:
    is_filled = functools.reduce(pc.or_, map(pc.is_valid, cells.columns)).to_numpy()
    if is_filled.all():
        return cells
    if not is_labelled and not is_filled[: np.count_nonzero(is_filled)].all():
        warn(
            f"Rows with only empty cells were left out, first row {is_filled.argmin() + 1} "
            "of the data, so predictions will not line up with the file. Write NA to keep one."
        )
    return cells.filter(pa.array(is_filled))
