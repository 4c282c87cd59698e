"""Where each feature's codes are kept. No choice made here changes the model.

A *column* is a feature that is not constant; it has a range of bins in a histogram. Its codes are
kept in one of three ways:

- In a *lane* of its own: a byte for each row, or two if it has more codes.
- In a lane that it shares with a bundle of others. A row's byte is 0 if all have their usual code,
  and else names one feature's bin. If several are unusual in one row, the others become entries.
- As *entries*: for each row, a sorted list of histogram bins.

The last two store nothing for a column's usual code, whose sums are the node's less the others'.

Lanes share a 64-bit word, eight or four to one. Their columns are a *tile*: one load feeds up to
eight histogram updates, and the tile's histogram fits in the first-level cache. A row's words for
up to four tiles lie side by side in a *panel*, because a deep node's rows are far apart and each
cache line fetched should serve many. Columns without a lane are cut into tiles of like size.
"""

import math
from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.bins.mappers import BinMappers
from graftboost.core.bins.parameters import BYTE_CODES
from graftboost.core.bins.sample import Sample
from graftboost.core.data.features import SparseFeatures
from graftboost.core.matrix.bundling import NO_BUNDLE, groupings

NO_LANE = ALL_STORED = -1
MOST_PANEL_WORDS = 4
# The time that an entry takes, and that a row takes for having any, against a lane's cell.
ENTRY_COST, _COST_OF_ANY_ENTRIES = 4, 10

COLUMN = np.dtype(
    [
        ("feature", "i4"),
        ("offset", "i4"),  # Where its bins begin in a histogram
        ("size", "i4"),
        ("usual_code", "i4"),  # Or ALL_STORED
        ("lane", "i4"),
        ("is_categorical", "u1"),
        ("has_entries", "u1"),
        ("stores_missing", "u1"),  # If not, its bin of missing values is empty or the usual one.
    ],
    align=True,
)
_SPAN = [(name, "i8") for name in ("first_column", "column_count", "offset", "size")]
# A lane's code is (words[panel, row, word] >> shift) & mask, and means the bin `offset` + code.
LANE = np.dtype([*_SPAN, *((name, "i8") for name in ("panel", "word", "shift", "mask"))])
TILE = np.dtype([*_SPAN, *((name, "i8") for name in ("first_lane", "lane_count", "has_entries"))])

_MOST_UNUSUAL_FOR_BUNDLING = 0.5
_LEAST_UNUSUAL_FOR_LANE = 0.15
_BINS_PER_TILE = 2048


class Layout(NamedTuple):
    columns: Array
    lanes: Array
    tiles: Array

    @property
    def bins(self) -> int:
        return int(self.tiles["offset"][-1] + self.tiles["size"][-1])


