"""Histogram subtraction and the grower's split search, on the GPU. Each column is its own tile.

Most kinds of column get one thread, which runs the grower's `search_column`. A *long* column is
numeric and has many bins, all of them stored. It gets a thread block, whose threads compute the
prefix sums together and each score a range of the thresholds. A column of *many categories* gets a
block too, which sorts them; its first thread then scores the few cuts at either end.
"""

from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.cuda.kernel import device_kernel
from graftboost.core.cuda.primitives import (
    barrier,
    block,
    blocks,
    grid_thread,
    grid_threads,
    shared_int64,
    thread,
    threads,
)
from graftboost.core.matrix.layout import ALL_STORED
from graftboost.updaters.hist.cuda.category_order import presort
from graftboost.updaters.hist.cuda.state import scratch_of
from graftboost.updaters.hist.grower.search import (
    beats,
    choose_best_split,
    node_stats_of,
    recover_default_bin,
    search_column,
    subtract_bin,
)
from graftboost.updaters.hist.grower.split_scoring import (
    FIRST_SCAN,
    PLACE_MASK,
    Scratch,
    best_split_key,
    set_extra,
)
from graftboost.updaters.hist.grower.state import GRADIENT, HESSIAN, NONE, Grower

SHARED_BYTES_PER_THREAD = 16
SHORT, LONG, MANY_CATEGORIES = range(3)
_MOST_BINS_FOR_ONE_THREAD = 16


def kinds_of(columns: Array) -> Array:
    """Return each column's kind: SHORT, LONG or MANY_CATEGORIES."""
    is_large = columns["size"] > _MOST_BINS_FOR_ONE_THREAD
    of_numbers = np.where(columns["default_bin"] == ALL_STORED, LONG, SHORT)
    return np.where(
        is_large, np.where(columns["is_categorical"], MANY_CATEGORIES, of_numbers), SHORT
    )


