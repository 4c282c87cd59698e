"""Deriving the columns of a few rows, with the results of `Encoding.apply` and none of its tables.

A call costs its own cells: statistics are looked up in dicts, and one kernel does all arithmetic.
"""

from typing import Any

import numpy as np

from graftboost.auto.encoding import Encoding, calendar_parts
from graftboost.auto.statistics import TargetStatistic
from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import kernel
from graftboost.core.data.numbers import as_float32
from graftboost.core.data.schema import Schema

_SUM, _PRODUCT, _RATIO = range(3)
_KIND_OF = {"sums": _SUM, "product": _PRODUCT, "ratio": _RATIO}
# An arithmetic column combines the terms from the `stop` of the one before it up to its own.
_RESULT = np.dtype([("kind", "i8"), ("stop", "i8")])
_TERM = np.dtype([("column", "i8"), ("centre", "f4"), ("weight", "f4")])


class RowEncoder:
    """Turns the cells that a RowReader returns into the columns that the Learner takes."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding
        schema, columns = encoding.schema, range(encoding.schema.num_features)
        self._dates, self._replaced = list(encoding.dates), encoding.replaced
        self._has_wide_times = bool(schema.kinds)  # See `Encoding.assemble`.
        self._lookups = [_lookup(table, schema) for table in encoding.statistics]
        results: list[tuple[int, int]] = []
        terms: list[tuple[int, float, float]] = []
        for it in encoding.arithmetic:
            for weights in it.weights.T:
                terms += zip((columns[at] for at in it.columns), it.centres, weights, strict=True)
                results.append((_KIND_OF[it.kind], len(terms)))
        self._results, self._terms = np.array(results, _RESULT), np.array(terms, _TERM)
        self._width = encoding.encoded_schema.num_features

    def encode(self, cells: Array) -> Array:
        """Return float64 (rows, encoded columns)."""
        rows = cells.tolist()
        if self._dates:
            times = cells[:, self._dates].ravel()
            parts = calendar_parts(times if self._has_wide_times else as_float32(times))
            for row, own in zip(
                rows, parts.reshape(-1, 4 * len(self._dates)).tolist(), strict=True
            ):
                row += own
        encoded = np.empty((len(rows), self._width))
        for index, row in enumerate(rows):
            for sizes, values, unseen in self._lookups:
                key = 0
                for column, size in sizes:
                    code = row[column]
                    key = key * size + (int(code) + 1 if code == code else 0)
                row += values.get(key, unseen)
            for column in self._replaced:
                row[column] = 0
            encoded[index, : len(row)] = row
        if len(self._results):
            _fill_arithmetic(self._results, self._terms, cells, encoded)
        return encoded


def _lookup(table: TargetStatistic, schema: Schema) -> tuple[Any, dict[int, Any], list[float]]:
    """Return what `keys_of` multiplies by for each column, and the values by key and if unseen."""
    sizes = [(column, schema.levels[column].count + 1) for column in table.columns]
    unseen = [float(np.float32(table.unseen_count)), *[0.0] * len(table.outputs)]
    return sizes, dict(zip(table.keys.tolist(), table.values.tolist(), strict=True)), unseen


@kernel
def _fill_arithmetic(results: Array, terms: Array, cells: Array, encoded: Array) -> None:
    """Fill the last columns of `encoded`, rounding each step as `Arithmetic.compute` does."""
    first = encoded.shape[1] - len(results)
    for row in range(len(cells)):
        start = 0
        for index in range(len(results)):
            kind, stop = results[index].kind, results[index].stop
            total = np.float32(0)
            if kind == _SUM:
                for at in range(start, stop):
                    value = np.float32(cells[row, terms[at].column])
                    if np.isfinite(value):
                        total += (value - terms[at].centre) * terms[at].weight
            else:
                left = np.float32(cells[row, terms[start].column])
                right = np.float32(cells[row, terms[start + 1].column])
                total = left * right if kind == _PRODUCT else left / right
            encoded[row, first + index] = total if np.isfinite(total) else np.nan
            start = stop
