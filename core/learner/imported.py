"""Reading a sparse matrix as a model's writer did: XGBoost takes its absent cells as missing."""

import copy
import math

from graftboost.core.bins.rounding import RoundedFeatures
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.dataset import Dataset
from graftboost.core.model.snapshot import Snapshot


def as_writer_reads(snapshot: Snapshot, data: Dataset) -> Dataset:
    """Return the data with a sparse matrix's absent cells missing, if the model has them so."""
    return with_absent(data, math.nan) if snapshot.absent_is_missing else data


def with_absent(data: Dataset, absent: float) -> Dataset:
    """Return the same rows, with 0 or NaN for the absent cells if they are a sparse matrix."""
    cells = data.features.at_bin_precision()
    if not isinstance(cells, SparseFeatures) or math.isnan(cells.absent) == math.isnan(absent):
        return data

    def build() -> Dataset:
        twin = copy.copy(cells)
        twin.absent = absent
        features: Features = twin
        if data.mappers is not None and cells is not data.features:
            features = RoundedFeatures(twin, data.mappers)
        return data._changed(features=features, source=None)

    return data.derived("absent cells", None, build)
