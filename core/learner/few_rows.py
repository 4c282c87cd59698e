"""Predicting a few rows of a plain array, where making a Dataset would take most of the time."""

import math
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.contracts.booster import FewRows, PredictsFewRows
from graftboost.core.learner.wiring import Components
from graftboost.core.learner.zeros import takes_zeros_as_missing
from graftboost.core.model.snapshot import Snapshot

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
# Packing the model for this path costs more than the first few calls would save.
_CALLS_BEFORE_READY = 3


class FewRowsPredictor:
    """The low-latency path of `predict`, for one snapshot and arrays that need no conversion."""

    def __init__(self, components: Components, snapshot: Snapshot) -> None:
        self.components, self.snapshot = components, snapshot
        self.objective = components.having_learnt(snapshot).objective
        self._shape, self._calls = (snapshot.schema.num_features,), 0
        self._predictor: FewRows | None = None

    def serves(self, components: Components, snapshot: Snapshot) -> bool:
        return self.components is components and self.snapshot is snapshot

    def margins(self, data: Any) -> Array | None:
        """Return the (rows, outputs) margin, or None if the data needs a Dataset."""
        if type(data) is not np.ndarray or data.shape[1:] != self._shape:
            return None
        if self._calls <= _CALLS_BEFORE_READY:
            self._calls += 1
            if self._calls > _CALLS_BEFORE_READY:
                self._predictor = self._find_predictor()
        predictor = self._predictor
        if predictor is None or len(data) > predictor.most_rows or data.dtype not in _FLOATS:
            return None
        return predictor.margins(data if data.flags.carray else data.copy())

    def _find_predictor(self) -> FewRows | None:
        snapshot, booster = self.snapshot, self.components.booster
        needs_dataset = (  # The input must be converted or checked first.
            not math.isnan(snapshot.missing)
            or snapshot.schema.file_options.get("na_values")
            or snapshot.schema.levels
            or takes_zeros_as_missing(snapshot)
            or snapshot.trained_on_base_margin
        )
        is_on_cpu = self.components.context.device == "cpu"
        if needs_dataset or not is_on_cpu or not isinstance(booster, PredictsFewRows):
            return None
        return booster.few_rows(snapshot.model, snapshot.intercept)
