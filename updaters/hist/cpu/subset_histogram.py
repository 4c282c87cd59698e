"""Building two histograms for the price of one, where a split rule sums over a subset of the rows.

If the rule's first two sums are the gradient and hessian of some rows, such as the treated ones,
each row is added once: to the subset's histogram or to that of the others. Their sum is the
histogram of all rows. The sums are the same integers as on the general path.

`build.py` calls this through `rule_calls.py`, so it is compiled only for a rule that needs it.
"""

from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.compute.jit import inlined, kernel, signed, unsigned
from graftboost.updaters.hist.cpu.histogram import (
    add_listed_rows,
    gather_gradients,
    unpack,
    upcoming_rows,
    wanted_groups,
)
from graftboost.updaters.hist.cpu.quantisation import SCALE_18_BIT
from graftboost.updaters.hist.cpu.state import GATHER_ROWS, GROUP_STRIDE, Buffers, Plan, Rows


@kernel
def add_by_subset(
    state: Any,
    rows: Rows,
    plan: Plan,
    buffers: Buffers,
    slot: int,
    first: int,
    stop: int,
    count: int,
) -> int:
    """Add a chunk's rows to the first two channels, for a strip of one-byte feature groups."""
    grower, gradients = state.grower, rows.gradients[0]
    tiles, scales = grower.tiles[first:stop], plan.scales[SCALE_18_BIT, 0]
    groups, wanted = wanted_groups(grower, rows, first, stop)
    others, subset = buffers.packed_histogram, buffers.subset_histogram
    for start in range(0, count * (wanted != 0), GATHER_ROWS):
        end = min(count, start + GATHER_ROWS)
        gather_gradients(gradients, scales, start, end, True, buffers)
        inside = _divide(rows.in_subset, start, end - start, buffers)
        for side in range(2):
            begin, finish = (inside, end - start) if side else (0, inside)
            if begin < finish:
                ahead, sums = buffers.rows[end + begin :], others if side else subset
                later = upcoming_rows(rows, first, ahead, finish - begin, gradients)
                part = (buffers.subset_rows[begin:finish], buffers.subset_packed[begin:finish])
                add_listed_rows(rows, first, tiles, wanted, part[0], part[1], later, buffers, sums)
    for place in range(len(groups) * GROUP_STRIDE):
        others[place] += subset[place]
    unpack(groups, others, grower.histograms[slot, 0])
    unpack(groups, subset, grower.histograms[slot, 1])
    return count


@inlined
def _divide(in_subset: Array, start: int, count: int, buffers: Buffers) -> int:
    """Copy gathered rows with the subset's first, and return how many those are."""
    chunk, packed, marks = buffers.rows[start:], buffers.packed[start:], buffers.subset_marks
    rows, inside = buffers.subset_rows, 0
    for place in range(count):
        marks[place] = in_subset[chunk[place]]
        inside += signed(marks[place])
    taken = 0
    for place in range(count):
        mark = signed(marks[place])
        target = unsigned(mark * taken + (1 - mark) * (inside + place - taken))
        rows[target], buffers.subset_packed[target] = chunk[place], packed[place]
        taken += mark
    return inside
