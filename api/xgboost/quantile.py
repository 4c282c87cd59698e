"""QuantileDMatrix and ExtMemQuantileDMatrix, which keep bin indices in place of values."""

import functools
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from graftboost.core.base.arrays import Array
from graftboost.core.base.context import Context
from graftboost.core.base.errors import DataError, DataTypeError, ParameterError
from graftboost.core.base.routing import Router
from graftboost.core.bins.mappers import BinMappers
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.bins.rounding import RoundedFeatures, round_to_bins
from graftboost.core.data.feature_input import Table
from graftboost.core.data.features import Features, SparseFeatures, Splits
from graftboost.core.dataset import Dataset
from graftboost.core.learner.zeros import cell_kinds
from graftboost.xgboost import tables
from graftboost.xgboost.arguments import keywords_preferred
from graftboost.xgboost.categories import Categories
from graftboost.xgboost.iterators import DataIter
from graftboost.xgboost.matrix import DMatrix
from graftboost.xgboost.source import Source


class _BinnedMatrix(DMatrix):
    _keeps_values = False

    @property
    def ref(self) -> "weakref.ref[DMatrix] | None":
        """A weak reference to the matrix whose bin edges this one uses."""
        return self._ref

    @ref.setter
    def ref(self, ref: "weakref.ref[DMatrix] | None") -> None:
        self._ref = ref

    def _kept(self, table: Table) -> Table:
        # A table that is binned at once needs no copy.
        return super()._kept(table) if self._keeps_values else table

    def _bin(self, given: Any, max_bin: int | None, ref: DMatrix | None, **reading: Any) -> None:
        """Replace the values with their bins. `reading` are the arguments that read `given`."""
        data = self.dataset if ref is None else self._dataset  # Weights matter only to new bins.
        if ref is None and not data.num_rows:  # There is nothing to place edges by.
            self.ref = None
            return
        params: dict[str, Any] = {} if max_bin is None else {"max_bin": max_bin}
        try:
            if ref is not None:
                binned = _like(ref, data, params)
            elif self._keeps_values:
                binned = _require_cells(data).binned(keep_raw=True, **params)
            else:
                binned = _for_training(data, params, self._threads)
        except DataError:
            tables.refuse_infinity(data.features)  # Its error is in the words of a DMatrix.
            raise
        self._dataset, self.ref = binned, None if ref is None else weakref.ref(ref)
        if self._keeps_values:
            return
        mappers, schema = binned.mappers, binned.schema
        assert mappers is not None
        read = functools.partial(_read_without_copy, **reading)
        source = Source(given, read, data, bool(mappers.buckets), self._threads)
        bins = _Bins(
            binned.features.at_bin_precision(),
            mappers,
            lambda: source.read_again().aligned_to(schema).features,
        )
        cell_kinds(data.features)  # Bins do not tell where the zeros were, so scan the values.
        bins.share_derived(cell_kinds, data.features)
        self._dataset = binned.replace(features=bins)
        self._dataset.share_derived("bins", binned)


class QuantileDMatrix(_BinnedMatrix):
    """A DMatrix for `hist` that keeps a byte for each cell. `ref` supplies the bin edges.

    For a model that splits inside its bins, it reads the values from `data` again. Without labels
    or `ref` it is taken to be for prediction, and keeps a copy of them.

    `max_bin` is the most bins of a feature. `max_quantile_batches` changes nothing, and the other
    arguments are a DMatrix's.
    """

    @keywords_preferred
    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Sequence[str] | None = None,
        feature_types: Sequence[str] | Categories | None = None,
        nthread: int | None = None,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        max_quantile_batches: int | None = None,
        data_split_mode: int = 0,
        fields: Any = None,
    ) -> None:
        has_own_labels = isinstance(data, DataIter | str | os.PathLike)
        is_bare = label is None and label_lower_bound is None and ref is None
        self._keeps_values = is_bare and not has_own_labels
        super().__init__(
            data,
            label,
            weight=weight,
            base_margin=base_margin,
            missing=missing,
            silent=silent,
            feature_names=feature_names,
            feature_types=feature_types,
            nthread=nthread,
            group=group,
            qid=qid,
            label_lower_bound=label_lower_bound,
            label_upper_bound=label_upper_bound,
            feature_weights=feature_weights,
            enable_categorical=enable_categorical,
            data_split_mode=data_split_mode,
            fields=fields,
        )
        self._dataset.features.folder = None  # Even if batches went to disk, their bins do not.
        self._bin(
            data,
            max_bin,
            ref,
            missing=missing,
            feature_names=feature_names,
            feature_types=feature_types,
        )


