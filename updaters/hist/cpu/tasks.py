"""Dividing a batch's histograms into tasks for the threads.

A build can be cut into *ranges* of tiles (LightGBM's column-wise histograms), into *parts* of its
rows (row-wise), or both. Each part after the first fills a partial histogram in a spare slot.
"""

from graftboost.core.base.arrays import Array
from graftboost.core.compute.intrinsics import clear
from graftboost.core.compute.jit import bookkeeping, inlined
from graftboost.updaters.hist.cpu.packed_slots import may_pack
from graftboost.updaters.hist.cpu.state import (
    BY_COLUMNS,
    BY_ROWS,
    CHUNK_ROWS,
    EFFORT_PER_BIN,
    TASKS_PER_THREAD,
    Plan,
    Rows,
)
from graftboost.updaters.hist.grower.state import Grower

# *Effort* is estimated time, counted in histogram updates of about half a nanosecond each.
SMALLEST_TASK = 16_000
_LEAST_ROWS_PER_PART = 1024
_GROUPS_PER_RANGE = 32
_EFFORT_PER_EFFORT_OF_VISITS = 10


@bookkeeping
def plan_builds(grower: Grower, rows: Rows, plan: Plan) -> int:
    """Write the tasks of the batch's builds, which serve for every page. Return their number."""
    schedule, builds = plan.schedule[0], grower.batch.builds[: grower.counts[0].builds]
    records, tiles = grower.nodes.records, len(grower.tiles)
    total = 0
    for build in builds:
        total += _effort_of(grower, plan, records[build.node].rows)
    schedule.effort += total
    clear(plan.best_proxies[: grower.counts[0].batch_size])
    schedule.is_shared = total >= 2 * SMALLEST_TASK

    count, spare_slot, packs = 0, len(grower.free_slots), may_pack(grower, plan)
    for index in range(len(builds)):
        node = records[builds[index].node]
        spare_slots = len(grower.histograms) - schedule.threads - spare_slot  # Each has its own.
        ranges, parts = _divide(grower, rows, plan, node.rows, total, spare_slots)
        ranges, step = min(ranges, tiles), rows.words.shape[2]
        step = step if ranges * step < 2 * tiles else 1  # Whole panels, if there are nearly enough.
        ranges, stop = min(ranges, (tiles + step - 1) // step), 0
        plan.partials[index].first_slot, plan.partials[index].count = spare_slot, parts - 1
        plan.tiles_left[index] = tiles
        for tile_range in range(ranges):
            first = stop
            stop = _end_of_range(
                plan.efforts[: tiles + 1], node.rows, first, ranges - tile_range, step
            )
            for part in range(parts):
                task = plan.tasks[count + part * ranges + tile_range]
                task.build, task.part, task.parts = index, part, parts
                task.slot = spare_slot + part - 1 if part else node.slot
                # Each page may round a part's share up. The first part's slot gets all rows' sums.
                most_rows = node.rows // parts + len(rows.page_starts) if part else node.rows
                plan.is_packed[task.slot] = packs and min(most_rows, node.rows) <= CHUNK_ROWS
                task.first_tile, task.stop_tile = first, stop
        count += parts * ranges
        spare_slot += parts - 1
    return count


@inlined
def _effort_of(grower: Grower, plan: Plan, node_rows: int) -> int:
    of_bins = plan.efforts[len(grower.tiles)].fixed
    return int(len(grower.step_sizes) * (node_rows * plan.schedule[0].row_cost + of_bins))


@inlined
def _divide(
    grower: Grower, rows: Rows, plan: Plan, node_rows: int, total: int, spare_slots: int
) -> tuple[int, int]:
    """Return into how many ranges of tiles and parts of the rows a build is cut.

    Each range gathers the gradients again, and each part needs a histogram of its own. So tiles are
    divided first, as far as rows have many feature groups; then rows; and then tiles again if that
    is not enough. Each range also visits every row's sparse bins to find its own. Where that would
    be much of the work, there are only as many ranges as keep the threads busy.
    """
    schedule, effort = plan.schedule[0], _effort_of(grower, plan, node_rows)
    share = max(SMALLEST_TASK, total // (TASKS_PER_THREAD * schedule.threads) + 1)
    wanted = 1 if schedule.threads == 1 else (effort + share - 1) // share
    if schedule.division == BY_COLUMNS:
        return wanted, 1
    if schedule.division == BY_ROWS:
        return 1, min(wanted, spare_slots + 1)
    affordable = effort // max(1, _EFFORT_PER_EFFORT_OF_VISITS * node_rows * schedule.visit_cost)
    by_groups = (len(rows.groups) + _GROUPS_PER_RANGE - 1) // _GROUPS_PER_RANGE
    ranges = max(1, min(wanted, affordable, by_groups))
    in_page = node_rows // (len(rows.page_starts) - 1)
    bins = plan.efforts[len(grower.tiles)].fixed // EFFORT_PER_BIN
    worthwhile = min(in_page // _LEAST_ROWS_PER_PART, in_page * schedule.row_cost // (4 * bins))
    # Parts are equal, so half as many tasks keep the threads as busy.
    parts = min(wanted // ranges, max(2, wanted // (2 * ranges)))
    parts = max(1, min(parts, worthwhile, spare_slots + 1))
    ranges = max(ranges, wanted // (2 * parts)) if parts > 1 else wanted
    needed = (schedule.threads * effort - 1) // (total * parts) + 1
    return min(ranges, max(1, affordable // needed) * needed), parts


@inlined
def _end_of_range(efforts: Array, node_rows: int, first: int, ranges: int, step: int) -> int:
    """Cut the tiles from `first` on into ranges of equal effort, and return the first one's end.

    Ranges end at multiples of `step` tiles.
    """
    tiles = len(efforts) - 1
    if ranges == 1:
        return tiles
    before = _effort_before(efforts, node_rows, first)
    goal = before + (_effort_before(efforts, node_rows, tiles) - before) / ranges
    stop, latest = first + step, ((tiles + step - 1) // step - ranges + 1) * step
    while stop < latest:
        further = _effort_before(efforts, node_rows, stop + step)
        if further - goal >= goal - _effort_before(efforts, node_rows, stop):
            break
        stop += step
    return stop


@inlined
def _effort_before(efforts: Array, node_rows: int, tile: int) -> float:
    return float(efforts[tile].fixed + node_rows * efforts[tile].per_row)
