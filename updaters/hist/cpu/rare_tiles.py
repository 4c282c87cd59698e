"""Skipping the tiles whose columns are all too rare to split on, as most words of a text are.

One side of any split holds only rows outside the column's default bin, and must reach
`min_child_weight`. If all such rows cannot, even with the largest hessian, no histogram is needed.
"""

import bisect

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.matrix.binned import BinnedData
from graftboost.updaters.hist.grower.state import HESSIAN, ROUNDING_ALLOWANCE

_BINS_AT_ONCE = 1 << 18


class RareTiles:
    """Finds the useful tiles. They come first, since the layout puts the rarest columns last."""

    def __init__(self, bins: BinnedData) -> None:
        self._tiles = self._useful = tiles = bins.layout.tiles
        counts = np.zeros(bins.layout.bins, np.int64)
        step = max(_BINS_AT_ONCE, len(counts))
        for start in range(0, len(bins.sparse_bins), step):
            counts += np.bincount(bins.sparse_bins[start : start + step], minlength=len(counts))
        by_column = np.add.reduceat(counts, bins.layout.columns["offset"])
        by_tile = np.maximum.reduceat(by_column, tiles["first_column"])[tiles["group_count"] == 0]
        # From the last tile backwards: the most non-default rows of any column in it or after it.
        self._most_rows = np.maximum.accumulate(by_tile[::-1]).tolist()

    @staticmethod
    def may_be_in(bins: BinnedData) -> bool:
        """Whether there are sparse tiles, and no other workers, on which they may be less rare."""
        return bool(bins.shard.is_whole and bins.layout.tiles["group_count"][-1] == 0)

    def useful_tiles(self, gradients: Array, least_hessian: float) -> Array:
        """Return the tiles that a tree of these (outputs, rows, 2) gradients could split on."""
        heaviest, least = float(gradients[..., HESSIAN].max()), ROUNDING_ALLOWANCE * least_hessian
        rare = bisect.bisect(self._most_rows, False, key=lambda rows: not rows * heaviest < least)
        useful = max(1, len(self._tiles) - rare)
        if useful != len(self._useful):  # The engine skips its update if given the same array.
            self._useful = self._tiles[:useful]
        return self._useful
