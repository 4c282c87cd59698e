"""Running the objectives' compiled loops on a GPU: each thread calls the CPU's loop on one row."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.cluster.shard import SUM_BLOCK_ROWS
from graftboost.core.cuda.kernel import Kernel, device_kernel
from graftboost.core.cuda.primitives import (
    barrier,
    block,
    grid_thread,
    grid_threads,
    shared_float64,
    thread,
    threads,
)

Loop = Callable[..., Any]

_SCRATCH_BYTES = 128 << 20
# NumPy's pairwise summation: a run of 128 numbers goes into 8 interleaved accumulators, and all
# accumulators are then added in pairs.
_RUN, _ACCUMULATORS = 128, 8
_PARTIAL_SUMS = SUM_BLOCK_ROWS // _RUN * _ACCUMULATORS


def run_elementwise(
    loops: Sequence[tuple[Callable[..., Any], Any]],
    margin: Any,
    label: Any,
    weight: Any,
    pairs: Any,
) -> None:
    """The GPU's side of `row_loops.run_elementwise`, given each output's loop and constants."""
    for output, (loop, own) in enumerate(loops):
        arguments = (margin[:, output], label[:, output], weight, own, pairs[output])
        margin.device.launch(_elementwise_kernel(loop), len(margin), *arguments)


def run_by_rows(loop: Loop, margin: Any, inputs: tuple[Any, ...], pairs: Any) -> None:
    """The GPU's side of `row_loops.run_by_rows`."""
    device, kernel, outputs = margin.device, _by_rows_kernel(loop), margin.shape[1]
    count = device.blocks_for(kernel, min(len(margin), _SCRATCH_BYTES // (8 * outputs)))
    scratch = device.empty((outputs, count * device.threads_of(kernel)), np.float64)
    device.bind(kernel, count, (margin, *inputs), scratch, pairs)()


def sum_terms(loop: Loop, margin: Any, label: Any, weight: Any, constants: Any) -> Array:
    """Return each output's weighted sum of a loop's terms, with the bits of `Shard.total`."""
    device, kernel = margin.device, _adding_kernel(loop)
    sums = device.empty((margin.shape[1], -(-len(margin) // SUM_BLOCK_ROWS)), np.float64)
    arguments = (margin, label, weight, constants, sums)
    device.bind(kernel, sums.size, *arguments, shared=8 * _PARTIAL_SUMS)()
    return np.asarray(np.asarray(sums).sum(axis=1))


@functools.cache
def _elementwise_kernel(loop: Loop) -> Kernel:
    @device_kernel(threads=256)
    def elementwise(
        margin: Array, label: Array, weight: Array, constants: Any, pairs: Array
    ) -> None:
        for row in range(grid_thread(), len(margin), grid_threads()):
            loop(margin[row : row + 1], label[row:], weight[row:], constants, pairs[row])

    return elementwise


@functools.cache
def _by_rows_kernel(loop: Loop) -> Kernel:
    @device_kernel(threads=256)
    def by_rows(inputs: tuple[Any, ...], scratch: Array, pairs: Array) -> None:
        for row in range(grid_thread(), pairs.shape[1], grid_threads()):
            loop(*(inputs + (row, row + 1, scratch[:, grid_thread()], pairs)))  # noqa: RUF005

    return by_rows


@functools.cache
def _adding_kernel(loop: Loop) -> Kernel:
    @device_kernel(threads=_PARTIAL_SUMS)
    def add_up(margin: Array, label: Array, weight: Array, constants: Any, sums: Array) -> None:
        """Each CUDA block fills one cell of (outputs, row blocks) `sums`, in NumPy's order."""
        (output, part), partial = divmod(block(), sums.shape[1]), shared_float64()
        for index in range(thread(), _PARTIAL_SUMS, threads()):
            first = part * SUM_BLOCK_ROWS + index // _ACCUMULATORS * _RUN + index % _ACCUMULATORS
            total = 0.0
            for row in range(first, min(len(margin), first + _RUN), _ACCUMULATORS):
                own = margin[row : row + 1, output]
                loop(own, label[row:, output], constants, partial[index:])
                total += partial[index] * weight[row] if len(weight) else partial[index]
            partial[index] = total
        barrier()
        if thread() == 0:
            gap = 1
            while gap < _PARTIAL_SUMS:
                for index in range(0, _PARTIAL_SUMS, 2 * gap):
                    partial[index] += partial[index + gap]
                gap *= 2
            sums[output, part] = partial[0]

    return add_up
