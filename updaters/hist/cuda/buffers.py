"""Allocating what the GPU's engine needs for a data set, and sizing its launches."""

from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.selecting import KEY_PADDING
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.device import Device
from graftboost.core.cuda.kernel import Kernel
from graftboost.core.dataset import Dataset
from graftboost.core.matrix.binned import BinnedData
from graftboost.core.matrix.layout import TILE
from graftboost.updaters.feature_choice import nodes_choose
from graftboost.updaters.hist.cpu.state import GRADIENT_STATISTICS, PAIR
from graftboost.updaters.hist.cuda import quantisation, search
from graftboost.updaters.hist.cuda.state import JOB, PROGRESS, DeviceBins, Rows
from graftboost.updaters.hist.grower.split_scoring import Scratch
from graftboost.updaters.hist.grower.state import (
    CANDIDATE,
    NONE,
    Capacity,
    Grower,
    count_channel,
    histogram_bytes,
    new_grower,
)

_SCRATCH_BYTES = 128 << 20
_BYTES_PER_ROW = 12  # Two places in `order`, and its leaf
_SEARCHES = {
    search.SHORT: search.search_by_threads,
    search.LONG: search.search_by_blocks,
    search.MANY_CATEGORIES: search.search_many_categories,
}


class Search(NamedTuple):
    """The launch that searches some columns. `pool` has a Scratch for each thread or block."""

    kernel: Kernel
    blocks: int
    columns: DeviceArray
    pool: Scratch


def bins_on(device: Device, bins: BinnedData, capacity: Capacity, data: Dataset) -> DeviceBins:
    """Return the bins on the device, having checked for room to grow trees beside them."""
    layout = bins.layout
    matrix = DeviceBins(
        bins.words, layout.groups, layout.columns, bins.sparse_starts, bins.sparse_bins
    )
    counted = capacity.channels * PAIR.itemsize * (capacity.channels > capacity.outputs)
    per_node = len(layout.columns) * CANDIDATE.itemsize + len(bins.mappers.sizes)
    working = (
        bins.num_rows * (_BYTES_PER_ROW + counted)
        + capacity.slots * histogram_bytes(bins, capacity.channels)
        + 2 * capacity.batch_splits * per_node
    )

    def upload() -> Any:
        on_host = sum(part.nbytes for part in matrix if isinstance(part, np.ndarray))
        device.require(working + on_host, "Growing trees")
        return device.upload(matrix)

    uploaded: DeviceBins = data.derived("device bins", (device, bins), upload)
    device.require(working, "Growing trees")
    return uploaded


def new_mixed_grower(device: Device, bins: BinnedData, capacity: Capacity) -> Grower:
    """Return a Grower whose large arrays are on the device, and the others yet to be uploaded."""
    grower, columns = new_grower(bins, capacity, 0), bins.layout.columns
    tiles = np.zeros(len(columns), TILE)
    tiles["first_column"], tiles["column_count"] = np.arange(len(columns)), 1
    tiles["offset"], tiles["size"] = columns["offset"], columns["size"]
    allowed = grower.batch.allowed
    return grower._replace(
        columns=device.upload(columns),
        tiles=device.upload(tiles),
        is_seen=device.upload(grower.is_seen),
        histograms=device.empty(grower.histograms.shape, grower.histograms.dtype),
        batch=grower.batch._replace(
            allowed=device.empty(allowed.shape, allowed.dtype),
            candidates=device.empty((len(allowed), len(columns)), CANDIDATE),
        ),
    )


def new_rows(device: Device, rows: int, grower: Grower) -> Rows:
    batch_size = len(grower.batch.searched)
    return Rows(
        progress=device.empty(1, PROGRESS),
        order=device.empty(2 * rows, np.uint32),
        begins=device.empty(len(grower.nodes.records), np.int64),
        jobs=device.empty(batch_size, JOB),
        tallies=device.empty((batch_size, 2), np.int64),
    )


def new_statistics(device: Device, rows: int, channels: int) -> Any:
    """Return (threads of a grid, channels) gradient statistics."""
    affordable = _SCRATCH_BYTES // (channels * GRADIENT_STATISTICS.itemsize)
    blocks = device.blocks_for(quantisation.find_block_maxima, min(rows, affordable))
    return device.empty(
        (blocks * device.threads_of(quantisation.find_block_maxima), channels), GRADIENT_STATISTICS
    )


def new_counted_channels(device: Device, capacity: Capacity, data: Dataset) -> Any:
    """Return room for the gradients followed by the count channel, or None if none is needed."""
    if capacity.channels == capacity.outputs:
        return None
    channels = device.empty((capacity.channels, data.num_rows, 2), np.float32)
    channels[-1] = count_channel(data)
    return channels


def new_search(device: Device, columns: Array, capacity: Capacity, kind: int) -> Search:
    """Plan the search of one kind of columns; see search.py."""
    kernel, listed = _SEARCHES[kind], np.flatnonzero(search.kinds_of(columns) == kind)
    threads = device.threads_of(kernel)
    candidates, channels = int(columns["size"][listed].max(initial=1)), capacity.channels
    wanted = 2 * capacity.batch_splits * max(1, len(listed))
    wanted *= 1 if kind == search.SHORT else threads
    if kind == search.LONG:
        candidates = 1 << ((candidates - 1) // threads).bit_length()
    sharing = threads if kind == search.MANY_CATEGORIES else 1  # The threads with one Scratch
    affordable = sharing * _SCRATCH_BYTES // (8 * (2 * channels + 5) * (candidates + 1))
    blocks = device.blocks_for(kernel, min(wanted, affordable))
    count = blocks * threads // sharing
    pool = Scratch(
        sides=device.empty((count, channels, 2, candidates), np.float64),
        extra=device.empty((count, channels, 2), np.float64),
        tallies=device.empty((count, 2, candidates), np.float64),
        bin_indices=device.empty((count, candidates), np.int64),
        keys=device.empty((count, 3, candidates + KEY_PADDING), np.int64),
        presorted=device.upload(np.full((count, 2), NONE)),
    )
    return Search(kernel, blocks, device.upload(listed), pool)


def new_choice_scratch(device: Device, grower: Grower, rules: Any) -> tuple[Any, Any]:
    """Return scratch for sampling each batch node's features: paths, and sampling weights.

    Both are empty if all nodes use the tree's features.
    """
    has_groups = len(grower.interaction_groups) > 0
    batch_size = len(grower.batch.searched) * nodes_choose(
        rules, grower.sampling_weights, grower.interaction_groups
    )
    depth = int(min(rules["max_depth"], len(grower.nodes.path))) if has_groups else 0
    sampling_weights = np.broadcast_to(
        grower.sampling_weights, (batch_size, *grower.sampling_weights.shape)
    )
    return device.empty((batch_size, depth), np.int64), device.upload(sampling_weights)
