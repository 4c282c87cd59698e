"""Reading a CSV file, with the checks that no row is lost or invented."""

import functools
import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graftboost.core.base.errors import DataError
from graftboost.core.data.schema import FILE_OPTIONS_KEY
from graftboost.core.io.files.cells import CellReader, is_missing, is_number, is_value
from graftboost.core.io.files.head import NO_DELIMITER, Head, read_head
from graftboost.core.io.files.layout import TARGETS, Layout
from graftboost.core.io.files.options import BLANKS, Columns, Dialect
from graftboost.core.io.files.reference import Notation, Reference
from graftboost.core.io.files.splitting import open_splitter
from graftboost.core.io.files.text import all_match, blocks_of_lines

_HEAD_LINES = 200
# Up to this share of a column's multi-line cells may look like rows by chance, if they are short.
_CHANCE, _FEW_LINES = 0.25, 8
_LIBSVM_LINE = r"[-+.\deE]+(\s+qid:\d+)?(\s+\d+:[-+.\deE]+)+\s*(#|$)"
_TOTAL = r"(?i)\s*((grand )?totals?|sum)\W*"
_MANY_TERMS = 10  # A sum of so many different values does not come up by chance.


def read_delimited(
    path: Path, columns: Columns, dialect: Dialect, reference: Reference
) -> tuple[dict[str, Any], Notation]:
    """Return a Dataset's arguments, and how the file was written."""
    if dialect.quote is None:
        dialect = attrs.evolve(dialect, quote=reference.notation.quote)
    lines = itertools.chain.from_iterable(blocks_of_lines(path, dialect.encoding))
    skipped = list(itertools.islice(lines, dialect.skip_rows or 0))
    first = list(itertools.islice(lines, _HEAD_LINES))
    if dialect.delimiter is None and first and re.match(_LIBSVM_LINE, first[0]):
        raise DataError(f"{path.name} looks like a LIBSVM file. Pass format='libsvm' if it is.")
    with open_splitter(path.name, dialect.quote_mark) as splitter:
        wanted = _wanted_names(columns, dialect, reference)
        head = read_head(first, splitter, dialect, wanted, reference.notation)
        has_header = _has_header(head, columns, dialect, reference)
        start = head.header.end if has_header else len(skipped)
        data = itertools.islice(itertools.chain(skipped, first, lines), start, None)
        cells = splitter.table(data, head.delimiter, start, len(head.header.cells))
    if dialect.quote is None:
        _check_quotes(cells, head)
    header = _header(head, has_header, dialect, reference)
    names = [name or f"f{place}" for place, name in enumerate(header)]
    cells = cells.rename_columns(names)
    if columns.is_labelled:  # Without a label an empty row is one to predict for.
        cells = _without_empty_rows(cells)
        if not len(cells):
            raise DataError(f"{path.name} has no rows of data.")

    unnamed = [f"f{place}" for place, name in enumerate(header) if has_header and not name]
    spare = [name for name in unnamed if _is_spare(cells.column(names.index(name)), name == "f0")]
    layout = Layout.resolve(columns, names, spare, reference)
    if not (columns.features or reference.names):
        for name in sorted(set(unnamed) & set(layout.features) - layout.categorical):
            raise DataError(
                f"Column {names.index(name) + 1} has values but no name, so it may be a saved "
                f"index. Pass ignore={name!r} to leave it out, or name it in the file or in names."
            )
    reader = CellReader(dialect, reference.renamed(layout.model_names), head.delimiter)
    table = reader.read(cells, layout)
    if columns.is_labelled:
        _check_last_row(cells, table)
    formats = {
        layout.model_names.get(name, name): it for name, it in reader.notation.date_formats.items()
    }
    notation = attrs.evolve(
        reader.notation, date_formats=formats, columns=[] if has_header else names
    )
    arguments = layout.arguments(table, cells)
    # The table carries its notation, so that any Dataset that is built from it has it too.
    metadata = {FILE_OPTIONS_KEY: json.dumps(notation.as_json())}
    return arguments | {"data": arguments["data"].replace_schema_metadata(metadata)}, notation


def _wanted_names(columns: Columns, dialect: Dialect, reference: Reference) -> list[str]:
    """Return the names that the header should hold."""
    keys = [key for role in (*TARGETS, "ignore", "categorical") for key in getattr(columns, role)]
    keys += [*columns.fields.values(), *(columns.features or reference.names)]
    return [] if dialect.header is False else [key for key in keys if isinstance(key, str)]


def _has_header(head: Head, columns: Columns, dialect: Dialect, reference: Reference) -> bool:
    if dialect.header is not None:
        return dialect.header
    categories = set(itertools.chain(columns.classes, *reference.categories.values()))
    if dialect.names is not None:  # They may replace a header, or make up for the lack of one.
        return list(dialect.names) == head.header.cells or head.has_header(None, categories)
    return head.has_header(not reference.notation.columns, categories)


