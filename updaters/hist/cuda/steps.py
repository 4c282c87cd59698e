"""The grower's bookkeeping, run by one thread between the parallel kernels.

The host queues batch after batch without waiting. Once a tree is finished or out of nodes, these
kernels leave the batch and its jobs empty, and the kernels that are still queued do nothing.
"""

from typing import NamedTuple

from graftboost.core.base.arrays import Array
from graftboost.core.cuda.kernel import device_kernel
from graftboost.core.cuda.primitives import grid_thread, grid_threads, thread
from graftboost.updaters.hist.cpu.quantisation import choose_precision
from graftboost.updaters.hist.cuda.quantisation import merge_statistics
from graftboost.updaters.hist.cuda.state import LEFT, RIGHT, Rows, add_job
from graftboost.updaters.hist.grower.state import Grower
from graftboost.updaters.hist.grower.steps import (
    choose_features,
    expand_next_leaves,
    init_root,
    plan_histograms,
    queue_splits,
    wants_splits,
)


class _Plan(NamedTuple):
    """The fields that `choose_precision` reads from the CPU engine's Plan."""

    schedule: Array
    statistics: Array
    scales: Array


@device_kernel(threads=256)
def begin_tree(grower: Grower, rows: Rows, statistics: Array, scales: Array, key: int) -> None:
    """Make the root. Launch one block, with each block's result of `sum_block_gradients`."""
    merge_statistics(statistics, True)
    if thread() == 0:
        progress, sampled = rows.progress[0], rows.tallies[0, LEFT]
        plan = _Plan(rows.progress, statistics[:1], scales)
        if progress.is_finite:  # Else there are no scales.
            choose_precision(plan, sampled / (len(rows.order) // 2), grower)  # type: ignore[arg-type]
        grower.rules[0].key = key
        init_root(grower)
        grower.nodes.records[0].rows, rows.begins[0] = sampled, 0
        progress.has_batch = progress.is_finite


@device_kernel(threads=1)
def plan_builds(grower: Grower, rows: Rows) -> None:
    """Give the new nodes their rows, and list the jobs of `add_rows`."""
    progress, counts, records = rows.progress[0], grower.counts[0], grower.nodes.records
    for index in range(counts.splitting):
        job, tally = rows.jobs[index], rows.tallies[index]
        left = records[job.node].left
        records[left].rows, records[left + 1].rows = tally[LEFT], tally[RIGHT]
        rows.begins[left], rows.begins[left + 1] = job.target, job.target + tally[LEFT]
    progress.jobs = progress.length = counts.builds = counts.batch_size = 0
    if progress.has_batch:
        plan_histograms(grower)
    for index in range(counts.builds):
        node = grower.batch.builds[index].node
        add_job(rows, node, records[node].rows, records[node].rows, records[node].slot)


@device_kernel(threads=256)
def prepare_builds(
    grower: Grower, rows: Rows, histograms: Array, paths: Array, sampling_weights: Array
) -> None:
    """Clear the builds' int64 (slots, cells) `histograms`, and sample each batch node's features.

    `paths` and `sampling_weights` have a row of scratch for each node of the batch. They are empty
    if all nodes use the tree's features.
    """
    cells = histograms.shape[1]
    batch_size = grower.counts[0].batch_size
    allowed = grower.batch.allowed
    for place in range(grid_thread(), rows.progress[0].jobs * cells, grid_threads()):
        histograms[rows.jobs[place // cells].target, place % cells] = 0
    if len(paths):
        for batch_index in range(grid_thread(), batch_size, grid_threads()):
            choose_features(grower, batch_index, paths[batch_index], sampling_weights[batch_index])
    else:
        for place in range(grid_thread(), batch_size * allowed.shape[1], grid_threads()):
            feature = place % allowed.shape[1]
            allowed[place // allowed.shape[1], feature] = grower.tree_features[feature]


@device_kernel(threads=1)
def plan_splits(grower: Grower, rows: Rows, chunk_rows: int) -> None:
    """Pick the next batch, and list the jobs of `split_rows`."""
    progress, rules, counts = rows.progress[0], grower.rules[0], grower.counts[0]
    if progress.has_batch:
        queue_splits(grower)
    expand_next_leaves(grower)
    progress.has_batch, progress.jobs, progress.length = counts.splitting > 0, 0, 0
    has_room, half = counts.leaves < rules.max_leaves, len(rows.order) // 2
    progress.is_unfinished = wants_splits(rules, counts)
    for index in grower.batch.splitting[: counts.splitting]:
        node, begin = grower.nodes.records[index], rows.begins[index]
        # Children that cannot be split need no rows, since leaves are found by walking.
        count = node.rows if has_room and node.depth + 1 < rules.max_depth else 0
        progress.is_unfinished |= count > 0
        add_job(rows, index, count, -(-count // chunk_rows), (begin + half) % (2 * half))
