"""Gradient quantisation on the GPU: gathering the statistics for `../cpu/quantisation.py`.

Each thread runs the CPU's functions on a strided set of rows, as if that were a row block, so that
neighbouring threads read neighbouring memory. Each thread block reduces its threads' statistics
into its first thread's, and one block then reduces those.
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
from graftboost.updaters.hist.cpu.quantisation import choose_scales, find_maxima, sum_gradients
from graftboost.updaters.hist.cuda.state import LEFT, RIGHT, Rows


class _RowBlock(NamedTuple):
    """One thread's rows, with the fields that the CPU's functions read from their Rows."""

    gradients: Array
    sampled: Array
    block_starts: tuple[int, int]


@device_kernel(threads=256)
def find_block_maxima(gradients: Array, sampled: Array, statistics: Array) -> None:
    """`gradients` is (channels, rows) PAIR, and `statistics` (threads of the grid, channels)."""
    find_maxima(_own_rows(gradients, sampled), 0, statistics[grid_thread() :])  # type: ignore[arg-type]
    merge_statistics(statistics[block() * threads() : (block() + 1) * threads()], False)


@device_kernel(threads=256)
def set_scales(statistics: Array, scales: Array, rows: Rows) -> None:
    """Choose the scales. Launch one block, with each block's result of `find_block_maxima`."""
    merge_statistics(statistics, False)
    if thread() == 0:
        rows.progress[0].is_finite = choose_scales(statistics[:1], scales)
        rows.tallies[0, LEFT] = rows.tallies[0, RIGHT] = 0


@device_kernel(threads=256)
def sum_block_gradients(gradients: Array, sampled: Array, statistics: Array, scales: Array) -> None:
    sum_gradients(_own_rows(gradients, sampled), 0, statistics[grid_thread() :], scales)  # type: ignore[arg-type]
    merge_statistics(statistics[block() * threads() : (block() + 1) * threads()], True)


def merge_statistics(statistics: Array, are_totals: bool) -> None:
    """Reduce the maxima, or else the sums, into `statistics[0]`. All of a block must call this."""
    count = len(statistics)
    while count > 1:
        barrier()
        half = (count + 1) // 2
        for place in range(thread(), count - half, threads()):
            for channel in range(statistics.shape[1]):
                own, other = statistics[place, channel], statistics[place + half, channel]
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


def _own_rows(gradients: Array, sampled: Array) -> _RowBlock:
    own = gradients[:, grid_thread() :: grid_threads()]
    return _RowBlock(own, sampled[grid_thread() :: grid_threads()], (0, own.shape[1]))
