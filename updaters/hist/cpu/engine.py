"""Growing a tree on the CPU: the buffers that last between trees, and the calls into the loop."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.context import Context
from graftboost.core.compute import scheduler
from graftboost.core.compute.pool import run_together
from graftboost.core.compute.references import Pinned
from graftboost.core.contracts.sampler import ColumnSample
from graftboost.core.contracts.updater import FittedTree, FurtherRounds, TreeRequest
from graftboost.core.matrix.binned import BinnedData
from graftboost.core.model.tree import Tree
from graftboost.updaters.checks import gradients_not_finite
from graftboost.updaters.hist.cpu import loop
from graftboost.updaters.hist.cpu.distributed import Peers
from graftboost.updaters.hist.cpu.further_rounds import load_rounds, new_rounds
from graftboost.updaters.hist.cpu.group_copies import GroupCopies
from graftboost.updaters.hist.cpu.histogram import LEAST_ROWS_FOR_PACKING
from graftboost.updaters.hist.cpu.packed_slots import count_packable_tiles
from graftboost.updaters.hist.cpu.rare_tiles import RareTiles
from graftboost.updaters.hist.cpu.search import plain_tiles
from graftboost.updaters.hist.cpu.small_nodes import most_compacted_rows
from graftboost.updaters.hist.cpu.state import (
    BY_COLUMNS,
    BY_ROWS,
    BY_SHAPE,
    PAIR,
    TASKS_PER_THREAD,
    new_buffers,
    new_plan,
    new_rows,
)
from graftboost.updaters.hist.cpu.subset_histogram import add_by_subset
from graftboost.updaters.hist.grower.export import MOST_TREES, Exporter
from graftboost.updaters.hist.grower.rule_kernels import CompiledRule
from graftboost.updaters.hist.grower.split_scoring import Scratch
from graftboost.updaters.hist.grower.state import (
    Capacity,
    count_channel,
    histogram_bytes,
    new_grower,
    with_more_nodes,
    with_rules,
)
from graftboost.updaters.split_rules import describe_rule, refuse_vector_leaves, rule_of
from graftboost.updaters.tree_parameters import EngineParameters, GrowthParameters

_ALL_ROWS = np.empty(0, np.bool_)
# The least cells (rows times feature groups) for each thread. With fewer, handing work to another
# core takes longer than doing it. Searching a bin in all nodes counts as _CELLS_PER_BIN.
_CELLS_PER_THREAD, _CELLS_PER_BIN = 85_000, 16
_SPARE_SLOT_BYTES = 256 << 20  # The most memory for partial histograms
# A round's trees are grown at once if each thread gets _TREES_PER_THREAD, or if it would have too
# few cells to share a tree well. Below _FEWEST_CELLS a tree is mostly Python, which threads cannot
# share. Each tree needs an engine, and those have limited memory.
_TREES_PER_THREAD, _CELLS_TO_SHARE_WELL, _FEWEST_CELLS = 4, 500_000, 50_000
_BYTES_AT_ONCE = 128 << 20


def grow_on_cpu(
    bins: BinnedData, growth: GrowthParameters, options: EngineParameters, request: TreeRequest
) -> FittedTree:
    """Grow a tree. Its `leaf_of_row` holds until the next tree in the same workspace."""
    # Taken out while in use, so that buffers left half written by an error are never used again.
    engine: Engine | None = request.workspace.pop("cpu engine", None)
    if engine is None or not engine.serves(bins, growth, request):
        threads = _useful_threads(bins, request.context.threads)
        capacity = Capacity.of(bins, growth, len(request.gradients), threads)
        if engine is None or engine.purpose != (bins, capacity, threads):
            engine = Engine(bins, capacity, threads, request.data.features.folder)
        engine.adopt(growth, request)
    engine.begin(options, request)
    fitted = engine.finish(growth.leaf.eta / request.parallel_trees)
    request.workspace["cpu engine"] = engine
    return fitted


def grow_further(
    request: TreeRequest, describe: Callable[[int], FurtherRounds | None]
) -> list[Tree]:
    """Run further rounds on the engine that has just grown the request's tree."""
    if (engine := request.workspace.pop("cpu engine", None)) is None:
        return []
    count = engine.most_further_rounds()
    rounds = describe(count) if count else None
    trees: list[Tree] = engine.grow_further(rounds) if rounds else []
    request.workspace["cpu engine"] = engine
    return trees


