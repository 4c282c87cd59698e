"""Which rows of a table belong together, and their order in time: as stated, or as found."""

import datetime
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.data.numbers import is_present, require
from graftboost.core.data.targets import Targets
from graftboost.core.data.times import objects_as_seconds
from graftboost.core.dataset import Dataset


@attrs.frozen(eq=False)
class RowKey:
    """A number for each row, such as its group or its time. `source` tells the user where from."""

    values: Array
    source: str
    column: int | None = None


def of(
    data: Dataset, groups: Any, time: Any, has_classes: bool
) -> tuple[RowKey | None, RowKey | None]:
    """Return the rows' groups and their times, each None if there are none."""
    grouping = None if groups is None else stated_groups(data, groups)
    order = None if time is None else stated_time(data, time)
    if data.targets.group_starts is None:
        return grouping, order
    queries = query_indices(data.targets)
    if order is not None:  # A query stays whole, at the time of its last row.
        latest = np.maximum.reduceat(order.values, data.targets.group_starts[:-1])
        order = attrs.evolve(order, values=latest[queries])
    if grouping is None:
        return RowKey(queries, "queries"), order
    return attrs.evolve(grouping, values=merged(grouping.values, queries)), order


def merged(first: Array, second: Array) -> Array:
    """Return the smallest groups that keep those of both numberings whole."""
    groups = first
    while True:
        before = groups
        for numbering in (second, first):
            lowest = np.full(numbering.max() + 1, len(groups))
            np.minimum.at(lowest, numbering, groups)
            groups = lowest[numbering]
        if np.array_equal(groups, before):
            return numbered(groups)
        groups = lowest[groups]  # Following the links halves the chains that are left.


def stated_groups(data: Dataset, groups: Any) -> RowKey:
    """Read `groups`, a column's name or an array. The result numbers the groups from 0."""
    given = _stated(data, groups, "groups")
    numbers: dict[Any, int] = {}
    values = given.values
    if values.dtype == object:  # These may not sort.
        values = np.array([numbers.setdefault(value, len(numbers)) for value in values])
    if not (values := numbered(values)).any():
        raise DataError("All rows are in one group, so none can be held out. Check 'groups'.")
    return attrs.evolve(given, values=values)


def stated_time(data: Dataset, time: Any) -> RowKey:
    """Read `time`, a column's name or an array. The result numbers the moments in order."""
    given = _stated(data, time, "time")
    values = given.values
    if values.dtype.kind in "OUST":
        values = _as_times(values)
    if not (values := numbered(values)).any():
        raise DataError("All rows have one time, so there is no future to hold out. Check 'time'.")
    return attrs.evolve(given, values=values)


def numbered(values: Array) -> Array:
    """Return each value's index among the sorted distinct ones."""
    return np.asarray(np.unique(values, return_inverse=True)[1])


def query_indices(targets: Targets) -> Array:
    """Return each row's query index. Without queries, each row is a query of its own."""
    if targets.group_starts is None:
        return np.arange(targets.num_rows)
    return np.repeat(np.arange(len(targets.group_starts) - 1), np.diff(targets.group_starts))


def label_of(targets: Targets) -> Array:
    """Return one float64 for each row: its first label, or the lower bound of a censored one."""
    known = targets.label if targets.label_lower_bound is None else targets.label_lower_bound
    return np.nan_to_num(known.reshape(targets.num_rows, -1)[:, 0].astype(np.float64), neginf=0)


def _stated(data: Dataset, given: Any, argument: str) -> RowKey:
    if not isinstance(given, str | int | np.integer):
        values = np.asarray(given)
        key = RowKey(values[:, 0] if values.shape[1:] == (1,) else values, "given")
        if key.values.shape != (data.num_rows,):
            raise DataError(
                f"{argument!r} must be a column's name, or have a value for each of the "
                f"{data.num_rows} rows; its shape is {values.shape}."
            )
    else:
        column = data.schema.index_of(given, argument)
        key = RowKey(_values_in(data, column), data.schema.describe(column), column)
    require(is_present(key.values), key.values, f"{argument!r} must not be missing")
    return key


def _values_in(data: Dataset, column: int) -> Array:
    """Return a column as the user gave it."""
    values = data.features.read_wide(slice(None), np.array([column]))[:, 0]
    if (levels := data.schema.levels.get(column)) is None:
        exact = data.features.verbatim(column)
        return values if exact is None else exact
    if levels.names is None:
        return values
    names = np.fromiter((*levels.names, None), object)
    return np.asarray(names[np.nan_to_num(values, nan=-1).astype(np.intp)])


def _as_times(values: Array) -> Array:
    """Turn objects or text into values that sort by time, which text itself may not."""
    try:
        if not isinstance(values[0], str | bytes):
            is_number = isinstance(values[0], int | float | np.number)
            return np.array(values.tolist()) if is_number else objects_as_seconds(values)
        try:
            return values.astype(np.float64)
        except ValueError:
            return objects_as_seconds(map(datetime.datetime.fromisoformat, values))
    except (TypeError, ValueError) as error:
        raise DataError(
            f"'time' must be numbers, dates, or text such as '2024-01-31 12:00': {error}"
        ) from None
