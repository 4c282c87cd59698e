"""Dividing features' cells among a level's nodes, and finding each node's best split in them."""

from typing import Any, NamedTuple

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.compute.jit import kernel, subroutine, unsigned
from graftboost.updaters.exact.columns import key_of, row_of
from graftboost.updaters.exact.ranking import rank_cuts
from graftboost.updaters.exact.state import GRADIENT, HESSIAN, ROWS, START, STOP, Level, Rows

_GAP_BEYOND_EXTREMES = 1e-6


class Cells(NamedTuple):
    """The arrays of SortedColumns that the search reads, and the copy that it divides."""

    values: Array
    sorted: Array
    starts: Array
    working: Array


class Scratch(NamedTuple):
    """One thread's working space."""

    cuts: Array  # (3, rows + 1): the sums of the cells below each cut
    integers: Array  # (rows + 1,): cells on their way right, and then the cuts' ranks

    @classmethod
    def allocate(cls, rows: int) -> "Scratch":
        return cls(np.empty((3, rows + 1)), np.empty(rows + 1, np.int64))


@kernel
def search_features(
    chosen: Array,
    cells: Cells,
    rows: Rows,
    nodes: Array,
    rules: Array,
    features: Array,
    above: Level,
    level: Level,
    scratch: Scratch,
    splits: Array,
) -> None:
    """Set the spans of the `chosen` features, and each seat's best split among them.

    `chosen` rises, so that the lowest feature wins a tie. `above` is not read at the root.
    """
    for seat in range(len(splits)):
        splits[seat].rank = 0
    for feature in chosen:
        spans = level.spans[feature]
        for seat in range(len(splits)):
            node = nodes[level.first + seat]
            if level.first == 0:
                start, stop = cells.starts[feature], cells.starts[feature + 1]
                kept = _copy_active(cells.sorted[start:stop], rows.is_active, cells.working[start:])
                spans[0, START], spans[0, STOP] = start, start + kept
            elif seat % 2 == 0 and (node.is_open or nodes[level.first + seat + 1].is_open):
                span = above.spans[feature, node.parent - above.first]
                start, stop = span[START], span[STOP]
                left = _divide(cells.working[start:stop], rows.went_right, scratch.integers)
                spans[seat, START], spans[seat, STOP] = start, start + left
                spans[seat + 1, START], spans[seat + 1, STOP] = start + left, stop
            if node.is_open and level.allowed[seat, feature]:
                own = cells.working[spans[seat, START] : spans[seat, STOP]]
                if len(own) and _improve(
                    splits[seat], node, rules[0], features[feature], own, rows.pairs, scratch
                ):
                    splits[seat].feature = feature
                    _set_threshold(splits[seat], node, own, cells.values[feature])


@subroutine
def _copy_active(source: Array, is_active: Array, target: Array) -> int:
    kept = 0
    for place in range(len(source)):
        target[unsigned(kept)] = source[place]
        kept += is_active[row_of(source[place])]
    return kept


@subroutine
def _divide(cells: Array, went_right: Array, spill: Array) -> int:
    """Put the cells that went left first, keeping their order, and return their number."""
    right = 0
    for place in range(len(cells)):
        cell = cells[place]
        cells[unsigned(place - right)] = spill[unsigned(right)] = cell  # Both, to spare a branch.
        right += went_right[row_of(cell)]
    tail = cells[len(cells) - right :]
    for place in range(right):
        tail[place] = spill[place]
    return len(cells) - right


@subroutine
def _sum_below_cuts(cells: Array, pairs: Array, cuts: Array) -> int:
    """Fill `cuts` and return their number. They lie between distinct values, and at both ends."""
    gradients, hessians, counts = cuts[GRADIENT], cuts[HESSIAN], cuts[ROWS]
    gradient = hessian = count = 0.0
    cut, last_key = 0, key_of(cells[0]) - 1
    for place in range(len(cells)):
        at, key, row = unsigned(cut), key_of(cells[place]), row_of(cells[place])
        gradients[at], hessians[at], counts[at] = gradient, hessian, count
        cut += key != last_key
        last_key = key
        gradient += pairs[row, GRADIENT]
        hessian += pairs[row, HESSIAN]
        count += 1
    gradients[cut], hessians[cut], counts[cut] = gradient, hessian, count
    return cut + 1


@subroutine
def _improve(
    split: Any, node: Any, rule: Any, feature: Any, cells: Array, pairs: Array, scratch: Scratch
) -> bool:
    """Replace the split's rank, side for missing values and sums, if these cells offer better.

    Ties fall as in XGBoost, which goes up the cuts with missing values on the right, and then down
    with them on the left.
    """
    cuts, improved = scratch.cuts, False
    last = _sum_below_cuts(cells, pairs, cuts) - 1
    ranks = scratch.integers[: last + 1]
    missing = (
        node.sums[GRADIENT] - cuts[GRADIENT, last],
        node.sums[HESSIAN] - cuts[HESSIAN, last],
        node.sums[ROWS] - cuts[ROWS, last],
    )
    would_repeat = feature.tries_missing_right and missing[ROWS] == 0
    tries = (feature.tries_missing_right, feature.tries_missing_left and not would_repeat)
    for default_left in range(2):
        if not tries[default_left]:
            continue
        extra = missing if default_left else (0.0, 0.0, 0.0)
        rank = rank_cuts(node, rule, feature.direction, cuts, extra, ranks)
        if rank > split.rank:
            cut, step = (last, -1) if default_left else (0, 1)
            while ranks[unsigned(cut)] != rank:
                cut += step
            split.rank, split.default_left, improved = rank, default_left, True
            for part in range(len(extra)):
                split.left_sums[part] = cuts[part, cut] + extra[part]
    return improved


@subroutine
def _set_threshold(split: Any, node: Any, cells: Array, values: Array) -> None:
    """Choose the float32 threshold that sends left just the rows that the split has counted."""
    missing = int(node.sums[ROWS]) - len(cells)
    on_left = int(split.left_sums[ROWS]) - missing * split.default_left
    below = values[row_of(cells[max(on_left - 1, 0)])]
    above = values[row_of(cells[min(on_left, len(cells) - 1)])]
    if on_left == 0:
        split.threshold = above - (abs(above) + np.float32(_GAP_BEYOND_EXTREMES))
    elif on_left == len(cells):
        split.threshold = below + (abs(below) + np.float32(_GAP_BEYOND_EXTREMES))
    else:
        middle = np.float32((np.float64(below) + np.float64(above)) / 2)
        # Between neighbouring floats the middle may round down, and `below` would go right.
        split.threshold = middle if middle > below else above
