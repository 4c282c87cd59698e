"""Row sampling by each row's index in the whole data set, so that sharding does not affect it."""

import numpy as np

from graftboost.core.base.arrays import Array, as_floats, read_only
from graftboost.core.cluster.shard import Shard
from graftboost.core.compute.draws import uniform
from graftboost.core.compute.jit import kernel
from graftboost.core.compute.pool import map_ranges

_ROWS_PER_THREAD = 1 << 16


def draw_rows(key: int, shard: Shard, chances: float | Array, threads: int) -> Array:
    """Return a Bernoulli mask of a shard's rows. `chances` is one probability, or one per row."""
    runs, table = list(shard.runs()), read_only(as_floats(np.asarray(chances).reshape(-1)))
    is_shared = len(table) == 1
    if is_shared and table[0] >= 1:
        return np.ones(runs[-1][0].stop, np.bool_)
    mask = np.empty(runs[-1][0].stop, np.bool_)

    def fill(start: int, stop: int) -> None:
        for rows, first in runs:
            at = slice(max(start, rows.start), min(stop, rows.stop))
            own = table if is_shared else table[at]
            _fill_mask(mask[at], first + at.start - rows.start, key, own)

    map_ranges(threads, fill, len(mask), _ROWS_PER_THREAD)
    return mask


def inverse_chances(mask: Array, chances: Array, threads: int) -> Array:
    """Return 1 over its chance, taken as at most 1, for each row of the mask, and 0 for others."""
    chances = read_only(as_floats(np.broadcast_to(chances, mask.shape)))
    weights = np.empty(len(mask), chances.dtype)

    def fill(start: int, stop: int) -> None:
        _fill_inverses(mask[start:stop], chances[start:stop], weights[start:stop])

    map_ranges(threads, fill, len(mask), _ROWS_PER_THREAD)
    return weights


@kernel
def _fill_inverses(mask: Array, chances: Array, weights: Array) -> None:
    for index in range(len(mask)):
        # A row of chance 0 is never drawn, so raising that chance only avoids dividing 0 by 0.
        weights[index] = mask[index] / min(max(chances[index], 1e-300), 1.0)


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
