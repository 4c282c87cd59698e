"""The CPU engine's arrays.

The rows are cut into *row blocks* of neighbouring rows, and each block keeps its own rows ordered
by node. So threads partition blocks without sharing anything, and a block's data stays in the cache
while all nodes of a batch visit it.

A node's rows within a block are a *row set*: a list, or a bit mask if they are many (see
`masks.py`). Rows that `subsample` left out have row sets of their own, so that they reach their
leaves but enter no histogram.

Histograms are built a *chunk* of a node's rows at a time, which is listed in `Buffers.rows`.

Data on disk is read a *page* of row blocks at a time, by all of a batch's builds together. So each
page is fetched once for a batch, and not once for each node.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.bins.parameters import BINS_PER_BYTE
from graftboost.core.compute.bits import WORD_BITS
from graftboost.core.data import storage
from graftboost.core.matrix.binned import BinnedData
from graftboost.core.matrix.layout import MOST_PANEL_WORDS, SPARSE_COST
from graftboost.updaters.hist.cpu.group_copies import GroupCopies
from graftboost.updaters.hist.cpu.short_columns import Sides, Steps, plan_steps
from graftboost.updaters.hist.cpu.sparse_index import SparseIndex, index_sparse_bins
from graftboost.updaters.hist.grower.state import SUMS, Capacity, Grower

SAMPLED, UNSAMPLED = 0, 1
BEGIN, END, IS_MASK = range(3)  # The fields of a row set
MASK_ROWS = WORD_BITS  # The rows in one word of a mask
BY_SHAPE, BY_ROWS, BY_COLUMNS = range(3)  # How a histogram is divided among threads
PREFETCH_DISTANCE = 64  # In rows
GATHER_ROWS = 1024  # Gradients are gathered for this many rows of a chunk at a time.
TASKS_PER_THREAD, EFFORT_PER_BIN = 8, 8
MOST_COMPACTED_ROWS = 96  # See small_nodes.py.

# A chunk's gradients of up to 2**PACKED_BITS add up within 32 bits, so a gradient sum and a hessian
# sum can be packed into one int64.
CHUNK_ROWS, PACKED_BITS = 8191, 18
# The distance between feature groups in a packed histogram. It is not a power of two, so that the
# same bin of two groups does not map to one cache set.
GROUP_STRIDE = BINS_PER_BYTE + 8

PAIR = np.dtype([("gradient", "f4"), ("hessian", "f4")], align=True)
# The loop's settings and its progress, in one record that all threads see.
_SETTINGS = (
    "threads",
    "row_cost",
    "visit_cost",
    "division",
    "total_rows",
    "has_peers",
    "packable_tiles",
)
_PROGRESS = ("phase", "page", "tasks", "is_shared", "is_18_bit", "is_combined", "effort", "outcome")
SCHEDULE = np.dtype([(name, "i8") for name in _SETTINGS + _PROGRESS])
GRADIENT_STATISTICS = np.dtype(
    [
        ("largest", "i8", (2,)),  # The float32 bits of the largest |gradient| and |hessian|
        ("active", "i8"),  # Rows whose gradient or hessian is not zero
        ("small", "i8", (4,)),  # Counts of low-precision rows; see quantisation.py
        ("sums", "i8", (2, 2)),  # (50-bit or 18-bit scale, gradient or hessian)
    ]
)
# A task of a build: one of `parts` shares of the node's rows and a range of tiles, summed in
# `slot`.
TASK = np.dtype(
    [(name, "i8") for name in ("build", "slot", "part", "parts", "first_tile", "stop_tile")]
)
# The estimated time to build and search some tiles; see tasks.py.
EFFORT = np.dtype([("fixed", "i8"), ("per_row", "f8")])
# The spare slots with a build's partial histograms. Its first part uses the node's own slot.
PARTIALS = np.dtype([("first_slot", "i8"), ("count", "i8")])
# The range of a row's sparse bins that are yet to be added, and the row's place in the chunk.
CURSOR = np.dtype([(name, "i8") for name in ("place", "next", "stop")])
# Some categories in order: by default the two ends that a partition can take, or else NONE.
ORDER = np.dtype([("count", "i8"), ("bin_indices", "u2", (128,))])

_ROWS_PER_RARE_SPARSE_BIN = 256
_VISIT_COST = 80  # The effort of fetching a row's sparse bins and finding a tile's among them
_BLOCK_ROWS = 32_768
_SMALLEST_BLOCK = 2048
_PAGE_BYTES = 64 << 20
_MOST_ROW_SETS = 1 << 23


class Rows(NamedTuple):
    """The data, and where each row is in the tree."""

    words: Array  # (panels, rows, tiles of a panel)
    flat_byte_pairs: Array  # The same memory as (panels, uint16 items)
    flat_bytes: Array  # And as (panels, bytes)
    groups: Array
    copied_groups: Array  # These three are `cells`, `places` and `uses` of GroupCopies.
    copy_places: Array
    group_uses: Array
    sparse_starts: Array
    sparse_bins: Array
    sparse_index: SparseIndex
    sparse_rows: Array  # The rows that have sparse bins, if those are few; else empty
    gradients: Array  # (channels, rows) PAIR
    sampled: Array  # (rows,) bool, or empty for all
    in_subset: Array  # (rows,) uint8, or empty; see subset_histogram.py
    block_starts: Array  # (blocks + 1,) the first row of each row block
    page_starts: Array  # (pages + 1,) the first row block of each page
    order: Array  # (rows,) uint32: the row sets' lists; at the end, each row's leaf
    masks: Array  # The same memory as int64, for the row sets that are masks
    # (blocks, nodes, SAMPLED or UNSAMPLED, 3): BEGIN and END in `order`, and IS_MASK
    row_sets: Array
    sides: Array  # (splits of a batch, values of a feature group) uint8: 1 if it goes left
    side_bits: Array  # (splits of a batch, 8) uint32: the first 256 of those, as bits


class Plan(NamedTuple):
    """The current phase and its tasks, shared by all threads."""

    schedule: Array  # One SCHEDULE
    statistics: Array  # (blocks, channels) GRADIENT_STATISTICS
    scales: Array  # (50-bit or 18-bit, channels, 2): the factors that quantise gradients
    tasks: Array  # TASK
    partials: Array  # (builds,) PARTIALS
    unsearched: Array  # The builds that wait for their partial histograms
    tiles_left: Array  # (builds,) how many tiles are yet to be searched
    efforts: Array  # (tiles + 1,) EFFORT of the tiles before each
    most_compacted_rows: Array  # (tiles,) see small_nodes.py
    # These three are for packed_slots.py.
    words: Array  # (slots, twice the bins of all channels) int64: the Grower's histograms
    is_packed: Array  # (slots,) bool
    estimates: Array  # (batch size, feature groups) float32
    orders: Array  # (batch size, tiles) ORDER of each tile's best column, if that is categorical
    steps: Steps  # See short_columns.py
    best_proxies: Array  # (batch size,) the highest gain proxy among those columns so far


class Buffers(NamedTuple):
    """One thread's working space."""

    rows: Array  # (CHUNK_ROWS + GATHER_ROWS,) uint32: a chunk, and later rows to prefetch
    gradients: Array  # (CHUNK_ROWS,) PAIR: gradients as gathered
    pairs: Array  # (CHUNK_ROWS,) SUMS: those quantised
    packed: Array  # (CHUNK_ROWS,) int64: those quantised to 18 bits, and packed
    gathered_words: Array  # (GATHER_ROWS * MOST_PANEL_WORDS,) uint64: words as gathered
    gathered_byte_pairs: Array  # The same memory as uint16
    packed_histogram: Array  # (groups of a panel * GROUP_STRIDE,) int64, all zero between uses
    subset_histogram: Array  # The same, and its three lists, for subset_histogram.py
    subset_rows: Array  # (GATHER_ROWS,) uint32
    subset_packed: Array  # (GATHER_ROWS,) int64
    subset_marks: Array  # (GATHER_ROWS,) uint8
    spill: Array  # (rows of a block + MASK_ROWS,) uint32: rows on their way to a right child
    masks: Array  # (2, mask words of a block) int64: the children's masks
    group: Array  # (rows of a block + MASK_ROWS,) uint8: see `densify_column`
    cursors: Array  # (CHUNK_ROWS,) CURSOR
    columns: Array  # (twice the columns of a tile + 1,) uint32: the columns worth searching
    hessians: Array  # (bins of a tile + 1,) uint64: prefix sums of hessians
    words: Array  # (MOST_COMPACTED_ROWS + 4,) uint64: a small node's words for one tile
    compacted: Array  # The same, with compacted bin indices
    compacted_bins: Array  # (groups of a tile, MOST_COMPACTED_ROWS + 1) SUMS
    sides: Sides
    slot: Array  # (1,) this thread's own slot of histograms, one of the last


