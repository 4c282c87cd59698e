"""Writing the bin indices of features that are on a GPU, as `encoding.py` does on the host."""

from typing import Any, NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.bins.lookup import BinLookup, bin_of
from graftboost.core.bins.mappers import MISSING_BIN
from graftboost.core.cuda.kernel import device_kernel
from graftboost.core.cuda.primitives import grid_thread, grid_threads
from graftboost.core.data.device_features import DeviceFeatures
from graftboost.core.dataset import Dataset
from graftboost.core.matrix.encoding import WeightedBins, infinite_value, mark_bins, store
from graftboost.core.matrix.layout import Layout

_NO_FEATURE = -1


class Encoded(NamedTuple):
    """The arrays of BinnedData that encoding fills."""

    words: Any
    sparse_starts: Any
    sparse_bins: Any
    is_seen: Any


def encode_on_device(
    data: Dataset, lookup: BinLookup, layout: Layout, shape: tuple[int, ...]
) -> Encoded:
    """Return words of that shape, and sparse bins, on the device; set the columns' flags."""
    assert isinstance(data.features, DeviceFeatures)
    values, rows = data.features.values, data.num_rows
    device, weight = values.device, np.empty(0, np.float32) if data.weight is None else data.weight
    inputs = device.upload((lookup, layout, weight, np.array([_NO_FEATURE])))
    counts = device.empty(rows, np.int32)
    result = Encoded(
        words=device.zeros(shape, np.uint64),
        sparse_starts=device.empty(0, np.int64),
        sparse_bins=device.empty(0, np.uint32),
        is_seen=device.zeros(layout.bins, np.bool_),
    )
    device.launch(_encode, rows, values, *inputs, result, counts)
    if (feature := np.asarray(inputs[-1])[0]) != _NO_FEATURE:
        raise infinite_value(data.schema, int(feature))
    layout.columns[:] = np.asarray(inputs[1].columns)
    if layout.columns["has_sparse"].any():  # The first pass counted them; a second writes them.
        starts = np.append(0, np.cumsum(np.asarray(counts), dtype=np.int64))
        sparse_bins = device.empty(int(starts[-1]), np.uint32)
        result = result._replace(sparse_starts=device.upload(starts), sparse_bins=sparse_bins)
        device.driver.clear(result.words.address, result.words.nbytes)
        device.launch(_encode, rows, values, *inputs, result, counts)
    return result._replace(is_seen=np.asarray(result.is_seen))


@device_kernel(threads=256)
def _encode(
    values: Array,
    lookup: BinLookup,
    layout: Layout,
    weight: Array,
    infinite: Array,
    result: Encoded,
    counts: Array,
) -> None:
    """Write the words, and count each row's sparse bins; write those too if they have room.

    Threads that race write the same value, except to `infinite`, which may end as any feature that
    has an infinite value.
    """
    for row in range(grid_thread(), len(values), grid_threads()):
        count = 0
        for column in layout.columns:
            value = values[row, column.feature]
            if abs(value) == np.inf:
                infinite[0] = column.feature
            bin_index = bin_of(lookup, column.feature, value)
            is_category = column.is_categorical and bin_index != MISSING_BIN
            if is_category and (len(weight) == 0 or weight[row] > 0):
                result.is_seen[column.offset + bin_index] = True
            if not store(result.words, row, layout.groups, column, bin_index):
                if len(result.sparse_bins):
                    result.sparse_bins[result.sparse_starts[row] + count] = (
                        column.offset + bin_index
                    )
                count += 1
        counts[row] = count


@device_kernel(threads=256)
def mark_stored_bins(matrix: WeightedBins, is_stored: Array, rows: int) -> None:
    """Mark the bins that hold any row of some weight."""
    for row in range(grid_thread(), rows, grid_threads()):
        mark_bins(matrix, is_stored, row, row + 1)
