"""Growing a tree on a GPU: the order of the kernel launches.

These are the phases of `../cpu/loop.py`. `_begin` does the gradient quantisation. Each batch of
nodes then takes these launches:

    steps.plan_builds, steps.prepare_builds   List and clear the histograms to build
    histogram.add_rows                        Build them
    search.search_by_blocks, _by_threads      Histogram subtraction, and the split search
    search.choose_splits                      Choose each node's best split
    steps.plan_splits, partition.split_rows   Pick the nodes to split, and partition their rows

The host queues many batches before it waits to see whether the tree is finished. The transfer
that tells it so brings the tree's nodes too.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import kernel
from graftboost.core.compute.references import Pinned
from graftboost.core.contracts.sampler import ColumnSample
from graftboost.core.contracts.updater import FittedTree, TreeRequest
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.device import Device
from graftboost.core.cuda.kernel import Kernel, map_leaves
from graftboost.core.dataset import Dataset
from graftboost.core.matrix.binned import BinnedData
from graftboost.updaters.checks import gradients_not_finite
from graftboost.updaters.hist.cpu.state import PAIR
from graftboost.updaters.hist.cuda import buffers, histogram, partition, quantisation, search, steps
from graftboost.updaters.hist.grower.export import Exporter, Grown
from graftboost.updaters.hist.grower.numbering import number_nodes
from graftboost.updaters.hist.grower.state import (
    Capacity,
    Grower,
    Nodes,
    with_more_nodes,
    with_rules,
)
from graftboost.updaters.tree_parameters import GrowthParameters

Launch = Callable[[], None]

# A batch is sized as for this many CPU threads, which mostly makes it a whole level.
_THREADS_WORTH = 512
_MOST_BATCHES_UNCHECKED = 16
_EXPORTED = ("records", "sums", "weights", "goes_right")  # Of a Grower's nodes


def grow_on_gpu(
    device: Device, bins: BinnedData, growth: GrowthParameters, request: TreeRequest
) -> FittedTree:
    """Grow a tree. Its `leaf_of_row` holds until the next tree in the same workspace."""
    capacity = Capacity.of(bins, growth, len(request.gradients), _THREADS_WORTH)
    # Taken out while in use, so that buffers left half written by an error are never used again.
    engine = request.workspace.pop("cuda engine", None)
    if engine is None or engine.purpose != (device, bins, capacity):
        engine = None  # Free its device memory before allocating anew.
        engine = _Engine(device, bins, capacity, request.data)
    grower = engine.grow(growth, request)
    grown = Grown(grower.counts, grower.step_sizes, bins.layout.columns, grower.nodes)
    tree = engine.exporter.tree_of(Pinned(grown), growth.leaf.eta / request.parallel_trees)
    request.workspace["cuda engine"] = engine
    fitted = FittedTree(tree, engine.leaf_of_row)
    return fitted if isinstance(request.gradients, DeviceArray) else fitted.on_host()


class _Engine:
    """Grows trees on one binned matrix. `_grower` is on the device, uploaded from `_template`."""

    def __init__(self, device: Device, bins: BinnedData, capacity: Capacity, data: Dataset) -> None:
        self.purpose, self._device = (device, bins, capacity), device
        self._matrix = buffers.bins_on(device, bins, capacity, data)
        self._template = buffers.new_mixed_grower(device, bins, capacity)
        self.exporter = Exporter(bins, self._template.nodes)
        self._rows = buffers.new_rows(device, bins.num_rows, self._template)
        self._statistics = buffers.new_statistics(device, bins.num_rows, capacity.channels)
        self._counted = buffers.new_counted_channels(device, capacity, data)
        self._searches = [
            buffers.new_search(device, bins.layout.columns, capacity, kind)
            for kind in (search.LONG, search.MANY_CATEGORIES, search.SHORT)
        ]
        self._scales = device.zeros((2, capacity.channels, 2), np.float64)
        self._all_rows = device.empty(0, np.bool_)
        self.leaf_of_row = device.empty(bins.num_rows, np.int32)
        strips = histogram.plan_strips(bins, device.driver.shared_bytes)
        self._strips, self._window = device.upload(strips), int(strips["window"].max())
        self._growth: GrowthParameters | None = None
        self._columns: ColumnSample | None = None

    def grow(self, growth: GrowthParameters, request: TreeRequest) -> Grower:
        """Return the finished Grower, with the nodes that are in use on the host."""
        if growth is not self._growth or request.columns is not self._columns:
            self._template = with_rules(self._template, growth, self.purpose[1], request)
            self._growth, self._columns = growth, request.columns
            self._adopt(self._device.upload(self._template))
        gradients, sampled = self._channels(request.gradients), request.sampled
        sampled = self._all_rows if sampled is None else self._device.upload(sampled)
        self._begin(gradients, sampled, request.key)
        add_rows = self._bind_histograms(gradients)
        unchecked = min(growth.size.max_depth or _MOST_BATCHES_UNCHECKED, _MOST_BATCHES_UNCHECKED)
        while True:
            for launch in [*self._planning, add_rows, *self._splitting] * unchecked:
                launch()
            grower = self._grower
            wanted = [self._rows.progress, grower.counts, grower.step_sizes]
            wanted += [getattr(grower.nodes, name) for name in _EXPORTED]
            (progress,), counts, step_sizes, *nodes = self._device.download(wanted)  # type: ignore[arg-type]
            if not progress["is_finite"]:
                raise gradients_not_finite()
            if not progress["is_unfinished"]:
                return self._finish(counts, step_sizes, nodes)
            if not progress["has_batch"]:
                self._add_nodes()

    def _channels(self, gradients: Any) -> Any:
        """Return the gradients as (channels, rows) PAIR, with the count channel if needed."""
        if not isinstance(gradients, DeviceArray):
            gradients = self._device.upload(np.asarray(gradients, np.float32))
        if self._counted is not None:
            self._counted[:-1] = gradients
            gradients = self._counted
        return gradients.reinterpreted(gradients.shape[:2], PAIR)

    def _begin(self, gradients: DeviceArray, sampled: Any, key: int) -> None:
        """Choose the quantisation scale, and put the sampled rows in the root."""
        device, rows, statistics, scales = self._device, self._rows, self._statistics, self._scales
        firsts = statistics[:: device.threads_of(quantisation.find_block_maxima)]
        device.bind(quantisation.find_block_maxima, len(firsts), gradients, sampled, statistics)()
        device.bind(quantisation.set_scales, 1, firsts, scales, rows)()
        device.bind(
            quantisation.sum_block_gradients, len(firsts), gradients, sampled, statistics, scales
        )()
        self._bind_partition(partition.fill_root, sampled)()
        device.bind(steps.begin_tree, 1, self._grower, rows, firsts, scales, key)()

    def _finish(self, counts: Array, step_sizes: Array, exported: list[Array]) -> Grower:
        """Number the nodes on the host, where one thread is much quicker, and find the leaves."""
        grower, leaves, used = self._grower, self.leaf_of_row, counts["nodes"][0]
        fetched = {name: array[:used] for name, array in zip(_EXPORTED, exported, strict=True)}
        nodes = self._template.nodes._replace(**fetched)
        counts["numbered"] = counts["pending"] = 0
        _number_nodes(nodes, self._template.rules, counts)
        tree = (self._device.upload(nodes.records), grower.nodes.goes_right)
        self._device.launch(partition.assign_leaves, len(leaves), self._matrix, *tree, leaves)
        return self._template._replace(counts=counts, nodes=nodes, step_sizes=step_sizes)

    def _add_nodes(self) -> None:
        """Double the room for nodes."""
        begins, nodes = map_leaves(np.asarray, (self._rows.begins, self._grower.nodes))
        self._template = with_more_nodes(self._template._replace(nodes=nodes))
        self.exporter = Exporter(self.purpose[1], self._template.nodes)
        self._rows = self._rows._replace(begins=self._device.upload(np.append(begins, begins)))
        self._adopt(self._grower._replace(nodes=self._device.upload(self._template.nodes)))

    def _adopt(self, grower: Grower) -> None:
        """Prepare the launches of a batch, which are the same for every tree."""
        self._grower = grower
        self._planning, self._splitting = self._bind_planning(), self._bind_splitting()

    def _bind_planning(self) -> list[Launch]:
        device, grower, rows, batch = self._device, self._grower, self._rows, self._grower.batch
        # Without `allowed`, the steps leave the choice of features to `prepare_builds`.
        planner = grower._replace(batch=batch._replace(allowed=batch.allowed[:0]))
        scratch = buffers.new_choice_scratch(device, self._template, self._template.rules[0])
        cells = self._cells(len(grower.histograms), 2 * grower.histograms[0].size)
        blocks = device.blocks_for(steps.prepare_builds, len(rows.jobs) * cells.shape[1])
        return [
            device.bind(steps.plan_builds, 1, planner, rows),
            device.bind(steps.prepare_builds, blocks, grower, rows, cells, *scratch),
        ]

    def _bind_histograms(self, gradients: DeviceArray) -> Launch:
        slots, channels, bins = self._grower.histograms.shape
        tasks = len(self._strips) * channels
        return self._device.bind(
            histogram.add_rows,
            tasks * max(1, 2 * self._device.driver.processors // tasks),
            self._rows,
            self._matrix,
            self._strips,
            self._grower.tree_features,
            gradients,
            self._scales,
            self._cells(slots, channels, 2 * bins),
            shared=self._window * histogram.BYTES_PER_BIN,
        )

    def _bind_splitting(self) -> list[Launch]:
        device, grower, rows, batch = self._device, self._grower, self._rows, self._grower.batch
        shared = search.SHARED_BYTES_PER_THREAD * device.threads_of(search.search_by_blocks)
        searches = [
            device.bind(own.kernel, own.blocks, grower, own.columns, own.pool, shared=shared)
            for own in self._searches
            if len(own.columns)
        ]
        judge = grower._replace(batch=batch._replace(candidates=batch.candidates[:, :1]))
        _, many, short = self._searches
        pool, nodes = (many if len(many.columns) else short).pool, grower.nodes
        judges = min(len(batch.searched), len(pool.sides))
        chunk_rows = partition.ROWS_PER_THREAD * device.threads_of(partition.split_rows)
        return [
            *searches,
            device.bind(search.choose_splits, judges, judge, batch.candidates, pool),
            device.bind(steps.plan_splits, 1, grower, rows, chunk_rows),
            self._bind_partition(
                partition.split_rows, self._matrix, nodes.records, nodes.goes_right
            ),
        ]

    def _bind_partition(self, partitioner: Kernel, *more: Any) -> Launch:
        blocks = self._device.blocks_for(partitioner, len(self.leaf_of_row))
        return self._device.bind(
            partitioner, blocks, self._rows, *more, shared=partition.SHARED_BYTES
        )

    def _cells(self, *shape: int) -> DeviceArray:
        """Return the histograms as plain int64 arrays, since atomic additions need those."""
        return cast(DeviceArray, self._grower.histograms).reinterpreted(shape, np.int64)


@kernel
def _number_nodes(nodes: Nodes, rules: Array, counts: Array) -> None:
    number_nodes(nodes, rules[0], counts[0])
