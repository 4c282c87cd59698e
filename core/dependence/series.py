"""Finding that a table runs in time: by a column of dates, or by the order of its rows."""

import datetime
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.data.identity import DATES, value_of
from graftboost.core.data.times import seconds_of
from graftboost.core.dataset import Dataset
from graftboost.core.dependence.numbering import RowKey, numbered

_SAMPLE_ROWS = 50_000
_MOST_COLUMNS = 64
_LEAST_DATES, _LEAST_NUMBERS = 6, 20  # Distinct values
_BLOCKS, _LEAST_BLOCK_ROWS = 200, 2
_DAY = 86400.0  # Seconds
_GENERATION = 25 * 365 * _DAY  # Dates that span more are more often births than events.
_TIME_NAME = re.compile(r"(^|[^a-z])(date|time|datetime|timestamp|day|week|month|year)($|[^a-z])")
_BIRTH_NAME = re.compile(r"birth|born|(^|[^a-z])dob")
_WRITTEN_DATE = re.compile(
    r"\s*(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)"
    r"(?:[T ,]+(\d\d?):(\d\d)(?::(\d\d))?\S*?\s*([AaPp][Mm])?)?\s*"
)
_GLANCED_NAMES = 5  # Words for a missing date may come first.
# The correlation of adjacent rows' labels from which their order counts as time: beside a column
# that only rises, and with none.
_LEAST_CORRELATION, _LEAST_UNAIDED_CORRELATION = 0.5, 0.9


