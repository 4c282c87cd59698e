"""Bringing a model and a DMatrix together, by XGBoost's rules."""

import math
from collections.abc import Sequence

import attrs
import numpy as np

from graftboost.core.data.dataset import Dataset
from graftboost.core.data.features import SparseFeatures
from graftboost.core.errors import DataError
from graftboost.core.learner import Learner
from graftboost.core.state import Snapshot
from graftboost.core.tree import Forest
from graftboost.xgboost import native

# An attribute of the Learner, so that files and copies keep it. Booster.attributes leaves it out.
TRAINED_ON_SPARSE = "graftboost.trained_on_sparse"

_ROWS_SEARCHED_FOR_ZEROS = 1024


def check_names(known: Sequence[str] | None, given: Sequence[str] | None) -> None:
    """Raise unless data has a model's feature names, in its order."""
    if known is None or known == given:
        return
    if given is None:
        raise DataError(f"The data did not contain feature names; the model has {list(known)}.")
    absent = sorted(set(known) - set(given))
    unknown = sorted(set(given) - set(known))
    raise DataError(
        f"feature_names mismatch: the model has {list(known)}, and the data {list(given)}."
        + (f" Absent from the data: {absent}." if absent else "")
        + (f" Unknown to the model: {unknown}." if unknown else "")
    )


def by_position(data: Dataset, learner: Learner, may_be_narrow: bool = True) -> Dataset:
    """Return the data as the Learner is to read it, and warn if it is of the other form."""
    snapshot, own = learner.snapshot(), data.schema
    _warn_of_other_form(data, learner)
    width, features = snapshot.schema.num_features, data.features
    # A LIBSVM file does not tell of columns after the last in which it has a value.
    is_narrow = isinstance(features, SparseFeatures) and own.num_features < width and not own.types
    if own.num_features != width and not (is_narrow and may_be_narrow):
        raise DataError(
            f"Feature shape mismatch, expected: {width}, got {own.num_features}. "
            "Number of columns must be that of the model."
        )
    if own.levels and own is not snapshot.schema:
        data.derived("known categories", snapshot.schema, lambda: _check_categories(data, snapshot))
    if not is_narrow and own.names in (None, snapshot.schema.names):
        return data

    def build() -> Dataset:
        schema = attrs.evolve(own, num_features=width, names=None)
        if not isinstance(features, SparseFeatures):
            return native.changed(data, schema=schema)
        cells = features.matrix
        wide = type(cells)((cells.data, cells.indices, cells.indptr), shape=(data.num_rows, width))
        return native.changed(data, features=SparseFeatures(wide, math.nan), schema=schema)

    return data.derived("by position", width, build)


def means_the_same_natively(data: object, missing: float | None, learner: Learner) -> bool:
    """Whether the Learner can be handed the data as it is, which is quicker for a few rows."""
    snapshot = learner.snapshot()
    return (
        type(data) is np.ndarray
        and data.shape[1:] == (snapshot.schema.num_features,)
        and data.dtype.kind == "f"
        and missing != missing
        and math.isnan(snapshot.missing)
        and TRAINED_ON_SPARSE not in learner.attributes
    )


def note_form(data: Dataset, learner: Learner) -> None:
    """Have a new model remember that its training set's absent cells were missing."""
    if _has_absent_cells(data) and isinstance(learner.snapshot().model, Forest):
        learner.attributes[TRAINED_ON_SPARSE] = "1"
        learner.restore(attrs.evolve(learner.snapshot(), absent_is_missing=True))


def _check_categories(data: Dataset, snapshot: Snapshot) -> None:
    """Refuse rows of a new category, as XGBoost does, where a Learner would take it as missing."""
    for feature, given in data.schema.levels.items():
        known = snapshot.schema.levels.get(feature)
        if known is None or not known.names or not given.names or given.names == known.names:
            continue
        texts, names = isinstance(known.names[0], str), set(known.names)
        if texts != isinstance(given.names[0], str):
            continue  # The Learner converts these, or explains why it cannot.
        if new := [code for code, name in enumerate(given.names) if name not in names]:
            codes = data.features.at_bin_precision().read(slice(None), np.array([feature]))
            for code in np.intersect1d(new, codes)[:1]:
                raise DataError(
                    f"Found a category not in the training set: {given.names[int(code)]!r} in "
                    f"{data.schema.describe(feature)}. Make it NaN to have it count as missing."
                )


def _warn_of_other_form(data: Dataset, learner: Learner) -> None:
    snapshot = learner.snapshot()
    if TRAINED_ON_SPARSE in learner.attributes:
        if data.derived("has zeros", None, lambda: _has_dense_zeros(data)):
            learner.context.warn(
                "The model was trained on a sparse matrix, whose absent cells are missing values, "
                "but this data is dense and has zeros. To have those missing, pass missing=0."
            )
    elif (
        not snapshot.absent_is_missing  # XGBoost's files do not tell what the model has seen.
        and snapshot.missing != 0
        and isinstance(snapshot.model, Forest)
        and _has_absent_cells(data)
    ):
        learner.context.warn(
            "The model was trained with zeros as values, but this data is sparse, and its absent "
            "cells are missing values. If they stand for zeros, pass a dense array."
        )


def _has_absent_cells(data: Dataset) -> bool:
    features = data.features.at_bin_precision()
    return (
        isinstance(features, SparseFeatures)
        and math.isnan(features.absent)
        and features.num_stored < data.num_rows * data.num_features
    )


def _has_dense_zeros(data: Dataset) -> bool:
    features = data.features.at_bin_precision()
    if isinstance(features, SparseFeatures) or data.missing == 0:
        return False
    step = max(1, features.num_rows // min(_ROWS_SEARCHED_FOR_ZEROS, features.block_rows))
    return bool(np.any(features.read(slice(None, None, step)) == 0))
