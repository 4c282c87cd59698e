"""Dividing features' cells among a level's nodes, and finding each node's best split in them."""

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
    level: Level,
    scratch: Scratch,
    splits: Array,
) -> None:
    """Divide the spans of the `chosen` features, and find each seat's best split among them.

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
    """Divide the first span if its node was just split. Return its left child and two lengths.

    They are those of the child's span and of the whole. Any other span counts as its own child.
    """
    index = rows.node[row_of(cells[0])]
    if index == 0:
        return 0, len(cells), len(cells)
    parent = nodes[nodes[index].parent]
    is_searched = nodes[parent.left].is_open or nodes[parent.left + 1].is_open
    if is_searched and index >= first_of_level:
        length = _length_of_span(cells, rows, nodes, parent)
        return parent.left, _divide(cells[:length], rows.went_right, spill), length
    # Siblings that are both closed share a span, since nothing needs it divided.
    length = _length_of_span(cells, rows, nodes, nodes[index] if is_searched else parent)
    return index, length, length


@subroutine
def _length_of_span(cells: Array, rows: Rows, nodes: Array, owner: Any) -> int:
    """Count the leading cells that are in a node or below it, by doubling and then halving."""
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
    """Fill `cuts` and return the last. They lie between distinct keys, and at both ends."""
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
    """Count in the node's rows that have no cell, as zeros. Return the cuts below them and last."""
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
    if zeros and cut == below_zeros:
        return 0
    return key_of(cells[int(cuts[ROWS, cut]) - zeros * (cut > below_zeros)])


@subroutine
def _improve(
    split: Any, node: Any, rule: Any, feature: Any, cells: Array, rows: Rows, scratch: Scratch
) -> bool:
    """Replace the split's rank, keys, side for missing values and sums if these cells offer better.

    Ties fall as in XGBoost, which goes up the cuts with missing values on the right, and then down
    with them on the left.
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
