"""Reading features back from an engine's bins, so that the codes need not be kept twice."""

from pathlib import Path

import numpy as np

from graftboost.core.arrays import Array, read_only
from graftboost.core.bins.binned import BinnedData
from graftboost.core.bins.layout import ALL_STORED
from graftboost.core.data.features import Features


class LaneFeatures(Features):
    """Bins in which each feature has a lane of its own, read as a value from each code's bin."""

    def __init__(self, bins: BinnedData, folder: Path | None) -> None:
        columns = np.sort(bins.layout.columns, order="feature")
        self.num_rows, self.num_columns, self.folder = bins.num_rows, len(columns), folder
        self._words, self._lanes = bins.words, bins.layout.lanes[columns["lane"]]
        self._starts, self._values = bins.mappers.starts[:-1], bins.mappers.representatives()

    @staticmethod
    def can_read(bins: BinnedData) -> bool:
        stored = np.count_nonzero(bins.layout.columns["usual_code"] == ALL_STORED)
        return bool(stored == len(bins.mappers.sizes))

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        lanes = self._lanes[columns]
        words = self._words[:, rows].view(np.int64).swapaxes(0, 1)[:, lanes["panel"], lanes["word"]]
        places = (words >> lanes["shift"] & lanes["mask"]) + self._starts[columns]
        return read_only(np.ascontiguousarray(self._values[places]))
