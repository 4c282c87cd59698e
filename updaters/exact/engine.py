"""Growing an exact tree: the buffers that last between trees, and the loop over levels."""

import itertools

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.compute.pool import map_tasks
from graftboost.core.contracts.updater import FittedTree, TreeRequest
from graftboost.core.data.buckets import ceil_to_float32
from graftboost.core.model.tree import LEAF, Tree
from graftboost.updaters.checks import gradients_not_finite
from graftboost.updaters.exact.columns import SortedColumns
from graftboost.updaters.exact.nodes import choose_features, init_root, split_level
from graftboost.updaters.exact.rows import descend, load_gradients
from graftboost.updaters.exact.search import Scratch, search_features
from graftboost.updaters.exact.state import HESSIAN, NODE, SPLIT, Cells, Level, Rows
from graftboost.updaters.feature_choice import new_sampling_weights, nodes_choose

# Below this, handing work to another core takes longer than doing it.
_CELLS_PER_THREAD = 30_000
_CELLS_PER_CALL = 10_000_000
_TASKS_PER_THREAD = 4
_GAP_BEYOND_EXTREMES = np.float32(1e-6)


class Engine:
    """Grows trees on one data set. Threads share out the features."""

    def __init__(self, columns: SortedColumns) -> None:
        self.columns = columns
        rows, stops = len(columns.has_weight), columns.starts[1:].copy()
        self._cells = Cells(columns.cells, columns.starts, np.empty_like(columns.cells), stops)
        self._rows = Rows(
            pairs=np.empty((rows, 2), np.int64),
            step_sizes=np.empty(2),
            is_active=np.empty(rows, np.bool_),
            node=np.empty(rows, np.int32),
            went_right=np.empty(rows, np.bool_),
        )
        self._all_rows = np.ones(rows, np.bool_)
        self._nodes, self._made = np.zeros(1, NODE), np.zeros(1, SPLIT)
        self._free_scratch: list[Scratch] = []

    def grow(
        self, request: TreeRequest, rules: Array, features: Array, groups: Array, rate: float
    ) -> FittedTree:
        """Grow a tree. Its `leaf_of_row` holds until the next one."""
        tree_features = np.empty(len(features), np.bool_)
        sampling_weights = new_sampling_weights(request.columns)
        init_root(self._nodes, rules, self._load(request), tree_features, sampling_weights)
        threads, tasks = self._share_out(np.flatnonzero(tree_features), request.context.threads)
        chooses, first, batch_size = nodes_choose(rules[0], sampling_weights, groups), 0, 1
        for depth in itertools.count():
            allowed = np.empty((batch_size * chooses, len(features)), np.bool_)
            level = Level(first, batch_size, allowed)
            choice = (tree_features, sampling_weights, groups, np.empty(depth, np.int64))
            if not choose_features(self._nodes, self._made, rules, level, *choice):
                break
            splits = self._search(threads, tasks, rules, features, level)
            self._make_room(first + 3 * batch_size)
            children = split_level(self._nodes, self._made, rules, features, first, splits)
            descend(self._cells, self._nodes, self._made, rules, level, self._rows)
            first, batch_size = first + batch_size, children
        tree = _as_tree(self._nodes[: first + batch_size], self._made, self.columns, features, rate)
        return FittedTree(tree, self._rows.node if self._rows.is_active.all() else None)

    def _load(self, request: TreeRequest) -> Array:
        """Quantise the gradients, and return the root's sums."""
        gradients = read_only(np.ascontiguousarray(request.gradients[0], np.float32))
        sampled = read_only(self._all_rows if request.sampled is None else request.sampled)
        sums = np.empty(3)
        if not load_gradients(gradients, sampled, self.columns.has_weight, self._rows, sums):
            raise gradients_not_finite()
        return sums

    def _share_out(self, chosen: Array, threads: int) -> tuple[int, list[Array]]:
        """Return the threads worth using, and each task's features."""
        cells = len(self.columns.cells) * len(chosen) // len(self.columns.density)
        threads = max(1, min(threads, cells // _CELLS_PER_THREAD))
        wanted = min(threads * _TASKS_PER_THREAD, cells // _CELLS_PER_THREAD) if threads > 1 else 1
        count = min(len(chosen), max(wanted // threads * threads, cells // _CELLS_PER_CALL))
        return threads, np.array_split(chosen, count) if count > 1 else [chosen]

    def _search(
        self, threads: int, tasks: list[Array], rules: Array, features: Array, level: Level
    ) -> Array:
        """Return (tasks, nodes of the level) SPLIT: the best that each task finds for each node."""
        splits = np.empty((len(tasks), level.batch_size), SPLIT)
        shared = (self._cells, self._rows, self._nodes, rules, features, level)
        while len(self._free_scratch) < min(threads, len(tasks)):
            self._free_scratch.append(Scratch.allocate(len(self._all_rows)))

        def search(task: int) -> None:
            scratch = self._free_scratch.pop()
            search_features(tasks[task], *shared, scratch, splits[task])
            self._free_scratch.append(scratch)

        map_tasks(threads, search, len(tasks))
        return splits

    def _make_room(self, count: int) -> None:
        if count > len(self._nodes):
            self._nodes = np.append(self._nodes, np.zeros(count, NODE))
            self._made = np.append(self._made, np.zeros(count, SPLIT))


def _as_tree(
    nodes: Array, made: Array, columns: SortedColumns, features: Array, rate: float
) -> Tree:
    is_split = nodes["left"] != LEAF
    splits = np.where(is_split, made[: len(nodes)], np.zeros(1, SPLIT))
    with np.errstate(over="ignore", invalid="ignore"):  # Tree raises the error for an overflow.
        sides = (columns.values_of(splits["feature"], splits[key]) for key in ("below", "above"))
        threshold, wide_threshold = _thresholds(*sides)
        # If training had no missing values, they follow zero; see hist/grower/missing.py.
        goes_as_zero = features["missing_goes_as_zero"][splits["feature"]] & ~splits["has_missing"]
        return Tree(
            left=nodes["left"],
            right=nodes["left"] + is_split,
            feature=splits["feature"],
            threshold=threshold,
            wide_threshold=wide_threshold,
            default_left=np.where(goes_as_zero, threshold > 0, splits["default_left"]),
            value=nodes["weight"][:, None] * rate,
            gain=splits["split_key"].view(np.float64),
            cover=nodes["sums"][:, HESSIAN],
        )


def _thresholds(below: Array, above: Array) -> tuple[Array, Array]:
    """Return float32 and wide thresholds between the float64 values on the two sides of splits.

    A side without values has NaN. A split is wide only if float32 merges its two values.
    """
    low, high = below.astype(np.float32), above.astype(np.float32)
    wide = np.where((low == high) & (below < above), _between(below, above), np.nan)
    threshold = np.select(
        [np.isnan(low), np.isnan(high), np.isnan(wide)],
        [
            high - (np.abs(high) + _GAP_BEYOND_EXTREMES),
            low + (np.abs(low) + _GAP_BEYOND_EXTREMES),
            _between(low, high),
        ],
        ceil_to_float32(wide),
    )
    return threshold, wide


def _between(below: Array, above: Array) -> Array:
    middle = ((below.astype(np.float64) + above) / 2).astype(below.dtype)
    # Between neighbouring floats the middle may round down, and `below` would go right.
    return np.where(middle > below, middle, above)
