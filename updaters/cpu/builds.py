"""Running the tasks into which a batch's histograms are divided."""

from typing import Any

from graftboost.core.arrays import Array
from graftboost.core.compute.intrinsics import add_pair
from graftboost.core.compute.jit import subroutine
from graftboost.updaters.cpu.histogram import (
    LEAST_ROWS_FOR_PACKING,
    add_block,
    add_entries,
    gather_gradients,
    gather_words,
    list_rows,
)
from graftboost.updaters.cpu.partition import count_rows
from graftboost.updaters.cpu.state import BLOCK_ROWS, Buffers, Plan, Rows
from graftboost.updaters.grower.state import Grower


@subroutine
def run_build(grower: Grower, rows: Rows, plan: Plan, task: Any, buffers: Buffers) -> None:
    """Add a task's part of the current page's rows to its tiles, in its slot."""
    schedule, node = plan.schedule[0], grower.batch.builds[task.build].node
    tiles, histograms = grower.tiles[task.first_tile : task.stop_tile], grower.histograms[task.slot]
    first_bin, stop_bin = tiles[0].offset, tiles[-1].offset + tiles[-1].size
    if schedule.page == 0:
        for channel in range(len(histograms)):
            _clear(histograms[channel, first_bin:stop_bin])
    has_lanes, has_entries, may_pack = tiles[0].lane_count > 0, False, schedule.is_coarse == 1
    for tile in tiles:
        has_entries |= tile.has_entries != 0
        may_pack &= tile.lane_count == 0 or rows.lanes[tile.first_lane].mask == 0xFF

    runs = rows.runs[rows.page_starts[schedule.page] : rows.page_starts[schedule.page + 1]]
    in_page = count_rows(runs, node)
    stop_row = in_page * (task.part + 1) // task.parts
    for first_row in range(in_page * task.part // task.parts, stop_row, BLOCK_ROWS):
        count = min(BLOCK_ROWS, stop_row - first_row)
        is_packed = has_lanes and may_pack and count >= LEAST_ROWS_FOR_PACKING
        list_rows(rows.order, runs, node, first_row, buffers.rows[:count])
        for channel in range(len(histograms)):
            scales, histogram = plan.scales[schedule.is_coarse, channel], histograms[channel]
            gather_gradients(rows.gradients[channel], scales, count, is_packed, buffers)
            _add_lanes(grower, rows, task, count, is_packed, buffers, histogram)
            if has_entries:
                add_entries(rows, first_bin, stop_bin, count, is_packed, buffers, histogram)


@subroutine
def _add_lanes(
    grower: Grower,
    rows: Rows,
    task: Any,
    count: int,
    is_packed: bool,
    buffers: Buffers,
    histogram: Array,
) -> None:
    panel_tiles = rows.words.shape[2]
    for index in range(task.first_tile, task.stop_tile):
        tile, (panel, word) = grower.tiles[index], divmod(index, panel_tiles)
        if tile.lane_count == 0:
            return
        if word == 0 or index == task.first_tile:
            stop = min(panel_tiles, word + task.stop_tile - index)
            gather_words(rows.words[panel], word, stop, count, buffers)
        lanes, wanted = rows.lanes[tile.first_lane : tile.first_lane + tile.lane_count], 0
        for place in range(len(lanes)):
            feature = grower.columns[lanes[place].first_column].feature
            wanted |= (lanes[place].column_count > 1 or grower.tree_features[feature]) << place
        if wanted:
            add_block(buffers.words[word, :count], lanes, wanted, is_packed, buffers, histogram)


@subroutine
def merge_partials(histograms: Array, slot: int, partials: Any, tile: Any) -> None:
    """Add one tile of a build's partial sums to its own slot."""
    for partial in range(partials.first_slot, partials.first_slot + partials.count):
        for channel in range(histograms.shape[1]):
            target, source = histograms[slot, channel], histograms[partial, channel]
            for place in range(tile.offset, tile.offset + tile.size):
                add_pair(target, place, source, place)


@subroutine
def _clear(bins: Array) -> None:
    for place in range(len(bins)):
        bins[place].gradient = bins[place].hessian = 0
