"""Building histograms: running one of the tasks that `tasks.py` has planned.

A task goes through its rows a chunk at a time, and for each chunk through its tiles a *strip* at a
time. A strip is the tiles of one panel that have one-byte feature groups, or one tile of two-byte
groups, or some tiles of sparse columns. It is cleared, filled and searched while it is in the
cache. Nodes with very few rows take the path of `small_nodes.py`.
"""

from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.compute.intrinsics import clear
from graftboost.core.compute.jit import bookkeeping, inlined, signed
from graftboost.updaters.hist.cpu.histogram import (
    LEAST_ROWS_FOR_PACKING,
    add_listed_rows,
    add_pairs,
    gather_gradients,
    unpack,
    unpack_gradients,
    upcoming_rows,
    wanted_groups,
)
from graftboost.updaters.hist.cpu.packed_slots import (
    PADDING,
    Piece,
    add_tile,
    packed_span,
    packed_tiles,
)
from graftboost.updaters.hist.cpu.row_sets import count_rows, list_rows
from graftboost.updaters.hist.cpu.search import are_last_tiles, choose_best_splits, search_tile
from graftboost.updaters.hist.cpu.small_nodes import add_small_node
from graftboost.updaters.hist.cpu.sparse_histogram import add_sparse_bins, set_cursors
from graftboost.updaters.hist.cpu.state import (
    CHUNK_ROWS,
    GATHER_ROWS,
    MOST_COMPACTED_ROWS,
    Buffers,
    Plan,
    Rows,
)
from graftboost.updaters.hist.grower.rule_calls import call_rule
from graftboost.updaters.hist.grower.split_scoring import Scratch
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN, Grower

# Each strip costs a visit to each row, so with more rows a strip takes more sparse tiles.
_LEAST_SPARSE_TILES, _SQUARED_ROWS_PER_TILE = 4, 1 << 17


