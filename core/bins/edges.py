"""Choosing bin edges from sorted values.

Edges are values of the data, as XGBoost's thresholds are. A feature with few enough distinct values
gets a bin for each, and the others get weighted quantiles. A row's *mass* is what it weighs in
those quantiles: its weight under `hist`, and its hessian under `approx`.
"""

from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.bins.sample import SortedColumns
from graftboost.core.compute.jit import kernel, subroutine, unsigned

_DISTINCT = np.dtype([("mass", "f8"), ("value", "f8"), ("rows", "i8")], align=True)


class FoundEdges(NamedTuple):
    edges: Array  # All features' edges, end to end, in the dtype of the sorted values
    counts: Array  # (features,)
    default_values: Array  # (features,) the most frequent value, which may be NaN
    default_shares: Array  # (features,) its share of the rows
    lowest: Array  # (features,) the least value, or NaN if all are missing
    above_default: Array  # (features,) the least value above the most frequent, or NaN if none is
    has_room: Array  # (features,) whether there are fewer distinct values than bins


def find_edges(
    columns: SortedColumns, rows: int, masses: Array | None, bins: Array, least_rows: int
) -> FoundEdges:
    """Find some features' edges. `masses` has an item for each of the sample's `rows`.

    `bins` has the most bins for every feature of the data, and `least_rows` is `min_data_in_bin`.
    """
    lengths = np.diff(columns.starts)
    bins = bins[columns.first_feature :][: len(lengths)]
    found = FoundEdges(
        edges=np.empty(np.minimum(bins, lengths).sum(), columns.values.dtype),
        counts=np.empty(len(lengths), np.int64),
        default_values=np.empty(len(lengths), columns.values.dtype),
        default_shares=np.empty(len(lengths)),
        lowest=np.empty(len(lengths), columns.values.dtype),
        above_default=np.empty(len(lengths), columns.values.dtype),
        has_room=np.empty(len(lengths), np.bool_),
    )
    ordered, total = (
        (np.empty(0), rows) if masses is None else (masses[columns.order], masses.sum())
    )
    distinct = np.empty(lengths.max() + 1, _DISTINCT)
    _find_edges(columns, ordered, rows, float(total), bins, least_rows, distinct, found)
    return found._replace(edges=found.edges[: found.counts.sum()].copy())


@kernel
def _find_edges(
    columns: SortedColumns,
    masses: Array,
    rows: int,
    total_mass: float,
    bins: Array,
    least_rows: int,
    scratch: Array,
    found: FoundEdges,
) -> None:
    """`masses` lines up with `columns.values`, or is empty for all ones."""
    written = 0
    for feature in range(len(bins)):
        start, stop = columns.starts[feature], columns.starts[feature + 1]
        values, own_masses = columns.values[start:stop], masses[start:stop]
        absent_rows = rows - len(values) if columns.absent[feature] == 0 else 0
        distinct = scratch[: _merge_equal(values, own_masses, absent_rows, total_mass, scratch)]
        present = most = after = 0
        for index in range(len(distinct)):
            item = distinct[index]
            present += item.rows
            if item.rows > most:
                most, after, found.default_values[feature] = item.rows, index + 1, item.value
        found.above_default[feature] = distinct[after].value if after < len(distinct) else np.nan
        if rows - present > most:
            most, found.default_values[feature] = rows - present, np.nan
        found.default_shares[feature] = most / rows
        found.lowest[feature] = distinct[0].value if len(distinct) else np.nan
        found.has_room[feature] = len(distinct) < bins[feature]
        edges = found.edges[written:]
        found.counts[feature] = _cut(distinct, present, bins[feature], least_rows, edges)
        written += found.counts[feature]


@subroutine
def _merge_equal(
    values: Array, masses: Array, zeros: int, total_mass: float, distinct: Array
) -> int:
    """Fill `distinct` from sorted values and a number of implicit zeros, and return its length."""
    zeros_mass = float(zeros)
    if zeros and len(masses):
        for mass in masses:
            total_mass -= mass
        zeros_mass = max(0.0, total_mass)
    present = len(values)
    while present and np.isnan(values[present - 1]):
        present -= 1
    negative = 0 if zeros else present
    while negative < present and values[negative] < 0:
        negative += 1
    count = _append_runs(values[:negative], masses[:negative], distinct, 0, 0.0, 0)
    if zeros:
        item = distinct[count]
        item.value, item.mass, item.rows = 0, zeros_mass, zeros
        rest = slice(negative, present)
        count = _append_runs(values[rest], masses[rest], distinct, count + 1, zeros_mass, zeros)
    return count


@subroutine
def _append_runs(
    values: Array, masses: Array, distinct: Array, count: int, mass: float, rows: int
) -> int:
    """Append to `count` items. With `rows`, the last is zero and has that `mass` so far.

    The run so far is written at every value, so that there is no branch to mispredict.
    """
    last = 0.0 if rows else np.nan
    for index in range(len(values)):
        value = np.float64(values[index]) + 0.0  # Adding turns -0 into 0.
        goes_on = value == last
        count, rows, last = count + 1 - goes_on, rows * goes_on + 1, value
        mass = mass * goes_on + masses[index] if len(masses) else float(rows)
        item = distinct[unsigned(count - 1)]
        item.value, item.mass, item.rows = value, mass, rows
    return count


@subroutine
def _cut(distinct: Array, rows_left: int, bins: int, least_rows: int, edges: Array) -> int:
    """Write edges that give all bins about the same mass, and return their count."""
    mass_left = _cap_heavy_values(distinct, bins)
    count, bin_mass, bin_rows = 0, 0.0, 0
    for index in range(len(distinct)):
        item, bins_left = distinct[index], bins - count
        is_full = (bin_mass + item.mass / 2) * bins_left > mass_left
        is_allowed = bins_left > 1 and min(bin_rows, rows_left) >= least_rows
        if is_allowed and (is_full or len(distinct) - index < bins_left):
            edges[count] = item.value
            count += 1
            mass_left -= bin_mass
            bin_mass, bin_rows = 0.0, 0
        bin_mass += item.mass
        bin_rows += item.rows
        rows_left -= item.rows
    return count


@subroutine
def _cap_heavy_values(distinct: Array, bins: int) -> float:
    """Cap each value's mass at that of one bin, since it cannot fill more. Return the new total."""
    total = 0.0
    for _ in range(16):
        cap, earlier_total = (total / bins if total else np.inf), total
        total = heaviest = 0.0
        for item in distinct:
            item.mass = min(item.mass, cap)
            total, heaviest = total + item.mass, max(heaviest, item.mass)
        if len(distinct) <= bins or heaviest <= total / bins:
            break
        if 0.99 * earlier_total < total <= earlier_total:
            break
    return total
