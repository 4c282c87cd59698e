"""Predicting a few rows, where making a Dataset would take most of the time."""

import math
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.contracts.booster import FewRows, PredictsFewRows
from graftboost.core.dataset import Dataset
from graftboost.core.learner.row_reader import RowReader
from graftboost.core.learner.wiring import Components
from graftboost.core.learner.zeros import takes_zeros_as_missing
from graftboost.core.model.snapshot import Snapshot

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
# Packing the model for this path costs more than the first few calls would save.
_CALLS_BEFORE_READY = 3


class FewRowsPredictor:
    """The low-latency path of `predict`, for one snapshot."""

    def __init__(self, components: Components, snapshot: Snapshot) -> None:
        self.components, self.snapshot = components, snapshot
        self.objective = components.having_learnt(snapshot).objective
        self.reader = RowReader(snapshot.schema, snapshot.missing)
        self._shape, self._calls = (snapshot.schema.num_features,), 0
        self._predictor: FewRows | None = None
        self._takes_dense = not takes_zeros_as_missing(snapshot)
        self._numbers_are_cells = (
            math.isnan(snapshot.missing)
            and not snapshot.schema.file_options.get("na_values")
            and not snapshot.schema.levels
        )

    def serves(self, components: Components, snapshot: Snapshot) -> bool:
        return self.components is components and self.snapshot is snapshot

    def margins(self, data: Any) -> Array | None:
        """Return the (rows, outputs) margin, or None if the data needs a Dataset."""
        if (predictor := self._predictor or self._prepare(data)) is None:
            return None
        if type(data) is np.ndarray and self._numbers_are_cells and data.dtype in _FLOATS:
            if data.shape[1:] != self._shape or len(data) > predictor.most_rows:
                return None
            cells: Array | None = data if data.flags.carray else data.copy()
        elif type(data).__name__ in ("csr_array", "csr_matrix"):
            return self._sparse_margins(predictor, data)
        else:
            cells = self.reader.read(data, predictor.most_rows)
        return predictor.margins(cells) if cells is not None and self._takes_dense else None

    def dataset(self, data: Any, base_margin: Any) -> Dataset:
        """Return a Dataset of rows for which `margins` will not do."""
        cells = None if isinstance(data, np.ndarray) else self.reader.read(data)
        if cells is None:
            return self.reader.dataset(data, base_margin=base_margin)
        return self.reader.dataset_of(cells, base_margin=base_margin)

    def _sparse_margins(self, predictor: FewRows, matrix: Any) -> Array | None:
        if (
            predictor.sparse_margins is None
            or not self._numbers_are_cells
            or matrix.shape[1:] != self._shape
            or matrix.shape[0] > predictor.most_rows
            or matrix.dtype.kind not in "biuf"
        ):
            return None
        return predictor.sparse_margins(
            matrix, math.nan if self.snapshot.absent_is_missing else 0.0
        )

    def _prepare(self, data: Any) -> FewRows | None:
        """Count a call, and ask the booster for its fast path after enough."""
        if self._calls > _CALLS_BEFORE_READY or isinstance(data, Dataset):
            return None
        self._calls += 1
        snapshot, booster = self.snapshot, self.components.booster
        if (
            self._calls > _CALLS_BEFORE_READY
            and not snapshot.trained_on_base_margin
            and self.components.context.device == "cpu"
            and isinstance(booster, PredictsFewRows)
        ):
            self._predictor = booster.few_rows(snapshot.model, snapshot.intercept)
        return self._predictor
