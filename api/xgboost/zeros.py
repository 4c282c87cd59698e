"""Having a model predict alike from dense data and from the same numbers as a sparse matrix.

core/learner/zeros.py reads dense data for a model that was trained on sparse data. This module
notes what a model is trained on, and reads sparse data for a model that was trained on dense data.
"""

import copy
import math

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.zeros import CellKinds, has_trees, refuse_if_told_apart
from graftboost.core.model.snapshot import Snapshot
from graftboost.core.model.tree import Forest
from graftboost.xgboost.quantile import changed_values


def note_training(learner: Learner, kinds: CellKinds, is_first: bool) -> None:
    """Have a model remember the zeros and missing values that it is trained on.

    The data of the first trees decides whether the model counts as trained on sparse data.
    """
    snapshot = learner.snapshot()
    if not isinstance(snapshot.model, Forest):
        return
    is_sparse, columns = snapshot.absent_is_missing, snapshot.zero_columns
    if is_first:
        is_sparse = kinds.has_absent_cells
        columns = kinds.zero_columns if kinds.has_missing else None
    elif is_sparse:
        return  # The Learner itself notes further stored zeros.
    elif columns is not None:
        columns |= kinds.zero_columns
    elif kinds.has_missing and not kinds.is_sparse:
        columns = frozenset(range(learner.num_features))  # Earlier rows may have had zeros.
    if (is_sparse, columns) != (snapshot.absent_is_missing, snapshot.zero_columns):
        learner.restore(attrs.evolve(snapshot, absent_is_missing=is_sparse, zero_columns=columns))


def as_in_training(data: Dataset, snapshot: Snapshot) -> Dataset:
    """Return a sparse matrix with its absent cells as a dense training set had them, or refuse.

    They are zeros if training had no missing values. Otherwise they stay missing, which goes the
    way that zero goes in every column that had no missing values.
    """
    cells = data.features.at_bin_precision()
    if not isinstance(cells, SparseFeatures) or not math.isnan(cells.absent):
        return data
    if snapshot.absent_is_missing or not has_trees(snapshot) or data.missing == 0:
        return data
    if snapshot.zero_columns is None:
        return data.derived("absent zeros", None, lambda: changed_values(data, _with_absent_zeros))
    is_incomplete = cells.derived(_incomplete_columns, None, lambda: _incomplete_columns(cells))
    refuse_if_told_apart(
        snapshot,
        [column for column in snapshot.zero_columns if is_incomplete[column]],
        "this sparse matrix's absent cells may be either. Pass a dense array, or pass "
        "missing=0 to have them missing.",
    )
    return data


def _with_absent_zeros(cells: Features) -> Features:
    assert isinstance(cells, SparseFeatures)
    twin = copy.copy(cells)
    twin.absent = 0.0
    return twin


def _incomplete_columns(cells: SparseFeatures) -> Array:
    """Return for each column whether a cell of it is absent."""
    return np.bincount(cells.matrix.indices, minlength=cells.num_columns) < cells.num_rows
