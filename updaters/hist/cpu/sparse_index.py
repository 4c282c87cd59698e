"""An inverted (column-major) index of each row block's sparse bins, for partitioning.

Without it, a split on a sparse column would search every row's list. Neighbouring global bins form
a *bucket*: one column, or several rare ones. A block's *cells*, one for each sparse bin, are sorted
by bucket. Each holds the row's place in the block and the bin's place in the bucket.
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
# Reading this many cells takes less time than the rest of partitioning a row block.
_CELLS_PER_BUCKET = 128


class SparseIndex(NamedTuple):
    cells: Array  # (sparse bins,) uint32: the bin's place << row_bits | the row's place
    starts: Array  # (blocks, buckets + 1) places in `cells`
    first_bins: Array  # (buckets,) uint32: each bucket's first global bin
    row_bits: Array  # One number


def index_sparse_bins(
    bins: BinnedData, block_starts: Array, folder: Path | None, threads: int
) -> SparseIndex:
    blocks, most_rows = len(block_starts) - 1, int(np.diff(block_starts).max())
    row_bits = most_rows.bit_length()
    has_any = len(bins.sparse_bins) > 0
    first_bins = _cut_buckets(bins, most_rows, 1 << _CELL_BITS - row_bits) if has_any else [0]
    index = SparseIndex(
        cells=storage.zeros(bins.sparse_bins.shape, np.uint32, folder),
        starts=storage.zeros((blocks, len(first_bins) + 1), np.int64, folder),
        first_bins=np.array(first_bins, np.uint32),
        row_bits=np.array([row_bits]),
    )
    if has_any:
        sizes = np.diff(first_bins, append=bins.layout.bins)
        buckets = np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)

        def fill(block: int) -> None:
            sparse_starts = bins.sparse_starts[block_starts[block] : block_starts[block + 1] + 1]
            _sort_by_bucket(bins.sparse_bins, sparse_starts, buckets, index, block)

        map_tasks(threads, fill, blocks)
    return index


def _cut_buckets(bins: BinnedData, block_rows: int, most_bins: int) -> Array:
    """Return each bucket's first bin."""
    filled = np.cumsum(bins.sparse_shares) * block_rows // _CELLS_PER_BUCKET
    firsts = bins.layout.columns["offset"][np.flatnonzero(np.diff(filled, prepend=0))]
    return np.union1d(firsts, np.arange(0, bins.layout.bins, most_bins))


@kernel
def _sort_by_bucket(
    sparse_bins: Array, sparse_starts: Array, buckets: Array, index: SparseIndex, block: int
) -> None:
    """Counting sort of one row block, given its (rows + 1,) `sparse_starts` and bins' buckets."""
    cursors, row_bits = index.starts[block, 1:], unsigned(index.row_bits[0])
    for global_bin in sparse_bins[sparse_starts[0] : sparse_starts[-1]]:
        cursors[buckets[global_bin]] += 1
    index.starts[block, 0] = total = sparse_starts[0]
    for bucket in range(len(cursors)):  # Each cursor ends as the next bucket's start.
        cursors[bucket], total = total, total + cursors[bucket]
    for row in range(len(sparse_starts) - 1):
        for global_bin in sparse_bins[sparse_starts[row] : sparse_starts[row + 1]]:
            own = buckets[global_bin]
            bin_place = unsigned(global_bin - index.first_bins[own])
            index.cells[unsigned(cursors[own])] = bin_place << row_bits | unsigned(row)
            cursors[own] += 1
