"""Building the histograms of a whole batch in one launch.

A thread block takes one channel, one *strip* of columns and a share of the jobs' rows. A strip is
the one-byte feature groups of a panel, which one cache sector holds for a row; or a tile of
two-byte groups; or all sparse bins. As many of its bins as fit are summed in shared memory, its
*window*, and any others directly in global memory.

Shared memory has fast atomics for 32 bits only. So a sum is a low and a high word, and the high one
is touched only by a carry. At the 18-bit scale that is rare, and an update costs one atomic.
"""

from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import signed, unsigned
from graftboost.core.cuda.kernel import device_kernel
from graftboost.core.cuda.primitives import (
    atomic_add,
    barrier,
    block,
    blocks,
    shared_int32,
    thread,
    threads,
)
from graftboost.core.matrix.binned import BinnedData
from graftboost.updaters.hist.cpu.histogram import is_group_used
from graftboost.updaters.hist.cpu.quantisation import quantise
from graftboost.updaters.hist.cuda.state import DeviceBins, Rows, job_at
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN

BYTE_GROUPS, WIDE_GROUPS, SPARSE = range(3)
BYTES_PER_BIN = 16
# In a window, one-byte groups lie `stride` apart, which saves looking up their offsets for each
# row. Other windows hold the global bins from `offset` on. `cells` is how many bins a row adds to.
_STRIP = ("kind", "first_group", "group_count", "cells", "stride", "offset", "window")
STRIP = np.dtype([(name, "i8") for name in _STRIP])

_LEAST_ROWS_PER_THREAD = 2


