"""How the binned matrix stores each feature's bin indices. No choice here changes the model.

A *column* is a feature that is not constant. All columns' bins lie end to end in a histogram, and a
*global bin* is a place there: the column's `offset` plus a bin index. A column is stored in one of
three ways:

- In a *feature group* of its own: a byte for each row, or two if it has over 256 bins.
- In a feature group that it shares, by exclusive feature bundling (`bundling.py`). A row's byte is
  0 if all the bundle's features are in their default bin, and else names one feature's bin. If
  several are outside it in one row, the others become sparse bins.
- As *sparse bins*: for each row a sorted list of global bins, in CSR form.

The last two store nothing for a column's default bin. Its sums are the node's minus those of the
column's other bins.

Up to eight one-byte groups, or four two-byte ones, share a 64-bit *word* for each row. Their
columns are a *tile*: one load feeds all their histogram updates, and its histogram fits in the
first-level cache. Sparse columns are cut into tiles of about the same number of bins.

A row's words for up to four tiles lie side by side in a *panel*. A deep node's rows are far apart,
so each cache line that is fetched should serve many features.

    words[panel, row] = | word of tile 0 | word of tile 1 | word of tile 2 | word of tile 3 |
    one word          = | group 0 | group 1 | ... | group 7 |
"""

import math
from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.bins.mappers import BinMappers
from graftboost.core.bins.parameters import BINS_PER_BYTE
from graftboost.core.bins.sample import Sample
from graftboost.core.data.features import SparseFeatures
from graftboost.core.matrix.bundling import NO_BUNDLE, find_bundles

NO_GROUP = ALL_STORED = -1
MOST_PANEL_WORDS = 4
# The time to add one sparse bin, and a row's overhead for having any, where a feature group takes
# 1.
SPARSE_COST, _COST_OF_SPARSE_ROW = 4, 10

COLUMN = np.dtype(
    [
        ("feature", "i4"),
        ("offset", "i4"),  # Where its bins begin in a histogram
        ("size", "i4"),
        ("default_bin", "i4"),  # ALL_STORED if it has a group of its own, which stores every bin
        ("group", "i4"),  # Or NO_GROUP
        ("is_categorical", "u1"),
        ("has_sparse", "u1"),
        ("stores_missing", "u1"),  # If not, its missing bin is empty, or is the default bin.
    ],
    align=True,
)
_SPAN = [(name, "i8") for name in ("first_column", "column_count", "offset", "size")]
# A group's value is (words[panel, row, word] >> shift) & mask. Plus `offset`, that is a global bin.
GROUP = np.dtype([*_SPAN, *((name, "i8") for name in ("panel", "word", "shift", "mask"))])
TILE = np.dtype([*_SPAN, *((name, "i8") for name in ("first_group", "group_count", "has_sparse"))])

_MOST_NON_DEFAULT_FOR_BUNDLING = 0.5
_LEAST_NON_DEFAULT_FOR_GROUP = 0.15
_BINS_PER_TILE = 2048


class Layout(NamedTuple):
    columns: Array
    groups: Array
    tiles: Array

    @property
    def bins(self) -> int:
        return int(self.tiles["offset"][-1] + self.tiles["size"][-1])


