"""Reading blocks of rows for a job that needs only some of the columns."""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.data.features import BLOCK_CELLS, Features

_SMALL_TABLE_CELLS = 1 << 14
# Gathering one cell from a row costs about as much as converting this many contiguous cells.
_PICKING_COST = 8


class ColumnReader:
    """Reads float32 blocks of rows, in which the table's column `columns[i]` is at `places[i]`.

    Blocks hold only the wanted columns where that is cheaper than converting whole rows.
    """

    def __init__(self, features: Features, columns: Array) -> None:
        self._features = features
        self._picked: slice | Array = slice(None)
        self.places, self.block_rows = columns, features.block_rows
        if features.num_rows * features.num_columns <= _SMALL_TABLE_CELLS:
            return
        distinct, places = np.unique(columns, return_inverse=True)
        if len(distinct) * _PICKING_COST < features.num_columns:
            self.block_rows = max(1, BLOCK_CELLS // max(1, len(distinct)))
            if not _is_read_in_place(features):
                self._picked, self.places = distinct, places

    def read(self, start: int, stop: int) -> Array:
        return self._features.read(slice(start, stop), self._picked)


def _is_read_in_place(features: Features) -> bool:
    """Whether whole rows cost nothing to read, being views of the table's own memory."""
    return np.may_share_memory(features.read(slice(2)), features.read(slice(2)))
