"""Matrices that keep only their bins."""

import os
import weakref
from collections.abc import Sequence
from typing import Any

from graftboost.core.base.context import Context
from graftboost.core.base.errors import DataError, DataTypeError, ParameterError
from graftboost.core.base.routing import Router
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.bins.rounding import RoundedFeatures, round_to_bins
from graftboost.core.data.feature_input import Table
from graftboost.core.data.features import Features, SparseFeatures, Splits
from graftboost.core.dataset import Dataset
from graftboost.xgboost import native, tables, zeros
from graftboost.xgboost.arguments import keywords_preferred
from graftboost.xgboost.categories import Categories
from graftboost.xgboost.iterators import DataIter
from graftboost.xgboost.matrix import DMatrix


class _BinnedMatrix(DMatrix):
    _keeps_values = False

    @property
    def ref(self) -> "weakref.ref[DMatrix] | None":
        """A weak reference to the matrix that lent its bins."""
        return self._ref

    @ref.setter
    def ref(self, ref: "weakref.ref[DMatrix] | None") -> None:
        self._ref = ref

    def _kept(self, table: Table) -> Table:
        # Otherwise it is binned before the user can change it.
        return super()._kept(table) if self._keeps_values else table

    def _bin(self, max_bin: int | None, ref: DMatrix | None) -> None:
        data = self.dataset if ref is None else self._dataset  # Borrowed bins need no weights.
        params: dict[str, Any] = {} if max_bin is None else {"max_bin": max_bin}
        try:
            if ref is not None:
                self._dataset = _like(ref, data, params)
            elif self._keeps_values:
                self._dataset = _require_cells(data).binned(keep_raw=True, **params)
            else:
                self._dataset = _for_training(data, params, self._threads)
        except DataError:
            tables.refuse_infinity(data.features)  # In the words that a DMatrix would use.
            raise
        if not self._keeps_values:
            zeros.keep_census(self._dataset.features, zeros.census_of(data.features))
        self.ref = None if ref is None else weakref.ref(ref)


class QuantileDMatrix(_BinnedMatrix):
    """A DMatrix for `hist` that keeps a byte for each cell. `ref` lends a training set's bins.

    Without labels or `ref` it is taken to be for prediction, and keeps its values for any model.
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
        )
        self._dataset.features.folder = None  # Even if batches went to disk, their bins do not.
        self._bin(max_bin, ref)


class ExtMemQuantileDMatrix(_BinnedMatrix):
    """A QuantileDMatrix of a DataIter whose bins stay on disk, beside its `cache_prefix`."""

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
        self._bin(max_bin, ref)


class _Bins(RoundedFeatures):
    """Bins whose errors are in XGBoost's terms."""

    def read(self, *_: Any, **__: Any) -> Any:
        raise DataError(
            "Only the `hist` method works from a QuantileDMatrix, which keeps no raw values. "
            "Use a DMatrix."
        )

    def comparable_with(self, splits: Splits) -> Features:
        try:
            return super().comparable_with(splits)
        except DataError:
            raise DataError(
                "The model splits inside this QuantileDMatrix's bins, which are all that it "
                "keeps. Pass the model's training set as its `ref`, or use a DMatrix."
            ) from None


def _require_cells(data: Dataset) -> Dataset:
    if not data.num_rows or not data.num_features:
        raise DataError(f"Bins need rows and features, but the data is {data!r}.")
    return data


def _for_training(data: Dataset, params: dict[str, Any], threads: int) -> Dataset:
    """Build now the bins that training would, and keep as little else as can be."""
    from graftboost.core.matrix.binned import binned  # These load numba.
    from graftboost.core.matrix.lanes import LaneFeatures

    _require_cells(data)
    settings = Router({}, params).build(BinParameters), True  # Bundling is on by default.
    bins, features = binned(data, *settings, Context(threads=threads)), data.features
    if LaneFeatures.can_read(bins) and not isinstance(features, SparseFeatures):
        features = LaneFeatures(bins, features.folder)
    else:
        features = round_to_bins(features, bins.mappers, threads).at_bin_precision()
    result = native.changed(data, features=_Bins(features, bins.mappers), mappers=bins.mappers)
    native.share_bins(data, result)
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
    coded = data.binned(ref.dataset, **params)
    assert coded.mappers is not None
    return native.changed(coded, features=_Bins(coded.features.at_bin_precision(), coded.mappers))
