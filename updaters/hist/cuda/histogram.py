"""Adding up the histograms of all of a batch's builds in one launch.

A block takes one channel, one *group* of columns and a share of the jobs' rows. A group is the byte
lanes of a panel, which one cache sector holds for a row; or a tile of wide lanes; or all entries.
As many of its bins as fit are its *window* in shared memory, and any others are added to directly.

Shared memory has fast atomics for 32 bits only. So a sum is a low and a high word, and the high one
is touched only by a carry. In coarse units that is rare, and a sum costs one atomic.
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
    grid_thread,
    grid_threads,
    shared_int32,
    thread,
    threads,
)
from graftboost.core.matrix.binned import BinnedData
from graftboost.updaters.hist.cpu.quantisation import to_units
from graftboost.updaters.hist.cuda.state import Codes, Rows, job_at
from graftboost.updaters.hist.grower.missing import WeightedCodes, mark_bins
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN

BYTE_LANES, WIDE_LANES, ENTRIES = range(3)
BYTES_PER_BIN = 16
# In a window, byte lanes lie `stride` apart, which spares looking up their offsets for each row.
# The other windows are the bins from `offset` on. `cells` is how many a row adds to.
_GROUP = ("kind", "first_lane", "lane_count", "cells", "stride", "offset", "window")
GROUP = np.dtype([(name, "i8") for name in _GROUP])

_LEAST_ROWS_PER_THREAD = 2


def plan_groups(bins: BinnedData, shared_bytes: int) -> Array:
    """Divide the columns into groups, for blocks with that much shared memory."""
    lanes, room = bins.layout.lanes, shared_bytes // BYTES_PER_BIN
    groups: list[tuple[int, ...]] = []
    for tile in bins.layout.tiles[bins.layout.tiles["lane_count"] > 0]:
        first, count = int(tile["first_lane"]), int(tile["lane_count"])
        if lanes["mask"][first] != 0xFF:
            window = min(room, tile["size"])
            groups.append((WIDE_LANES, first, count, count, 0, tile["offset"], window))
            continue
        stride = int(lanes["size"][first : first + count].max())
        if lanes["word"][first] > 0:  # It may join the tiles before it in its panel.
            _, earlier, joined, _, widest, _, _ = groups[-1]
            if (joined + count) * max(stride, widest) <= room:
                first, count, stride = earlier, joined + count, max(stride, widest)
                groups.pop()
        groups.append((BYTE_LANES, first, count, count, stride, 0, count * stride))
    if len(bins.entries) or not groups:
        offset = int((lanes["offset"] + lanes["size"]).max(initial=0))
        cells, window = -(-len(bins.entries) // bins.num_rows), bins.layout.bins - offset
        groups.append((ENTRIES, 0, 0, cells, 0, offset, min(room, window)))
    return np.array(groups, GROUP)


@device_kernel(threads=1024)
def add_rows(
    rows: Rows,
    codes: Codes,
    groups: Array,
    tree_features: Array,
    gradients: Array,
    scales: Array,
    histograms: Array,
) -> None:
    """Run the jobs, into cleared int64 (slots, channels, 2 * bins) `histograms`.

    The blocks are a multiple of the groups times the channels.
    """
    progress, tasks = rows.progress[0], len(groups) * len(gradients)
    share = max(-(-progress.length // (blocks() // tasks)), _LEAST_ROWS_PER_THREAD * threads())
    start = block() // tasks * share
    stop = min(start + share, progress.length)
    if start >= stop:
        return
    group, channel = groups[block() % len(groups)], block() % tasks // len(groups)
    wanted, index = _wanted_lanes(codes, group, tree_features), job_at(rows, start)
    sums = shared_int32()
    for place in range(thread(), 4 * group.window, threads()):
        sums[place] = 0
    barrier()
    while start < stop:
        job = rows.jobs[index]
        end = min(stop, job.first + job.rows)
        order = rows.order[job.begin + start - job.first : job.begin + end - job.first]
        histogram = histograms[job.target, channel]
        # For few rows, emptying the window would take longer than it saves.
        window = group.window if len(order) * group.cells >= group.window else 0
        own_scales = scales[progress.is_coarse, channel]
        _add_job(order, codes, group, wanted, gradients[channel], own_scales, window, histogram)
        if window:
            barrier()
            _empty_window(codes.lanes, group, histogram)
            barrier()
        start, index = end, index + 1


def _wanted_lanes(codes: Codes, group: Any, tree_features: Array) -> int:
    wanted = 0
    for place in range(group.lane_count):
        lane = codes.lanes[group.first_lane + place]
        if lane.column_count > 1 or tree_features[codes.columns[lane.first_column].feature]:
            wanted |= 1 << place
    return wanted


def _add_job(
    order: Array,
    codes: Codes,
    group: Any,
    wanted: int,
    gradients: Array,
    scales: Array,
    window: int,
    histogram: Array,
) -> None:
    # Read once, since the compiler must assume that an atomic changes them.
    kind, stride, offset = group.kind, group.stride, group.offset
    gradient_scale, hessian_scale = scales[GRADIENT], scales[HESSIAN]
    lanes = codes.lanes[group.first_lane : group.first_lane + group.lane_count]
    panel, first_word = (lanes[0].panel, lanes[0].word) if len(lanes) else (0, 0)
    for place in range(thread(), len(order), threads()):
        row = unsigned(order[unsigned(place)])
        pair = (
            to_units(gradients[row].gradient, gradient_scale),
            to_units(gradients[row].hessian, hessian_scale),
        )
        if kind == ENTRIES:
            for at in range(codes.entry_starts[row], codes.entry_starts[signed(row) + 1]):
                _add(histogram, offset, window, signed(codes.entries[at]), pair)
        elif kind == BYTE_LANES and window:
            for word in range((len(lanes) + 7) // 8):
                cells = signed(codes.words[panel, row, first_word + word])
                own, first = wanted >> 8 * word, 8 * word * stride
                for lane in range(8):
                    if own >> lane & 1:
                        _add_to_window(
                            window, first + lane * stride + (cells >> 8 * lane & 0xFF), pair
                        )
        else:
            for at in range(len(lanes)):
                if wanted >> at & 1:
                    one = lanes[at]
                    code = signed(codes.words[panel, row, one.word]) >> one.shift & one.mask
                    _add(histogram, offset, window, one.offset + code, pair)


def _add(histogram: Array, offset: int, window: int, bin_index: int, pair: tuple[int, int]) -> None:
    if 0 <= bin_index - offset < window:
        _add_to_window(window, bin_index - offset, pair)
    else:
        atomic_add(histogram, 2 * bin_index + GRADIENT, pair[GRADIENT])
        atomic_add(histogram, 2 * bin_index + HESSIAN, pair[HESSIAN])


def _add_to_window(window: int, place: int, pair: tuple[int, int]) -> None:
    """The window has four planes: the low words of gradients and hessians, then the high ones."""
    _add_to_sum(place, 2 * window + place, pair[GRADIENT])
    _add_to_sum(window + place, 3 * window + place, pair[HESSIAN])


def _add_to_sum(low: int, high: int, amount: int) -> None:
    sums = shared_int32()
    carry = (atomic_add(sums, unsigned(low), amount) + amount + 2**31) >> 32
    if carry:
        atomic_add(sums, unsigned(high), carry)


def _empty_window(lanes: Array, group: Any, histogram: Array) -> None:
    """Add the window to the histogram, and leave it cleared."""
    sums, window = shared_int32(), group.window
    for place in range(thread(), window, threads()):
        bin_index = group.offset + place
        if group.kind == BYTE_LANES:
            lane = place // group.stride
            bin_index = lanes[group.first_lane + lane].offset + place - lane * group.stride
        for part in range(2):
            low, high = part * window + place, (2 + part) * window + place
            total = (signed(sums[high]) << 32) + sums[low]
            if total:
                atomic_add(histogram, 2 * bin_index + part, total)
            sums[low] = sums[high] = 0


@device_kernel(threads=256)
def mark_stored_bins(codes: WeightedCodes, is_stored: Array, rows: int) -> None:
    """Mark the bins that hold any row of some weight; see grower/missing.py."""
    for row in range(grid_thread(), rows, grid_threads()):
        mark_bins(codes, is_stored, row, row + 1)
