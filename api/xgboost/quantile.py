"""Matrices that keep only their bins."""

import weakref
from collections.abc import Sequence
from typing import Any

from graftboost.core.bins.rounding import RoundedFeatures
from graftboost.core.data.dataset import Dataset
from graftboost.core.data.feature_input import Table
from graftboost.core.data.features import Features, Splits
from graftboost.core.errors import DataError, DataTypeError, ParameterError, warn
from graftboost.xgboost import native, tables
from graftboost.xgboost.categories import Categories
from graftboost.xgboost.iterators import DataIter
from graftboost.xgboost.matrix import DMatrix


class _BinnedMatrix(DMatrix):
    @property
    def ref(self) -> "weakref.ref[DMatrix] | None":
        """A weak reference to the matrix that lent its bins."""
        return self._ref

    @ref.setter
    def ref(self, ref: "weakref.ref[DMatrix] | None") -> None:
        self._ref = ref

    def _kept(self, table: Table) -> Table:
        return table  # It is binned before the user can change it.

    def _bin(self, max_bin: int | None, ref: DMatrix | None) -> None:
        data = self.dataset
        params: dict[str, Any] = {} if max_bin is None else {"max_bin": max_bin}
        reference = None if ref is None else _reference(ref, data, max_bin)
        if ref is not None and not params and ref.dataset.mappers is None:
            params = ref.bin_parameters
        try:
            binned = data.binned(reference, **params)
        except DataError:
            tables.refuse_infinity(data.features)  # In the words that a DMatrix would use.
            raise
        assert binned.mappers is not None
        values = _Bins(binned.features.at_bin_precision(), binned.mappers)
        self._dataset = native.changed(binned, features=values)
        self.ref = None if ref is None else weakref.ref(ref)
        self.max_bin = binned.mappers.parameters.max_bin


class QuantileDMatrix(_BinnedMatrix):
    """A DMatrix for `hist` that keeps a byte for each cell. `ref` lends a training set's bins."""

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
    """Bins that, as in XGBoost, any model may be applied to."""

    def read(self, *_: Any, **__: Any) -> Any:
        raise DataError(
            "Only `hist` trees can work from a QuantileDMatrix, which keeps no raw values. "
            "Use a DMatrix."
        )

    def comparable_with(self, splits: Splits) -> Features:
        try:
            return super().comparable_with(splits)
        except DataError:
            warn(
                "The model splits inside this QuantileDMatrix's bins, so results are approximate. "
                "Pass the training set as its `ref`, or use a DMatrix."
            )
            return self.at_bin_precision()


def _reference(ref: DMatrix, data: Dataset, max_bin: int | None) -> Dataset:
    if not isinstance(ref, DMatrix):
        raise DataTypeError(f"ref must be a DMatrix; got {type(ref).__name__}.")
    if ref.num_col() != data.num_features:
        raise DataError(
            f"The data has {data.num_features} columns, but ref has {ref.num_col()} features."
        )
    mappers = ref.dataset.mappers
    if mappers is not None and max_bin not in (None, mappers.parameters.max_bin):
        raise ParameterError(
            f"Inconsistent `max_bin`: it is {max_bin}, but ref has {mappers.parameters.max_bin}."
        )
    return ref.dataset