def lay_out(
    mappers: BinMappers, default_bins: Array, sample: Sample, enable_bundle: bool
) -> Layout:
    """Choose feature groups, bundles and sparse columns, by each feature's non-default share."""
    features = np.flatnonzero(~mappers.is_constant)
    features = features if len(features) else np.zeros(1, np.int64)
    sizes, non_default = mappers.sizes[features], 1 - mappers.default_shares[features]
    may_skip = non_default <= _MOST_NON_DEFAULT_FOR_BUNDLING
    if isinstance(sample.features, SparseFeatures):  # Only stored cells are visited.
        default, absent = mappers.default_values[features], sample.absent_values()[features]
        may_skip &= (default == absent) | (np.isnan(default) & np.isnan(absent))

    choices = [np.full(len(features), NO_BUNDLE)]
    members = np.flatnonzero(may_skip & (sizes < BINS_PER_BYTE // 2))
    if enable_bundle and len(members) > 1:
        chosen = features[members]
        pattern = sample.rows_other_than(chosen, mappers.default_values[chosen])
        for found in find_bundles(*pattern, sizes[members], len(sample.rows), sample.threads):
            choices.append(choices[0].copy())
            choices[-1][members] = found
    plans = [_assign_groups(bundles, non_default, may_skip) for bundles in choices]
    owners = min(plans, key=lambda plan: plan[1])[0]
    return _tabulate(mappers, features, owners, default_bins)


def _assign_groups(bundles: Array, non_default: Array, may_skip: Array) -> tuple[Array, float]:
    """Return a label of each feature's group, or NO_GROUP for sparse bins, and the cost per row."""
    labels = np.where(bundles == NO_BUNDLE, bundles.max() + 1 + np.arange(len(bundles)), bundles)
    is_thin = may_skip & (np.bincount(labels, non_default)[labels] < _LEAST_NON_DEFAULT_FOR_GROUP)
    as_sparse = _COST_OF_SPARSE_ROW + SPARSE_COST * non_default[is_thin].sum()
    as_groups, others = (
        np.count_nonzero(np.bincount(labels[part])) for part in (is_thin, ~is_thin)
    )
    owners = np.where(is_thin & (as_sparse < as_groups), NO_GROUP, labels)
    return owners, float(others + min(as_sparse, as_groups))


def _tabulate(mappers: BinMappers, features: Array, owners: Array, default_bins: Array) -> Layout:
    """Fill in the tables: one-byte groups, two-byte groups, then sparse columns, rarest last.

    Numeric columns with a byte of their own come first, by falling size, so that they share tiles.
    """
    kinds = np.where(owners == NO_GROUP, 2, mappers.sizes[features] > BINS_PER_BYTE)
    sizes, is_alone = mappers.sizes[features], np.bincount(owners + 1)[owners + 1] == 1
    ranks = mappers.default_shares[features]
    ranks[kinds == 0] = -(sizes * (is_alone & ~mappers.is_categorical[features]))[kinds == 0]
    ranks[kinds == 1] = _deal_to_words(sizes[kinds == 1])
    order = np.lexsort((owners, ranks, kinds))
    features, owners, kinds, ranks = features[order], owners[order], kinds[order], ranks[order]
    sizes, in_groups = mappers.sizes[features], int(np.count_nonzero(owners != NO_GROUP))

    firsts = np.flatnonzero(np.diff(owners[:in_groups], prepend=NO_GROUP))
    is_bundle = np.diff(firsts, append=in_groups) > 1
    padding = np.zeros(len(features), np.int64)
    padding[firsts] = is_bundle  # A bin for the bundle's value 0, which nothing reads.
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

    groups, bits = spans(GROUP, firsts, in_groups), np.where(kinds[firsts], 16, 8)
    place, words = np.arange(len(groups)), ranks[kinds == 1]
    place[bits == 16] = np.arange(len(words)) - np.searchsorted(words, words)
    groups["shift"], groups["mask"] = place * bits % 64, 2**bits - 1
    first_groups = np.flatnonzero(groups["shift"] == 0)
    width = math.ceil(len(first_groups) / max(1, math.ceil(len(first_groups) / MOST_PANEL_WORDS)))
    groups["panel"], groups["word"] = np.divmod(np.cumsum(groups["shift"] == 0) - 1, max(1, width))

    loose = in_groups + np.flatnonzero(np.diff(begins[in_groups:] // _BINS_PER_TILE, prepend=-1))
    tiles = spans(TILE, np.append(firsts[first_groups], loose), len(features))
    tiles["first_group"][: len(first_groups)] = first_groups
    tiles["group_count"][: len(first_groups)] = np.diff(first_groups, append=len(groups))

    columns = np.zeros(len(features), COLUMN)
    columns["feature"], columns["offset"], columns["size"] = features, ends - sizes, sizes
    columns["is_categorical"], columns["group"] = mappers.is_categorical[features], NO_GROUP
    columns["group"][:in_groups] = np.repeat(np.arange(len(groups)), groups["column_count"])
    columns["default_bin"] = default_bins[features]
    columns["default_bin"][firsts[~is_bundle]] = ALL_STORED
    columns["stores_missing"][firsts[~is_bundle]] = True
    return Layout(columns, groups, tiles)


def _deal_to_words(sizes: Array) -> Array:
    """Return each two-byte group's word, so that threads get tiles of about equally many bins."""
    count = max(1, math.ceil(len(sizes) / 4))
    lap, place = np.divmod(np.argsort(np.argsort(-sizes, kind="stable")), count)
    return np.where(lap % 2, count - 1 - place, place)