def plan_strips(bins: BinnedData, shared_bytes: int) -> Array:
    """Divide the columns into strips, for thread blocks with that much shared memory."""
    groups, room = bins.layout.groups, shared_bytes // BYTES_PER_BIN
    strips: list[tuple[int, ...]] = []
    for tile in bins.layout.tiles[bins.layout.tiles["group_count"] > 0]:
        first, count = int(tile["first_group"]), int(tile["group_count"])
        if groups["mask"][first] != 0xFF:
            window = min(room, tile["size"])
            strips.append((WIDE_GROUPS, first, count, count, 0, tile["offset"], window))
            continue
        stride = int(groups["size"][first : first + count].max())
        if groups["word"][first] > 0:  # It may join the tiles before it in its panel.
            _, earlier, joined, _, widest, _, _ = strips[-1]
            if (joined + count) * max(stride, widest) <= room:
                first, count, stride = earlier, joined + count, max(stride, widest)
                strips.pop()
        strips.append((BYTE_GROUPS, first, count, count, stride, 0, count * stride))
    if len(bins.sparse_bins) or not strips:
        offset = int((groups["offset"] + groups["size"]).max(initial=0))
        cells, window = -(-len(bins.sparse_bins) // bins.num_rows), bins.layout.bins - offset
        strips.append((SPARSE, 0, 0, cells, 0, offset, min(room, window)))
    return np.array(strips, STRIP)


@device_kernel(threads=1024)
def add_rows(
    rows: Rows,
    matrix: DeviceBins,
    strips: Array,
    tree_features: Array,
    gradients: Array,
    scales: Array,
    histograms: Array,
) -> None:
    """Add the jobs' rows to the cleared int64 (slots, channels, 2 * bins) `histograms`.

    The number of thread blocks must be a multiple of the strips times the channels.
    """
    progress, tasks = rows.progress[0], len(strips) * len(gradients)
    share = max(-(-progress.length // (blocks() // tasks)), _LEAST_ROWS_PER_THREAD * threads())
    start = block() // tasks * share
    stop = min(start + share, progress.length)
    if start >= stop:
        return
    strip, channel = strips[block() % len(strips)], block() % tasks // len(strips)
    wanted, index = _wanted_groups(matrix, strip, tree_features), job_at(rows, start)
    sums = shared_int32()
    for place in range(thread(), 4 * strip.window, threads()):
        sums[place] = 0
    barrier()
    while start < stop:
        job = rows.jobs[index]
        end = min(stop, job.first + job.rows)
        order = rows.order[job.begin + start - job.first : job.begin + end - job.first]
        histogram = histograms[job.target, channel]
        # For few rows, emptying the window would take longer than it saves.
        window = strip.window if len(order) * strip.cells >= strip.window else 0
        own_scales = scales[progress.is_18_bit, channel]
        _add_job(order, matrix, strip, wanted, gradients[channel], own_scales, window, histogram)
        if window:
            barrier()
            _empty_window(matrix.groups, strip, histogram)
            barrier()
        start, index = end, index + 1


def _wanted_groups(matrix: DeviceBins, strip: Any, tree_features: Array) -> int:
    """Return a bit for each of a strip's feature groups that needs a histogram."""
    wanted = 0
    for place in range(strip.group_count):
        if is_group_used(matrix.groups[strip.first_group + place], matrix.columns, tree_features):
            wanted |= 1 << place
    return wanted


def _add_job(
    order: Array,
    matrix: DeviceBins,
    strip: Any,
    wanted: int,
    gradients: Array,
    scales: Array,
    window: int,
    histogram: Array,
) -> None:
    """Quantise the gradients of the rows in `order`, and add them to a strip's bins."""
    # Read once, since the compiler must assume that an atomic changes them.
    kind, stride, offset = strip.kind, strip.stride, strip.offset
    gradient_scale, hessian_scale = scales[GRADIENT], scales[HESSIAN]
    groups = matrix.groups[strip.first_group : strip.first_group + strip.group_count]
    panel, first_word = (groups[0].panel, groups[0].word) if len(groups) else (0, 0)
    for place in range(thread(), len(order), threads()):
        row = unsigned(order[unsigned(place)])
        pair = (
            quantise(gradients[row].gradient, gradient_scale),
            quantise(gradients[row].hessian, hessian_scale),
        )
        if kind == SPARSE:
            for at in range(matrix.sparse_starts[row], matrix.sparse_starts[signed(row) + 1]):
                _add(histogram, offset, window, signed(matrix.sparse_bins[at]), pair)
        elif kind == BYTE_GROUPS and window:
            for word in range((len(groups) + 7) // 8):
                cells = signed(matrix.words[panel, row, first_word + word])
                own, first = wanted >> 8 * word, 8 * word * stride
                for group in range(8):
                    if own >> group & 1:
                        _add_to_window(
                            window, first + group * stride + (cells >> 8 * group & 0xFF), pair
                        )
        else:
            for at in range(len(groups)):
                if wanted >> at & 1:
                    one = groups[at]
                    bin_index = signed(matrix.words[panel, row, one.word]) >> one.shift & one.mask
                    _add(histogram, offset, window, one.offset + bin_index, pair)


def _add(
    histogram: Array, offset: int, window: int, global_bin: int, pair: tuple[int, int]
) -> None:
    if 0 <= global_bin - offset < window:
        _add_to_window(window, global_bin - offset, pair)
    else:
        atomic_add(histogram, 2 * global_bin + GRADIENT, pair[GRADIENT])
        atomic_add(histogram, 2 * global_bin + HESSIAN, pair[HESSIAN])


def _add_to_window(window: int, place: int, pair: tuple[int, int]) -> None:
    """Add to one bin. The window is four arrays: both sums' low words, then their high words."""
    _add_to_sum(place, 2 * window + place, pair[GRADIENT])
    _add_to_sum(window + place, 3 * window + place, pair[HESSIAN])


def _add_to_sum(low: int, high: int, amount: int) -> None:
    sums = shared_int32()
    carry = (atomic_add(sums, unsigned(low), amount) + amount + 2**31) >> 32
    if carry:
        atomic_add(sums, unsigned(high), carry)


def _empty_window(groups: Array, strip: Any, histogram: Array) -> None:
    """Add the window to the histogram, and leave it cleared."""
    sums, window = shared_int32(), strip.window
    for place in range(thread(), window, threads()):
        global_bin = strip.offset + place
        if strip.kind == BYTE_GROUPS:
            group = place // strip.stride
            global_bin = groups[strip.first_group + group].offset + place - group * strip.stride
        for part in range(2):
            low, high = part * window + place, (2 + part) * window + place
            total = (signed(sums[high]) << 32) + sums[low]
            if total:
                atomic_add(histogram, 2 * global_bin + part, total)
            sums[low] = sums[high] = 0
