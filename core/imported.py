"""Where a model from another library's file needs care that ours do not."""

import copy
import math

import attrs
import numpy as np

from graftboost.core.context import Context
from graftboost.core.data.dataset import Dataset
from graftboost.core.data.features import SparseFeatures
from graftboost.core.data.schema import MAX_CATEGORIES
from graftboost.core.state import Snapshot


def as_writer_reads(snapshot: Snapshot, data: Dataset) -> Dataset:
    """Return the data with a sparse matrix's absent cells missing, if the model's writer had so."""
    features = data.features
    if not (snapshot.absent_is_missing and isinstance(features, SparseFeatures)):
        return data
    return with_absent(data, math.nan) if features.absent == 0 else data


def with_absent(data: Dataset, absent: float) -> Dataset:
    """Return a Dataset of the same sparse matrix, whose absent cells are 0 or NaN."""

    def build() -> Dataset:
        features = copy.copy(data.features)
        assert isinstance(features, SparseFeatures)
        features.absent = absent
        return data._changed(features=features, mappers=None)

    return data.derived("absent cells", repr(absent), build)


def widened(snapshot: Snapshot, train: Dataset) -> Snapshot:
    """Make room for the data's category codes: a file tells only those that its splits list."""
    schema = snapshot.schema
    unnamed = {
        at: found for at, found in schema.levels.items() if found.has_spare and not found.names
    }
    if not unnamed:
        return snapshot
    places = schema.locate_in(train.schema) or range(schema.num_features)
    columns = [places[feature] for feature in unnamed]

    def count_codes() -> list[int]:
        blocks = (train.features.read(slice(None), np.array([column])) for column in columns)
        return [int(codes[codes < MAX_CATEGORIES - 1].max(initial=-1)) + 1 for codes in blocks]

    counts = train.derived("codes", columns, count_codes)
    wider = {
        feature: attrs.evolve(levels, count=count + 1)
        for (feature, levels), count in zip(unnamed.items(), counts, strict=True)
        if count >= levels.count
    }
    if not wider:
        return snapshot
    return attrs.evolve(snapshot, schema=attrs.evolve(schema, levels={**schema.levels, **wider}))


def warn_of_absent_cells(snapshot: Snapshot, data: Dataset, context: Context) -> None:
    """The Learner still calls this."""
