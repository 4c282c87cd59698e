"""The binned matrix, which is all that histogram engines read of the features. See `layout.py`."""

import logging
from pathlib import Path

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.context import Context
from graftboost.core.base.errors import ParameterError
from graftboost.core.bins.fitting import fit_to_weights
from graftboost.core.bins.lookup import BinLookup, bins_of
from graftboost.core.bins.mappers import MISSING_BIN, BinMappers
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.bins.rounding import BinValues
from graftboost.core.bins.sample import Sample
from graftboost.core.cluster.shard import Shard
from graftboost.core.compute.pool import map_ranges
from graftboost.core.cuda.array import DeviceArray
from graftboost.core.data import storage
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.dataset import Dataset
from graftboost.core.matrix.encoding import Encoder, WeightedBins, mark_bins_on_cpu
from graftboost.core.matrix.layout import ALL_STORED, NO_GROUP, SPARSE_COST, Layout, lay_out

_CELLS_PER_THREAD, _CELLS_PER_CALL = 1 << 20, 1 << 27
_BLOCKS_PER_THREAD = 8  # So many are encoded at once.
_STORED_CELLS_PER_BLOCK = 1 << 16
# A thread's allocator holds on to the memory of a converted block, so dense blocks are small. But a
# table of many columns needs enough rows to repay the overhead of each column.
_DENSE_CELLS_PER_BLOCK, _ENOUGH_ROWS = 1 << 18, 2048