def new_rows(
    bins: BinnedData,
    copies: GroupCopies,
    capacity: Capacity,
    nodes: int,
    threads: int,
    folder: Path | None,
) -> Rows:
    """Allocate for a data set; the fields that change with each tree are left empty."""
    rows = bins.num_rows
    blocks = max(rows // _BLOCK_ROWS, min(rows // _SMALLEST_BLOCK, threads))
    blocks += -blocks % threads * (blocks > threads)  # An equal share for each thread
    blocks = max(1, min(blocks, _MOST_ROW_SETS // capacity.most_nodes), min(blocks, threads))
    pages = min(
        blocks, 1 + bins.is_on_disk * (bins.words.nbytes + bins.sparse_bins.nbytes) // _PAGE_BYTES
    )
    flat_words = bins.words.reshape(len(bins.words), rows * bins.words.shape[2])
    has_few_sparse = (
        len(bins.sparse_bins) * _ROWS_PER_RARE_SPARSE_BIN < rows and not bins.is_on_disk
    )
    masks = np.zeros((rows + 1) // 2, np.int64)
    group_values = bins.layout.groups["size"].max(initial=BINS_PER_BYTE)
    block_starts = rows * np.arange(blocks + 1) // blocks
    return Rows(
        words=bins.words,
        flat_byte_pairs=flat_words.view(np.uint16),
        flat_bytes=flat_words.view(np.uint8),
        groups=bins.layout.groups,
        copied_groups=copies.cells,
        copy_places=copies.places,
        group_uses=copies.uses,
        sparse_starts=bins.sparse_starts,
        sparse_bins=bins.sparse_bins,
        sparse_index=index_sparse_bins(bins, block_starts, folder, threads),
        sparse_rows=np.flatnonzero(np.diff(bins.sparse_starts) if has_few_sparse else ()),
        gradients=read_only(np.empty((1, 1), PAIR)),
        sampled=np.empty(0, np.bool_),
        in_subset=np.empty(0, np.uint8),
        block_starts=block_starts,
        page_starts=blocks * np.arange(pages + 1) // pages,
        order=masks.view(np.uint32)[:rows],
        masks=masks,
        row_sets=np.zeros((blocks, nodes, 2, 3), np.uint32),
        sides=np.zeros((capacity.batch_splits, group_values), np.uint8),
        side_bits=np.zeros((capacity.batch_splits, BINS_PER_BYTE // 32), np.uint32),
    )


def new_plan(rows: Rows, grower: Grower, threads: int, bins: BinnedData) -> Plan:
    builds, (slots, channels, _) = len(grower.batch.builds), grower.histograms.shape
    schedule = np.zeros(1, SCHEDULE)
    schedule["threads"], schedule["row_cost"] = threads, bins.row_cost
    schedule["total_rows"], schedule["has_peers"] = bins.shard.total_rows, not bins.shard.is_whole
    schedule["visit_cost"] = _VISIT_COST * min(1, len(bins.sparse_bins) / bins.num_rows)
    tiles = bins.layout.tiles
    sparse_by_tile = np.add.reduceat(bins.sparse_shares, tiles["first_column"])
    efforts = np.zeros(len(tiles) + 1, EFFORT)
    efforts["fixed"][1:] = EFFORT_PER_BIN * (tiles["offset"] + tiles["size"])
    efforts["per_row"][1:] = np.cumsum(tiles["group_count"] + SPARSE_COST * sparse_by_tile)
    return Plan(
        schedule=schedule,
        statistics=np.zeros((len(rows.row_sets), channels), GRADIENT_STATISTICS),
        scales=np.zeros((2, channels, 2)),
        tasks=np.zeros(2 * (builds + TASKS_PER_THREAD * threads), TASK),
        partials=np.zeros(builds, PARTIALS),
        unsearched=np.zeros(builds, np.int64),
        tiles_left=np.zeros(builds, np.int64),
        efforts=efforts,
        most_compacted_rows=np.zeros(len(tiles), np.int64),
        words=grower.histograms.view(np.int64).reshape(slots, -1),
        is_packed=np.zeros(slots, np.bool_),
        estimates=np.zeros((builds, len(rows.groups)), np.float32),
        orders=np.empty((builds, len(tiles)), ORDER),
        steps=plan_steps(bins),
        best_proxies=np.zeros(builds),
    )


def new_buffers(rows: Rows, plan: Plan, tiles: Array, thread: int) -> Buffers:
    block_rows = np.diff(rows.block_starts).max() + MASK_ROWS
    gathered_words = storage.zeros((GATHER_ROWS * MOST_PANEL_WORDS,), np.uint64, None)
    return Buffers(
        rows=np.zeros(CHUNK_ROWS + GATHER_ROWS, np.uint32),
        gradients=np.empty(CHUNK_ROWS, PAIR),
        pairs=np.empty(CHUNK_ROWS, SUMS),
        packed=np.empty(CHUNK_ROWS, np.int64),
        gathered_words=gathered_words,
        gathered_byte_pairs=gathered_words.view(np.uint16),
        packed_histogram=storage.zeros((MOST_PANEL_WORDS * 8 * GROUP_STRIDE,), np.int64, None),
        subset_histogram=np.zeros(MOST_PANEL_WORDS * 8 * GROUP_STRIDE, np.int64),
        subset_rows=np.zeros(GATHER_ROWS, np.uint32),
        subset_packed=np.empty(GATHER_ROWS, np.int64),
        subset_marks=np.empty(GATHER_ROWS, np.uint8),
        spill=np.empty(block_rows, np.uint32),
        masks=np.empty((2, block_rows // MASK_ROWS), np.int64),
        group=np.zeros(block_rows, np.uint8),
        cursors=np.empty(CHUNK_ROWS, CURSOR),
        columns=np.empty(2 * tiles["column_count"].max() + 1, np.uint32),
        hessians=np.empty(tiles["size"].max() + 1, np.uint64),
        words=np.zeros(MOST_COMPACTED_ROWS + 4, np.uint64),
        compacted=np.zeros(MOST_COMPACTED_ROWS + 4, np.uint64),
        compacted_bins=np.empty((8, MOST_COMPACTED_ROWS + 1), SUMS),
        sides=Sides.allocate(plan.steps),
        slot=np.array([len(plan.is_packed) - 1 - thread]),
    )
