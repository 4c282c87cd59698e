"""Finding the columns that may hold a node's best split, in a tile of many columns of few bins.

Word counts and one-hot columns have a threshold or two, so a loop for each column would be all
overhead. Each threshold has one *side* without the default bin, and that side is a single bin, or
the side of the threshold before it plus one bin. So a precomputed table of *steps* gives the sums
of all the tile's sides in one loop, and a second loop gives their gain proxies. Only the columns
near the highest are then searched.
"""

from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.bins.mappers import MISSING_BIN
from graftboost.core.compute import simd
from graftboost.core.compute.exponential import ROUNDER
from graftboost.core.compute.intrinsics import bits_of_float64
from graftboost.core.compute.jit import subroutine, unsigned
from graftboost.core.matrix.binned import BinnedData
from graftboost.core.matrix.layout import ALL_STORED
from graftboost.updaters.hist.grower.split_scoring import ProxyTerms, gain_proxy
from graftboost.updaters.hist.grower.state import ROUNDING_ALLOWANCE, SUMS, Grower

# `first` is the step that begins the side, counted from the tile's first.
_STEP = np.dtype([("bin", "u4"), ("first", "u4")], align=True)
_MOST_BINS_PER_COLUMN = 8


class Steps(NamedTuple):
    """Each tile's steps, and its *guards*: the bins of missing values that no step adds.

    A column whose guard is not empty is always searched.
    """

    steps: Array
    columns: Array  # (steps,) uint32: the column of each step
    guards: Array  # uint32 global bins
    guarded: Array  # (guards,) uint32: the column of each guard
    starts: Array  # (tiles + 1, 2) places among the steps and the guards


class Sides(NamedTuple):
    """One thread's working space."""

    sums: Array  # (steps of a tile + 4,) SUMS
    proxies: Array  # The gain proxy of each
    totals: Array  # SUMS of the bins of all steps before each

    @classmethod
    def allocate(cls, steps: Steps) -> "Sides":
        most = np.diff(steps.starts[:, 0]).max() + 4
        return cls(np.empty(most, SUMS), np.empty(most), np.zeros(most, SUMS))


def plan_steps(bins: BinnedData) -> Steps:
    """Return the steps of the tiles that have short columns and no categories."""
    tiles, columns = bins.layout.tiles, bins.layout.columns
    is_short = tiles["size"] <= _MOST_BINS_PER_COLUMN * tiles["column_count"]
    is_short &= tiles["column_count"] > tiles["group_count"]
    is_short &= np.maximum.reduceat(columns["is_categorical"], tiles["first_column"]) == 0
    chosen = np.flatnonzero(np.repeat(is_short, tiles["column_count"])).astype(np.uint32)
    offsets, sizes, default = (columns[name][chosen] for name in ("offset", "size", "default_bin"))
    default = np.where(default == ALL_STORED, 1, default)
    # Another worker's rows may have missing values.
    is_guarded = (columns["stores_missing"][chosen] == 1) | (not bins.shard.is_whole)
    is_guarded &= default != MISSING_BIN
    # Sides grow up from the first bin and down from the last, towards the default bin. If that is
    # the missing one, both go through the whole column, since missing values may join either side.
    ups, downs = np.where(default == MISSING_BIN, sizes - 2, default - 1), sizes - 1 - default
    lengths = np.column_stack([ups, downs]).ravel()
    firsts = np.column_stack([offsets + 1, offsets + sizes - 1]).ravel()
    chains = np.repeat(np.arange(len(lengths)), lengths)
    taken = np.arange(len(chains)) - (np.cumsum(lengths) - lengths)[chains]
    steps = np.empty(len(chains), _STEP)
    steps["bin"] = firsts[chains] + taken * (1 - 2 * (chains & 1))
    owners, guarded = chosen[chains >> 1], chosen[is_guarded]
    bounds = np.append(tiles["first_column"], len(columns))
    starts = np.column_stack([np.searchsorted(owners, bounds), np.searchsorted(guarded, bounds)])
    steps["first"] = (
        np.arange(len(steps)) - taken - np.repeat(starts[:-1, 0], np.diff(starts[:, 0]))
    )
    return Steps(steps, owners, offsets[is_guarded].astype(np.uint32), guarded, starts)


@subroutine
def list_short_columns(
    grower: Grower,
    node: Any,
    table: Steps,
    tile_index: int,
    terms: ProxyTerms,
    found: float,
    sides: Sides,
    listed: Array,
) -> int:
    """Write the columns worth searching to `listed`, some maybe twice; return how many.

    `found` is a gain proxy that some other tile has reached, or 0.
    The node must satisfy `is_l2_only`, no feature may be monotone, and sums must be below 2**51.
    """
    bins, allowed = grower.histograms[node.slot, 0], grower.batch.allowed[node.batch_index]
    start, stop = table.starts[tile_index], table.starts[tile_index + 1]
    steps, owners = table.steps[start[0] : stop[0]], table.columns[start[0] : stop[0]]
    total = nothing = simd.vector_of((0, 0))
    for place in range(len(steps)):
        total = total + simd.load_pair(bins, steps[place].bin)
        simd.store_pair(sides.sums, place, total - simd.load_pair(sides.totals, steps[place].first))
        simd.store_pair(sides.totals, place + 1, total)
    for place in range(0 if grower.rules[0].allows_all else len(steps)):
        keep = -1 if allowed[unsigned(grower.columns[owners[place]].feature)] else 0
        simd.store_pair(sides.sums, place, simd.load_pair(sides.sums, place) & keep)
    for place in range(3):
        simd.store_pair(sides.sums, len(steps) + place, nothing)

    highest, count = _write_proxies(sides, len(steps), terms), 0
    least = ROUNDING_ALLOWANCE * max(highest, found)
    for first in range(0, len(steps) * (0 < least <= highest), 4):
        if simd.count(simd.load(sides.proxies, first) >= least):
            for column in owners[first : first + 4]:
                if count == 0 or listed[count - 1] != column:
                    listed[count] = column
                    count += allowed[grower.columns[column].feature]
    guards = table.guards[start[1] : stop[1]]
    for place in range(len(guards)):
        if bins[guards[place]].gradient | bins[guards[place]].hessian:
            listed[count] = table.guarded[start[1] + place]
            count += allowed[grower.columns[listed[count]].feature]
    return count


@subroutine
def _write_proxies(sides: Sides, count: int, terms: ProxyTerms) -> float:
    """Write the sides' gain proxies, and return the highest. Within each four the order differs."""
    highest, bias = simd.vector_of((0.0, 0.0, 0.0, 0.0)), bits_of_float64(ROUNDER)
    for first in range(0, count, 4):
        gradients, hessians = simd.unzip(
            simd.load(sides.sums, first) + bias, simd.load(sides.sums, first + 2) + bias
        )
        above, below, is_valid = gain_proxy(
            simd.floats_of_bits(gradients) - ROUNDER,
            simd.floats_of_bits(hessians) - ROUNDER,
            terms,
        )
        proxies = simd.zero_unless(is_valid, above / below)
        simd.store(sides.proxies, first, proxies)
        highest = simd.higher(highest, proxies)
    return float(simd.highest(highest))
