"""Histograms of nodes with so few rows that most bins would be empty.

Such a node's codes are replaced by their ranks among its rows. That keeps their order, and so every
gain, in as many bins as there are rows. Only the column that wins gets its true histogram. The
sibling's comes from taking the rows out of the parent's one by one.
"""

from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.bins.parameters import BYTE_CODES
from graftboost.core.compute import simd
from graftboost.core.compute.intrinsics import clear
from graftboost.core.compute.jit import inlined, subroutine, unsigned
from graftboost.core.matrix.layout import ALL_STORED
from graftboost.updaters.hist.cpu.state import MOST_RANKED_ROWS, Buffers, Plan, Rows
from graftboost.updaters.hist.grower.search import best_tile
from graftboost.updaters.hist.grower.state import NONE, Grower

# Ranking a row takes about as long as clearing, subtracting and searching so many bins.
_BINS_PER_ROW = 2


def most_ranked_rows(grower: Grower, tiles: Array) -> Array:
    """Return for each tile the most rows that are ranked. It takes plain numbers, a byte each."""
    rules, columns = grower.rules[0], grower.columns
    # This must imply `ranking.is_plain` for every node: only that search reads ranks.
    is_free = rules["reg_alpha"] == 0 and rules["largest_weight"] == np.inf
    is_plain = is_free and len(grower.units) == 1 and not rules["is_monotone"]
    is_simple = (columns["usual_code"] == ALL_STORED) & (columns["is_categorical"] == 0)
    is_simple &= columns["size"] <= BYTE_CODES
    limits = np.minimum(tiles["size"] // (_BINS_PER_ROW * tiles["column_count"]), MOST_RANKED_ROWS)
    return np.asarray(limits * np.minimum.reduceat(is_simple, tiles["first_column"]) * is_plain)


@subroutine
def add_few(
    grower: Grower, rows: Rows, build_index: int, tile: Any, count: int, buffers: Buffers
) -> None:
    """Add the listed rows to a tile's bins by rank, and take them out of the sibling's bins."""
    build, records = grower.batch.builds[build_index], grower.nodes.records
    _read_words(rows, tile, count, buffers)
    if records[build.node].seat != NONE:
        _add_by_rank(tile.lane_count, count, buffers)
    for lane in range(0 if build.sibling == NONE else tile.lane_count):
        offset = rows.lanes[tile.first_lane + lane].offset
        bins = grower.histograms[records[build.sibling].slot, 0, offset:]
        _add_lane(buffers.words, lane, buffers.pairs[:count], True, bins)


@subroutine
def fill_best_column(
    grower: Grower, rows: Rows, plan: Plan, index: int, count: int, buffers: Buffers
) -> None:
    """If the best column of a node, whose rows are listed, was added by rank, add it by code."""
    node = grower.nodes.records[index]
    if node.seat == NONE:
        return
    tile_index = best_tile(grower, node.seat)
    if count <= plan.most_ranked_rows[tile_index]:
        tile, place = (
            grower.tiles[tile_index],
            grower.batch.candidates[node.seat, tile_index].column,
        )
        column = grower.columns[place]
        bins = grower.histograms[node.slot, 0, column.offset : column.offset + column.size]
        _read_words(rows, tile, count, buffers)
        clear(bins)
        _add_lane(buffers.words, place - tile.first_column, buffers.pairs[:count], False, bins)


@subroutine
def _read_words(rows: Rows, tile: Any, count: int, buffers: Buffers) -> None:
    """Copy the listed rows' words for a tile to `buffers.words`."""
    lane, block, words = rows.lanes[tile.first_lane], buffers.rows, buffers.words
    panel, word = rows.words[lane.panel], unsigned(lane.word)
    for place in range(count):
        words[place] = panel[block[place], word]


@subroutine
def _add_by_rank(lanes: int, count: int, buffers: Buffers) -> None:
    """Fill `count + 1` of each lane's `buffers.bins_by_rank`. Missing values stay in the first."""
    words, ranks = buffers.words, buffers.ranks
    words[count] = 0  # Every code but the missing one is above this.
    for first in range(0, count, 4):
        own = simd.load(words, first)
        lower = own - own
        for other in range(count + 1):
            lower = simd.count_lower_bytes(lower, own, words[other])
        simd.store(ranks, first, lower)
    for lane in range(lanes):
        bins = buffers.bins_by_rank[lane]
        clear(bins[: count + 1])
        _add_lane(ranks, lane, buffers.pairs[:count], False, bins)


@inlined
def _add_lane(words: Array, lane: int, pairs: Array, is_taken_out: bool, bins: Array) -> None:
    """Add each row's pair to the bin that a byte of its word names, or take it out."""
    for place in range(len(pairs)):
        pair, code = simd.load_pair(pairs, place), words[place] >> unsigned(8 * lane)
        simd.add_pair(bins, code & unsigned(0xFF), 0 - pair if is_taken_out else pair)
