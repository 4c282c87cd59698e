"""Dividing a batch's histograms into tasks, by rows, by tiles or by both."""

from typing import Any

from graftboost.core.compute.jit import bookkeeping, inlined
from graftboost.updaters.cpu.state import BY_COLUMNS, BY_ROWS, TASKS_PER_THREAD, Plan, Rows
from graftboost.updaters.grower.state import Grower

# Effort is counted in histogram updates, of about half a nanosecond each.
SMALLEST_TASK = 16_000
_EFFORT_PER_BIN = 8
_LEAST_ROWS_PER_PART = 2048
_LANES_PER_GROUP = 32


@bookkeeping
def plan_builds(grower: Grower, rows: Rows, plan: Plan) -> int:
    """Write the tasks of the batch's builds, which serve for every page. Return their number."""
    schedule, builds = plan.schedule[0], grower.batch.builds[: grower.counts[0].builds]
    records, tiles, pages = grower.nodes.records, len(grower.tiles), len(rows.page_starts) - 1
    slots, channels = grower.histograms.shape[:2]
    bins = grower.tiles[-1].offset + grower.tiles[-1].size
    total = 0
    for build in builds:
        total += channels * (records[build.node].rows * schedule.row_cost + bins * _EFFORT_PER_BIN)
    schedule.effort += total
    schedule.is_shared = total >= 2 * SMALLEST_TASK
    share = max(SMALLEST_TASK, total // (TASKS_PER_THREAD * schedule.threads) + 1)

    count, spare_slot = 0, len(grower.free_slots)
    for index in range(len(builds)):
        node = records[builds[index].node]
        effort = channels * (node.rows * schedule.row_cost + bins * _EFFORT_PER_BIN)
        wanted = 1 if schedule.threads == 1 else (effort + share - 1) // share
        groups, parts = _divide(
            schedule, wanted, node.rows // pages, len(rows.lanes), bins, slots - spare_slot
        )
        groups, step = min(groups, tiles), rows.words.shape[2]
        step = step if groups * step < 2 * tiles else 1  # Whole panels, if there are nearly enough.
        steps = (tiles + step - 1) // step
        groups = min(groups, steps)
        plan.partials[index].first_slot, plan.partials[index].count = spare_slot, parts - 1
        plan.tiles_left[index] = tiles
        for part in range(parts):
            for group in range(groups):
                task = plan.tasks[count]
                task.build, task.part, task.parts = index, part, parts
                task.slot = spare_slot + part - 1 if part else node.slot
                task.first_tile = steps * group // groups * step
                task.stop_tile = min(tiles, steps * (group + 1) // groups * step)
                count += 1
        spare_slot += parts - 1
    return count


@inlined
def _divide(
    schedule: Any, wanted: int, rows: int, lanes: int, bins: int, spare_slots: int
) -> tuple[int, int]:
    """Return into how many groups of tiles and parts of the rows a build is cut.

    Each group gathers the gradients again, and each part needs a histogram of its own. So tiles
    are divided first as far as rows have many lanes, then rows, and tiles again if that is not
    enough. Entries do not count: each group would search every row for its own, and fetch them all.
    """
    if schedule.division == BY_COLUMNS:
        return wanted, 1
    if schedule.division == BY_ROWS:
        return 1, min(wanted, spare_slots + 1)
    groups = max(1, min(wanted, (lanes + _LANES_PER_GROUP - 1) // _LANES_PER_GROUP))
    worthwhile = min(rows // _LEAST_ROWS_PER_PART, rows * schedule.row_cost // (4 * bins))
    # Parts are equal, so half as many tasks keep the threads as busy.
    parts = min(wanted // groups, max(2, wanted // (2 * groups)))
    parts = max(1, min(parts, worthwhile, spare_slots + 1))
    return (max(groups, wanted // (2 * parts)) if parts > 1 else wanted), parts
