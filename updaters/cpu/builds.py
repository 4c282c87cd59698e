"""Dividing a batch's histograms into tasks, and running them."""

from typing import Any

from graftboost.core.arrays import Array
from graftboost.core.compute.jit import subroutine
from graftboost.updaters.cpu.histogram import (
    LEAST_ROWS_FOR_PACKING,
    add_block,
    gather_gradients,
    gather_words,
    list_rows,
)
from graftboost.updaters.cpu.state import BLOCK_ROWS, TASKS_PER_THREAD, Buffers, Plan, Rows
from graftboost.updaters.grower.search import add_multiple
from graftboost.updaters.grower.state import Grower

# Effort is counted in histogram updates, of about half a nanosecond each.
SMALLEST_TASK = 16_000
_EFFORT_PER_BIN = 8
_LEAST_ROWS_PER_PART = 2048


@subroutine
def plan_builds(grower: Grower, words: Array, plan: Plan) -> int:
    """Write the tasks of the batch's builds, and return their number."""
    schedule, builds = plan.schedule[0], grower.batch.builds[: grower.counts[0].builds]
    records, tiles, columns = grower.nodes.records, len(grower.tiles), len(grower.columns)
    slots, channels, bins = grower.histograms.shape
    panels, _, panel_tiles = words.shape
    total = 0
    for build in builds:
        total += channels * (records[build.node].rows * columns + bins * _EFFORT_PER_BIN)
    schedule.effort += total
    schedule.is_shared = total >= 2 * SMALLEST_TASK
    share = max(SMALLEST_TASK, total // (TASKS_PER_THREAD * schedule.threads) + 1)

    count, spare_slot = 0, len(grower.free_slots)
    for index in range(len(builds)):
        node = records[builds[index].node]
        effort = channels * (node.rows * columns + bins * _EFFORT_PER_BIN)
        wanted = 1 if schedule.threads == 1 else (effort + share - 1) // share
        # Each group of tiles gathers the gradients again, and each part of the rows needs a
        # histogram of its own. So panels are divided first, then rows, and last a panel's tiles.
        groups = min(wanted, panels)
        parts = min(wanted // groups, node.rows // _LEAST_ROWS_PER_PART, slots - spare_slot + 1)
        parts = max(1, parts)
        if parts < schedule.threads:
            groups = min(tiles, wanted // parts)
        step, steps = (panel_tiles, panels) if groups <= panels else (1, tiles)
        plan.partials[index].first_slot, plan.partials[index].count = spare_slot, parts - 1
        for part in range(parts):
            for group in range(groups):
                task = plan.tasks[count]
                task.build, task.slot = index, spare_slot + part - 1 if part else node.slot
                task.first_row = node.rows * part // parts
                task.stop_row = node.rows * (part + 1) // parts
                task.first_tile = steps * group // groups * step
                task.stop_tile = min(tiles, steps * (group + 1) // groups * step)
                count += 1
        spare_slot += parts - 1
    return count


@subroutine
def run_build(grower: Grower, rows: Rows, plan: Plan, task: Any, buffers: Buffers) -> None:
    """Add up a task's rows and tiles in its slot."""
    node, is_coarse = grower.batch.builds[task.build].node, plan.schedule[0].is_coarse
    # Packed sums are laid out for byte codes, and wider tiles come after all others.
    may_pack = (
        is_coarse and grower.columns[grower.tiles[task.stop_tile - 1].first_column].mask == 0xFF
    )
    panel_tiles = rows.words.shape[2]
    for first_row in range(task.first_row, max(task.stop_row, 1), BLOCK_ROWS):
        count = min(BLOCK_ROWS, task.stop_row - first_row)
        is_packed = bool(may_pack and count >= LEAST_ROWS_FOR_PACKING)
        list_rows(rows, node, first_row, buffers.rows[:count])
        for channel in range(len(rows.gradients)):
            scales, histogram = (
                plan.scales[is_coarse, channel],
                grower.histograms[task.slot, channel],
            )
            gather_gradients(rows.gradients[channel], scales, count, is_packed, buffers)
            for index in range(task.first_tile, task.stop_tile):
                tile, (panel, word) = grower.tiles[index], divmod(index, panel_tiles)
                if word == 0 or index == task.first_tile:
                    stop = min(panel_tiles, word + task.stop_tile - index)
                    gather_words(rows.words[panel], word, stop, count, buffers)
                columns = grower.columns[tile.first_column : tile.first_column + tile.column_count]
                if first_row == task.first_row:
                    _clear(histogram[tile.offset : tile.offset + tile.size])
                lanes = 0
                for lane in range(len(columns)):
                    lanes |= grower.tree_features[columns[lane].feature] << lane
                if lanes:
                    words = buffers.words[word, :count]
                    add_block(words, columns, lanes, is_packed, buffers, histogram)


@subroutine
def merge_partials(histograms: Array, slot: int, partials: Any, tile: Any) -> None:
    """Add one tile of a build's partial sums to its own slot."""
    for partial in range(partials.first_slot, partials.first_slot + partials.count):
        for channel in range(histograms.shape[1]):
            target = histograms[slot, channel, tile.offset :]
            add_multiple(target, histograms[partial, channel, tile.offset :], 1, tile.size)


@subroutine
def _clear(bins: Array) -> None:
    for place in range(len(bins)):
        bins[place].gradient = bins[place].hessian = 0