def _header(head: Head, has_header: bool, dialect: Dialect, reference: Reference) -> list[str]:
    """Return the names of the columns, of which some may be ''."""
    width = len(head.header.cells)
    if dialect.names is not None:
        if len(dialect.names) != width:
            raise DataError(f"names has {len(dialect.names)} items for {width} columns.")
        return list(dialect.names)
    if has_header:
        return head.header.cells
    # The file has all the columns of the training file, or just its features.
    layouts = (reference.notation.columns, reference.names)
    return next((list(names) for names in layouts if len(names) == width), [""] * width)


def _check_quotes(cells: Any, head: Head) -> None:
    """Refuse a cell of several lines that look like rows: two stray quotes may have joined them."""
    delimiter = " " if head.delimiter == BLANKS else head.delimiter
    width, numeric = cells.num_columns, functools.cache(lambda: list(head.columns_that(is_number)))

    def is_row(line: str) -> bool:
        parts = [part.strip() for part in line.split(delimiter)]
        return len(parts) == width and all(
            is_number(parts[at]) or is_missing(parts[at]) for at in numeric()
        )

    def joined_lines(row: Iterable[str | None]) -> list[str]:
        text = delimiter.join(cell or "" for cell in row)
        lines = [line for line in text.split("\n") if line.strip()]
        return lines if len(lines) > 1 and 2 * sum(map(is_row, lines)) > len(lines) else []

    suspects = [joined_lines(row.cells) for row in head.rows[: head.top + 1]]
    for column in cells.columns:
        if breaks := pc.sum(has_break := pc.match_substring(column, "\n")).as_py():
            fewest = 0 if delimiter == NO_DELIMITER else width - 1
            is_wide = pc.greater_equal(pc.count_substring(column, delimiter), fewest)
            rows = cells.filter(pc.and_(has_break, is_wide)).to_pylist()
            found = [lines for row in rows if (lines := joined_lines(row.values()))]
            is_prose = _CHANCE * breaks >= len(found)
            suspects += [lines for lines in found if not is_prose or len(lines) > _FEW_LINES]
    for lines in filter(None, suspects):
        raise DataError(
            f"A quote in the line {lines[0][:60]!r} joins {len(lines)} lines that look like rows "
            "into one. Pass quote='' if quotes are ordinary characters, or quote='\"' if that is "
            "one cell."
        )


def _check_last_row(cells: Any, table: Mapping[str, Any]) -> None:
    """Refuse a last row of totals, which is known by its sums, whatever its name.

    Chance could give one small sum, so half of the row's numbers must be sums, or one must add up
    many different values. Beside a word such as "Total" one sum will do, and it may be rounded.
    """
    is_named = any(re.fullmatch(_TOTAL, column[-1].as_py() or "") for column in cells.columns)
    tolerance, fewest_terms = (1e-3, 2) if is_named else (1e-12, 3)
    numeric, totals = 0, {}
    for name, column in table.items():
        if pa.types.is_floating(column.type) and (last := column[-1].as_py()):
            numeric += 1
            if math.isclose(last, pc.sum(column[:-1], min_count=0).as_py(), rel_tol=tolerance):
                terms = column[:-1].filter(pc.not_equal(column[:-1], 0)).to_numpy()
                if len(terms) >= fewest_terms and abs(last) > np.abs(terms).max():
                    totals[name] = len(np.unique(terms))
    if totals and (is_named or 2 * len(totals) >= numeric or max(totals.values()) >= _MANY_TERMS):
        raise DataError(
            f"The last row holds the total of {next(iter(totals))!r}. Remove that line, "
            "or move it up if it is data."
        )


def _is_spare(column: Any, is_first: bool) -> bool:
    """Whether an unnamed column is empty, as after a trailing delimiter, or a saved index."""
    filled = column.filter(pc.not_equal(pc.utf8_trim_whitespace(column), ""))
    if not len(filled):
        return True
    # Dates or times in an index may well be meant as a feature, so the user is asked.
    is_time = is_value(first := filled[0].as_py().strip()) and not is_number(first)
    is_index = is_first and not is_time and len(filled.unique()) == len(filled)
    return is_index and all_match(filled, r"^\s*\d+\s*$|[^\d\s.,eE+-]|\d-")


def _without_empty_rows(cells: Any) -> Any:
    is_empty = np.ones(len(cells), bool)
    for column in cells.columns:
        is_empty &= pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True).to_numpy()
        if not is_empty.any():
            return cells
    return cells.filter(pa.array(~is_empty))