class ExtMemQuantileDMatrix(_BinnedMatrix):
    """A QuantileDMatrix of a DataIter whose bins stay on disk, beside its `cache_prefix`.

    `max_bin`, `ref` and `max_quantile_batches` are as there, and `cache_host_ratio` changes
    nothing.
    """

    @keywords_preferred
    def __init__(
        self,
        data: DataIter,
        *,
        missing: float | None = None,
        nthread: int | None = None,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        enable_categorical: bool = True,
        max_quantile_batches: int | None = None,
        cache_host_ratio: float | None = None,
    ) -> None:
        if not isinstance(data, DataIter):
            raise DataTypeError(f"data must be a DataIter; got {type(data).__name__}.")
        super().__init__(
            data, missing=missing, nthread=nthread, enable_categorical=enable_categorical
        )
        self._bin(data, max_bin, ref, missing=missing)


class _Bins(RoundedFeatures):
    """Features at the precision of their bins. `values` reads the exact ones from the source."""

    def __init__(self, bins: Features, mappers: BinMappers, values: Callable[[], Features]) -> None:
        super().__init__(bins, mappers)
        self.values = values

    def read(self, *_: Any, **__: Any) -> Any:
        raise DataError(
            "Only the `hist` method works from a QuantileDMatrix, which keeps no raw values. "
            "Use a DMatrix."
        )

    def take(self, rows: Array) -> Features:
        return self.changed(lambda features: features.take(rows))

    def comparable_with(self, splits: Splits) -> Features:
        try:
            return super().comparable_with(splits)
        except DataError:  # A threshold lies inside a bin.
            return self.values().comparable_with(splits)

    def changed(self, change: Callable[[Features], Features]) -> "_Bins":
        """Apply a change to the bins now, and to the values when they are read."""
        values = self.values
        return _Bins(change(self.at_bin_precision()), self._mappers, lambda: change(values()))


class _UncopiedMatrix(DMatrix):
    def _kept(self, table: Table) -> Table:
        return table


def changed_values(data: Dataset, change: Callable[[Features], Features]) -> Dataset:
    """Return the rows with `change` applied to their features, which may be only bins."""
    features = data.features
    if isinstance(features, _Bins):
        return data.replace(features=features.changed(change))
    changed = change(features.at_bin_precision())
    if isinstance(features, RoundedFeatures) and data.mappers is not None:  # From a binary file
        changed = RoundedFeatures(changed, data.mappers)
    return data.replace(features=changed)


def with_values(data: Dataset) -> Dataset:
    """Return a QuantileDMatrix's rows with a copy of their values in place of the bins."""
    if not isinstance(bins := data.features, _Bins):
        return data

    def build() -> Dataset:
        values = tables.owned(Table(bins.values(), data.schema)).features
        return data.replace(features=values, mappers=None)

    return data.derived("values", None, build)


def _read_without_copy(data: Any, **reading: Any) -> Dataset:
    return _UncopiedMatrix(data, **reading).dataset


def _require_cells(data: Dataset) -> Dataset:
    if not data.num_rows or not data.num_features:
        raise DataError(f"Bins need rows and features, but the data is {data!r}.")
    return data


def _for_training(data: Dataset, params: dict[str, Any], threads: int) -> Dataset:
    """Build the binned matrix now, and read the features from it if its layout allows."""
    from graftboost.core.matrix.binned import BinnedFeatures, binned  # Loads numba.

    _require_cells(data)
    settings = Router({}, params).build(BinParameters), True  # enable_bundle, as by default
    bins, features = binned(data, *settings, Context(threads=threads)), data.features
    if BinnedFeatures.can_read(bins) and not isinstance(features, SparseFeatures):
        features = BinnedFeatures(bins, features.folder)
    else:
        features = round_to_bins(features, bins.mappers, threads).at_bin_precision()
    result = data.replace(features=features, mappers=bins.mappers)
    result.share_derived("bins", data)
    return result


def _like(ref: DMatrix, data: Dataset, params: dict[str, Any]) -> Dataset:
    if not isinstance(ref, DMatrix):
        raise DataTypeError(f"ref must be a DMatrix; got {type(ref).__name__}.")
    if ref.num_col() != data.num_features:
        raise DataError(
            f"The data has {data.num_features} columns, but ref has {ref.num_col()} features."
        )
    if (fixed := ref.dataset.mappers) is None:
        params = params or ref.bin_parameters
    elif params and params["max_bin"] != fixed.parameters.max_bin:
        raise ParameterError(
            f"Inconsistent `max_bin`: {params['max_bin']}, but ref has {fixed.parameters.max_bin}."
        )
    return data.binned(ref.dataset, **params)