@bookkeeping
def run_build(
    grower: Grower, rows: Rows, plan: Plan, task: Any, buffers: Buffers, scratch: Scratch
) -> None:
    """Add a task's share of the page's rows to its tiles, and search them if no rows remain."""
    schedule, node = plan.schedule[0], grower.batch.builds[task.build].node
    row_sets = rows.row_sets[rows.page_starts[schedule.page] : rows.page_starts[schedule.page + 1]]
    in_page = count_rows(row_sets, node)
    start, stop = in_page * task.part // task.parts, in_page * (task.part + 1) // task.parts
    is_last_page = schedule.page + 2 == len(rows.page_starts)
    searches = is_last_page and task.parts == 1 and not schedule.has_peers
    is_small = searches and schedule.page == 0 and 0 < in_page <= MOST_COMPACTED_ROWS
    chunks = max(1, (stop - start + CHUNK_ROWS - 1) // CHUNK_ROWS)
    for chunk in range(chunks):
        first_row = start + (stop - start) * chunk // chunks
        count = start + (stop - start) * (chunk + 1) // chunks - first_row
        listed = buffers.rows[: min(count + GATHER_ROWS, stop - first_row)]
        list_rows(rows, rows.page_starts[schedule.page], node, first_row, listed)
        ends = (schedule.page == 0 and chunk == 0, searches and chunk == chunks - 1)
        _add_chunk(grower, rows, plan, task, count, ends, is_small, buffers, scratch)
    if searches and are_last_tiles(plan, task.build, task.stop_tile - task.first_tile):
        choose_best_splits(grower, rows, plan, task.build, in_page * is_small, buffers, scratch)


@bookkeeping
def _add_chunk(
    grower: Grower,
    rows: Rows,
    plan: Plan,
    task: Any,
    count: int,
    ends: tuple[bool, bool],
    is_small: bool,
    buffers: Buffers,
    scratch: Scratch,
) -> None:
    """Add the first `count` rows of `buffers.rows` to a task's tiles.

    `ends` is (whether to clear the tiles first, whether to search them afterwards).
    """
    tiles, is_18_bit, channels = grower.tiles, plan.schedule[0].is_18_bit, len(grower.step_sizes)
    # The tiles before `in_slot` are added straight into a packed slot.
    first, cursors, in_slot = task.first_tile, -1, packed_tiles(plan, task.slot)
    is_many = is_18_bit == 1 and count >= LEAST_ROWS_FOR_PACKING and _has_bytes(tiles[first], rows)
    is_packed, rules = is_many or first < in_slot, grower.rules[0]
    shares_rows = is_packed and rules.rule_subset != 0 and _are_alike(plan.scales[is_18_bit])
    is_gathered = is_small and channels == 1
    if is_gathered:
        gather_gradients(rows.gradients[0], plan.scales[is_18_bit, 0], 0, count, is_packed, buffers)
        unpack_gradients(count * is_packed, buffers)
    while first < task.stop_tile:
        if is_small and count <= plan.most_compacted_rows[first]:
            add_small_node(grower, rows, plan, task.build, first, count, buffers)
            search_tile(grower, plan, task.build, first, count, buffers, scratch)
            first += 1
            continue
        limit = first + 1 if is_small and tiles[first].group_count else task.stop_tile
        limit = min(limit, in_slot) if first < in_slot else limit
        stop = _end_of_strip(tiles, first, limit, rows, count)
        has_sparse = _has_sparse(tiles[first:stop])
        first_bin, stop_bin = tiles[first].offset, tiles[stop - 1].offset + tiles[stop - 1].size
        if has_sparse and cursors < 0:
            skipped_bins = first_bin if _has_sparse(tiles[:first]) else 0
            cursors = set_cursors(rows, skipped_bins, count, buffers)
        by_subset = shares_rows and not has_sparse and _has_bytes(tiles[first], rows)
        for channel in range(channels):
            histogram, scales = grower.histograms[task.slot, channel], plan.scales[is_18_bit]
            # The first strip gathers the gradients, and later ones reuse them. With several
            # channels the buffer is overwritten, so every strip gathers.
            ungathered = rows.gradients[channel, : len(rows.order) * (not is_gathered)]
            strip = (grower, rows, first, stop, count, ungathered, scales[channel], buffers)
            is_gathered = channels == 1
            if first < in_slot:
                words = plan.words[task.slot][packed_span(tiles[first], tiles[stop - 1])]
                clear(words[: len(words) * ends[0]])
                _add_packed(*strip, words[PADDING:])
                continue
            if ends[0]:
                clear(histogram[first_bin:stop_bin])
            if by_subset and channel < 2:
                if channel == 1:  # Both are cleared.
                    given = (rows, plan, buffers, signed(task.slot), signed(first), signed(stop))
                    call_rule(rules, rules.rule_subset, given + (signed(count),))  # noqa: RUF005
                continue
            if is_many and _has_bytes(tiles[first], rows):
                _add_packed(*strip, buffers.packed_histogram)
                groups = wanted_groups(grower, rows, first, stop)[0]
                unpack(groups, buffers.packed_histogram, histogram)
            else:
                _add_pairs(*strip, is_packed, histogram)
            if has_sparse:
                listed, is_last = buffers.cursors[:cursors], channel == channels - 1
                add_sparse_bins(
                    rows.sparse_bins, listed, stop_bin, is_last, is_packed, buffers, histogram
                )
        for tile_index in range(first, stop if ends[1] else first):
            search_tile(grower, plan, task.build, tile_index, 0, buffers, scratch)
        first = stop


@inlined
def _are_alike(scales: Array) -> bool:
    """Whether the first two channels are quantised in the same steps."""
    is_alike = scales[0, GRADIENT] == scales[1, GRADIENT]
    return bool(is_alike & (scales[0, HESSIAN] == scales[1, HESSIAN]))


@inlined
def _end_of_strip(tiles: Array, first: int, limit: int, rows: Rows, count: int) -> int:
    """Return the end of the strip that begins at the tile `first`."""
    if tiles[first].group_count == 0:
        wanted = _LEAST_SPARSE_TILES + count * count // _SQUARED_ROWS_PER_TILE
        return min(limit, first + wanted)
    stop = first + 1
    while stop < limit and stop % rows.words.shape[2] and _has_bytes(tiles[stop], rows):
        stop += 1
    return stop


@inlined
def _has_sparse(tiles: Array) -> bool:
    place = 0
    while place < len(tiles) and not tiles[place].has_sparse:
        place += 1
    return place < len(tiles)


@inlined
def _has_bytes(tile: Any, rows: Rows) -> bool:
    """Whether a tile holds one-byte feature groups."""
    return bool(tile.group_count > 0 and rows.groups[tile.first_group].mask == 0xFF)


@bookkeeping
def _add_packed(
    grower: Grower,
    rows: Rows,
    first: int,
    stop: int,
    count: int,
    ungathered: Array,
    scales: Array,
    buffers: Buffers,
    histogram: Array,
) -> None:
    """Add a chunk's rows to a strip's packed histogram, after gathering any `ungathered`."""
    tiles, wanted = grower.tiles[first:stop], wanted_groups(grower, rows, first, stop)[1]
    has_next = stop < len(grower.tiles) and grower.tiles[stop].group_count > 0
    for start in range(0, count, GATHER_ROWS):
        end = min(count, start + GATHER_ROWS)
        if len(ungathered):
            gather_gradients(ungathered, scales, start, end, True, buffers)
        if end == count and has_next:
            upcoming = upcoming_rows(rows, stop, buffers.rows, end - start, ungathered[:0])
        else:
            upcoming = upcoming_rows(rows, first, buffers.rows[end:], end - start, ungathered)
        if wanted:
            gathered = (buffers.rows[start:end], buffers.packed[start:end], upcoming)
            add_listed_rows(rows, first, tiles, wanted, *gathered, buffers, histogram)


@bookkeeping
def _add_pairs(
    grower: Grower,
    rows: Rows,
    first: int,
    stop: int,
    count: int,
    ungathered: Array,
    scales: Array,
    buffers: Buffers,
    is_packed: bool,
    histogram: Array,
) -> None:
    """As `_add_packed`, to a histogram of pairs. `is_packed` is how the gradients are gathered."""
    tiles, width = grower.tiles[first:stop], rows.words.shape[2]
    wanted = wanted_groups(grower, rows, first, stop)[1]
    if len(ungathered) and count:
        gather_gradients(ungathered, scales, 0, count, is_packed, buffers)
    if wanted and is_packed:
        unpack_gradients(count, buffers)
    for place in range(len(tiles)):
        own = wanted >> 8 * place & 0xFF
        if own:
            groups = rows.groups[tiles[place].first_group :][: tiles[place].group_count]
            add_pairs(rows.words[first // width], groups, own, count, buffers, histogram)


@bookkeeping
def merge_partials(grower: Grower, plan: Plan, build: int, tile_index: int, piece: Piece) -> None:
    """Add a build's partial histograms to its own, for a piece of a tile."""
    partials, slot = (
        plan.partials[build],
        grower.nodes.records[grower.batch.builds[build].node].slot,
    )
    for partial in range(partials.first_slot, partials.first_slot + partials.count):
        add_tile(grower, plan, slot, partial, tile_index, piece, False)
