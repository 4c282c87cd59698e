"""Reading the lines of a text file, and helpers for Arrow columns of text."""

import functools
import io
import lzma
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graftboost.core.base.errors import DataError
from graftboost.core.data.identity import match_names
from graftboost.core.io.files.options import COMPRESSIONS

_BLOCK_CHARACTERS = 1 << 22


def blocks_of_lines(path: Path, encoding: str) -> Iterator[list[str]]:
    """Yield a file's lines a few megabytes at a time, decompressed and decoded."""
    codec = COMPRESSIONS.get(path.suffix.lower())
    with path.open("rb") as stored:
        unpack = (
            lzma.open if codec == "xz" else functools.partial(pa.input_stream, compression=codec)
        )
        try:
            with io.TextIOWrapper(unpack(stored), encoding, newline="\n") as text:
                while block := text.read(_BLOCK_CHARACTERS) + text.readline():
                    # Ctrl-Z ends a DOS file, and \r\r\n is what Windows makes of a written \r\n.
                    block = block.removeprefix("\ufeff").rstrip("\x1a").replace("\r\r\n", "\n")
                    yield io.StringIO(block, newline=None).readlines()
        except UnicodeError as error:
            raise DataError(
                f"{path.name} is not {encoding} text ({error}). "
                "Pass its encoding, such as encoding='cp1252' or 'utf-16'."
            ) from error
        except (OSError, EOFError, lzma.LZMAError) as error:
            raise DataError(f"{path.name} is damaged or cut short: {error}") from error


def tidy(text: str) -> str:
    """Remove invisible differences: strip outer spaces, and normalise accents to NFC."""
    return unicodedata.normalize("NFC", text.replace("\xa0", " ").strip().strip("\0"))


def match_columns(keys: Sequence[str], names: Sequence[str]) -> list[int]:
    """Return the place of each key among a file's names, or -1."""
    places = match_names(keys, names)
    if (places < 0).any():  # LightGBM saves a name with underscores for its spaces.
        spaced = ([name.replace("_", " ") for name in group] for group in (keys, names))
        places[places < 0] = match_names(*spaced)[places < 0]
    return list(places.tolist())


def all_match(column: Any, pattern: str) -> bool:
    """Whether each cell that is not null fits a regular expression."""
    return bool(pc.all(pc.match_substring_regex(column, pattern), min_count=0).as_py())


def cast_or_none(column: Any, kind: Any) -> Any:
    try:
        return column.cast(kind)
    except pa.ArrowInvalid:
        return None


def has(column: Any, text: str) -> bool:
    """Whether any cell contains a piece of text."""
    return bool(pc.any(pc.match_substring(column, text)).as_py())


def misfits(column: Any, pattern: str) -> Any:
    """Flag the cells that do not fit a regular expression."""
    return pc.invert(pc.match_substring_regex(column, pattern))


def show_cell(name: str, column: Any, flags: Any) -> str:
    """Describe the first flagged cell, or else the first filled one, for an error."""
    row = pc.index(flags if pc.any(flags).as_py() else pc.is_valid(column), True).as_py()
    return f"Column {name!r} has {column[row].as_py()[:60]!r} in row {row + 1} of the data"
