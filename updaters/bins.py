"""A Dataset's bins for plugins: their histograms, partitions of rows, and trees that split them."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.base.context import Context
from graftboost.core.bins.lookup import BinLookup, bins_of
from graftboost.core.bins.mappers import MISSING_BIN, BinMappers
from graftboost.core.bins.parameters import BINS_PER_BYTE, BinParameters
from graftboost.core.data import storage
from graftboost.core.dataset import Dataset
from graftboost.core.matrix.binned import binned
from graftboost.core.model.tree import LEAF, Tree, out_of_buckets
from graftboost.plugins.errors import PluginError

_KEPT_COLUMN_BYTES = 256 << 20


class Bins:
    """The bins that `hist` uses, read-only. They are made once for a Dataset.

    A feature has `sizes[feature]` bins. Bin 0 is for missing values, and category c has bin c + 1.
    Wherever rows are listed, they are integers in rising order.

    `data` is the Dataset, `parameters` say how to bin it, and `context` is the request's.
    `is_categorical` has each feature's kind. `rows` or `features` may be None for all.
    """

    def __init__(self, data: Dataset, parameters: BinParameters, context: Context) -> None:
        from graftboost.updaters.hist.cpu import listed_rows  # Prediction needs no engine.

        self._data, self._threads, self._kernels = data, context.threads, listed_rows
        self._bins = bins = binned(data, parameters, True, attrs.evolve(context, device="cpu"))
        self._columns: dict[int, Array]
        self._work, self._columns, self._default_bins = data.derived(
            "listed rows",
            bins,
            lambda: (listed_rows.ListedRows(bins), {}, _default_bins(bins.mappers)),
        )
        self.sizes: Array = read_only(bins.mappers.sizes)
        self.is_categorical: Array = read_only(bins.mappers.is_categorical)

    def edges(self, feature: int) -> Array:
        """Return the values at which a numeric feature's bins 2, 3 and so on begin."""
        return read_only(self._bins.mappers.edges(self._feature(feature)))

    def column(self, feature: int) -> Array:
        """Return each row's bin of a feature."""
        feature, rows = self._feature(feature), self._data.num_rows
        if (found := self._columns.pop(feature, None)) is None:
            kind = np.uint8 if self.sizes[feature] <= BINS_PER_BYTE else np.uint16
            found = storage.zeros((rows,), kind, self._data.features.folder)
            if self._work.column_of[feature] < 0:
                found[:] = self._default_bins[feature]
            else:
                self._work.fill_column(self._work.column_of[feature], found, self._threads)
            found.setflags(write=False)
            if len(self._columns) * rows > _KEPT_COLUMN_BYTES:
                del self._columns[next(iter(self._columns))]  # The least recently used
        self._columns[feature] = found
        return read_only(found)

    def histogram(self, pairs: Any, rows: Any = None, features: Any = None) -> Array:
        """Add up (rows, 2) `pairs`, such as gradients and hessians, in the bins of some features.

        Return float64 (features, most bins among them, 2), which is the same for any number of
        threads. On a cluster it has the sums over all workers, who must all call this.
        """
        pairs = np.ascontiguousarray(pairs, np.float32)
        if pairs.shape != (self._data.num_rows, 2):
            raise PluginError(f"'pairs' must be ({self._data.num_rows}, 2), not {pairs.shape}.")
        features = np.arange(len(self.sizes)) if features is None else self._features(features)
        places = self._work.column_of[features]
        columns = self._bins.layout.columns[places]
        sums, total = self._work.histogram(
            pairs, self._rows(rows), columns[places >= 0], self._threads
        )
        bins = np.arange(self.sizes[features].max(initial=0))
        histogram = sums.take(columns["offset"][:, None] + bins, axis=0, mode="clip")
        histogram[bins >= (columns["size"] * (places >= 0))[:, None]] = 0
        histogram[places < 0, self._default_bins[features[places < 0]]] = total
        return np.asarray(histogram)

    def partition(self, rows: Any, feature: int, goes_left: Any) -> tuple[Array, Array]:
        """Return the rows whose bin is marked in the boolean `goes_left`, and the others."""
        bins, rows = self.column(feature), self._rows(rows)
        left, right = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
        count = self._kernels.partition(bins, self._sides(feature, goes_left), rows, left, right)
        return left[:count], right[: len(rows) - count]

    def tree(self, *, left: Any, feature: Any, goes_left: Sequence[Any], **arrays: Any) -> Tree:
        """Return a Tree from arrays by node, with each split given as for `partition`.

        `left` is the Tree's, and the other `arrays` are its `right`, `value`, `gain` and `cover`. A
        leaf's `feature` and `goes_left` are ignored. A numeric split must send the lowest bins
        left, missing ones aside.
        """
        mappers, nodes = self._bins.mappers, len(left)
        if not len(feature) == len(goes_left) == nodes:
            raise PluginError("A tree's arrays must each have one entry for each of its nodes.")
        features, threshold = np.zeros(nodes, np.int32), np.zeros(nodes, np.float32)
        default_left, is_numeric = np.zeros((2, nodes), np.bool_)
        words = [np.empty(0, np.uint32)] * nodes
        for node in np.flatnonzero(np.not_equal(left, LEAF)).tolist():
            index = features[node] = self._feature(feature[node])
            sides = self._sides(index, goes_left[node])
            default_left[node] = sides[MISSING_BIN]
            is_numeric[node] = not self.is_categorical[index]
            if self.is_categorical[index]:  # A bit for each category that goes right
                bits = np.pad(~sides[1:], (0, -len(sides[1:]) % 32))
                words[node] = np.packbits(bits, bitorder="little").view("<u4")
                continue
            if (sides[2:] > sides[1:-1]).any():
                raise PluginError(f"Node {node} sends a bin left, and a lower one right.")
            threshold[node] = mappers.limits[mappers.starts[index] + sides[1:].sum()]
            if not mappers.parameters.use_missing:  # Missing values were binned as zeros.
                default_left[node] = threshold[node] > 0
        tree = Tree(
            left=left,
            feature=features,
            threshold=threshold,
            default_left=default_left,
            zero_is_missing=is_numeric & mappers.parameters.zero_as_missing,
            category_words=np.concatenate(words),
            category_starts=np.cumsum([0, *map(len, words)]),
            **arrays,
        )
        return out_of_buckets(tree, mappers.buckets)

    def _feature(self, feature: Any) -> int:
        return int(self._features([feature])[0])

    def _features(self, features: Any) -> Array:
        found, count = np.asarray(features), len(self.sizes)
        is_list = found.ndim == 1 and (found.dtype.kind in "iu" or not len(found))
        if not is_list or ((found < 0) | (found >= count)).any():
            raise PluginError(f"Features must be integers from 0 to {count - 1}; got {features!r}.")
        return found.astype(np.int64)

    def _rows(self, rows: Any) -> Array:
        count = self._data.num_rows
        found = np.arange(count) if rows is None else np.asarray(rows)
        if found.ndim == 1 and (found.dtype.kind in "iu" or not len(found)):
            found = read_only(np.ascontiguousarray(found, np.int64))
            if self._kernels.are_rising_rows(found, count):
                return found
        raise PluginError(
            f"Rows must be integers from 0 to {count - 1}, in rising order. "
            "For a mask, pass np.flatnonzero(mask)."
        )

    def _sides(self, feature: int, goes_left: Any) -> Array:
        sides, size = np.array(goes_left), self.sizes[feature]
        if sides.dtype != np.bool_ or sides.ndim != 1 or len(sides) < size:
            raise PluginError(f"'goes_left' must have a boolean for each of the {size} bins.")
        return sides[:size]


def _default_bins(mappers: BinMappers) -> Array:
    return bins_of(BinLookup.of(mappers), np.arange(len(mappers.sizes)), mappers.default_values)
