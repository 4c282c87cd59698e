"""Giving nodes the numbers that they would get if leaves were split one at a time.

Engines split leaves in batches, whose size depends on threads and memory. That must not show in the
tree.

In leaf-wise (best-first) growth, only one split is sure to be next. A batch adds *speculative*
splits that are likely to follow, which is safe because no node's split depends on another's.
Numbering then replays the true order, as far as the splits have been made. Speculative splits that
it has not reached at `max_leaves` are dropped.
"""

from typing import Any

from graftboost.core.compute.jit import bookkeeping
from graftboost.updaters.hist.grower.heap import pop, push
from graftboost.updaters.hist.grower.state import NONE, Nodes


@bookkeeping
def number_nodes(nodes: Nodes, rules: Any, counts: Any) -> None:
    """Number further nodes, until the tree is complete or the next split is yet to be made."""
    records, children = nodes.records, range(int(counts.numbered == 0))
    while True:
        for child in children:
            node = records[child]
            node.number, nodes.numbered[counts.numbered] = counts.numbered, child
            if node.gain > 0:
                push(nodes.pending, counts.pending, node.gain * rules.numbers_by_gain, node.number)
                counts.pending += 1
            counts.numbered += 1
        counts.leaves = (counts.numbered + 1) // 2
        if counts.pending == 0 or counts.leaves >= rules.max_leaves:
            break
        left = records[nodes.numbered[nodes.pending[0].item]].left
        if left == NONE:
            return
        pop(nodes.pending, counts.pending)
        counts.pending -= 1
        children = range(left, left + 2)
    for place in range(counts.pending):  # Undo the speculative splits that were not needed.
        records[nodes.numbered[nodes.pending[place].item]].left = NONE
