"""Numbering nodes as splitting them one at a time would, so that batches leave no trace.

Best-first growth has only one split that is sure to be next. A batch adds those that are likely to
follow, which is safe, as no node's split depends on another's. Numbering then replays the true
order as far as the splits are known, and what it has not reached at the last leaf is dropped.
"""

from typing import Any

from graftboost.core.compute.jit import bookkeeping
from graftboost.updaters.hist.grower.heap import pop, push
from graftboost.updaters.hist.grower.state import NONE, Nodes


@bookkeeping
def number_nodes(nodes: Nodes, rules: Any, counts: Any) -> None:
    """Go on until the tree is whole, or the split at the head of `nodes.pending` is not made."""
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
    for place in range(counts.pending):
        records[nodes.numbered[nodes.pending[place].item]].left = NONE
