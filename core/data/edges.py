"""Choosing each feature's bin edges from a sample of the rows."""

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.compute.draws import draw_rows
from graftboost.core.compute.jit import kernel, subroutine
from graftboost.core.compute.pool import map_ranges, map_tasks
from graftboost.core.data.features import Features
from graftboost.core.keys import derive_key

_SAMPLE_ROWS = 120_000
_SAMPLE_ROWS_PER_BIN = 16
_COLUMNS_AT_ONCE = 8


def find_edges(features: Features, weight: Array | None, bins: int, threads: int) -> list[Array]:
    """Return, for each column, the float32 values at which its second and later bins begin.

    Edges are values of the data, as XGBoost's thresholds are. A column with at most `bins`
    distinct values in the sample gets a bin for each; the others get weighted quantiles.
    """
    rows = _sample_rows(features.num_rows, weight, bins, threads)
    sample_weight = None if weight is None else weight[rows]

    def edges_of_columns(start: int, stop: int) -> list[Array]:
        sample = features.read(rows, slice(start, stop))
        return [_column_edges(column, sample_weight, bins) for column in sample.T]

    worth_a_thread = 1 + 50_000 // features.num_rows
    groups = map_ranges(
        threads, edges_of_columns, features.num_columns, worth_a_thread, _COLUMNS_AT_ONCE
    )
    return [edges for group in groups for edges in group]


class SortedSample:
    """The sample with each column sorted, for finding edges under many weightings."""

    def __init__(self, features: Features, weight: Array | None, bins: int, threads: int) -> None:
        self.rows, self._bins = _sample_rows(features.num_rows, weight, bins, threads), bins
        columns = features.read(self.rows).T

        def sort(column: int) -> tuple[Array, Array]:
            order = np.argsort(columns[column], kind="stable").astype(np.int32)
            return columns[column][order], order

        self._columns = map_tasks(threads, sort, len(columns))

    def edges(self, masses: Array, threads: int) -> list[Array]:
        """Return what `find_edges` does, given a float64 weight for each of `rows`."""

        def edges_of_column(column: int) -> Array:
            values, order = self._columns[column]
            return _edges_of_sorted(values.copy(), masses[order], self._bins)

        return map_tasks(threads if len(masses) > 5000 else 1, edges_of_column, len(self._columns))


def _sample_rows(rows: int, weight: Array | None, bins: int, threads: int) -> Array:
    """Sample by a hash of the row alone, so that bins belong to the data and not to a seed."""
    wanted = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_BIN * bins)
    available = rows if weight is None else int(np.count_nonzero(weight))
    chosen = draw_rows(derive_key("bin edges"), rows, wanted / available, threads)
    return np.flatnonzero(chosen if weight is None else chosen & (weight > 0))


def _column_edges(column: Array, weight: Array | None, bins: int) -> Array:
    if weight is None:
        values, masses = np.sort(column), np.ones(len(column))
    else:
        # Stable, so that the weights of equal values add up in the same order on every machine.
        order = np.argsort(column, kind="stable")
        values, masses = column[order], weight[order].astype(np.float64)
    return _edges_of_sorted(values, masses, bins)


def _edges_of_sorted(values: Array, masses: Array, bins: int) -> Array:
    edges = np.empty(min(bins, len(values)), np.float32)
    return edges[: _choose_edges(values, masses, bins, edges)].copy()


@kernel
def _choose_edges(values: Array, masses: Array, bins: int, edges: Array) -> int:
    """Write edges and return their count. `values` is sorted, NaN last; inputs are overwritten."""
    distinct = 0
    for index in range(len(values)):
        if np.isnan(values[index]):
            break
        if distinct and values[index] == values[distinct - 1]:
            masses[distinct - 1] += masses[index]
        else:
            values[distinct] = values[index] + np.float32(0)  # Turns -0 into 0.
            masses[distinct] = masses[index]
            distinct += 1

    remaining = _cap_heavy_values(masses[:distinct], bins)
    count, filled = 0, 0.0
    for index in range(distinct):
        bins_left = bins - count
        is_full = filled + masses[index] / 2 > remaining / bins_left
        if index > 0 and bins_left > 1 and (is_full or distinct - index < bins_left):
            edges[count] = values[index]
            count += 1
            remaining -= filled
            filled = 0.0
        filled += masses[index]
    return count


@subroutine
def _cap_heavy_values(masses: Array, bins: int) -> float:
    """Count no value as more than one bin's worth, since it cannot fill more. Return the total."""
    total = 0.0
    for _ in range(16):
        cap, earlier_total = (total / bins if total else np.inf), total
        total = 0.0
        for index in range(len(masses)):
            masses[index] = min(masses[index], cap)
            total += masses[index]
        if len(masses) <= bins or 0.99 * earlier_total < total <= earlier_total:
            break
    return total