def trees_at_once(
    bins: BinnedData, growth: GrowthParameters, request: TreeRequest, trees: int
) -> int:
    """Return how many trees to grow at the same time, which spares their threads all meetings."""
    threads, cells = request.context.threads, _cells_of(bins)
    is_quicker = cells < _CELLS_TO_SHARE_WELL * threads or trees >= _TREES_PER_THREAD * threads
    if bins.is_on_disk or cells < _FEWEST_CELLS or not is_quicker:
        return 1
    capacity = Capacity.of(bins, growth, len(request.gradients), 1)
    of_engine = bins.words.nbytes + bins.sparse_bins.nbytes + 4 * trees * bins.num_rows
    of_engine += capacity.slots * histogram_bytes(bins, capacity.channels)
    count = max(1, min(trees, threads, _BYTES_AT_ONCE // of_engine))
    # Unless each tree gets a share of the threads, take a number that leaves few threads over.
    return count if count == trees else threads // math.ceil(threads / count)


def _useful_threads(bins: BinnedData, threads: int) -> int:
    return max(1, min(threads, _cells_of(bins) // _CELLS_PER_THREAD))


def _cells_of(bins: BinnedData) -> int:
    return bins.num_rows * bins.row_cost + _CELLS_PER_BIN * bins.layout.bins


class Engine:
    """Grows trees of one Capacity on one binned matrix, reusing its buffers."""

    def __init__(
        self, bins: BinnedData, capacity: Capacity, threads: int, folder: Path | None
    ) -> None:
        self.purpose = (bins, capacity, threads)
        channels, candidates = capacity.channels, bins.layout.columns["size"].max()
        affordable = _SPARE_SLOT_BYTES // histogram_bytes(bins, channels)
        spare_slots = min(TASKS_PER_THREAD * threads, affordable) if threads > 1 else 0
        grower = new_grower(bins, capacity, spare_slots + threads)
        self._copies = GroupCopies(bins, folder, threads)
        rows = new_rows(bins, self._copies, capacity, len(grower.nodes.records), threads, folder)
        self.grower, self.rows = Pinned(grower), Pinned(rows)
        self.plan = Pinned(new_plan(rows, grower, threads, bins))
        self.working_space = [
            (
                Pinned(new_buffers(rows, self.plan.value, grower.tiles, thread)),
                Pinned(Scratch.allocate(channels, candidates)),
            )
            for thread in range(threads)
        ]
        self._schedule = self.plan.value.schedule[0]
        self._make_exporter()
        self._peers = None if bins.shard.is_whole else Peers(bins.shard, grower)
        self._rare = RareTiles(bins) if RareTiles.may_be_in(bins) else None
        self._gradients: Array | None = None
        self._channels: Array | None = None  # The gradients, if further channels follow them
        if capacity.channels > capacity.outputs:
            self._channels = np.empty((capacity.channels, bins.num_rows, 2), np.float32)
        self._rule: CompiledRule | None = None
        self._has_subset = False  # See subset_histogram.py.
        self._growth: GrowthParameters | None = None
        self._columns: ColumnSample | None = None
        self._context: Context | None = None

    def _make_exporter(self) -> None:
        self._exporter = Exporter(self.purpose[0], self.grower.value.nodes)
        self.rounds = new_rounds(self._exporter.arrays.value)

    def serves(self, bins: BinnedData, growth: GrowthParameters, request: TreeRequest) -> bool:
        """Whether the engine can grow the requested tree without new buffers or parameters."""
        own_bins, capacity, _ = self.purpose
        is_alike = own_bins is bins and capacity.outputs == len(request.gradients)
        is_set = self._growth is growth and self._columns is request.columns
        return is_alike and is_set and self._context is request.context

    def adopt(self, growth: GrowthParameters, request: TreeRequest) -> None:
        """Take on new growth parameters."""
        self.grower = Pinned(with_rules(self.grower.value, growth, self.purpose[0], request))
        self._growth, self._columns, self._context = growth, request.columns, request.context
        self.grower.value.rules["free_splits"] = self.purpose[2] // 2 if self._peers is None else 1
        self._rule, self._has_subset = None, False
        if (rule := rule_of(growth)) is not None:
            refuse_vector_leaves(growth, len(request.gradients))
            self._rule = CompiledRule(rule, describe_rule(growth), request.data)
            self._rule.attach(self.grower.value, self.working_space[0][1])
        if self._channels is not None and self.purpose[1].counts_rows:
            self._channels[-1] = count_channel(request.data)
        if self._peers is None:  # On a cluster, a node's rows are not all on this worker.
            tiles, limits = self.purpose[0].layout.tiles, self.plan.value.most_compacted_rows
            is_plain = plain_tiles(self.grower.value, tiles)
            limits[:] = most_compacted_rows(tiles) * is_plain
            self._schedule["packable_tiles"] = count_packable_tiles(tiles, is_plain)
            self.grower.value.rules["fewest_rows_kept"] = limits.max() + 1

    def begin(self, options: EngineParameters, request: TreeRequest) -> None:
        """Load one tree's gradients, row sample and random key, and reset the loop."""
        self._copies.review()
        rules = self.grower.value.rules
        rules["key"] = request.key
        if request.gradients is not self._gradients:
            self._take_gradients(request)
        if self._rare is not None:
            tiles = self._rare.useful_tiles(request.gradients, rules["least_hessian"].item())
            self.grower.replace("tiles", tiles)
        sampled = _ALL_ROWS if request.sampled is None else np.ascontiguousarray(request.sampled)
        self.rows.replace("sampled", sampled)
        forced = BY_COLUMNS if options.force_col_wise else BY_SHAPE
        self._schedule["division"] = BY_ROWS if options.force_row_wise else forced
        self._schedule["phase"] = loop.START
        rules["rule_subset"] = 0
        if self._rule is not None and self._has_subset:
            given = (self.rows, self.plan, self.working_space[0][0], 0, 0, 0, 0)
            rules["rule_subset"] = self._rule.address_of(add_by_subset, *given)

    def _take_gradients(self, request: TreeRequest) -> None:
        channels = np.ascontiguousarray(request.gradients, np.float32)
        if self._channels is not None:
            if self._rule is not None and self._rule.has_sums:
                if not len(self.rows.value.in_subset):
                    self.rows.replace("in_subset", np.empty(channels.shape[1], np.uint8))
                marks, threads = self.rows.value.in_subset, request.context.threads
                is_subset = self._rule.fill_channels(channels[0], self._channels, marks, threads)
                self._has_subset = is_subset and len(marks) >= LEAST_ROWS_FOR_PACKING
            else:
                self._channels[: len(channels)] = channels
            channels = self._channels
        self.rows.replace("gradients", read_only(np.ndarray(channels.shape[:2], PAIR, channels)))
        self._gradients = channels  # The next tree's gradients mostly come in the same buffer.

    def finish(self, learning_rate: float) -> FittedTree:
        """Run the loop until the tree is complete, serving its pauses, and return the tree."""
        while (outcome := self._run()) != loop.FINISHED:
            if outcome == loop.NOT_FINITE:
                raise gradients_not_finite()
            if outcome == loop.NEEDS_PEERS and self._peers:
                self._peers.combine(self.grower.value, self.plan.value)
            if outcome == loop.OUT_OF_NODES:
                self.grower = Pinned(with_more_nodes(self.grower.value))
                row_sets = self.rows.value.row_sets
                self.rows.replace(
                    "row_sets", np.concatenate([row_sets, np.zeros_like(row_sets)], axis=1)
                )
                self._make_exporter()
                if self._rule is not None:
                    self._rule.attach(self.grower.value, self.working_space[0][1])
        if self._rule is not None:
            self._rule.raise_if_failed()
        tree = self._exporter.tree_of(self.grower, learning_rate)
        return FittedTree(tree, self.rows.value.order.view(np.int32))

    def most_further_rounds(self) -> int:
        """Return how many rounds the loop could run next, without Python's work before a tree."""
        skips_tiles = len(self.grower.value.tiles) < len(self.purpose[0].layout.tiles)
        if skips_tiles or self._channels is not None:
            return 0
        return min(MOST_TREES, self._copies.trees_until_review())

    def grow_further(self, further: FurtherRounds) -> list[Tree]:
        """Run some of those rounds, and return their trees."""
        load_rounds(self.rounds, further)
        rounds, self.grower.value.rules["key"] = self.rounds.value, further.keys[0]
        self._schedule["phase"] = loop.START
        while self._run() == loop.OUT_OF_TIME:
            rounds.progress["wanted"] = rounds.progress["done"] + 1  # End with this tree.
        rounds.progress["wanted"] = 0
        trees = self._exporter.take_trees()
        self._copies.count_trees(len(trees))
        return trees

    def _run(self) -> int:
        """Run the loop on all threads until it stops, and return why it did."""
        queue = scheduler.new_task_queue(len(self.working_space))
        shared = (self.grower, self.rows, self.plan, self.rounds)
        self._schedule["tasks"] = self._schedule["effort"] = 0

        def work(thread: int) -> None:
            loop.take_part(queue, thread, *shared, *self.working_space[thread])  # type: ignore[arg-type]

        run_together(len(self.working_space), work, lambda: scheduler.abandon(queue))
        return int(self._schedule["outcome"])
