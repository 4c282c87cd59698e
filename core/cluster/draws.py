"""Row sampling by each row's index in the whole data set, so that sharding does not affect it."""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.cluster.shard import Shard
from graftboost.core.compute.draws import uniform
from graftboost.core.compute.jit import kernel
from graftboost.core.compute.pool import map_ranges

_ROWS_PER_THREAD = 1 << 16


def draw_rows(key: int, shard: Shard, chances: float | Array, threads: int) -> Array:
    """Return a Bernoulli mask of a shard's rows. `chances` is one probability, or one per row."""
    runs, table = list(shard.runs()), np.array(chances, np.float64, ndmin=1)
    if np.ndim(chances) == 0 and chances >= 1:
        return np.ones(runs[-1][0].stop, np.bool_)
    mask = np.empty(runs[-1][0].stop, np.bool_)

    def fill(start: int, stop: int) -> None:
        for rows, first in runs:
            at = slice(max(start, rows.start), min(stop, rows.stop))
            own = table[at] if np.ndim(chances) else table
            _fill_mask(mask[at], first + at.start - rows.start, key, own)

    map_ranges(threads, fill, len(mask), _ROWS_PER_THREAD)
    return mask


@kernel
def _fill_mask(mask: Array, first_row: int, key: int, chances: Array) -> None:
    """`chances` is (rows,) as `mask` is, or (1,)."""
    if len(chances) == 1:
        chance = chances[0]
        for index in range(len(mask)):
            mask[index] = uniform(key, first_row + index) < chance
    else:
        for index in range(len(mask)):
            mask[index] = uniform(key, first_row + index) < chances[index]
