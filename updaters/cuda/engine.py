"""Growing a tree on a GPU: the buffers that last between trees, and the order of the launches."""

from collections.abc import Callable
from typing import Any

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.bins.binned import BinnedData
from graftboost.core.bins.layout import TILE
from graftboost.core.compute.jit import kernel
from graftboost.core.contracts.updater import FittedTree, TreeRequest
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.device import Device
from graftboost.core.cuda.kernel import Kernel, map_leaves
from graftboost.core.data.dataset import Dataset
from graftboost.updaters.checks import gradients_not_finite
from graftboost.updaters.cpu.state import PAIR, SURVEY
from graftboost.updaters.cuda import histogram, partition, search, steps, units
from graftboost.updaters.cuda.state import JOB, PROGRESS, Codes, Rows, new_scratch_pool
from graftboost.updaters.grower.export import finished_tree
from graftboost.updaters.grower.state import (
    CANDIDATE,
    HESSIAN,
    Capacity,
    Grower,
    Nodes,
    histogram_bytes,
    new_grower,
    with_more_nodes,
    with_rules,
)
from graftboost.updaters.grower.steps import number_nodes
from graftboost.updaters.tree_parameters import GrowthParameters

Launch = Callable[[], None]

# A batch is as large as one for so many of the CPU's threads, which mostly is a whole level.
_THREADS_WORTH = 512
_MOST_BATCHES_UNCHECKED = 16
_SCRATCH_BYTES = 128 << 20


def grow_on_gpu(
    device: Device, bins: BinnedData, growth: GrowthParameters, request: TreeRequest
) -> FittedTree:
    """Grow a tree. Its `leaf_of_row` holds until the next tree in the same workspace."""
    capacity = Capacity.of(bins, growth, len(request.gradients), _THREADS_WORTH)
    # Taken out while in use, so that buffers left half written by an error are never used again.
    engine = request.workspace.pop("cuda engine", None)
    if engine is None or engine.purpose != (device, bins, capacity):
        engine = None  # Its memory is needed.
        engine = _Engine(device, bins, capacity, request.data)
    grower = engine.grow(growth, request)
    tree = finished_tree(grower, bins, growth.leaf.eta / request.parallel_trees)
    request.workspace["cuda engine"] = engine
    fitted = FittedTree(tree, engine.leaf_of_row)
    return fitted if isinstance(request.gradients, DeviceArray) else fitted.on_host()


