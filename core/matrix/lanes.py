"""Reading features back from an engine's bins, so that the codes need not be kept twice."""

from pathlib import Path

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.bins.rounding import BinValues
from graftboost.core.matrix.binned import BinnedData
from graftboost.core.matrix.layout import ALL_STORED


class LaneFeatures(BinValues):
    """Bins in which each feature has a lane of its own."""

    def __init__(self, bins: BinnedData, folder: Path | None) -> None:
        super().__init__(bins.num_rows, bins.mappers, folder)
        columns = np.sort(bins.layout.columns, order="feature")
        self._words, self._lanes = bins.words, bins.layout.lanes[columns["lane"]]

    @staticmethod
    def can_read(bins: BinnedData) -> bool:
        stored = np.count_nonzero(bins.layout.columns["usual_code"] == ALL_STORED)
        return bool(stored == len(bins.mappers.sizes))

    def read_codes(self, rows: slice | Array, columns: slice | Array) -> Array:
        lanes = self._lanes[columns]
        words = self._words[:, rows].view(np.int64).swapaxes(0, 1)[:, lanes["panel"], lanes["word"]]
        return np.asarray(words >> lanes["shift"] & lanes["mask"])