@device_kernel(threads=32)
def search_by_threads(grower: Grower, listed: Array, pool: Scratch) -> None:
    """Search the `listed` columns of each build. `pool` has a Scratch for each thread."""
    scratch, records = scratch_of(pool, grid_thread()), grower.nodes.records
    for task in range(grid_thread(), grower.counts[0].builds * len(listed), grid_threads()):
        build, place = grower.batch.builds[task // len(listed)], listed[task % len(listed)]
        column = grower.columns[place]
        _derive_sibling(grower, build, column, 0, 1)
        for index in (build.node, build.sibling):
            if index == NONE or records[index].batch_index == NONE:
                continue
            best = grower.batch.candidates[records[index].batch_index, place]
            best.split_key, best.column = 0, place
            if grower.batch.allowed[records[index].batch_index, column.feature]:
                if column.default_bin != ALL_STORED:
                    histogram = grower.histograms[records[index].slot]
                    recover_default_bin(histogram, column, grower.nodes.sums[index])
                best.split_key = search_column(grower, index, column, scratch)


@device_kernel(threads=64)
def search_by_blocks(grower: Grower, listed: Array, pool: Scratch) -> None:
    """Search long columns. A Scratch holds a thread's range, whose length is a power of two."""
    scratch, records = scratch_of(pool, grid_thread()), grower.nodes.records
    for task in range(block(), grower.counts[0].builds * len(listed), blocks()):
        build, place = grower.batch.builds[task // len(listed)], listed[task % len(listed)]
        column = grower.columns[place]
        _derive_sibling(grower, build, column, thread(), threads())
        barrier()
        for index in (build.node, build.sibling):
            if index == NONE or records[index].batch_index == NONE:
                continue
            batch_index, split_key = records[index].batch_index, 0
            if grower.batch.allowed[batch_index, column.feature]:
                split_key = _highest(_search_own_range(grower, index, column, scratch))
            if thread() == 0:
                best = grower.batch.candidates[batch_index, place]
                best.split_key, best.column = split_key, place


@device_kernel(threads=256)
def search_many_categories(grower: Grower, listed: Array, pool: Scratch) -> None:
    """Search columns of many categories. `pool` has a Scratch for each block."""
    scratch, records = scratch_of(pool, block()), grower.nodes.records
    for task in range(block(), grower.counts[0].builds * len(listed), blocks()):
        build, place = grower.batch.builds[task // len(listed)], listed[task % len(listed)]
        column = grower.columns[place]
        _derive_sibling(grower, build, column, thread(), threads())
        for index in (build.node, build.sibling):
            barrier()
            if index == NONE or records[index].batch_index == NONE:
                continue
            best = grower.batch.candidates[records[index].batch_index, place]
            is_allowed = grower.batch.allowed[records[index].batch_index, column.feature]
            if is_allowed:
                if thread() == 0 and column.default_bin != ALL_STORED:
                    histogram = grower.histograms[records[index].slot]
                    recover_default_bin(histogram, column, grower.nodes.sums[index])
                barrier()
                presort(grower, index, column, scratch)
            if thread() == 0:
                split_key = search_column(grower, index, column, scratch) if is_allowed else 0
                best.split_key, best.column, scratch.presorted[0] = split_key, place, NONE


@device_kernel(threads=256)
def choose_splits(grower: Grower, candidates: Array, pool: Scratch) -> None:
    """Reduce each node's candidates to the best, and record it with `choose_best_split`.

    The best ends in `candidates[:, 0]`, which is the only candidate that `grower` is given.
    """
    for batch_index in range(block(), grower.counts[0].batch_size, blocks()):
        own, count = candidates[batch_index], candidates.shape[1]
        while count > 1:
            half = (count + 1) // 2
            for place in range(thread(), count - half, threads()):
                best, other = own[place], own[place + half]
                if beats(other.split_key, other.column, best, grower.columns):
                    best.split_key, best.column = other.split_key, other.column
            count = half
            barrier()
        column, scratch = grower.columns[own[0].column], scratch_of(pool, block())
        if own[0].split_key and column.size > _MOST_BINS_FOR_ONE_THREAD:
            presort(grower, grower.batch.searched[batch_index], column, scratch)
        if thread() == 0:
            choose_best_split(grower, batch_index, scratch)
            scratch.presorted[0] = NONE
        barrier()


def _derive_sibling(grower: Grower, build: Any, column: Any, first: int, step: int) -> None:
    """Histogram subtraction, for every `step`th bin of a column from `first` on."""
    records = grower.nodes.records
    for channel in range(0 if build.sibling == NONE else len(grower.step_sizes)):
        built = grower.histograms[records[build.node].slot, channel, column.offset :]
        derived = grower.histograms[records[build.sibling].slot, channel, column.offset :]
        for bin_index in range(first, column.size, step):
            subtract_bin(derived[bin_index], built[bin_index])


def _search_own_range(grower: Grower, index: int, column: Any, scratch: Scratch) -> int:
    """Return the best split key in this thread's range. All threads of the block must call this."""
    rules, histogram = grower.rules[0], grower.histograms[grower.nodes.records[index].slot]
    first = thread() * len(scratch.bin_indices)
    count = max(0, min(len(scratch.bin_indices), column.size - first))
    for channel in range(len(histogram)):
        _running_sums(histogram[channel, column.offset :], first, count, scratch.sides[channel])
    direction = grower.directions[column.feature]
    stats = node_stats_of(grower.nodes, index, grower.step_sizes, rules.reg_lambda, direction)
    # A range begins at a multiple of its length, so `first + place` is `first ^ place`.
    set_extra(scratch, histogram, column, False, 0.0)
    split_key = best_split_key(
        stats, column, rules, scratch, count, (FIRST_SCAN | PLACE_MASK) ^ first
    )
    if set_extra(scratch, histogram, column, True, 0.0):
        count = max(0, min(count, column.size - 1 - first))
        split_key = max(split_key, best_split_key(stats, column, rules, scratch, count, first))
    return split_key


def _running_sums(bins: Array, first: int, count: int, sides: Array) -> None:
    """Fill (2, count) `sides` with the prefix sums up to each bin from `first`, without bin 0."""
    totals, gradient, hessian = shared_int64(), 0, 0
    for bin_index in range(max(1, first), first + count):
        gradient += bins[bin_index].gradient
        hessian += bins[bin_index].hessian
    totals[2 * thread() + GRADIENT], totals[2 * thread() + HESSIAN] = gradient, hessian
    barrier()
    gradient = hessian = 0
    for other in range(thread()):
        gradient += totals[2 * other + GRADIENT]
        hessian += totals[2 * other + HESSIAN]
    barrier()
    for place in range(count):
        if first + place > 0:
            gradient += bins[first + place].gradient
            hessian += bins[first + place].hessian
        sides[GRADIENT, place], sides[HESSIAN, place] = gradient, hessian


def _highest(split_key: int) -> int:
    """Return the highest of all threads' split keys to the first thread."""
    split_keys = shared_int64()
    split_keys[thread()] = split_key
    barrier()
    if thread() == 0:
        for other in range(threads()):
            split_key = max(split_key, split_keys[other])
    barrier()
    return split_key
