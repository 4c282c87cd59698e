"""The options of `Dataset.from_file`, with their checks. Its docstring explains each."""

import codecs
import datetime
import numbers
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs

from graftboost.core.base.errors import ParameterError
from graftboost.core.data.schema import MAX_COLUMNS

BLANKS = r"\s+"  # The delimiter of columns that are aligned with spaces and tabs
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".xz": "xz"}

_SOME_TIME = datetime.datetime(2001, 2, 3, tzinfo=datetime.UTC)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _option(
    expected: str, is_valid: Callable[[Any], bool], default: Any = None, **more: Any
) -> Any:
    def check(_: object, field: "attrs.Attribute[Any]", value: Any) -> None:
        if value is not default and not is_valid(value):
            raise ParameterError(f"{field.name} must be {expected}; got {value!r}.")

    return attrs.field(default=default, validator=check, **more)


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _is_character(value: Any) -> bool:
    return isinstance(value, str) and len(value) == 1 and value not in "\r\n"


def _is_encoding(value: Any) -> bool:
    try:
        return bool(codecs.lookup(value))
    except (LookupError, TypeError):
        return False


def _is_date_format(value: Any) -> bool:
    try:
        return bool(datetime.datetime.strptime(_SOME_TIME.strftime(value), value))
    except (ValueError, TypeError, re.error):
        return False


def _is_column(key: Any) -> bool:
    return isinstance(key, str) or _is_whole(key)


def _field_columns(given: Any) -> dict[Any, Any]:
    """Return each field's column by the field's name. In a list, a column stands for both."""
    pairs = given.items() if isinstance(given, Mapping) else [(it, it) for it in _as_tuple(given)]
    if not all(_is_column(key) and (isinstance(name, str) or name == key) for name, key in pairs):
        raise ParameterError(
            "fields must be the names or places of columns, or a dict of those by each field's "
            f"name; got {given!r}."
        )
    return dict(pairs)


def _columns(most: float = float("inf")) -> Any:
    def is_valid(keys: tuple[Any, ...]) -> bool:
        return len(keys) <= most and all(map(_is_column, keys))

    expected = "one column's name or place" if most == 1 else "the names or places of columns"
    return _option(expected, is_valid, converter=_as_tuple)


def _texts() -> Any:
    return _option(
        "a list of strings",
        lambda values: all(isinstance(value, str) for value in values),
        converter=attrs.converters.optional(_as_tuple),
    )


@attrs.frozen(kw_only=True)
class Columns:
    """The role of each column, by name or position. Those not mentioned are features."""

    label: tuple[str | int, ...] = _columns()
    weight: tuple[str | int, ...] = _columns(most=1)
    qid: tuple[str | int, ...] = _columns(most=1)
    base_margin: tuple[str | int, ...] = _columns()
    label_lower_bound: tuple[str | int, ...] = _columns(most=1)
    label_upper_bound: tuple[str | int, ...] = _columns(most=1)
    fields: Mapping[str | int, str | int] = attrs.field(default=(), converter=_field_columns)
    ignore: tuple[str | int, ...] = _columns()
    features: tuple[str | int, ...] = _columns()
    categorical: tuple[str | int, ...] = _columns()
    classes: tuple[Any, ...] = _option(
        "a list of distinct labels",
        lambda values: len(set(map(str, values))) == len(values),
        converter=_as_tuple,
    )

    @property
    def is_labelled(self) -> bool:
        return bool(self.label or self.label_lower_bound)


@attrs.frozen(kw_only=True)
class RawColumns(Columns):
    """For the command line: `label` and the columns to `keep` come back as Arrow tables."""

    keep: tuple[str | int, ...] = _columns()


@attrs.frozen(kw_only=True)
class Dialect:
    """How a CSV file is written. An option that is None is detected."""

    delimiter: str | None = _option(
        f"one character or '{BLANKS}'", lambda mark: mark == BLANKS or _is_character(mark)
    )
    quote: str | None = _option(
        "one character or ''", lambda mark: mark == "" or _is_character(mark)
    )
    decimal: str | None = _option("'.' or ','", lambda mark: mark in (".", ","))
    header: bool | None = _option("True or False", lambda value: isinstance(value, bool))
    skip_rows: int | None = _option("0 or more", lambda count: _is_whole(count) and count >= 0)
    names: tuple[str, ...] | None = _texts()
    na_values: tuple[str, ...] | None = _texts()
    date_format: str | None = _option("a strptime format", _is_date_format)
    encoding: str = _option("the name of an encoding", _is_encoding, "utf-8")

    def __attrs_post_init__(self) -> None:
        if self.delimiter == self.quote_mark:
            raise ParameterError(f"delimiter and quote must differ; both are {self.delimiter!r}.")

    @property
    def quote_mark(self) -> str:
        return '"' if self.quote is None else self.quote


@attrs.frozen(kw_only=True)
class LibsvmOptions:
    """How the indices of a LIBSVM file map to columns."""

    num_features: int | None = _option(
        f"from 1 to {MAX_COLUMNS}", lambda count: _is_whole(count) and 1 <= count <= MAX_COLUMNS
    )
    first_index: int = _option("0 or 1", lambda index: _is_whole(index) and index in (0, 1), 0)
    encoding: str = _option("the name of an encoding", _is_encoding, "utf-8")
