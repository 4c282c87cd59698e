"""Which rows of a table belong together, and their order in time: as stated, or as found."""

import datetime
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.bins.rounding import RoundedFeatures
from graftboost.core.data.numbers import is_present, require
from graftboost.core.data.targets import Targets
from graftboost.core.data.times import objects_as_seconds
from graftboost.core.dataset import Dataset
from graftboost.core.dependence import copies, entities, series
from graftboost.core.dependence.numbering import RowKey, joined, numbered, roots_of

_LEAST_ROWS = 50  # Fewer show no pattern for sure.
_MOST_CLASSES = 8


def of(
    data: Dataset, groups: Any, time: Any, has_classes: bool
) -> tuple[RowKey | None, RowKey | None]:
    """Return the rows' groups and their times, each None if there are none.

    An argument that is None is looked for in the data, and one that is False is not.
    """
    grouping = None if groups is None or groups is False else stated_groups(data, groups)
    order = None if time is None or time is False else stated_time(data, time)
    starts = data.targets.group_starts
    is_readable = not isinstance(data.features, RoundedFeatures)
    if (groups is None or time is None) and data.num_rows >= _LEAST_ROWS and is_readable:
        label = _comparable(data.targets, has_classes)
        if time is None:
            order = series.by_column(data, label)
        is_plain = groups is None and order is None and starts is None
        # Known entities do recur in a table's future, and are then worth learning by heart.
        entity = entities.find(data, label) if is_plain else None
        if groups is None:
            grouping = entity or copies.find(data, label)
        if is_plain and time is None and (order := series.by_row_order(data, label, grouping)):
            grouping = None if entity else grouping
    if starts is None:
        return grouping, order
    queries = query_indices(data.targets)
    if order is not None:  # A query stays whole, at the time of its last row.
        order = attrs.evolve(order, values=np.maximum.reduceat(order.values, starts[:-1])[queries])
    if grouping is not None:
        whole = numbered(
            joined(starts[queries], np.arange(len(queries)), roots_of(grouping.values))
        )
        # One document may be in many queries, and such repeats would join them all.
        if groups is not None or np.bincount(whole).max() < data.num_rows / 10:
            return attrs.evolve(grouping, values=whole), order
    return RowKey(queries, "queries"), order


def _comparable(targets: Targets, has_classes: bool) -> Array:
    """Return (rows, columns) values whose squared differences tell how unlike two labels are."""
    label = label_of(targets)
    if has_classes:
        commonest = np.argsort(-np.bincount(label.astype(np.intp)), kind="stable")[:_MOST_CLASSES]
        return np.asarray(label[:, None] == commonest, np.float32)
    # Ranks, so that outliers do not decide
    quantiles = np.sort(label[:: -(-len(label) // 1000)])
    low, high = (np.searchsorted(quantiles, label, side) for side in ("left", "right"))
    return np.asarray((low + high)[:, None] / len(quantiles), np.float32)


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
    if given is True:
        raise DataError(f"{argument!r} must be an array, the name of a column, None or False.")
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
