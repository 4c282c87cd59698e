"""Exclusive feature bundling (EFB; Ke et al., 2017).

Features that never leave their default bin in the same sampled row share one byte per row, and so
one histogram update. Unlike LightGBM's, the bundling loses nothing: where two of them conflict in a
row outside the sample, the second is stored as a sparse bin (see `layout.py`).
"""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.bins.parameters import BINS_PER_BYTE
from graftboost.core.compute.bits import WORD_BITS, lowest_bit
from graftboost.core.compute.jit import inlined, kernel, unsigned
from graftboost.core.compute.pool import map_tasks

NO_BUNDLE = -1

# Each row has a bit for each bundle, so that finding a feature's bundle is one pass over its rows.
_WORDS = 4
_MOST_BUNDLES = WORD_BITS * _WORDS
_CELLS_FOR_THREADS = 100_000


def find_bundles(spans: Array, places: Array, sizes: Array, rows: int, threads: int) -> list[Array]:
    """Bundle greedily in two orders. Return for each order each feature's bundle, or NO_BUNDLE.

    A feature's non-default rows are `places[spans[feature, 0]:spans[feature, 1]]`, and it needs
    `sizes[feature]` of a byte's values. The given order suits one-hot columns, which stand
    together. The other takes the features with the most non-default rows first.
    """
    orders = (np.arange(len(sizes)), np.argsort(spans[:, 0] - spans[:, 1], kind="stable"))

    def try_order(which: int) -> Array:
        bundles, room = np.full(len(sizes), NO_BUNDLE), np.full(_MOST_BUNDLES, BINS_PER_BYTE - 1)
        occupied = np.zeros((_WORDS, rows), np.int64)
        _bundle_greedily(orders[which], spans, places, sizes, occupied, room, bundles)
        return bundles

    return map_tasks(threads if len(places) >= _CELLS_FOR_THREADS else 1, try_order, len(orders))


@kernel
def _bundle_greedily(
    order: Array,
    spans: Array,
    places: Array,
    sizes: Array,
    occupied: Array,
    room: Array,
    bundles: Array,
) -> None:
    """Put each feature in the first bundle that has room and no conflict with it.

    `occupied` is (words, rows): a bit for each bundle that has a non-default feature in the row.
    """
    for feature in order:
        rows = places[spans[feature, 0] : spans[feature, 1]]
        bundle = bundles[feature] = _first_with_room(occupied, rows, room, sizes[feature])
        if bundle != NO_BUNDLE:
            room[bundle] -= sizes[feature]
            for row in rows:
                occupied[bundle // WORD_BITS, unsigned(row)] |= 1 << bundle % WORD_BITS


@inlined
def _first_with_room(occupied: Array, rows: Array, room: Array, size: int) -> int:
    for word in range(_WORDS):
        free = -1
        for row in rows:
            free &= ~occupied[word, unsigned(row)]
            if free == 0:
                break
        while free:
            bundle = WORD_BITS * word + lowest_bit(free)
            if room[bundle] >= size:
                return int(bundle)
            free &= free - 1
    return NO_BUNDLE
