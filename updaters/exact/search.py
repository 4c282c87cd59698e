"""Partitioning each feature's cells among a level's nodes, and finding their best splits.

A *cut* is a candidate threshold: a place between two distinct values of a node, or at either end.
"""

from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import kernel, subroutine, unsigned
from graftboost.updaters.exact.columns import MISSING_KEY, key_of, row_of
from graftboost.updaters.exact.split_scoring import score_cuts
from graftboost.updaters.exact.state import GRADIENT, HESSIAN, ROWS, Cells, Level, Rows


class Scratch(NamedTuple):
    """One thread's working space."""

    cuts: Array  # (3, rows + 1): the sums of the rows below each cut
    integers: Array  # (rows + 1,): for partitioning cells, and then for the cuts' split keys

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
    level: Level,
    scratch: Scratch,
    splits: Array,
) -> None:
    """Divide the spans of the `chosen` features, and find each node's best split among them.

    `chosen` rises, so that the lowest feature wins a tie.
    """
    for batch_index in range(len(splits)):
        splits[batch_index].split_key = 0
    for feature in chosen:
        start = cells.starts[feature]
        if level.first == 0:
            source = cells.sorted[start : cells.starts[feature + 1]]
            kept = _copy_active(source, rows.is_active, cells.working[start:])
            cells.stops[feature] = start + kept
        while start < cells.stops[feature]:
            rest = cells.working[start : cells.stops[feature]]
            first, left, length = _next_spans(rest, rows, nodes, level.first, scratch.integers)
            for index, low, high in ((first, 0, left), (first + 1, left, length)):
                batch_index = index - level.first
                if batch_index < 0 or low == high or not nodes[index].is_open:
                    continue
                if len(level.allowed) and not level.allowed[batch_index, feature]:
                    continue
                split, own = splits[batch_index], rest[low:high]
                if _improve(split, nodes[index], rules[0], features[feature], own, rows, scratch):
                    split.feature, split.start, split.stop = feature, start + low, start + high
            start += length


@subroutine
def _next_spans(
    cells: Array, rows: Rows, nodes: Array, first_of_level: int, spill: Array
) -> tuple[int, int, int]:
    """Partition the first span of `cells`, if its node was just split.

    Return the left child, the length of that child's span, and the length of the whole span. A span
    that needs no partitioning is returned as if its node were its own left child.
    """
    index = rows.node[row_of(cells[0])]
    if index == 0:
        return 0, len(cells), len(cells)
    parent = nodes[nodes[index].parent]
    is_searched = nodes[parent.left].is_open or nodes[parent.left + 1].is_open
    if is_searched and index >= first_of_level:
        length = _length_of_span(cells, rows, nodes, parent)
        return parent.left, _divide(cells[:length], rows.went_right, spill), length
    # Siblings of which neither will be searched go on sharing their parent's span.
    length = _length_of_span(cells, rows, nodes, nodes[index] if is_searched else parent)
    return index, length, length


@subroutine
def _length_of_span(cells: Array, rows: Rows, nodes: Array, owner: Any) -> int:
    """Count the leading cells that are in a node or below it, by exponential search."""
    end, inside, step, is_doubling = owner.rows_before + owner.sums[ROWS], 0, 1, True
    while step:
        place = inside + step
        if place < len(cells) and nodes[rows.node[row_of(cells[place])]].rows_before < end:
            inside = place
        else:
            is_doubling = False
        step = 2 * step if is_doubling else step // 2
    return inside + 1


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
def _sum_below_cuts(cells: Array, pairs: Array, step_sizes: Array, cuts: Array) -> int:
    """Fill `cuts` with the sums of the cells below each cut, and return the last cut's index."""
    gradients, hessians, counts = cuts[GRADIENT], cuts[HESSIAN], cuts[ROWS]
    gradient_step, hessian_step = step_sizes[GRADIENT], step_sizes[HESSIAN]
    gradient, hessian, count = 0, 0, 0.0
    cut, last_key = 0, key_of(cells[0]) - 1
    for place in range(len(cells)):
        at, key, row = unsigned(cut), key_of(cells[place]), row_of(cells[place])
        gradients[at], hessians[at] = gradient * gradient_step, hessian * hessian_step
        counts[at] = count
        cut += key != last_key
        last_key = key
        gradient += pairs[row, GRADIENT]
        hessian += pairs[row, HESSIAN]
        count += 1
    gradients[cut], hessians[cut] = gradient * gradient_step, hessian * hessian_step
    counts[cut] = count
    return cut


@subroutine
def _add_zeros(cells: Array, node: Any, cuts: Array, last: int) -> tuple[int, int]:
    """Insert the node's absent zeros into `cuts`. Return the cut just below them, and the last."""
    zeros = (
        node.sums[GRADIENT] - cuts[GRADIENT, last],
        node.sums[HESSIAN] - cuts[HESSIAN, last],
        node.sums[ROWS] - cuts[ROWS, last],
    )
    cut = last
    while True:
        for part in range(len(zeros)):
            cuts[part, cut + 1] = cuts[part, cut] + zeros[part]
        if cut == 0 or key_of(cells[int(cuts[ROWS, cut - 1])]) < 0:
            return cut, last + 1
        cut -= 1


@subroutine
def _key_above(cut: int, cells: Array, cuts: Array, below_zeros: int, zeros: int) -> int:
    """Return the key of the lowest value above a cut."""
    if zeros and cut == below_zeros:
        return 0
    return key_of(cells[int(cuts[ROWS, cut]) - zeros * (cut > below_zeros)])


@subroutine
def _improve(
    split: Any, node: Any, rule: Any, feature: Any, cells: Array, rows: Rows, scratch: Scratch
) -> bool:
    """Search one feature of a node, and return whether it improved on `split`.

    Missing values get the side that gains more. Ties fall as in XGBoost, which scans up the cuts
    with missing values on the right, and then down with them on the left.
    """
    cuts, improved = scratch.cuts, False
    last, below_zeros = _sum_below_cuts(cells, rows.pairs, rows.step_sizes, cuts), 0
    zeros = (int(node.sums[ROWS]) - len(cells)) * rule.are_zeros_absent
    if zeros:
        below_zeros, last = _add_zeros(cells, node, cuts, last)
    last -= key_of(cells[-1]) == MISSING_KEY
    split_keys = scratch.integers[: last + 1]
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
        split_key = score_cuts(node, rule, feature.direction, cuts, extra, split_keys)
        if split_key > split.split_key:
            cut, step = (last, -1) if default_left else (0, 1)
            while split_keys[unsigned(cut)] != split_key:
                cut += step
            split.split_key, split.default_left, improved = split_key, default_left, True
            split.has_missing = missing[ROWS] > 0
            keys = (cells, cuts, below_zeros, zeros)
            split.below = _key_above(cut - 1, *keys) if cut > 0 else -MISSING_KEY
            split.above = _key_above(cut, *keys) if cut < last else MISSING_KEY
            for part in range(len(extra)):
                split.left_sums[part] = cuts[part, cut] + extra[part]
    return improved
