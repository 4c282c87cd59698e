"""Dates, times and durations as seconds, whatever their unit."""

import datetime
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS = r"(\d{1,15}(?:\.\d+)?)"
# Each gives a sign, days, hours, minutes and seconds. Months and years have no fixed length.
_ISO_DURATION = re.compile(
    rf"(-?)P(?=.*\d)(?:(-?\d{{1,7}})D)?(?:T(?:(\d{{1,9}})H)?(?:(\d{{1,9}})M)?(?:{_SECONDS}S)?)?"
)
_PRINTED_DURATION = re.compile(
    r"()(?:(-?\d{1,7}) days?,? \+?)?(\d{1,9}):([0-5]\d):([0-5]\d(?:\.\d+)?)"
)


def as_seconds(times: Array) -> Array:
    """Return datetime64 as float64 seconds since 1970, or timedelta64 as its length."""
    unit = np.datetime_data(times.dtype)[0]
    if unit not in _TICKS_PER_SECOND:
        times, unit = times.astype(f"{times.dtype.kind}8[s]"), "s"
    # Dividing all the ticks at once would round differently for each unit.
    whole, rest = np.divmod(times.view(np.int64), _TICKS_PER_SECOND[unit])
    seconds: Array = whole + rest / _TICKS_PER_SECOND[unit]
    seconds[np.isnat(times)] = np.nan
    return seconds


def objects_as_seconds(objects: Iterable[Any]) -> Array:
    """The same for Python's dates, times and durations. Without a zone, a time is in UTC."""
    return as_seconds(np.array([_since_epoch(value) for value in objects], "m8[us]"))


def seconds_of(value: datetime.date | datetime.time | datetime.timedelta) -> float:
    """The same for one date or duration. One from pandas keeps its nanoseconds."""
    length = _since_epoch(value)
    nanoseconds = length.microseconds * 1000 + getattr(length, "nanoseconds", 0)
    return float(length.days * 86_400 + length.seconds + nanoseconds / _TICKS_PER_SECOND["ns"])


def duration_in(text: str) -> float | None:
    """Return the seconds of a duration in ISO 8601, or as Python prints one; else None."""
    if not (parts := _ISO_DURATION.fullmatch(text) or _PRINTED_DURATION.fullmatch(text)):
        return None
    sign, days, hours, minutes, seconds = (part or "0" for part in parts.groups())
    whole, _, fraction = seconds.partition(".")
    total = ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + int(whole)
    nanoseconds = total * 10**9 + int(fraction[:9].ljust(9, "0"))
    total, nanoseconds = divmod(-nanoseconds if sign == "-" else nanoseconds, 10**9)
    return total + nanoseconds / 10**9  # Rounded as in `as_seconds`


def time_of_day_in(text: str) -> float | None:
    """Return the seconds since midnight of a time such as 14:30 or 14:30:00; else None."""
    try:
        return seconds_of(datetime.time.fromisoformat(text)) if ":" in text else None
    except ValueError:
        return None


def as_datetimes(seconds: Array, zone: datetime.tzinfo | None) -> list[datetime.datetime]:
    """Undo `as_seconds`, to the microsecond. `zone` is UTC or None."""
    start = _EPOCH.replace(tzinfo=zone)
    return [start + datetime.timedelta(seconds=own) for own in seconds.tolist()]


def _since_epoch(value: Any) -> Any:
    value = getattr(value, "start_time", value)  # A pandas Period counts as its start.
    if isinstance(value, np.datetime64):
        return value - np.datetime64(0, "us")
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value)
    elif not isinstance(value, datetime.datetime):
        value = datetime.datetime.combine(value, datetime.time())
    return (value if value.tzinfo else value.replace(tzinfo=datetime.UTC)) - _EPOCH
