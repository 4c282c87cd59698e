"""Matching a DMatrix's columns and categories to a model's, by XGBoost's rules."""

import math
from collections.abc import Sequence

import attrs
import numpy as np

from graftboost.core.base.errors import DataError
from graftboost.core.data.features import SparseFeatures
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.zeros import cell_kinds, takes_zeros_as_missing
from graftboost.core.model.snapshot import Snapshot
from graftboost.xgboost import zeros
from graftboost.xgboost.quantile import with_values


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


def by_position(
    data: Dataset, learner: Learner, *, may_be_narrow: bool = True, is_for_training: bool = False
) -> Dataset:
    """Return the data with its columns matched to the model's by position, ignoring names.

    With `may_be_narrow`, a sparse matrix may lack trailing columns. Only training may bring new
    categories.
    """
    snapshot, own = learner.snapshot(), data.schema
    if data.mappers is not None and _has_more_missing_values(snapshot, data):
        data = with_values(data)
    width, features = snapshot.schema.num_features, data.features
    # A LIBSVM file has no width: it ends at the last column that has a value.
    is_narrow = isinstance(features, SparseFeatures) and own.num_features < width and not own.types
    if own.num_features != width and not (is_narrow and may_be_narrow):
        raise DataError(
            f"Feature shape mismatch, expected: {width}, got {own.num_features}. "
            "Number of columns does not match the model's."
        )
    if own.levels and own is not snapshot.schema and not is_for_training:
        data.derived("known categories", snapshot.schema, lambda: _check_categories(data, snapshot))
    if not is_narrow and own.names in (None, snapshot.schema.names):
        return zeros.as_in_training(data, snapshot)

    def build() -> Dataset:
        schema = attrs.evolve(own, num_features=width, names=None)
        if not isinstance(features, SparseFeatures):
            return data.replace(schema=schema)
        cells = features.wide_matrix
        wide = type(cells)((cells.data, cells.indices, cells.indptr), shape=(data.num_rows, width))
        return data.replace(features=SparseFeatures(wide, math.nan), schema=schema)

    return zeros.as_in_training(data.derived("by position", width, build), snapshot)


def needs_no_conversion(data: object, missing: float | None, learner: Learner) -> bool:
    """Whether the Learner can be handed the data as it is, which is quicker for a few rows."""
    snapshot = learner.snapshot()
    return (
        type(data) is np.ndarray
        and data.shape[1:] == (snapshot.schema.num_features,)
        and data.dtype.kind == "f"
        and missing != missing
        and math.isnan(snapshot.missing)
    )


def _has_more_missing_values(snapshot: Snapshot, data: Dataset) -> bool:
    """Whether the model takes values as missing that this data has binned as numbers."""
    if not math.isnan(snapshot.missing) and snapshot.missing != data.missing:
        return True
    if not takes_zeros_as_missing(snapshot):
        return False
    kinds = cell_kinds(data.features)
    return bool(kinds.zero_columns) and not kinds.is_sparse


def _check_categories(data: Dataset, snapshot: Snapshot) -> None:
    """Refuse rows of a new category, as XGBoost does, where a Learner would take it as missing."""
    for feature, given in data.schema.levels.items():
        known = snapshot.schema.levels.get(feature)
        if known is None or not known.names or not given.names or given.names == known.names:
            continue
        if known.may_be_cut or not known.known_names.could_include(given.names):
            continue  # The Learner matches these, or explains why it cannot.
        if len(new := np.flatnonzero(known.known_names.places_of(given.names) < 0)):
            codes = data.features.at_bin_precision().read(slice(None), np.array([feature]))
            for code in np.intersect1d(new, codes)[:1]:
                raise DataError(
                    f"Found a category not in the training set: {given.names[int(code)]!r} in "
                    f"{data.schema.describe(feature)}. Make it NaN to have it count as missing."
                )