def by_column(data: Dataset, label: Array) -> RowKey | None:
    """Return a column of times, if the table is sorted by it or the label wanders with it."""
    sample = slice(None, None, -(-data.num_rows // _SAMPLE_ROWS))
    for column, is_date in _time_columns(data):
        times = _times_in(data, column, sample)
        if times is None or np.isnan(times).mean() > 0.05:
            continue
        known = times[~np.isnan(times)]
        if (count := len(np.unique(known))) < (_LEAST_DATES if is_date else _LEAST_NUMBERS):
            continue
        steps = np.sign(np.diff(known))
        # Sorted either way, or within each shop's rows, say. A number may be any other quantity.
        is_sorted = abs(steps.sum()) >= np.count_nonzero(steps) * (0.8 if is_date else 1)
        if is_date:  # A few moments of one day are no history.
            is_sorted &= (count < _LEAST_NUMBERS) * _DAY <= np.ptp(known) <= _GENERATION
        is_fine = is_date and count >= _LEAST_NUMBERS
        if not (is_sorted or (is_fine and _wanders(label[sample][times.argsort(kind="stable")]))):
            continue
        if (times := _times_in(data, column, slice(None))) is not None:
            undated_first = np.nan_to_num(times, nan=-np.inf)
            return RowKey(numbered(undated_first), data.schema.describe(column), column)
    return None


def by_row_order(data: Dataset, label: Array, groups: RowKey | None) -> RowKey | None:
    """Return the rows' order, if the label wanders along it, as it does in no sorted table.

    It must do so from one of the `groups` to the next, too.
    """
    first = label[:_SAMPLE_ROWS]
    steps = np.square(np.diff(first, axis=0)).sum(axis=1)
    if groups is not None:
        steps = steps[np.diff(groups.values[:_SAMPLE_ROWS]) != 0]
    correlation = 1 - steps.sum() / max(2 * len(steps) * first.var(axis=0).sum(), 1e-9)
    if correlation < _LEAST_CORRELATION or not _wanders(first):
        return None
    places = np.arange(min(data.num_features, _MOST_COLUMNS))
    cells = data.features.read_wide(slice(None, None, -(-data.num_rows // _SAMPLE_ROWS)), places)
    rises = (cells[1:] >= cells[:-1]).all(axis=0) & (cells[-1] > cells[0])
    for at in places:
        if at in data.schema.levels:
            rises[at], count = False, len(np.unique(cells[:, at]))
            if count > _BLOCKS / 4 and np.count_nonzero(np.diff(cells[:, at])) < count:
                return None  # It is sorted by these categories, whose labels differ.
    if rises.any() or correlation >= _LEAST_UNAIDED_CORRELATION:
        return RowKey(np.arange(data.num_rows), "row order")
    return None


def _time_columns(data: Dataset) -> Iterator[tuple[int, bool]]:
    """Yield the columns that may be times, each with whether it holds dates. Dates come first."""
    schema = data.schema
    names = {
        at: re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
        for at, name in enumerate(schema.names or ())
    }
    dates = [at for at, kind in schema.kinds.items() if kind in DATES] + [
        at
        for at, own in schema.levels.items()
        if any(_WRITTEN_DATE.match(str(name)) for name in (own.names or ())[:_GLANCED_NAMES])
    ]
    named = [at for at, name in names.items() if _TIME_NAME.search(name)]
    for at in dict.fromkeys([*dates, *named][:_MOST_COLUMNS]):
        if not _BIRTH_NAME.search(names.get(at, "")) and (at in dates or at not in schema.levels):
            yield at, at in dates


def _times_in(data: Dataset, column: int, rows: slice) -> Array | None:
    """Return a column's numbers, or the seconds of dates that are text. None if it is not dates."""
    values = data.features.read_wide(rows, np.array([column]))[:, 0]
    if (levels := data.schema.levels.get(column)) is None:
        return values
    if (seconds := _seconds_in(levels.names or ())) is None:
        return None
    return np.append(seconds, np.nan).take(np.nan_to_num(values, nan=-1).astype(np.intp))


def _seconds_in(names: Sequence[Any]) -> Array | None:
    """Read dates in ISO 8601, or with their day, month and year in any one usual order.

    If several orders fit, take the one that leaves the shortest gap, as the right one does for the
    first days of months. The result only sorts rows, and is never a feature.
    """
    readings = []
    for order in ("ymd", "mdy", "dmy"):
        try:
            readings.append(np.array([_seconds_of(str(name), order) for name in names]))
        except ValueError:
            continue
        if order == "ymd":  # A year of four digits in front leaves no doubt.
            break
    return min(
        readings, key=lambda it: np.diff(np.sort(it[~np.isnan(it)])).max(initial=0), default=None
    )


def _seconds_of(text: str, order: str) -> float:
    """Raise a ValueError unless the text is a date in that order, or a word for a missing one."""
    for kind in DATES:
        if (seconds := value_of(text, kind)) is not None:
            return seconds
    if not (parts := _WRITTEN_DATE.fullmatch(text)):
        raise ValueError(text)
    written = dict(zip(order, parts.group(1, 3, 4), strict=True))
    hour, minute, second, half = parts.groups("0")[4:]
    if len(written["y"]) < (4 if order == "ymd" else 2):
        raise ValueError(text)
    year = int(written["y"])
    year += 0 if len(written["y"]) == 4 else 2000 if year < 69 else 1900  # As strptime has it
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half.lower() == "pm")
    clock = hours, int(minute), int(second)
    return seconds_of(datetime.datetime(year, int(written["m"]), int(written["d"]), *clock))


def _wanders(label: Array) -> bool:
    """Whether nearby rows share ups and downs of the label that no smooth curve would follow.

    The means of blocks of rows then bend at most blocks, by more than noise would make them. A
    smooth curve bends far less over one block than over three, and a few steps move no median.
    """
    size = max(_LEAST_BLOCK_ROWS, len(label) // _BLOCKS // 2 * 2)
    if (count := len(label) // size) < 50:
        return False
    values = label[: count * size, label.var(axis=0).argmax()].reshape(count, size)
    means = values.mean(axis=1)
    noise = np.square(values[:, ::2].mean(axis=1) - values[:, 1::2].mean(axis=1)).mean() / 4

    def bend(step: int) -> float:
        """Return the variance of a block's mean around its neighbours', less that of noise."""
        bends = means[: -2 * step] - 2 * means[step:-step] + means[2 * step :]
        return float(np.median(np.square(bends)) / 0.455 / 6 - noise)  # 0.455: the median of chi²

    is_clear = bend(1) > max(noise * 15 / np.sqrt(count), 1e-4 * values.var())
    return bool(is_clear and bend(1) > bend(3) / 15)
