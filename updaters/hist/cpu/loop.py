"""The compiled loop in which all threads grow one tree. It is `grow_tree` of `../reference.py`.

The loop is a sequence of *phases*. Each is a number of tasks that threads take from a work-stealing
scheduler (`run_task`). The thread that finishes the last task does the serial work and chooses the
next phase (`next_phase`). So a tree is mostly grown without returning to Python.

    Phase             Reference function   What its tasks do
    FIND_MAXIMA       quantise_gradients   Find the largest gradient and hessian, which set
                                           the scales; put all rows in the root
    SUM_GRADIENTS     quantise_gradients   Sum the root's quantised gradients, and gather the
                                           statistics that decide between 18 and 50 bits
    BUILD_HISTOGRAMS  build_histogram      Build the smaller children's histograms from their
                                           rows; repeated for each page of data on disk
    MERGE_HISTOGRAMS  build_histogram      Add up the partial histograms of nodes whose rows
                                           were divided among tasks
    FIND_SPLITS       subtract_histogram,  Get each sibling by histogram subtraction, and
                      find_best_split      find both nodes' best splits
    PARTITION_ROWS    partition_rows       Move the rows of split nodes to their children
    ASSIGN_LEAVES     find_leaves          Write each row's leaf, once the tree is complete

The four phases from BUILD_HISTOGRAMS to PARTITION_ROWS repeat for each batch of nodes. Two
shortcuts save phases. A build task that has all of its node's rows searches its tiles at once,
while they are in the cache. And FIND_SPLITS merges a few partial histograms itself.

ASSIGN_LEAVES may lead on to the next round's FIND_MAXIMA; see `further_rounds.py`.
"""

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import bookkeeping, inlined, kernel
from graftboost.core.compute.scheduler import NO_TASK, claim, finish, post
from graftboost.updaters.hist.cpu.build import merge_partials, run_build
from graftboost.updaters.hist.cpu.further_rounds import (
    Rounds,
    add_to_margin,
    begin_next_tree,
    keep_tree,
    write_gradients,
)
from graftboost.updaters.hist.cpu.partition import partition_block, tabulate_sides
from graftboost.updaters.hist.cpu.quantisation import (
    align_scales,
    choose_precision,
    choose_scales,
    find_maxima,
    sum_gradients,
)
from graftboost.updaters.hist.cpu.row_sets import assign_leaves, count_rows, fill_root
from graftboost.updaters.hist.cpu.search import are_last_tiles, choose_best_splits, search_tile
from graftboost.updaters.hist.cpu.state import TASKS_PER_THREAD, Buffers, Plan, Rows
from graftboost.updaters.hist.cpu.tasks import SMALLEST_TASK, plan_builds
from graftboost.updaters.hist.grower.numbering import number_nodes
from graftboost.updaters.hist.grower.split_scoring import Scratch
from graftboost.updaters.hist.grower.state import Grower
from graftboost.updaters.hist.grower.steps import (
    expand_next_leaves,
    init_root,
    plan_histograms,
    queue_splits,
    wants_splits,
)

# START and PAUSED have no tasks: the loop is entered as if the schedule's phase had just ended.
START, PAUSED, FIND_MAXIMA, SUM_GRADIENTS = range(4)
BUILD_HISTOGRAMS, MERGE_HISTOGRAMS, FIND_SPLITS, PARTITION_ROWS, ASSIGN_LEAVES = range(4, 9)
# Why the loop returned to Python. For NEEDS_PEERS, see distributed.py.
FINISHED, NOT_FINITE, OUT_OF_NODES, OUT_OF_TIME, NEEDS_PEERS = range(5)

STOP = -1
_EFFORT_PER_PARTITIONED_ROW = 8
# With more partial histograms than this, merging is a phase of its own, with finer tasks.
_MOST_PARTIALS_IN_SEARCH, _MERGES_PER_TILE = 8, 8
# Python sees Ctrl-C only between calls, so the loop returns after about half a second's work on
# each thread.
_EFFORT_PER_CALL = 1 << 30


