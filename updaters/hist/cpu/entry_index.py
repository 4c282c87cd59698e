"""Each shard's entries again, by bin, so that a split need not search every row for its column.

Neighbouring bins form a *bucket*: a column, or several that are rare. A shard's *cells* are sorted
by bucket, and each holds a row's place in the shard and a bin's place in the bucket.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import kernel, unsigned
from graftboost.core.compute.pool import map_tasks
from graftboost.core.data import storage
from graftboost.core.matrix.binned import BinnedData

_CELL_BITS = 32
# Reading so many cells takes less time than the rest of a shard's split.
_CELLS_PER_BUCKET = 128


class EntryIndex(NamedTuple):
    cells: Array  # (entries,) uint32: the bin's place << row_bits | the row's place
    starts: Array  # (shards, buckets + 1) places in `cells`
    first_bins: Array  # (buckets,) uint32
    row_bits: Array  # One number


def index_entries(
    bins: BinnedData, shard_starts: Array, folder: Path | None, threads: int
) -> EntryIndex:
    shards, most_rows = len(shard_starts) - 1, int(np.diff(shard_starts).max())
    row_bits = most_rows.bit_length()
    has_any = len(bins.entries) > 0
    first_bins = _cut_buckets(bins, most_rows, 1 << _CELL_BITS - row_bits) if has_any else [0]
    index = EntryIndex(
        cells=storage.zeros(bins.entries.shape, np.uint32, folder),
        starts=storage.zeros((shards, len(first_bins) + 1), np.int64, folder),
        first_bins=np.array(first_bins, np.uint32),
        row_bits=np.array([row_bits]),
    )
    if has_any:
        sizes = np.diff(first_bins, append=bins.layout.bins)
        buckets = np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)

        def fill(shard: int) -> None:
            entry_starts = bins.entry_starts[shard_starts[shard] : shard_starts[shard + 1] + 1]
            _deal_entries(bins.entries, entry_starts, buckets, index, shard)

        map_tasks(threads, fill, shards)
    return index


def _cut_buckets(bins: BinnedData, shard_rows: int, most_bins: int) -> Array:
    """Return each bucket's first bin."""
    filled = np.cumsum(bins.entry_shares) * shard_rows // _CELLS_PER_BUCKET
    firsts = bins.layout.columns["offset"][np.flatnonzero(np.diff(filled, prepend=0))]
    return np.union1d(firsts, np.arange(0, bins.layout.bins, most_bins))


@kernel
def _deal_entries(
    entries: Array, entry_starts: Array, buckets: Array, index: EntryIndex, shard: int
) -> None:
    """Fill in a shard, given its (rows + 1,) `entry_starts` and each bin's bucket."""
    cursors, row_bits = index.starts[shard, 1:], unsigned(index.row_bits[0])
    for bin_index in entries[entry_starts[0] : entry_starts[-1]]:
        cursors[buckets[bin_index]] += 1
    index.starts[shard, 0] = total = entry_starts[0]
    for bucket in range(len(cursors)):  # Each cursor ends as the next bucket's start.
        cursors[bucket], total = total, total + cursors[bucket]
    for row in range(len(entry_starts) - 1):
        for bin_index in entries[entry_starts[row] : entry_starts[row + 1]]:
            own = buckets[bin_index]
            bin_place = unsigned(bin_index - index.first_bins[own])
            index.cells[unsigned(cursors[own])] = bin_place << row_bits | unsigned(row)
            cursors[own] += 1