def lay_out(mappers: BinMappers, usual_codes: Array, sample: Sample, enable_bundle: bool) -> Layout:
    """Choose lanes, bundles and entries from how often each feature is unusual."""
    features = np.flatnonzero(~mappers.is_constant)
    features = features if len(features) else np.zeros(1, np.int64)
    sizes, unusual = mappers.sizes[features], 1 - mappers.usual_shares[features]
    may_skip = unusual <= _MOST_UNUSUAL_FOR_BUNDLING
    if isinstance(sample.features, SparseFeatures):  # Only stored cells are visited.
        usual, absent = mappers.usual_values[features], sample.absent_values()[features]
        may_skip &= (usual == absent) | (np.isnan(usual) & np.isnan(absent))

    choices = [np.full(len(features), NO_BUNDLE)]
    members = np.flatnonzero(may_skip & (sizes < BYTE_CODES // 2))
    if enable_bundle and len(members) > 1:
        chosen = features[members]
        pattern = sample.rows_other_than(chosen, mappers.usual_values[chosen])
        for found in groupings(*pattern, sizes[members], len(sample.rows), sample.threads):
            choices.append(choices[0].copy())
            choices[-1][members] = found
    plans = [_assign_lanes(bundles, unusual, may_skip) for bundles in choices]
    owners = min(plans, key=lambda plan: plan[1])[0]
    return _tabulate(mappers, features, owners, usual_codes)


def _assign_lanes(bundles: Array, unusual: Array, may_skip: Array) -> tuple[Array, float]:
    """Return a number that each feature shares with those in its lane, or NO_LANE, and the cost."""
    groups = np.where(bundles == NO_BUNDLE, bundles.max() + 1 + np.arange(len(bundles)), bundles)
    is_thin = may_skip & (np.bincount(groups, unusual)[groups] < _LEAST_UNUSUAL_FOR_LANE)
    as_entries = _COST_OF_ANY_ENTRIES + ENTRY_COST * unusual[is_thin].sum()
    as_lanes, others = (np.count_nonzero(np.bincount(groups[part])) for part in (is_thin, ~is_thin))
    owners = np.where(is_thin & (as_entries < as_lanes), NO_LANE, groups)
    return owners, float(others + min(as_entries, as_lanes))


def _tabulate(mappers: BinMappers, features: Array, owners: Array, usual_codes: Array) -> Layout:
    """Fill in the tables, with byte lanes first, then wide lanes, then entries, the rarest last."""
    kinds = np.where(owners == NO_LANE, 2, mappers.sizes[features] > BYTE_CODES)
    order = np.lexsort((mappers.usual_shares[features] * (kinds == 2), owners, kinds))
    features, owners, kinds = features[order], owners[order], kinds[order]
    sizes, in_lanes = mappers.sizes[features], int(np.count_nonzero(owners != NO_LANE))

    firsts = np.flatnonzero(np.diff(owners[:in_lanes], prepend=NO_LANE))
    is_bundle = np.diff(firsts, append=in_lanes) > 1
    padding = np.zeros(len(features), np.int64)
    padding[firsts] = is_bundle  # A bin for the code 0, which nothing reads.
    ends = np.cumsum(sizes + padding)
    if ends[-1] >= 2**31:
        raise DataError(f"The features have {ends[-1]} bins in all; lower max_bin.")
    begins = ends - sizes - padding

    def spans(kind: "np.dtype[np.void]", firsts: Array, stop: int) -> Array:
        table = np.zeros(len(firsts), kind)
        table["first_column"], table["column_count"] = firsts, np.diff(firsts, append=stop)
        table["offset"] = begins[firsts]
        table["size"] = ends[firsts + table["column_count"] - 1] - begins[firsts]
        return table

    lanes, bits = spans(LANE, firsts, in_lanes), np.where(kinds[firsts], 16, 8)
    place = np.arange(len(lanes)) - kinds[firsts] * np.count_nonzero(bits == 8)
    lanes["shift"], lanes["mask"] = place * bits % 64, 2**bits - 1
    first_lanes = np.flatnonzero(lanes["shift"] == 0)
    width = math.ceil(len(first_lanes) / max(1, math.ceil(len(first_lanes) / MOST_PANEL_WORDS)))
    lanes["panel"], lanes["word"] = np.divmod(np.cumsum(lanes["shift"] == 0) - 1, max(1, width))

    loose = in_lanes + np.flatnonzero(np.diff(begins[in_lanes:] // _BINS_PER_TILE, prepend=-1))
    tiles = spans(TILE, np.append(firsts[first_lanes], loose), len(features))
    tiles["first_lane"][: len(first_lanes)] = first_lanes
    tiles["lane_count"][: len(first_lanes)] = np.diff(first_lanes, append=len(lanes))

    columns = np.zeros(len(features), COLUMN)
    columns["feature"], columns["offset"], columns["size"] = features, ends - sizes, sizes
    columns["is_categorical"], columns["lane"] = mappers.is_categorical[features], NO_LANE
    columns["lane"][:in_lanes] = np.repeat(np.arange(len(lanes)), lanes["column_count"])
    columns["usual_code"] = usual_codes[features]
    columns["usual_code"][firsts[~is_bundle]] = ALL_STORED
    columns["stores_missing"][firsts[~is_bundle]] = True
    return Layout(columns, lanes, tiles)