@kernel
def take_part(
    queue: Array,
    thread: int,
    grower: Grower,
    rows: Rows,
    plan: Plan,
    rounds: Rounds,
    buffers: Buffers,
    scratch: Scratch,
) -> None:
    """Run tasks on one thread until the loop stops; `plan.schedule` then has the outcome."""
    schedule = plan.schedule[0]
    task, is_alone = claim(queue, thread), False
    while task != NO_TASK:
        if task < schedule.tasks:
            run_task(task, grower, rows, plan, rounds, buffers, scratch)
        if is_alone and task + 1 < schedule.tasks:
            task += 1
            continue
        if is_alone or finish(queue):
            schedule.tasks = next_phase(grower, rows, plan, rounds)
            # A small phase is not shared: it stays with this thread, whose cache has its data.
            is_alone = schedule.tasks != STOP and (schedule.tasks <= 1 or not schedule.is_shared)
            if is_alone:
                task = 0
                continue
            post(queue, max(0, schedule.tasks))
        task = claim(queue, thread)


@inlined
def run_task(
    task: int,
    grower: Grower,
    rows: Rows,
    plan: Plan,
    rounds: Rounds,
    buffers: Buffers,
    scratch: Scratch,
) -> None:
    """Run one task of the current phase."""
    phase, counts, records = plan.schedule[0].phase, grower.counts[0], grower.nodes.records
    if phase == FIND_MAXIMA:
        if rounds.progress[0].wanted:
            write_gradients(rounds, rows, task)
        fill_root(rows, task, buffers)
        find_maxima(rows, task, plan.statistics)
    elif phase == SUM_GRADIENTS:
        sum_gradients(rows, task, plan.statistics, plan.scales)
    elif phase == BUILD_HISTOGRAMS:
        run_build(grower, rows, plan, plan.tasks[task], buffers, scratch)
    elif phase in (MERGE_HISTOGRAMS, FIND_SPLITS):
        pieces = _MERGES_PER_TILE if phase == MERGE_HISTOGRAMS else 1
        place, tile = divmod(task // pieces, len(grower.tiles))
        merge_partials(grower, plan, plan.unsearched[place], tile, (task % pieces, pieces))
        if phase == FIND_SPLITS:
            search_tile(grower, plan, plan.unsearched[place], tile, 0, buffers, scratch)
            if are_last_tiles(plan, plan.unsearched[place], 1):
                choose_best_splits(grower, rows, plan, plan.unsearched[place], 0, buffers, scratch)
    elif phase == PARTITION_ROWS:
        blocks, tasks = len(rows.row_sets), plan.schedule[0].tasks
        for block in range(blocks * task // tasks, blocks * (task + 1) // tasks):
            partition_block(grower, rows, block, buffers)
    elif phase == ASSIGN_LEAVES and rounds.progress[0].wanted:
        add_to_margin(rounds, rows, task, records[: counts.nodes], buffers)
    elif phase == ASSIGN_LEAVES:
        assign_leaves(rows, task, records[: counts.nodes], buffers)


@bookkeeping
def next_phase(grower: Grower, rows: Rows, plan: Plan, rounds: Rounds) -> int:
    """Do the serial work after a phase. Return the next phase's number of tasks, or STOP.

    On a cluster it is called twice for most phases. The first call stops the loop, so that Python
    can combine the workers' results; the second goes on from there.
    """
    schedule, counts, records = plan.schedule[0], grower.counts[0], grower.nodes.records
    ended, blocks = schedule.phase, len(rows.row_sets)
    schedule.is_shared = True
    if ended == SUM_GRADIENTS and not schedule.is_combined:
        records[0].rows = count_rows(rows.row_sets, 0)
    if ended == PARTITION_ROWS and not schedule.has_peers:  # On a cluster they are estimated.
        for index in grower.batch.splitting[: counts.splitting]:
            left = records[index].left
            records[left].rows = count_rows(rows.row_sets, left)
            records[left + 1].rows = records[index].rows - records[left].rows
    if schedule.has_peers and ended not in (START, PAUSED, BUILD_HISTOGRAMS, ASSIGN_LEAVES):
        schedule.is_combined = 1 - schedule.is_combined
        if schedule.is_combined:
            schedule.outcome = NEEDS_PEERS
            return STOP
    is_due = schedule.effort > _EFFORT_PER_CALL * schedule.threads
    if ended == START or (
        ended == ASSIGN_LEAVES and not is_due and begin_next_tree(rounds, grower)
    ):
        schedule.phase = FIND_MAXIMA
        return blocks
    if ended == FIND_MAXIMA:
        schedule.phase, schedule.outcome = SUM_GRADIENTS, NOT_FINITE
        is_finite = choose_scales(plan.statistics, plan.scales)
        if is_finite and grower.rules[0].has_own_sums:
            align_scales(plan.scales)
        return blocks if is_finite else STOP
    if ended == SUM_GRADIENTS:
        sampled_share = records[0].rows / schedule.total_rows
        grower.rules[0].has_small_sums = choose_precision(plan, sampled_share, grower)
        init_root(grower)
    if ended in (SUM_GRADIENTS, PARTITION_ROWS):
        plan_histograms(grower)
        schedule.phase, schedule.page = BUILD_HISTOGRAMS, 0
        return plan_builds(grower, rows, plan)
    if ended == BUILD_HISTOGRAMS and schedule.page + 2 < len(rows.page_starts):
        schedule.page += 1
        return int(schedule.tasks)
    if ended in (BUILD_HISTOGRAMS, MERGE_HISTOGRAMS):
        return _plan_searches(grower, plan)
    if ended == ASSIGN_LEAVES:
        schedule.outcome = FINISHED
        return STOP
    if ended == FIND_SPLITS:
        queue_splits(grower)

    # Only FIND_SPLITS and PAUSED come this far: finish the tree, or split the next batch.
    if not wants_splits(grower.rules[0], counts):
        number_nodes(grower.nodes, grower.rules[0], counts)
        schedule.phase, schedule.outcome = ASSIGN_LEAVES, FINISHED
        return STOP if rounds.progress[0].wanted and not keep_tree(rounds, grower) else blocks
    is_full = counts.nodes + 2 > len(records)
    if is_full or is_due:
        schedule.phase, schedule.outcome = PAUSED, OUT_OF_NODES if is_full else OUT_OF_TIME
        return STOP
    expand_next_leaves(grower)
    tabulate_sides(grower, rows)
    effort = 0
    for index in grower.batch.splitting[: counts.splitting]:
        effort += records[index].rows * _EFFORT_PER_PARTITIONED_ROW
    schedule.phase = PARTITION_ROWS
    return int(
        max(1, min(effort // SMALLEST_TASK, blocks, 2 * TASKS_PER_THREAD * schedule.threads))
    )


@bookkeeping
def _plan_searches(grower: Grower, plan: Plan) -> int:
    """List the builds that their own tasks did not search. Return the next phase's task count."""
    schedule, waiting, most = plan.schedule[0], 0, 0
    is_merged = schedule.phase == MERGE_HISTOGRAMS
    for build in range(grower.counts[0].builds):
        partials = plan.partials[build]
        if partials.count > 0 or (is_merged and schedule.has_peers):
            plan.unsearched[waiting] = build
            waiting += 1
        most = max(most, partials.count)
        partials.count *= not is_merged
    merges = not is_merged and (schedule.has_peers or most > _MOST_PARTIALS_IN_SEARCH)
    schedule.phase = MERGE_HISTOGRAMS if merges else FIND_SPLITS
    return waiting * len(grower.tiles) * (_MERGES_PER_TILE if merges else 1)
