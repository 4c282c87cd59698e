"""Growing a tree on the CPU: the buffers that last between trees, and the calls into the loop."""

import numpy as np

from graftboost.core.arrays import read_only
from graftboost.core.bins.binned import BinnedData
from graftboost.core.compute import team
from graftboost.core.compute.pool import run_together
from graftboost.core.contracts.updater import FittedTree, TreeRequest
from graftboost.updaters.checks import gradients_not_finite
from graftboost.updaters.cpu import loop
from graftboost.updaters.cpu.sharing import Peers
from graftboost.updaters.cpu.state import (
    BY_COLUMNS,
    BY_ROWS,
    BY_SHAPE,
    PAIR,
    TASKS_PER_THREAD,
    new_buffers,
    new_plan,
    new_rows,
)
from graftboost.updaters.grower.export import finished_tree
from graftboost.updaters.grower.ranking import Scratch
from graftboost.updaters.grower.state import (
    BEST_FIRST,
    HESSIAN,
    Capacity,
    histogram_bytes,
    new_grower,
    split_order,
    with_more_nodes,
    with_rules,
)
from graftboost.updaters.tree_parameters import EngineParameters, GrowthParameters

_ALL_ROWS = np.empty(0, np.bool_)
# Below these, handing work to another core takes longer than doing it.
_CELLS_PER_THREAD, _CELLS_PER_THREAD_LEAF_BY_LEAF = 100_000, 300_000
_SPARE_SLOT_BYTES = 256 << 20


def grow_on_cpu(
    bins: BinnedData, growth: GrowthParameters, options: EngineParameters, request: TreeRequest
) -> FittedTree:
    """Grow a tree. Its `leaf_of_row` holds until the next tree in the same workspace."""
    cells = bins.num_rows * bins.row_cost
    enough = (
        _CELLS_PER_THREAD_LEAF_BY_LEAF if split_order(growth) == BEST_FIRST else _CELLS_PER_THREAD
    )
    threads = max(1, min(request.context.threads, cells // enough))
    capacity = Capacity.of(bins, growth, len(request.gradients), threads)
    # Taken out while in use, so that buffers left half written by an error are never used again.
    engine = request.workspace.pop("cpu engine", None)
    if engine is None or engine.purpose != (bins, capacity, threads):
        engine = _Engine(bins, capacity, threads)
    engine.grow(growth, options, request)
    tree = finished_tree(engine.grower, bins, growth.leaf.eta / request.parallel_trees)
    request.workspace["cpu engine"] = engine
    return FittedTree(tree, engine.rows.leaf_of_row)


class _Engine:
    def __init__(self, bins: BinnedData, capacity: Capacity, threads: int) -> None:
        self.purpose = (bins, capacity, threads)
        channels, candidates = capacity.channels, bins.layout.columns["size"].max()
        affordable = _SPARE_SLOT_BYTES // histogram_bytes(bins, channels)
        self.grower = new_grower(bins, capacity, min(TASKS_PER_THREAD * threads, affordable))
        self.rows = new_rows(bins, capacity, len(self.grower.nodes.records), threads)
        self._growth: GrowthParameters | None = None
        self._plan = new_plan(self.rows, capacity, threads, bins)
        self._peers = None if bins.shard.is_whole else Peers(bins.shard, self.grower)
        self._working_space = [
            (new_buffers(self.rows), Scratch.allocate(channels, candidates)) for _ in range(threads)
        ]

    def grow(
        self, growth: GrowthParameters, options: EngineParameters, request: TreeRequest
    ) -> None:
        if growth is not self._growth:
            self.grower, self._growth = with_rules(self.grower, growth, request.data), growth
        self.grower.rules["key"] = request.key
        channels = np.ascontiguousarray(request.gradients, np.float32)
        if len(channels) < len(self.grower.units):
            counts = np.zeros_like(channels[:1])
            counts[0, :, HESSIAN] = 1 if request.data.weight is None else request.data.weight > 0
            channels = np.concatenate([channels, counts])
        self.rows = self.rows._replace(
            gradients=read_only(channels.view(PAIR)[..., 0]),
            sampled=_ALL_ROWS if request.sampled is None else request.sampled,
        )
        forced = (
            BY_ROWS
            if options.force_row_wise
            else BY_COLUMNS
            if options.force_col_wise
            else BY_SHAPE
        )
        self._plan.schedule["phase"], self._plan.schedule["division"] = loop.START, forced
        while (outcome := self._run()) != loop.FINISHED:
            if outcome == loop.NOT_FINITE:
                raise gradients_not_finite()
            if outcome == loop.NEEDS_PEERS and self._peers:
                self._peers.combine(self.grower, self._plan)
            if outcome == loop.OUT_OF_NODES:
                self.grower = with_more_nodes(self.grower)
                runs = np.concatenate([self.rows.runs, np.zeros_like(self.rows.runs)], axis=1)
                self.rows = self.rows._replace(runs=runs)

    def _run(self) -> int:
        board, schedule = team.new_board(), self._plan.schedule[0]
        schedule["tasks"] = schedule["effort"] = 0

        def work(member: int) -> None:
            loop.take_part(board, self.grower, self.rows, self._plan, *self._working_space[member])

        run_together(len(self._working_space), work, lambda: team.abandon(board))
        return int(schedule["outcome"])
