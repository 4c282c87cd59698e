"""Where missing values go in a column that had none in training: the way zero goes.

XGBoost takes a sparse matrix's absent cells for missing, so it then predicts as we do.
"""

from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.bins.mappers import MISSING_CODE
from graftboost.core.compute.jit import kernel, signed, subroutine, unsigned
from graftboost.core.compute.pool import map_ranges
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.data.features import SparseFeatures
from graftboost.core.dataset import Dataset
from graftboost.core.matrix.binned import BinnedData

NO_STAND_IN = 2**31 - 1  # Above all codes

_MOSTLY = 0.75
_ROWS_IN_CACHE = 1024
_CELLS_PER_THREAD, _CELLS_PER_CALL = 1 << 20, 1 << 27


class WeightedCodes(NamedTuple):
    """Arrays of BinnedData, and the rows' weights, which are empty if all are 1."""

    words: Array
    lanes: Array
    entry_starts: Array
    entries: Array
    weight: Array


def stand_in_codes(bins: BinnedData, data: Dataset, threads: int) -> Array:
    """Return for each feature the code whose side missing values take at a node that has none.

    That is the code of zero, unless the feature has missing values elsewhere. The first category is
    a zero only where a sparse matrix leaves it out, or where most rows have it, as in sparse data.
    """
    mappers = bins.mappers
    policy = (mappers.parameters.use_missing, mappers.parameters.zero_as_missing)
    has_missing = data.derived("has missing", policy, lambda: _has_missing(bins, data, threads))
    zero_codes = np.add.reduceat(mappers.limits <= 0, mappers.starts[:-1], dtype=np.int32)
    is_sparse = isinstance(data.features.at_bin_precision(), SparseFeatures)
    is_mostly_zero = (mappers.usual_values == 0) & (mappers.usual_shares > _MOSTLY)
    has_zero = ~mappers.is_categorical | is_sparse | is_mostly_zero
    return np.where(has_zero & ~has_missing, zero_codes, np.int32(NO_STAND_IN))


def _has_missing(bins: BinnedData, data: Dataset, threads: int) -> Array:
    """Return for each feature whether it is missing in a row of some weight, on any worker."""
    weight = np.empty(0, np.float32) if data.weight is None else data.weight
    codes = WeightedCodes(
        bins.words, bins.layout.lanes, bins.entry_starts, bins.entries, read_only(weight)
    )
    is_stored, rows = np.zeros(bins.layout.bins, np.bool_), bins.num_rows
    if isinstance(bins.words, DeviceArray):
        from graftboost.updaters.hist.cuda.histogram import mark_stored_bins  # Loads CUDA.

        device = bins.words.device
        on_device = device.upload((codes, is_stored))
        device.launch(mark_stored_bins, rows, *on_device, rows)
        is_stored = np.asarray(on_device[1])
    else:
        sizes = (_CELLS_PER_THREAD // bins.row_cost, _CELLS_PER_CALL // bins.row_cost)
        map_ranges(threads, lambda *span: _mark_on_cpu(codes, is_stored, *span), rows, *sizes)
    columns, has_missing = bins.layout.columns, np.zeros(data.num_features, np.bool_)
    is_usual = columns["usual_code"] == MISSING_CODE  # A usual code is never stored.
    has_missing[columns["feature"]] = is_stored[columns["offset"] + MISSING_CODE] | is_usual
    return np.asarray(bins.shard.maximum(has_missing))


@kernel
def _mark_on_cpu(codes: WeightedCodes, is_stored: Array, start: int, stop: int) -> None:
    for first in range(start, stop, _ROWS_IN_CACHE):
        mark_bins(codes, is_stored, first, min(stop, first + _ROWS_IN_CACHE))


@subroutine
def mark_bins(codes: WeightedCodes, is_stored: Array, start: int, stop: int) -> None:
    """Mark the bins that hold one of those rows. Threads share the marks, so each is set once."""
    weight = codes.weight
    for lane in codes.lanes:
        words, marks = codes.words[lane.panel, start:stop, lane.word], is_stored[lane.offset :]
        shift, mask = lane.shift, lane.mask
        for place in range(len(words)):
            code = unsigned(signed(words[place]) >> shift & mask)
            if not marks[code] and (len(weight) == 0 or weight[start + place] > 0):
                marks[code] = True
    for row in range(start, stop if len(codes.entries) else start):
        for entry in codes.entries[codes.entry_starts[row] : codes.entry_starts[row + 1]]:
            if not is_stored[entry] and (len(weight) == 0 or weight[row] > 0):
                is_stored[entry] = True
