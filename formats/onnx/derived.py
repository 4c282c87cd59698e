"""A Graft estimator's derived columns.

Each step is rounded as the estimator rounds it, since a last bit can change a row's leaf.
"""

from calendar import isleap
from typing import assert_never

import attrs
import numpy as np

from graftboost.extend import Calendar, Derivation, Lookup, Pair, WeightedSums
from graftboost.formats.onnx.graph import Value
from graftboost.formats.onnx.inputs import Table

# The calendar repeats after 400 years. Counted from 1 March, each year has its leap day last.
_DAYS_IN_400_YEARS, _MARCH_OF_YEAR_0 = 146_097, -719_468
_MONTHS_FROM_MARCH = (31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31, 29)
_MARCH_TO_DECEMBER = sum(_MONTHS_FROM_MARCH[:10])


def with_derived_columns(table: Table, derivation: Derivation) -> Table:
    """Turn the user's columns into the model's features."""
    blocks, width = [], 0
    for step in derivation.steps:
        if isinstance(step, Calendar):
            block, count = _calendar(table, step), 4
        elif isinstance(step, Lookup):
            block, count = _looked_up(table, step, derivation), step.values.shape[1]
        elif isinstance(step, Pair):
            a, b = (table.columns([at]).astype(np.float32) for at in step.columns)
            block, count = _finite(a * b if step.kind == "product" else a / b), 1
        elif isinstance(step, WeightedSums):
            block, count = _weighted_sums(table, step), step.weights.shape[1]
        else:
            assert_never(step)
        blocks.append(block)
        width += count
    table = table.appended([*blocks, table.zeros()], width + 1)
    places = table.places[:-1].copy()
    places[list(derivation.replaced)] = table.places[-1]
    return attrs.evolve(table, places=places)


def _calendar(table: Table, step: Calendar) -> Value:
    graph, dtype = table.values.graph, np.float64 if step.is_wide else np.float32
    seconds = table.columns([step.column]).astype(dtype).astype(np.float64)
    is_known = abs(seconds) < 1e15
    seconds = graph.where(is_known, seconds, 0)
    powers = graph.constant(2.0 ** np.arange(51), np.float64)
    power = graph.where(abs(seconds) >= powers, powers, 0).reduce("ReduceMax", 1, keepdims=True)
    seconds = graph.apply("Floor", seconds + power * (float(np.finfo(dtype).eps) / 2))
    whole = seconds.astype(np.int64)
    of_day = whole % 86_400
    days = (whole - of_day) / 86_400

    of_cycle = (days - _MARCH_OF_YEAR_0) % _DAYS_IN_400_YEARS
    leap_days = of_cycle / 1460 - of_cycle / 36_524 + of_cycle / (_DAYS_IN_400_YEARS - 1)
    year = (of_cycle - leap_days) / 365
    from_march = of_cycle - (year * 365 + year / 4 - year / 100)
    days_of_month = [day + 1 for length in _MONTHS_FROM_MARCH for day in range(length)]
    first_of_march = graph.constant([60 + isleap(it) for it in range(400)], np.int64).take(year, 0)
    parts = [
        of_day / 3600,
        (days + 3) % 7,
        graph.constant(days_of_month, np.int64).take(from_march, 0),
        from_march
        + graph.where(from_march < _MARCH_TO_DECEMBER, first_of_march, 1 - _MARCH_TO_DECEMBER),
    ]
    return graph.where(is_known, graph.joined(parts, np.float32), np.nan)


def _looked_up(table: Table, step: Lookup, derivation: Derivation) -> Value:
    key = table.codes[step.columns[0]] + 1
    for at in step.columns[1:]:
        key = key * (derivation.schema.levels[at].count + 1) + table.codes[at] + 1
    rows = key.places_among(step.keys, np.arange(len(step.keys)), len(step.keys))
    return key.graph.constant(step.values, np.float32).take(rows.reshape(0), axis=0)


def _weighted_sums(table: Table, step: WeightedSums) -> Value:
    cells = table.columns(step.columns).astype(np.float32)
    centred = cells.graph.where(cells.is_finite(), cells, step.centres) - step.centres
    first, *rest = (centred.take([at], axis=1) * row for at, row in enumerate(step.weights))
    return _finite(sum(rest, first))


def _finite(values: Value) -> Value:
    return values.graph.where(values.is_finite(), values, np.nan)
