"""Feature values in a GPU's memory: the user's own, or a copy that is kept for prediction."""

from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.errors import warn
from graftboost.core.cuda import tables
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.cuda.device import Device
from graftboost.core.data.features import Features, SparseFeatures, is_wide, widened
from graftboost.core.data.shared import SharedArrays

_MOST_SHARE_OF_FREE_MEMORY = 0.25
_BLOCKS_PER_COPY = 16
_SAMPLE_CELLS = 1 << 22


class DeviceFeatures(Features):
    """An array on a GPU. `values` is float32 with NaN for missing: the user's own, or a copy."""

    def __init__(self, values: DeviceArray, missing: float) -> None:
        self.num_rows, self.num_columns = values.shape
        is_ready = values.dtype == np.float32 and np.isnan(missing)
        self.values = values if is_ready else tables.as_float32(values, missing)
        self.shared, self._has_warned = (SharedArrays(values),), False
        self.device = f"cuda:{values.device.ordinal}"
        self.given, self.missing, self.has_wide_values = values, missing, is_wide(values.dtype)

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        self.note_reading()
        block = np.asarray(tables.gathered(self.values, rows, columns))
        # Reading samples and single columns on the host is normal. Slices of rows mean that the
        # whole table is being copied, block by block.
        if isinstance(rows, slice) and min(block.shape) > 1 and not self._has_warned:
            self._has_warned = True
            warn(f"The data is on {self.device}, but is needed on the host, so it is copied there.")
        return read_only(block)

    def read_wide(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        self.note_reading()
        return widened(np.asarray(tables.gathered(self.given, rows, columns)), self.missing)

    def take(self, rows: Array) -> "DeviceFeatures":
        return DeviceFeatures(tables.gathered(self.given, rows, slice(None)), self.missing)


def host_sample(values: DeviceArray, is_wanted: bool) -> Array:
    """Copy a sample of rows to the host, to check for integers that float64 would merge."""
    may_lose = is_wanted and values.dtype.kind in "iu" and values.dtype.itemsize == 8
    step = 1 + values.size // _SAMPLE_CELLS
    return np.asarray(values[::step] if may_lose else values[:0])


def resident(features: Features, device: Device) -> Any:
    """Return a dense table on the device, or a sparse one's three CSR arrays.

    A copy lasts as long as the features. For a dense table that is too large, return None.
    """
    if isinstance(features, DeviceFeatures) and features.values.device is device:
        features.note_reading()
        return features.values
    return features.derived("device copy", device, lambda: _copied(features, device))


def _copied(features: Features, device: Device) -> Any:
    for arrays in features.shared:
        arrays.check(threads=1)
    if isinstance(features, SparseFeatures):
        return device.upload(
            (features.matrix.indptr, features.matrix.indices, features.matrix.data)
        )
    shape, step = (features.num_rows, features.num_columns), _BLOCKS_PER_COPY * features.block_rows
    if 4 * shape[0] * shape[1] > _MOST_SHARE_OF_FREE_MEMORY * device.driver.memory()[0]:
        return None
    table = device.empty(shape, np.float32)
    for start in range(0, len(table), step):
        table[start : start + step] = features.read(slice(start, start + step))
    return table
