"""Histograms of small nodes, which have so few rows that most bins would be empty.

Clearing, subtracting and searching all bins would cost more than adding the rows. So each bin index
is replaced by a *compacted bin index*: its place in sorted order among the node's rows. That keeps
the order of the rows, and so every gain, in only as many bins as there are rows.

Only the winning column then gets its real histogram, from which the threshold is read. The
sibling's histogram comes from subtracting the rows from the parent's one by one.
"""

from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute import simd
from graftboost.core.compute.intrinsics import clear
from graftboost.core.compute.jit import inlined, subroutine, unsigned
from graftboost.updaters.hist.cpu.packed_slots import PADDING, packed_tiles
from graftboost.updaters.hist.cpu.state import (
    GROUP_STRIDE,
    MOST_COMPACTED_ROWS,
    Buffers,
    Plan,
    Rows,
)
from graftboost.updaters.hist.grower.search import best_tile
from graftboost.updaters.hist.grower.state import NONE, Grower

# Compacting a row takes about as long as clearing, subtracting and searching this many bins.
_BINS_PER_ROW = 2


def most_compacted_rows(tiles: Array) -> Array:
    """Return for each plain tile the most rows of a node whose bins are compacted."""
    rows = tiles["size"] // (_BINS_PER_ROW * tiles["column_count"])
    return np.asarray(np.minimum(rows, MOST_COMPACTED_ROWS))


@subroutine
def add_small_node(
    grower: Grower,
    rows: Rows,
    plan: Plan,
    build_index: int,
    tile_index: int,
    count: int,
    buffers: Buffers,
) -> None:
    """Add a node's rows to a tile's compacted bins, and subtract them from the sibling's bins."""
    build, records = grower.batch.builds[build_index], grower.nodes.records
    tile, words = grower.tiles[tile_index], buffers.words
    _read_words(rows, tile, count, buffers)
    if records[build.node].batch_index != NONE:
        _add_compacted(tile.group_count, count, buffers)
    for group in range(0 if build.sibling == NONE else tile.group_count):
        slot, offset = records[build.sibling].slot, rows.groups[tile.first_group + group].offset
        if tile_index >= packed_tiles(plan, slot):
            _add_group(
                words, group, buffers.pairs[:count], True, grower.histograms[slot, 0, offset:]
            )
            continue
        sums = plan.words[slot, PADDING + (tile.first_group + group) * GROUP_STRIDE :]
        for place in range(count):
            sums[words[place] >> unsigned(8 * group) & unsigned(0xFF)] -= buffers.packed[place]


@subroutine
def fill_best_column(
    grower: Grower, rows: Rows, plan: Plan, index: int, count: int, buffers: Buffers
) -> None:
    """Build the real histogram of a node's best column, if it was searched in compacted bins."""
    node = grower.nodes.records[index]
    tile_index = best_tile(grower, node.batch_index)
    if count <= plan.most_compacted_rows[tile_index]:
        tile = grower.tiles[tile_index]
        place = grower.batch.candidates[node.batch_index, tile_index].column
        column = grower.columns[place]
        bins = grower.histograms[node.slot, 0, column.offset : column.offset + column.size]
        _read_words(rows, tile, count, buffers)
        clear(bins)
        _add_group(buffers.words, place - tile.first_column, buffers.pairs[:count], False, bins)


@subroutine
def _read_words(rows: Rows, tile: Any, count: int, buffers: Buffers) -> None:
    """Copy a tile's word for each row of the chunk to `buffers.words`."""
    group, chunk, words = rows.groups[tile.first_group], buffers.rows, buffers.words
    panel, word = rows.words[group.panel], unsigned(group.word)
    for place in range(count):
        words[place] = panel[chunk[place], word]


@subroutine
def _add_compacted(groups: int, count: int, buffers: Buffers) -> None:
    """Fill the first `count + 1` of each group's `buffers.compacted_bins`.

    A row's compacted bin index is the number of lower bin indices among the rows and one added 0.
    So missing values stay in bin 0, and all others come after it.
    """
    words, compacted = buffers.words, buffers.compacted
    words[count] = 0  # Every bin index but the missing one is above this.
    for first in range(0, count, 4):
        own = simd.load(words, first)
        lower = own - own
        for other in range(count + 1):
            lower = simd.count_lower_bytes(lower, own, words[other])
        simd.store(compacted, first, lower)
    for group in range(groups):
        bins = buffers.compacted_bins[group]
        clear(bins[: count + 1])
        _add_group(compacted, group, buffers.pairs[:count], False, bins)


@inlined
def _add_group(words: Array, group: int, pairs: Array, is_taken_out: bool, bins: Array) -> None:
    """Add each row's pair to the bin named by one byte of its word, or subtract it."""
    for place in range(len(pairs)):
        pair, bin_index = simd.load_pair(pairs, place), words[place] >> unsigned(8 * group)
        simd.add_pair(bins, bin_index & unsigned(0xFF), 0 - pair if is_taken_out else pair)
