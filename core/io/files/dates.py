"""Reading text as dates, times of day and durations."""

import bisect
import datetime
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graftboost.core.data.identity import Kind
from graftboost.core.io.files.text import all_match, cast_or_none

ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]|$)"
_MONTH_NAME = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
DATE = (  # In any order, or a month as a spreadsheet shows it
    r"^(\d{1,2}[-/. ](\d{1,2}|[A-Za-z]{3})[-/. ]\d{2,4}|\d{4}[-/.]\d{1,2}[-/.]\d{1,2}"
    rf"|(\d\d? {_MONTH_NAME}[a-z]*|{_MONTH_NAME}[a-z]* \d\d?,) \d{{4}}|{_MONTH_NAME}-\d\d)([T ]|$)"
)
MONTH = r"^((1[6-9]|2[01])\d\d-(0[1-9]|1[0-2]))$"
_MINUTES = r":[0-5]\d(:[0-5]\d(\.\d{1,9})?)?"
_AM_OR_PM = "[ \xa0\u202f]?[AaPp][Mm]"
CLOCK = rf"^(([01]?\d|2[0-3]){_MINUTES}|(0?[1-9]|1[0-2]){_MINUTES}{_AM_OR_PM})$"

_DURATION = (
    r"^(?P<days>-?\d{1,7}) days?"
    r"(?:,? \+?(?P<clock>(?:[01]?\d|2[0-3])(?::[0-5]\d){2}(?:\.\d{1,9})?))?$"
)
_YEAR = r"(^|\D)(1[6-9]|2[01])\d\d(\D|$)"
_ISO_ZONES = {" UTC": "Z", " GMT": "Z", " +": "+", " -": "-"}  # As databases export them
_TIMESTAMPS = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
# What 10:30 is read as, by the column's kind in training. A model that records no kinds (None)
# was trained on times of day as dates in 1970.
_CLOCK_TYPES = {Kind.DURATIONS: pa.duration("ns"), None: pa.timestamp("ns")}
# No format has a two-digit year: that could be a day, and does not tell its century.
_DAYS = [
    *(mark.join(f"%{part}" for part in order) for order in ("dmY", "mdY", "Ymd") for mark in "/.-"),
    *("%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
]
_MONTHS = ("%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_FORMATS = [*map("".join, itertools.product(_DAYS, _CLOCKS)), *_MONTHS]


def read_standard(column: Any, distinct: Any, trained: Kind | None) -> Any:
    """Read ISO 8601 dates, months, times of day, or durations as pandas writes them; else None."""
    if all_match(distinct, CLOCK):
        return _since_midnight(column).cast(_CLOCK_TYPES.get(trained, pa.time64("ns")))
    if all_match(distinct, _DURATION):
        parts = pc.extract_regex(column, _DURATION)
        days, clock = (pc.struct_field(parts, name) for name in ("days", "clock"))
        rest = _since_midnight(pc.replace_substring_regex(clock, "^$", "00:00"))
        micros = pc.add(pc.multiply(days.cast(pa.int64()), 86_400 * 10**6), pc.divide(rest, 1000))
        return micros.cast(pa.duration("us"))
    if all_match(distinct, f"{ISO_DATE}|{MONTH}"):
        column = pc.replace_substring_regex(column, MONTH, r"\1-01")
        for written, standard in _ISO_ZONES.items():
            column = pc.replace_substring(column, written, standard)
        for kind in _TIMESTAMPS:
            if (times := cast_or_none(column, kind)) is not None:
                return times
    return None


def read_by_usual_formats(column: Any) -> dict[str, Any]:
    """Apply `read_by_formats` with the common ways to write a date that are not ISO 8601."""
    has_years = all_match(column.drop_null()[:20], _YEAR)  # A quick way out for most text
    return read_by_formats(column, _FORMATS if has_years else ())


def read_by_formats(column: Any, formats: Sequence[str]) -> dict[str, Any]:
    """Return the column as read by each of the formats that all its cells fit."""
    if not formats or column.null_count == len(column):
        return {}
    encoded = column.combine_chunks().dictionary_encode()
    texts, readings = encoded.dictionary.to_pylist(), {}
    for format in formats:
        try:  # Arrow's strptime would take 31 February for March.
            times = [datetime.datetime.strptime(text, format) for text in texts]
        except ValueError:
            continue
        kind = pa.timestamp("us", "UTC" if times[0].tzinfo else None)
        readings[format] = pa.chunked_array([pa.array(times, kind).take(encoded.indices)])
    return readings


def first_unreadable(column: Any, formats: Sequence[str]) -> Any:
    """Flag the cells of the first value that cannot be read in the way of those above it."""
    values = column.unique().drop_null()

    def is_unreadable(last: int) -> bool:
        part = pa.chunked_array([values[: last + 1]])
        is_standard = read_standard(part, part, None) is not None
        return not (is_standard or read_by_formats(part, formats) or read_by_usual_formats(part))

    place = bisect.bisect_left(range(len(values)), True, key=is_unreadable)
    return pc.is_in(column, values[place : place + 1])


def choose_formats(
    fitting: Mapping[str, Mapping[str, Any]], trained: Mapping[str, str]
) -> dict[str, str | None]:
    """Return each column's format, among those that fit it, or None if that is ambiguous.

    01/02/2024 fits two. Another column then decides, if it shows an order of day and month that
    it did not have in training. Otherwise the column's `trained` format does.
    """
    plain = [(name, *formats) for name, formats in fitting.items() if len(formats) == 1]
    shown = {_day_comes_first(format) for name, format in plain if format != trained.get(name)}
    chosen = {}
    for name, formats in fitting.items():
        in_order = [format for format in formats if _day_comes_first(format) in shown - {None}]
        as_trained = [format for format in formats if format == trained.get(name)]
        choices = (list(formats), in_order, as_trained)
        chosen[name] = next((choice[0] for choice in choices if len(choice) == 1), None)
    return chosen


def _day_comes_first(format: str) -> bool | None:
    """Return None for a format that leaves no doubt which is the day and which the month."""
    has_both = "%d" in format and "%m" in format
    return {"%d": True, "%m": False}.get(format[:2]) if has_both else None


def _since_midnight(clocks: Any) -> Any:
    """Return times of day, which match CLOCK, as int64 nanoseconds."""
    afternoon = pc.if_else(pc.ends_with(clocks, "pm", ignore_case=True), 12 * 3600 * 10**9, 0)
    clocks = pc.replace_substring_regex(clocks, "^12(.*[Mm])$", r"00\1")  # 12:05 AM is 00:05.
    clocks = pc.replace_substring_regex(clocks, _AM_OR_PM, "")
    clocks = pc.replace_substring_regex(clocks, r"^(\d):", r"0\1:")
    stamps = pc.replace_substring_regex(clocks, "^(.+)$", r"1970-01-01 \1")
    return pc.add(stamps.cast(pa.timestamp("ns")).cast(pa.int64()), afternoon)
