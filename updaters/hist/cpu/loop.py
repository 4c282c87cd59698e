"""The compiled loop in which a team of threads grows one tree."""

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import bookkeeping, inlined, kernel
from graftboost.core.compute.scheduler import NO_TASK, claim, finish, post
from graftboost.updaters.hist.cpu.builds import merge_partials, run_build
from graftboost.updaters.hist.cpu.partition import split_shard, tabulate_sides
from graftboost.updaters.hist.cpu.quantisation import (
    choose_scales,
    choose_units,
    measure_shard,
    total_shard,
)
from graftboost.updaters.hist.cpu.runs import assign_leaves, count_rows, fill_root
from graftboost.updaters.hist.cpu.search import are_last_tiles, search_tile, settle_splits
from graftboost.updaters.hist.cpu.state import TASKS_PER_THREAD, Buffers, Plan, Rows
from graftboost.updaters.hist.cpu.tasks import SMALLEST_TASK, plan_builds
from graftboost.updaters.hist.grower.numbering import number_nodes
from graftboost.updaters.hist.grower.split_scoring import Scratch
from graftboost.updaters.hist.grower.state import Grower
from graftboost.updaters.hist.grower.steps import (
    pick_splits,
    plan_histograms,
    plant_root,
    queue_splits,
    wants_splits,
)

# Phases. The loop is entered with no tasks, as if the phase in the schedule had just ended.
START, PAUSED, MEASURE, TOTAL, BUILD, MERGE, SEARCH, PARTITION, ASSIGN = range(9)
# Why it returned. For NEEDS_PEERS, see sharing.py.
FINISHED, NOT_FINITE, OUT_OF_NODES, OUT_OF_TIME, NEEDS_PEERS = range(5)

STOP = -1
_EFFORT_PER_PARTITIONED_ROW = 4
# Many partial sums are merged in a phase of their own, which has more tasks than there are tiles.
_MOST_PARTIALS_IN_SEARCH, _MERGES_PER_TILE = 8, 8
# Python sees Ctrl-C only between calls, so one lasts about half a second on each thread.
_EFFORT_PER_CALL = 1 << 30


@kernel
def take_part(
    board: Array,
    member: int,
    grower: Grower,
    rows: Rows,
    plan: Plan,
    buffers: Buffers,
    scratch: Scratch,
) -> None:
    """Run tasks until the tree is finished or paused; `plan.schedule` then has the outcome."""
    schedule = plan.schedule[0]
    task, is_alone = claim(board, member), False
    while task != NO_TASK:
        if task < schedule.tasks:
            run_task(task, grower, rows, plan, buffers, scratch)
        if is_alone and task + 1 < schedule.tasks:
            task += 1
            continue
        if is_alone or finish(board):
            schedule.tasks = next_phase(grower, rows, plan)
            # A small phase stays with this thread, whose cache has its data.
            is_alone = schedule.tasks != STOP and (schedule.tasks <= 1 or not schedule.is_shared)
            if is_alone:
                task = 0
                continue
            post(board, max(0, schedule.tasks))
        task = claim(board, member)


