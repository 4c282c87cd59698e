"""Where a model from another library's file needs care that ours do not."""

import attrs
import numpy as np

from graftboost.core.context import Context
from graftboost.core.data.dataset import Dataset
from graftboost.core.data.features import SparseFeatures
from graftboost.core.data.schema import MAX_CATEGORIES
from graftboost.core.state import Snapshot


def warn_of_absent_cells(snapshot: Snapshot, data: Dataset, context: Context) -> None:
    """Warn if a sparse matrix means something else to us than to the model's writer."""
    features = data.features
    if not (snapshot.absent_is_missing and isinstance(features, SparseFeatures)):
        return
    if features.absent == 0:
        context.warn(
            "This model is from XGBoost, which takes a sparse matrix's absent cells as "
            "missing; here they are zeros. To have them missing, pass Dataset(X, missing=0)."
        )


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
