"""Data that arrives in batches."""

import abc
import math
import os
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.errors import DataError, DataTypeError
from graftboost.core.data.feature_input import Table
from graftboost.core.data.features import DenseFeatures, SparseFeatures
from graftboost.core.data.named_fields import by_name
from graftboost.core.dataset import Dataset
from graftboost.core.learner.zeros import cell_kinds
from graftboost.xgboost import fields, tables


class DataIter(abc.ABC):
    """Subclass this, with `next` and `reset`, to make a DMatrix a batch at a time.

    The batches are read once, into unnamed files in the folder of `cache_prefix`, or else in the
    system's temporary folder. `release_data`, `on_host` and `min_cache_page_bytes` tune XGBoost's
    own cache, and change nothing.
    """

    def __init__(
        self,
        cache_prefix: str | None = None,
        release_data: bool = True,
        *,
        on_host: bool = True,
        min_cache_page_bytes: int | None = None,
    ) -> None:
        self.cache_prefix = cache_prefix
        self.on_host = on_host
        self.min_cache_page_bytes = min_cache_page_bytes

    @abc.abstractmethod
    def reset(self) -> None:
        """Go back to the first batch."""

    @abc.abstractmethod
    def next(self, input_data: Callable[..., None]) -> bool:
        """Call `input_data(data=..., label=...)` and return True, or return False at the end."""


def read_batches(
    iterator: DataIter, missing: float | None, enable_categorical: bool
) -> tuple[Dataset, Any]:
    """Return all batches as one Dataset on disk, and the feature weights that came with them."""
    reader = _Reader(missing, enable_categorical)
    prefix = getattr(iterator, "cache_prefix", None)
    folder = os.path.dirname(os.path.abspath(prefix)) if prefix else None
    try:
        return Dataset.from_batches(reader.batches(iterator), folder=folder), reader.feature_weights
    except FileNotFoundError as error:
        if folder is None or os.path.isdir(folder):
            raise
        raise DataError(f"The folder of cache_prefix, {folder!r}, does not exist.") from error


@attrs.define
class _Reader:
    missing: float | None
    enable_categorical: bool
    feature_weights: Any = None
    is_sparse: bool | None = None
    has_dense_zeros: bool = False
    has_absent_cells: bool = False

    def batches(self, iterator: DataIter) -> Iterator[dict[str, Any]]:
        received: list[dict[str, Any]] = []

        def input_data(*positional: Any, **given: Any) -> None:
            if positional:
                raise DataTypeError("Keyword arguments are needed: input_data(data=X, label=y).")
            received.append(self._arguments(**given))

        iterator.reset()
        while iterator.next(input_data):
            if len(received) != 1:
                raise DataError("Each call of `next` that returns True must call input_data once.")
            yield received.pop()
        iterator.reset()
        if self.is_sparse is None:
            raise DataError("The iterator must give at least 1 batch.")

    def _arguments(
        self,
        *,
        data: Any,
        feature_names: Any = None,
        feature_types: Any = None,
        feature_weights: Any = None,
        **given: Any,
    ) -> dict[str, Any]:
        table = tables.read_table(
            data,
            self.missing,
            feature_names,
            feature_types,
            enable_categorical=self.enable_categorical,
            check_precision=self.is_sparse is None,
        )
        if feature_weights is not None:
            self.feature_weights = feature_weights
        for name in given.keys() & set(fields.FLOAT_FIELDS):
            if given[name] is not None:
                given[name] = fields.read_field(name, given[name], table.features.num_rows)[1]
        given["fields"] = {name: np.array(it) for name, it in by_name(given.get("fields")).items()}
        # `next` may refill its buffers before it returns, so the batch is copied now.
        table = self._in_first_form(tables.owned(table))
        return {"data": table, "missing": tables.marker(self.missing), **given}

    def _in_first_form(self, table: Table) -> Table:
        """Make a batch dense or sparse, as the first batch was."""
        is_sparse = isinstance(table.features, SparseFeatures)
        kinds = cell_kinds(table.features)
        self.has_absent_cells |= kinds.has_absent_cells
        self.has_dense_zeros |= bool(kinds.zero_columns) and not kinds.is_sparse
        if self.has_absent_cells and self.has_dense_zeros:
            raise DataError(
                "Some batches are dense, where zeros are values, and others sparse, where they are "
                "missing. Give all in one form, or pass missing=0."
            )
        if self.is_sparse in (None, is_sparse):
            self.is_sparse = is_sparse
            return table
        if is_sparse:
            return attrs.evolve(table, features=DenseFeatures(tables.unrounded(table.features)))
        cells = tables.present_cells(table.features)
        return attrs.evolve(table, features=SparseFeatures(cells, math.nan))
