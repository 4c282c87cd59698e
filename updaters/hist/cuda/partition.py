"""Row partitioning for a batch's splits, and finding each row's leaf at the end.

A thread block partitions a *chunk* of one node's rows. It reserves room for them with one atomic
for each side: left rows fill the children's range from its start, and right rows from its end.
"""

from graftboost.core.base.arrays import Array
from graftboost.core.cuda.kernel import device_kernel
from graftboost.core.cuda.primitives import (
    atomic_add,
    barrier,
    block,
    blocks,
    grid_thread,
    grid_threads,
    shared_int32,
    thread,
    threads,
)
from graftboost.updaters.hist.cpu.split_test import row_goes_left, split_test
from graftboost.updaters.hist.cuda.state import LEFT, RIGHT, DeviceBins, Rows, job_at
from graftboost.updaters.hist.grower.state import NONE

ROWS_PER_THREAD = 8
# Shared memory holds where each side's rows go, and the chunk's counts as lefts + (rights << 16).
SHARED_BYTES, _COUNTS = 16, 2
_UINT32 = 0xFFFFFFFF


@device_kernel(threads=256)
def fill_root(rows: Rows, sampled: Array) -> None:
    """Put the sampled rows at the start of `order`; the first job's left tally counts them."""
    count, chunk_rows = len(rows.order) // 2, threads() * ROWS_PER_THREAD
    _reset()
    for start in range(block() * chunk_rows, count, blocks() * chunk_rows):
        first = start + thread() * ROWS_PER_THREAD
        own, to_left = max(0, min(ROWS_PER_THREAD, count - first)), 0
        for step in range(own):
            rows.order[count + first + step] = first + step
            if len(sampled) == 0 or sampled[first + step]:
                to_left |= 1 << step
        _scatter(rows.order, count + first, own, to_left, 0, count, rows.tallies[0])


@device_kernel(threads=256)
def split_rows(rows: Rows, matrix: DeviceBins, records: Array, goes_right: Array) -> None:
    """Partition the jobs' rows. The jobs' lengths are in chunks."""
    _reset()
    for chunk in range(block(), rows.progress[0].length, blocks()):
        index = job_at(rows, chunk)
        job = rows.jobs[index]
        node, bits = records[job.node], goes_right[job.node]
        column = matrix.columns[node.column]
        test = split_test(node, column)
        first = ((chunk - job.first) * threads() + thread()) * ROWS_PER_THREAD
        source, own, to_left = job.begin + first, max(0, min(ROWS_PER_THREAD, job.rows - first)), 0
        for step in range(own):
            if row_goes_left(matrix, rows.order[source + step], column, test, bits):
                to_left |= 1 << step
        stop = job.target + job.rows
        _scatter(rows.order, source, own, to_left, job.target, stop, rows.tallies[index])


@device_kernel(threads=256)
def assign_leaves(
    matrix: DeviceBins, records: Array, goes_right: Array, leaf_of_row: Array
) -> None:
    """Walk each row down the tree. This covers unsampled rows too, and its writes are coalesced."""
    for row in range(grid_thread(), len(leaf_of_row), grid_threads()):
        index = 0
        while records[index].left != NONE:
            node = records[index]
            column = matrix.columns[node.column]
            goes_left = row_goes_left(
                matrix, row, column, split_test(node, column), goes_right[index]
            )
            index = node.left + 1 - goes_left
        leaf_of_row[row] = records[index].number


def _reset() -> None:
    if thread() == 0:
        shared_int32()[_COUNTS] = 0
    barrier()


def _scatter(
    order: Array, source: int, count: int, to_left: int, start: int, stop: int, tally: Array
) -> None:
    """Move each thread's `count` rows to their sides; `to_left` has a bit for each row.

    All threads of the block must call this.
    """
    shared, lefts = shared_int32(), 0
    for step in range(count):
        lefts += to_left >> step & 1
    before = atomic_add(shared, _COUNTS, lefts + ((count - lefts) << 16))
    barrier()
    if thread() == 0:
        shared[LEFT] = atomic_add(tally, LEFT, shared[_COUNTS] & 0xFFFF)
        shared[RIGHT] = atomic_add(tally, RIGHT, shared[_COUNTS] >> 16)
        shared[_COUNTS] = 0
    barrier()  # The next chunk's first barrier keeps these from being overwritten too soon.
    left = start + (shared[LEFT] & _UINT32) + (before & 0xFFFF)
    right = stop - (shared[RIGHT] & _UINT32) - (before >> 16) - (count - lefts)
    for step in range(count):
        goes_left = to_left >> step & 1
        order[left if goes_left else right] = order[source + step]
        left, right = left + goes_left, right + 1 - goes_left