@inlined
def run_task(
    task: int, grower: Grower, rows: Rows, plan: Plan, buffers: Buffers, scratch: Scratch
) -> None:
    phase, counts, records = plan.schedule[0].phase, grower.counts[0], grower.nodes.records
    if phase == MEASURE:
        fill_root(rows, task, buffers)
        measure_shard(rows, task, plan.surveys)
    elif phase == TOTAL:
        total_shard(rows, task, plan.surveys, plan.scales)
    elif phase == BUILD:
        run_build(grower, rows, plan, plan.tasks[task], buffers, scratch)
    elif phase in (MERGE, SEARCH):
        pieces = _MERGES_PER_TILE if phase == MERGE else 1
        place, tile = divmod(task // pieces, len(grower.tiles))
        merge_partials(grower, plan, plan.unsearched[place], tile, task % pieces, pieces)
        if phase == SEARCH:
            search_tile(grower, plan, plan.unsearched[place], tile, 0, buffers, scratch)
            if are_last_tiles(plan, plan.unsearched[place], 1):
                settle_splits(grower, plan.unsearched[place], scratch)
    elif phase == PARTITION:
        shards, tasks = len(rows.runs), plan.schedule[0].tasks
        for shard in range(shards * task // tasks, shards * (task + 1) // tasks):
            split_shard(grower, rows, shard, buffers)
    elif phase == ASSIGN:
        assign_leaves(rows, task, records[: counts.nodes], buffers)


@bookkeeping
def next_phase(grower: Grower, rows: Rows, plan: Plan) -> int:
    """Do the serial work after a phase. Return the next one's number of tasks, or STOP."""
    schedule, counts, records = plan.schedule[0], grower.counts[0], grower.nodes.records
    ended, shards = schedule.phase, len(rows.runs)
    schedule.is_shared = True
    if ended in (TOTAL, PARTITION) and not schedule.is_combined:
        first = 0 if ended == TOTAL else counts.nodes - 2 * counts.splitting
        for index in range(first, 1 if ended == TOTAL else counts.nodes):
            records[index].rows = count_rows(rows.runs, index)
    if schedule.has_peers and ended in (MEASURE, TOTAL, MERGE, SEARCH, PARTITION):
        schedule.is_combined = 1 - schedule.is_combined
        if schedule.is_combined:
            schedule.outcome = NEEDS_PEERS
            return STOP
    if ended == START:
        schedule.phase = MEASURE
        return shards
    if ended == MEASURE:
        schedule.phase, schedule.outcome = TOTAL, NOT_FINITE
        return shards if choose_scales(plan.surveys, plan.scales) else STOP
    if ended == TOTAL:
        sampled_share = records[0].rows / schedule.total_rows
        grower.rules[0].has_small_sums = choose_units(plan, sampled_share, grower)
        plant_root(grower)
    if ended in (TOTAL, PARTITION):
        plan_histograms(grower)
        schedule.phase, schedule.page = BUILD, 0
        return plan_builds(grower, rows, plan)
    if ended == BUILD and schedule.page + 2 < len(rows.page_starts):
        schedule.page += 1
        return int(schedule.tasks)
    if ended in (BUILD, MERGE):
        return _plan_searches(grower, plan)
    if ended == ASSIGN:
        schedule.outcome = FINISHED
        return STOP
    if ended == SEARCH:
        queue_splits(grower)

    if not wants_splits(grower.rules[0], counts):
        number_nodes(grower.nodes, grower.rules[0], counts)
        schedule.phase = ASSIGN
        return shards
    is_full = counts.nodes + 2 > len(records)
    if is_full or schedule.effort > _EFFORT_PER_CALL * schedule.threads:
        schedule.phase, schedule.outcome = PAUSED, OUT_OF_NODES if is_full else OUT_OF_TIME
        return STOP
    pick_splits(grower)
    tabulate_sides(grower, rows)
    effort = 0
    for index in grower.batch.splitting[: counts.splitting]:
        effort += records[index].rows * _EFFORT_PER_PARTITIONED_ROW
    schedule.phase = PARTITION
    return int(
        max(1, min(effort // SMALLEST_TASK, shards, 2 * TASKS_PER_THREAD * schedule.threads))
    )


@bookkeeping
def _plan_searches(grower: Grower, plan: Plan) -> int:
    """List the builds that their own tasks did not search. Return the next phase's tasks."""
    schedule, waiting, most = plan.schedule[0], 0, 0
    is_merged = schedule.phase == MERGE
    for build in range(grower.counts[0].builds):
        partials = plan.partials[build]
        if partials.count > 0 or (is_merged and schedule.has_peers):
            plan.unsearched[waiting] = build
            waiting += 1
        most = max(most, partials.count)
        partials.count *= not is_merged
    merges = not is_merged and (schedule.has_peers or most > _MOST_PARTIALS_IN_SEARCH)
    schedule.phase = MERGE if merges else SEARCH
    return waiting * len(grower.tiles) * (_MERGES_PER_TILE if merges else 1)