@attrs.frozen(eq=False, kw_only=True)
class BinnedData:
    """A Dataset's bin indices, stored as `layout` says.

    `words` is uint64 (panels, rows, tiles of a panel), and holds the feature groups. The sparse
    bins are in CSR form: a row's are `sparse_bins[sparse_starts[row]:sparse_starts[row + 1]]`. If
    no row has any, both arrays are empty. `is_seen` marks the global bins of the categories that
    occur in a row of weight above zero.
    """

    mappers: BinMappers
    layout: Layout
    words: Array
    sparse_starts: Array
    sparse_bins: Array
    is_seen: Array
    is_on_disk: bool
    shard: Shard

    @property
    def num_rows(self) -> int:
        return int(self.words.shape[1])

    @property
    def row_cost(self) -> int:
        """The time to add a row to a histogram, where one feature group takes 1."""
        return len(self.layout.groups) + SPARSE_COST * -(-len(self.sparse_bins) // self.num_rows)

    @property
    def sparse_shares(self) -> Array:
        """Estimate for each column the share of rows with a sparse bin, bundle conflicts aside."""
        columns = self.layout.columns
        non_default = 1 - self.mappers.default_shares[columns["feature"]]
        return np.asarray(non_default * (columns["group"] == NO_GROUP))


def binned(
    data: Dataset, parameters: BinParameters, enable_bundle: bool, context: Context
) -> BinnedData:
    """Return a data set's bins, building them on first use."""

    def build() -> BinnedData:
        features = data.features.at_bin_precision()
        sample = Sample(features, data.schema, data.targets, parameters, context.threads)
        mappers = _mappers_of(data, sample)
        layout = layout_of(data, sample, mappers, enable_bundle)
        return encode(data, mappers, layout, context)

    is_on_device = data.features.device == context.device
    return data.derived("bins", (parameters, enable_bundle, is_on_device), build)


def _mappers_of(data: Dataset, sample: Sample) -> BinMappers:
    """Return the mappers that a data set was fixed to, or else make them from its sample."""
    if data.mappers is None:
        return fit_to_weights(sample, data.weight)
    fixed, wanted = attrs.asdict(data.mappers.parameters), attrs.asdict(sample.parameters)
    for name in fixed:
        if fixed[name] != wanted[name]:
            raise ParameterError(
                f"The Dataset was binned with {name}={fixed[name]!r}, but the Learner has "
                f"{wanted[name]!r}. The two must be consistent."
            )
    return data.mappers


def layout_of(data: Dataset, sample: Sample, mappers: BinMappers, enable_bundle: bool) -> Layout:
    """Choose a data set's layout, which is the same on all workers."""
    features = np.arange(data.num_features)
    default_bins = bins_of(BinLookup.of(mappers), features, mappers.default_values)
    agreed = data.targets.shard.communicator.from_first(
        lambda: lay_out(mappers, default_bins, sample, enable_bundle)
    )
    return Layout(*(table.copy() for table in agreed))  # Each worker sets its own flags.


def encode(data: Dataset, mappers: BinMappers, layout: Layout, context: Context) -> BinnedData:
    """Write a data set's bin indices."""
    features = mappers.buckets.applied_to(data.features.at_bin_precision())
    rows, folder = data.num_rows, data.features.folder
    lookup, shard = BinLookup.of(mappers), data.targets.shard
    groups = layout.groups
    shape = (groups["panel"].max(initial=-1) + 1, rows, groups["word"].max(initial=0) + 1)
    if features.device == context.device:
        from graftboost.core.matrix.device_encoding import encode_on_device

        arrays = encode_on_device(data, lookup, layout, shape)._asdict()
        return BinnedData(mappers=mappers, layout=layout, is_on_disk=False, shard=shard, **arrays)
    words = storage.zeros(shape, np.uint64, folder)

    encoder = Encoder(features, data.schema, lookup, layout, words)
    block_rows = _block_rows(features)
    sparse_bins, sparse_starts = storage.Spool(np.uint32, folder), np.zeros(0, np.int64)
    done = 0
    # A few blocks at a time, so that their sparse bins do not pile up.
    while done < rows:
        blocks = map_ranges(
            context.threads,
            lambda start, stop, first=done: encoder.encode(first + start, first + stop),  # type: ignore[misc]
            min(rows - done, _BLOCKS_PER_THREAD * context.threads * block_rows),
            block_rows // 32,
            block_rows,
        )
        for counts, found in blocks:
            if len(found) and not len(sparse_starts):
                sparse_starts = storage.zeros((rows + 1,), np.int64, folder)
            if len(sparse_starts):
                sparse_starts[done + 1 :][: len(counts)] = sparse_starts[done] + np.cumsum(counts)
                sparse_bins.append(found)
            done += len(counts)
    has_sparse = layout.columns["has_sparse"]
    layout.tiles["has_sparse"] = np.maximum.reduceat(has_sparse, layout.tiles["first_column"])

    bins = BinnedData(
        mappers=mappers,
        layout=layout,
        words=words,
        sparse_starts=sparse_starts,
        sparse_bins=sparse_bins.finish(),
        is_seen=_seen_categories(data, layout),
        is_on_disk=folder is not None,
        shard=shard,
    )
    message = "Binned %r: %d columns in %d feature groups and %d sparse bins"
    context.log(
        logging.DEBUG, message, data, len(layout.columns), len(groups), len(bins.sparse_bins)
    )
    return bins


def _block_rows(features: Features) -> int:
    """Return how many rows to encode at a time."""
    if isinstance(features, SparseFeatures):
        return max(1, _STORED_CELLS_PER_BLOCK * features.num_rows // max(1, features.num_stored))
    wanted = max(_ENOUGH_ROWS, _DENSE_CELLS_PER_BLOCK // features.num_columns)
    return min(wanted, features.block_rows)


def _seen_categories(data: Dataset, layout: Layout) -> Array:
    is_seen = np.zeros(layout.bins, np.bool_)
    columns = layout.columns[layout.columns["is_categorical"] == 1]
    features, step = data.features.at_bin_precision(), (1 << 15) // max(1, len(columns)) + 1
    for start in range(0, data.num_rows if len(columns) else 0, step):
        codes = features.read(slice(start, start + step), columns["feature"])
        if data.weight is not None:
            codes = codes[data.weight[start : start + step] > 0]
        is_seen[columns["offset"] + 1 + np.nan_to_num(codes, nan=-1).astype(np.intp)] = True
    is_seen[columns["offset"]] = False
    return np.asarray(data.targets.shard.maximum(is_seen)) if len(columns) else is_seen


class BinnedFeatures(BinValues):
    """Features read back from a binned matrix, so that bin indices need not be stored twice.

    Every feature must have a feature group of its own: see `can_read`.
    """

    def __init__(self, bins: BinnedData, folder: Path | None) -> None:
        super().__init__(bins.num_rows, bins.mappers, folder)
        columns = np.sort(bins.layout.columns, order="feature")
        self._words, self._groups = bins.words, bins.layout.groups[columns["group"]]

    @staticmethod
    def can_read(bins: BinnedData) -> bool:
        stored = np.count_nonzero(bins.layout.columns["default_bin"] == ALL_STORED)
        return bool(stored == len(bins.mappers.sizes))

    def read_bins(self, rows: slice | Array, columns: slice | Array) -> Array:
        groups = self._groups[columns]
        words = (
            self._words[:, rows].view(np.int64).swapaxes(0, 1)[:, groups["panel"], groups["word"]]
        )
        return np.asarray(words >> groups["shift"] & groups["mask"])


def features_with_missing(bins: BinnedData, data: Dataset, threads: int) -> Array:
    """Return for each feature whether it is missing in a row of some weight, on any worker."""
    weight = np.empty(0, np.float32) if data.weight is None else data.weight
    matrix = WeightedBins(
        bins.words, bins.layout.groups, bins.sparse_starts, bins.sparse_bins, read_only(weight)
    )
    is_stored, rows = np.zeros(bins.layout.bins, np.bool_), bins.num_rows
    if isinstance(bins.words, DeviceArray):
        from graftboost.core.matrix.device_encoding import mark_stored_bins  # Loads CUDA.

        device = bins.words.device
        on_device = device.upload((matrix, is_stored))
        device.launch(mark_stored_bins, rows, *on_device, rows)
        is_stored = np.asarray(on_device[1])
    else:
        sizes = (_CELLS_PER_THREAD // bins.row_cost, _CELLS_PER_CALL // bins.row_cost)
        map_ranges(threads, lambda *span: mark_bins_on_cpu(matrix, is_stored, *span), rows, *sizes)
    columns, has_missing = bins.layout.columns, np.zeros(data.num_features, np.bool_)
    is_default = columns["default_bin"] == MISSING_BIN  # A default bin is never stored.
    has_missing[columns["feature"]] = is_stored[columns["offset"] + MISSING_BIN] | is_default
    return np.asarray(bins.shard.maximum(has_missing))
