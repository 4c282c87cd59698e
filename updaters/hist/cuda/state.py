"""The GPU engine's arrays.

`order` lists the sampled rows by node, and has two halves. A node's rows are a range of one half;
its children get the same range of the other. Their order within a range is left to chance, which
integer sums do not mind.

The rows of a batch's nodes are laid end to end as *jobs*, and blocks take equal shares of that. So
the host launches without knowing how many nodes there are, or how large.
"""

from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.updaters.hist.grower.split_scoring import Scratch

LEFT, RIGHT = 0, 1

_PROGRESS = ("is_18_bit", "is_finite", "has_batch", "is_unfinished", "jobs", "length")
PROGRESS = np.dtype([(name, "i8") for name in _PROGRESS])
# `first` is where it lies among the jobs. `target` is a histogram's slot, or a place in `order`.
JOB = np.dtype([(name, "i8") for name in ("node", "begin", "rows", "first", "target")])


class DeviceBins(NamedTuple):
    """BinnedData, as kernels take it."""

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
    tallies: Array  # (jobs, LEFT or RIGHT): the rows dealt so far


def scratch_of(pool: Scratch, thread: int) -> Scratch:
    """Return one thread's part of a Scratch whose arrays have a first axis for threads."""
    sides, extra, tallies, bin_indices, keys = pool
    return Scratch(sides[thread], extra[thread], tallies[thread], bin_indices[thread], keys[thread])


def add_job(rows: Rows, node: int, count: int, length: int, target: int) -> None:
    """List `count` rows of a node as a job of that length."""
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
