"""The GPU engine's arrays.

`order` lists the sampled rows by node, and is double-buffered: a node's rows are a range of one
half, and its children get the same range of the other. The order within a range varies from run to
run, which does not change integer sums.

A *job* is one node's rows, to be added to a histogram or partitioned. A batch's jobs are laid end
to end, and thread blocks take equal shares of the whole. So the host launches kernels without
knowing how many nodes there are, or how large.
"""

from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.updaters.hist.grower.split_scoring import Scratch

LEFT, RIGHT = 0, 1

_PROGRESS = ("is_18_bit", "is_finite", "has_batch", "is_unfinished", "jobs", "length")
PROGRESS = np.dtype([(name, "i8") for name in _PROGRESS])
# `begin` is where its rows are in `order`, and `first` where it lies among the jobs. `target` is a
# histogram's slot, or the place in `order` of the children's rows.
JOB = np.dtype([(name, "i8") for name in ("node", "begin", "rows", "first", "target")])


class DeviceBins(NamedTuple):
    """The arrays of BinnedData, on the device."""

    words: Array
    groups: Array
    columns: Array
    sparse_starts: Array
    sparse_bins: Array


class Rows(NamedTuple):
    """Where the rows are in the tree, and what is being done with them."""

    progress: Array  # One PROGRESS; `length` is that of all jobs together.
    order: Array  # (2 * rows,) uint32
    begins: Array  # (nodes,) places in `order`
    jobs: Array  # JOB
    tallies: Array  # (jobs, LEFT or RIGHT): the rows sent to each side so far


def scratch_of(pool: Scratch, thread: int) -> Scratch:
    """Return one thread's part of a Scratch whose arrays have a first axis for threads."""
    sides, extra, tallies, bin_indices, keys, presorted = pool
    return Scratch(
        sides[thread],
        extra[thread],
        tallies[thread],
        bin_indices[thread],
        keys[thread],
        presorted[thread],
    )


def add_job(rows: Rows, node: int, count: int, length: int, target: int) -> None:
    """Append a job for `count` rows of a node. Its `length` is in rows, or in chunks of them."""
    progress = rows.progress[0]
    job = rows.jobs[progress.jobs]
    job.node, job.begin, job.rows = node, rows.begins[node], count
    job.first, job.target = progress.length, target
    rows.tallies[progress.jobs, LEFT] = rows.tallies[progress.jobs, RIGHT] = 0
    progress.jobs += 1
    progress.length += length


def job_at(rows: Rows, place: int) -> int:
    """Return the job in which a place below `progress.length` lies."""
    job, span = 0, rows.progress[0].jobs
    while span > 1:
        half = span // 2
        job += half * (rows.jobs[job + half].first <= place)
        span -= half
    return job
