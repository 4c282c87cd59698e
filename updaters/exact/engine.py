"""Growing an exact tree: the buffers that last between trees, and the loop over levels."""

import numpy as np

from graftboost.core.arrays import Array, read_only
from graftboost.core.compute.pool import map_ranges, map_tasks
from graftboost.core.contracts.updater import FittedTree, TreeRequest
from graftboost.core.tree import LEAF, Tree
from graftboost.updaters.checks import gradients_not_finite
from graftboost.updaters.exact.columns import SortedColumns
from graftboost.updaters.exact.nodes import choose_features, plant_root, split_level
from graftboost.updaters.exact.rows import descend, load_gradients
from graftboost.updaters.exact.search import Cells, Scratch, search_features
from graftboost.updaters.exact.state import HESSIAN, NODE, SPLIT, Level, Rows
from graftboost.updaters.feature_choice import new_lottery

# Below these, handing work to another core takes longer than doing it.
_CELLS_PER_THREAD, _ROWS_PER_THREAD = 30_000, 50_000
_CELLS_PER_CALL = 10_000_000
_TASKS_PER_THREAD = 4


class Engine:
    """Grows trees on one data set. Threads share out the features."""

    def __init__(self, columns: SortedColumns) -> None:
        self.columns = columns
        rows = columns.values.shape[1]
        self._cells = Cells(
            columns.values, columns.cells, columns.starts, np.empty_like(columns.cells)
        )
        self._rows = Rows(
            pairs=np.empty((rows, 2)),
            is_active=np.empty(rows, np.bool_),
            node=np.empty(rows, np.int32),
            went_right=np.empty(rows, np.bool_),
        )
        self._all_rows = np.ones(rows, np.bool_)
        self._nodes = np.empty(1, NODE)
        self._free_scratch: list[Scratch] = []

    def grow(
        self, request: TreeRequest, rules: Array, features: Array, groups: Array, rate: float
    ) -> FittedTree:
        """Grow a tree. Its `leaf_of_row` holds until the next one."""
        tree_features, lottery = np.empty(len(features), np.bool_), new_lottery(request.data)
        plant_root(self._nodes, rules, self._load(request), tree_features, lottery)
        threads, tasks = self._share_out(np.flatnonzero(tree_features), request.context.threads)
        above = level = _new_level(0, 1, len(features))
        depth = 0
        while choose_features(
            self._nodes, rules, level, tree_features, lottery, groups, np.empty(depth, np.int64)
        ):
            splits = self._search(threads, tasks, rules, features, above, level)
            end = level.first + len(level.allowed)
            self._make_room(end + 2 * len(level.allowed))
            children = split_level(self._nodes, rules, features, level.first, splits)
            above, level, depth = level, _new_level(end, children, len(features)), depth + 1
            map_ranges(threads, self._descend, len(self._all_rows), _ROWS_PER_THREAD)
        tree = _as_tree(self._nodes[: level.first + len(level.allowed)], rate)
        return FittedTree(tree, self._rows.node)

    def _load(self, request: TreeRequest) -> Array:
        """Take in the gradients, and return the root's sums."""
        gradients = read_only(np.ascontiguousarray(request.gradients[0], np.float32))
        sampled = read_only(self._all_rows if request.sampled is None else request.sampled)
        sums = np.empty(3)
        if not load_gradients(gradients, sampled, self.columns.has_weight, self._rows, sums):
            raise gradients_not_finite()
        return sums

    def _share_out(self, chosen: Array, threads: int) -> tuple[int, list[Array]]:
        """Return the threads worth using, and each task's features."""
        cells = len(self.columns.cells) * len(chosen) // len(self.columns.values)
        threads = max(1, min(threads, cells // _CELLS_PER_THREAD))
        wanted = min(threads * _TASKS_PER_THREAD, cells // _CELLS_PER_THREAD) if threads > 1 else 1
        count = min(len(chosen), max(wanted // threads * threads, cells // _CELLS_PER_CALL))
        return threads, np.array_split(chosen, count) if count > 1 else [chosen]

    def _search(
        self,
        threads: int,
        tasks: list[Array],
        rules: Array,
        features: Array,
        above: Level,
        level: Level,
    ) -> Array:
        """Return the best split that each task finds for each seat."""
        splits = np.empty((len(tasks), len(level.allowed)), SPLIT)
        shared = (self._cells, self._rows, self._nodes, rules, features, above, level)
        while len(self._free_scratch) < min(threads, len(tasks)):
            self._free_scratch.append(Scratch.allocate(len(self._all_rows)))

        def search(task: int) -> None:
            scratch = self._free_scratch.pop()
            search_features(tasks[task], *shared, scratch, splits[task])
            self._free_scratch.append(scratch)

        map_tasks(threads, search, len(tasks))
        return splits

    def _descend(self, start: int, stop: int) -> None:
        descend(self.columns.values, self._nodes, self._rows, start, stop)

    def _make_room(self, count: int) -> None:
        if count > len(self._nodes):
            earlier, self._nodes = self._nodes, np.empty(2 * count, NODE)
            self._nodes[: len(earlier)] = earlier


def _new_level(first: int, seats: int, features: int) -> Level:
    return Level(
        first, np.empty((seats, features), np.bool_), np.empty((features, seats, 2), np.int64)
    )


def _as_tree(nodes: Array, rate: float) -> Tree:
    with np.errstate(over="ignore"):  # The Tree reports it.
        return Tree(
            left=nodes["left"],
            right=nodes["left"] + (nodes["left"] != LEAF),
            feature=nodes["feature"],
            threshold=nodes["threshold"],
            default_left=nodes["default_left"],
            value=nodes["weight"][:, None] * rate,
            gain=nodes["gain"],
            cover=nodes["sums"][:, HESSIAN],
        )
