"""Sorting a column's categories with a whole thread block, in the grower's order."""

from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.cuda.primitives import barrier, thread, threads
from graftboost.updaters.hist.grower.category_order import is_partitioned, least_count, make_keys
from graftboost.updaters.hist.grower.search import node_stats_of
from graftboost.updaters.hist.grower.split_scoring import PLACE_MASK, Scratch
from graftboost.updaters.hist.grower.state import Grower

_LEFT_OUT = 2**63 - 1  # The key of a category that is too rare for `cat_smooth`


def presort(grower: Grower, index: int, column: Any, scratch: Scratch) -> None:
    """Sort a node's categories into the block's `scratch`, and set its `presorted`.

    All threads of the block must call this, and the first must then reset `presorted`.
    """
    rules, histogram = grower.rules[0], grower.histograms[grower.nodes.records[index].slot]
    if not is_partitioned(column, rules):
        return
    stats = node_stats_of(grower.nodes, index, grower.step_sizes, rules.reg_lambda, 0)
    keys, least = scratch.keys[0, : column.size - 1], least_count(stats, rules)
    first, stop = len(keys) * thread() // threads(), len(keys) * (thread() + 1) // threads()
    for place in range(first, stop):
        keys[place] = place + 1
    sides, extra, tallies, bin_indices, all_keys, presorted = scratch
    own = Scratch(sides[:, :, first:], extra, tallies[:, first:], bin_indices, all_keys, presorted)
    make_keys(histogram, column, stats, rules, keys[first:stop], own)
    for place in range(first, stop):
        if histogram[len(histogram) - 1, column.offset + place + 1].hessian < least:
            keys[place] = _LEFT_OUT
    if thread() == 0:
        presorted[0] = 0
    _sort(keys)
    for place in range(first, stop):
        bin_indices[place] = keys[place] & PLACE_MASK
        if keys[place] != _LEFT_OUT and (place + 1 == len(keys) or keys[place + 1] == _LEFT_OUT):
            presorted[0] = place + 1
    barrier()


def _sort(keys: Array) -> None:
    """Bitonic sort. Every exchange puts the lower key first, so any length will do."""
    barrier()
    half = 1
    while half < len(keys):
        distance = half
        while distance:
            for place in range(thread(), len(keys), threads()):
                other = place ^ (2 * half - 1 if distance == half else distance)
                if place < other < len(keys) and keys[other] < keys[place]:
                    keys[place], keys[other] = keys[other], keys[place]
            barrier()
            distance //= 2
        half *= 2