class _Engine:
    """`_host` is the Grower that is uploaded, and `_grower` the one on the device."""

    def __init__(self, device: Device, bins: BinnedData, capacity: Capacity, data: Dataset) -> None:
        self.purpose, self._device, self._capacity = (device, bins, capacity), device, capacity
        count, channels, seats = bins.num_rows, capacity.channels, 2 * capacity.batch_splits
        self._codes = data.derived(
            "device bins", (device, bins), lambda: _codes_of(device, bins, capacity)
        )
        device.require(_working_bytes(bins, capacity), "Growing trees")
        empty: Any = device.empty
        self._columns, host = bins.layout.columns, new_grower(bins, capacity, 0)
        self._host = host._replace(
            columns=self._codes.columns,
            tiles=device.upload(_tile_for_each(self._columns)),
            is_seen=device.upload(host.is_seen),
            histograms=empty(host.histograms.shape, host.histograms.dtype),
            batch=host.batch._replace(
                allowed=empty(host.batch.allowed.shape, np.bool_),
                candidates=empty((seats, len(self._columns)), CANDIDATE),
            ),
        )
        self._rows = Rows(
            progress=empty(1, PROGRESS),
            order=empty(2 * count, np.uint32),
            begins=empty(len(host.nodes.records), np.int64),
            jobs=empty(seats, JOB),
            tallies=empty((seats, 2), np.int64),
        )
        self.leaf_of_row = empty(count, np.int32)
        self._all_rows, self._scales = (
            empty(0, np.bool_),
            device.zeros((2, channels, 2), np.float64),
        )
        self._survey_blocks = self._affordable(units.measure, count, channels * SURVEY.itemsize)
        self._surveys = empty(
            (self._survey_blocks * device.threads_of(units.measure), channels), SURVEY
        )
        groups = histogram.plan_groups(bins, device.driver.shared_bytes)
        self._groups, self._window = device.upload(groups), int(groups["window"].max())
        self._counted = _with_row_counts(device, capacity, data)
        is_long = search.are_long(self._columns)
        self._short, self._long = (
            self._plan_search(~is_long, False),
            self._plan_search(is_long, True),
        )
        self._growth: GrowthParameters | None = None

    def grow(self, growth: GrowthParameters, request: TreeRequest) -> Grower:
        """Return the finished Grower, with the nodes that are in use on the host."""
        if growth is not self._growth:
            self._host, self._growth = with_rules(self._host, growth, request.data), growth
            self._bind(self._device.upload(self._host))
        self._host.rules["key"] = request.key
        self._grower.rules[:] = self._host.rules
        gradients, sampled = self._channels(request.gradients), request.sampled
        self._begin(gradients, self._all_rows if sampled is None else self._device.upload(sampled))
        add_rows = self._bind_histograms(gradients)
        unchecked = min(growth.size.max_depth or _MOST_BATCHES_UNCHECKED, _MOST_BATCHES_UNCHECKED)
        while True:
            for _ in range(unchecked):
                for launch in (*self._before_adding, add_rows, *self._after_adding):
                    launch()
            (progress,) = np.asarray(self._rows.progress)
            if not progress["is_finite"]:
                raise gradients_not_finite()
            if not progress["is_unfinished"]:
                return self._finish()
            if not progress["has_batch"]:
                self._add_nodes()

    def _channels(self, gradients: Any) -> DeviceArray:
        """Return the (channels, rows) PAIR, with the counts of rows if those are needed."""
        if not isinstance(gradients, DeviceArray):
            gradients = self._device.upload(np.asarray(gradients, np.float32))
        if self._counted is not None:
            self._counted[:-1] = gradients
            gradients = self._counted
        channels: DeviceArray = gradients.reinterpreted(gradients.shape[:2], PAIR)
        return channels

    def _begin(self, gradients: DeviceArray, sampled: Any) -> None:
        device, rows, surveys, scales = self._device, self._rows, self._surveys, self._scales
        firsts = surveys[:: device.threads_of(units.measure)]
        device.bind(units.measure, self._survey_blocks, gradients, sampled, surveys)()
        device.bind(units.set_scales, 1, firsts, scales, rows)()
        device.bind(units.total, self._survey_blocks, gradients, sampled, surveys, scales)()
        self._bind_dealing(partition.fill_root, sampled)()
        device.bind(steps.begin_tree, 1, self._grower, rows, firsts, scales)()

    def _finish(self) -> Grower:
        grower, device = self._grower, self._device
        counts = np.asarray(grower.counts)
        used = int(counts["nodes"][0])
        read = ("records", "sums", "weights", "goes_right")
        nodes = self._host.nodes._replace(
            **{name: np.asarray(getattr(grower.nodes, name)[:used]) for name in read}
        )
        _number_nodes(nodes, int(self._host.rules["numbers_by_gain"][0]))
        numbers = device.upload(nodes.records["number"].astype(np.int32))
        tree = (grower.nodes.records, grower.nodes.goes_right, numbers)
        device.launch(
            partition.assign_leaves, len(self.leaf_of_row), self._codes, *tree, self.leaf_of_row
        )
        return self._host._replace(counts=counts, nodes=nodes, units=np.asarray(grower.units))

    def _add_nodes(self) -> None:
        begins = np.asarray(self._rows.begins)
        self._rows = self._rows._replace(begins=self._device.upload(np.append(begins, begins)))
        nodes = with_more_nodes(
            self._host._replace(nodes=map_leaves(np.asarray, self._grower.nodes))
        ).nodes
        self._host = self._host._replace(nodes=nodes)
        self._bind(self._grower._replace(nodes=self._device.upload(nodes)))

    def _bind(self, grower: Any) -> None:
        """Prepare the launches of a batch, which are the same for every tree."""
        self._grower, device, rows, batch = grower, self._device, self._rows, grower.batch
        # Without `allowed`, the steps leave the choice of features to `prepare_builds`.
        planner = grower._replace(batch=batch._replace(allowed=batch.allowed[:0]))
        cells = grower.histograms.reinterpreted(
            (len(grower.histograms), 2 * grower.histograms[0].size), np.int64
        )
        blocks = device.blocks_for(steps.prepare_builds, len(rows.jobs) * cells.shape[1])
        self._before_adding = [
            device.bind(steps.plan_builds, 1, planner, rows),
            device.bind(steps.prepare_builds, blocks, grower, rows, cells, *self._choice_scratch()),
        ]
        shared = search.SHARED_BYTES_PER_THREAD * device.threads_of(search.search_by_blocks)
        searches = [
            device.bind(own, blocks, grower, listed, pool, shared=shared)
            for own, blocks, listed, pool in (self._long, self._short)
            if len(listed)
        ]
        judge, pool = (
            grower._replace(batch=batch._replace(candidates=batch.candidates[:, :1])),
            self._short[-1],
        )
        chunk_rows = partition.ROWS_PER_THREAD * device.threads_of(partition.split_rows)
        nodes = grower.nodes
        self._after_adding = [
            *searches,
            device.bind(
                search.settle, min(len(rows.jobs), len(pool.sides)), judge, batch.candidates, pool
            ),
            device.bind(steps.plan_splits, 1, grower, rows, chunk_rows),
            self._bind_dealing(partition.split_rows, self._codes, nodes.records, nodes.goes_right),
        ]

    def _bind_dealing(self, dealer: Kernel, *arguments: Any) -> Launch:
        blocks = self._device.blocks_for(dealer, len(self.leaf_of_row))
        return self._device.bind(
            dealer, blocks, self._rows, *arguments, shared=partition.SHARED_BYTES
        )

    def _bind_histograms(self, gradients: DeviceArray) -> Launch:
        slots, channels, bins = self._grower.histograms.shape
        tasks = len(self._groups) * channels
        return self._device.bind(
            histogram.add_rows,
            tasks * max(1, 2 * self._device.driver.processors // tasks),
            self._rows,
            self._codes,
            self._groups,
            self._grower.tree_features,
            gradients,
            self._scales,
            self._grower.histograms.reinterpreted((slots, channels, 2 * bins), np.int64),
            shared=self._window * histogram.BYTES_PER_BIN,
        )

    def _choice_scratch(self) -> tuple[DeviceArray, DeviceArray]:
        host, (rules,) = self._host, self._host.rules
        is_sampled = min(rules["colsample_bylevel"], rules["colsample_bynode"]) < 1
        seats = len(self._rows.jobs) if is_sampled or len(host.interaction_groups) else 0
        depth = min(rules["max_depth"], len(host.nodes.path)) if len(host.interaction_groups) else 0
        lotteries = np.broadcast_to(host.lottery, (seats, *host.lottery.shape))
        return self._device.empty((seats, int(depth)), np.int64), self._device.upload(lotteries)

    def _plan_search(self, is_listed: Array, by_blocks: bool) -> tuple[Kernel, int, Any, Any]:
        """Return the kernel for some columns, its blocks, the columns, and its pool of Scratch."""
        own = search.search_by_blocks if by_blocks else search.search_by_threads
        listed, threads = np.flatnonzero(is_listed), self._device.threads_of(own)
        candidates = int(self._columns["size"][listed].max(initial=1))
        if by_blocks:
            candidates = 1 << ((candidates - 1) // threads).bit_length()
        items = len(self._rows.jobs) * (max(1, len(listed)) * (threads if by_blocks else 1))
        channels = self._capacity.channels
        blocks = self._affordable(own, items, 8 * (2 * channels + 5) * (candidates + 1))
        pool = new_scratch_pool(self._device, blocks * threads, channels, candidates)
        return own, blocks, self._device.upload(listed), pool

    def _affordable(self, own: Kernel, items: int, bytes_per_thread: int) -> int:
        """Return the blocks for a kernel whose threads each need memory."""
        return self._device.blocks_for(own, min(items, _SCRATCH_BYTES // bytes_per_thread))


def _codes_of(device: Device, bins: BinnedData, capacity: Capacity) -> Codes:
    layout = bins.layout
    codes = Codes(bins.words, layout.lanes, layout.columns, bins.entry_starts, bins.entries)
    size = sum(part.nbytes for part in codes if isinstance(part, np.ndarray))
    device.require(size + _working_bytes(bins, capacity), "Growing trees")
    uploaded: Codes = device.upload(codes)
    return uploaded


def _working_bytes(bins: BinnedData, capacity: Capacity) -> int:
    """Count what grows with the data, apart from its bins."""
    counted = capacity.channels * PAIR.itemsize * (capacity.channels > capacity.outputs)
    per_seat = len(bins.layout.columns) * CANDIDATE.itemsize + len(bins.mappers.sizes)
    return (
        bins.num_rows * (3 * 4 + counted)
        + capacity.slots * histogram_bytes(bins, capacity.channels)
        + 2 * capacity.batch_splits * per_seat
    )


def _tile_for_each(columns: Array) -> Array:
    tiles = np.zeros(len(columns), TILE)
    tiles["first_column"], tiles["column_count"] = np.arange(len(columns)), 1
    tiles["offset"], tiles["size"] = columns["offset"], columns["size"]
    return tiles


def _with_row_counts(device: Device, capacity: Capacity, data: Dataset) -> DeviceArray | None:
    """Return room for gradients, before a last channel that counts rows, if there is to be one."""
    if capacity.channels == capacity.outputs:
        return None
    counts = np.zeros((data.num_rows, 2), np.float32)
    counts[:, HESSIAN] = 1 if data.weight is None else data.weight > 0
    channels = device.empty((capacity.channels, *counts.shape), np.float32)
    channels[-1] = counts
    return channels


@kernel
def _number_nodes(nodes: Nodes, by_gain: int) -> None:
    number_nodes(nodes, by_gain)
