"""Surveying a tree's gradients, by the rule of `updaters/hist/cpu/quantisation.py`.

Each thread takes every so-manieth row for its shard, so that neighbours read neighbouring memory.
A block merges its threads' surveys into the first, and one block then merges those.
"""

from typing import NamedTuple

from graftboost.core.base.arrays import Array
from graftboost.core.cuda.kernel import device_kernel
from graftboost.core.cuda.primitives import (
    barrier,
    block,
    grid_thread,
    grid_threads,
    thread,
    threads,
)
from graftboost.updaters.hist.cpu.quantisation import choose_scales, measure_shard, total_shard
from graftboost.updaters.hist.cuda.state import LEFT, RIGHT, Rows


class _Shard(NamedTuple):
    """What the rule reads of the CPU engine's Rows."""

    gradients: Array
    sampled: Array
    shard_starts: tuple[int, int]


@device_kernel(threads=256)
def measure(gradients: Array, sampled: Array, surveys: Array) -> None:
    """`gradients` is (channels, rows) PAIR, and `surveys` (threads of the grid, channels)."""
    measure_shard(_own_shard(gradients, sampled), 0, surveys[grid_thread() :])  # type: ignore[arg-type]
    merge_surveys(surveys[block() * threads() : (block() + 1) * threads()], False)


@device_kernel(threads=256)
def set_scales(surveys: Array, scales: Array, rows: Rows) -> None:
    """One block, with the first survey of each block of `measure`."""
    merge_surveys(surveys, False)
    if thread() == 0:
        rows.progress[0].is_finite = choose_scales(surveys[:1], scales)
        rows.tallies[0, LEFT] = rows.tallies[0, RIGHT] = 0


@device_kernel(threads=256)
def total(gradients: Array, sampled: Array, surveys: Array, scales: Array) -> None:
    total_shard(_own_shard(gradients, sampled), 0, surveys[grid_thread() :], scales)  # type: ignore[arg-type]
    merge_surveys(surveys[block() * threads() : (block() + 1) * threads()], True)


def merge_surveys(surveys: Array, are_totals: bool) -> None:
    """With all threads of a block, merge the measures or else the totals into the first survey."""
    count = len(surveys)
    while count > 1:
        barrier()
        half = (count + 1) // 2
        for place in range(thread(), count - half, threads()):
            for channel in range(surveys.shape[1]):
                own, other = surveys[place, channel], surveys[place + half, channel]
                if are_totals:
                    for part in range(4):
                        own.small[part] += other.small[part]
                        own.sums[part // 2, part % 2] += other.sums[part // 2, part % 2]
                else:
                    own.active += other.active
                    for part in range(2):
                        own.largest[part] = max(own.largest[part], other.largest[part])
        count = half
    barrier()


def _own_shard(gradients: Array, sampled: Array) -> _Shard:
    own = gradients[:, grid_thread() :: grid_threads()]
    return _Shard(own, sampled[grid_thread() :: grid_threads()], (0, own.shape[1]))
