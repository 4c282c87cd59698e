"""Reading new data as a model's training set was read: to predict, score or train further."""

import copy
import math

import attrs

from graftboost.core.base.arrays import read_only
from graftboost.core.base.errors import DataError
from graftboost.core.bins.rounding import RoundedFeatures
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.data.targets import Targets
from graftboost.core.dataset import Dataset
from graftboost.core.learner import zeros
from graftboost.core.learner.new_categories import with_new_categories
from graftboost.core.learner.wiring import Components
from graftboost.core.model.snapshot import Snapshot


def as_model_reads(snapshot: Snapshot, data: Dataset) -> Dataset:
    """Return the rows with the model's columns and categories, and its rules for missing values."""
    data = data.read_as(snapshot.schema)
    if snapshot.absent_is_missing:  # As XGBoost reads a sparse matrix
        data = with_absent(data, math.nan)
    data = data.with_missing(snapshot.missing).aligned_to(snapshot.schema)
    return zeros.with_zeros_missing(snapshot, data)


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
        return data.replace(features=features, source=None)

    return data.derived("absent cells", None, build)


def continued_on(snapshot: Snapshot, train: Dataset) -> Snapshot:
    """Adapt the model to more training data: new categories, precision, missing marker."""
    train = train.read_as(snapshot.schema)
    snapshot, targets = with_new_categories(snapshot, train), train.targets
    snapshot = zeros.with_stored_zeros(snapshot, train)
    if targets.margin_dtype.itemsize > snapshot.intercept.itemsize:
        intercept = read_only(snapshot.intercept.astype(targets.margin_dtype))
        snapshot = attrs.evolve(snapshot, intercept=intercept)
    if targets.base_margin is not None and not snapshot.trained_on_base_margin:
        snapshot = attrs.evolve(snapshot, trained_on_base_margin=True)
    if math.isnan(train.missing) or train.missing == snapshot.missing:
        return snapshot
    if not math.isnan(snapshot.missing):
        raise DataError(
            f"The model was trained with missing={snapshot.missing}, but this Dataset has "
            f"missing={train.missing}. A model can remember only one marker."
        )
    return attrs.evolve(snapshot, missing=train.missing)


def require_base_margin(snapshot: Snapshot, targets: Targets, components: Components) -> None:
    """Refuse rows without the offset that the model's rounds were fitted on top of."""
    if (
        snapshot.trained_on_base_margin
        and targets.base_margin is None
        and components.settings.base_score is None
    ):
        raise DataError(
            "The model was trained with a base_margin, but this data has none. Give it one "
            "(zeros, for no offset), or set base_score to the prediction that stands in for it."
        )
