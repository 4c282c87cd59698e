"""Reading dense zeros for a model that was trained on a sparse matrix by XGBoost's rules.

By those rules a cell that a sparse matrix leaves out is missing, while a dense zero is a value.
So that the same numbers predict alike in both forms, such a model takes dense zeros as missing
too. That is ambiguous only in columns where training also had stored zeros, which the model
remembers in `Snapshot.zero_columns`. There, dense zeros are refused if the trees tell them apart.
"""

import json
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import attrs
import numpy as np

from graftboost.core.base.errors import DataError, ModelFileError
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.dataset import Dataset
from graftboost.core.model.snapshot import Snapshot
from graftboost.core.model.tree import LEAF, Forest

# Files and pickles store `zero_columns` among the attributes, which XGBoost keeps too.
_ATTRIBUTE = "graftboost.zeros"
# Format version 1 noted only that training was sparse, so any column may have had stored zeros.
_VERSION_1_ATTRIBUTE = "graftboost.trained_on_sparse"

_CELLS_IN_CACHE = 1 << 17


class CellKinds(NamedTuple):
    """The kinds of cells that a table holds. `zero_columns` have zeros as values."""

    is_sparse: bool
    has_absent_cells: bool  # A sparse matrix leaves cells out, and those count as missing.
    has_missing: bool
    zero_columns: frozenset[int]


def cell_kinds(features: Features) -> CellKinds:
    """Scan a table once for zeros and missing values."""
    return features.derived(cell_kinds, None, lambda: _scan(features))


def has_trees(snapshot: Snapshot) -> bool:
    """Whether training has given zeros a meaning. A linear model counts missing values as zeros."""
    model = snapshot.model
    return isinstance(model, Forest) and bool(model.rounds or model.unrevised)


def takes_zeros_as_missing(snapshot: Snapshot) -> bool:
    """Whether dense zeros stand for the absent cells of the model's training set.

    XGBoost's files do not tell whether that was sparse, so their models read data as XGBoost does.
    """
    return snapshot.zero_columns is not None and snapshot.absent_is_missing and has_trees(snapshot)


def with_zeros_missing(snapshot: Snapshot, data: Dataset) -> Dataset:
    """Return dense rows with their zeros missing, if the model takes them so, or refuse them."""
    if not takes_zeros_as_missing(snapshot) or data.missing == 0:
        return data
    features = data.features
    if isinstance(cells := features.at_bin_precision(), SparseFeatures):
        return data
    if snapshot.zero_columns:
        if not all(arrays.is_watched for arrays in features.shared):
            data.check_unchanged(threads=1)  # An edit would leave the cached scan stale.
        refuse_if_told_apart(
            snapshot,
            snapshot.zero_columns & cell_kinds(features).zero_columns,
            "this dense data's zeros may be stored zeros or absent cells. Pass a sparse matrix, "
            "or pass missing=0 to have them missing.",
        )
    if cells is not features and not cell_kinds(features).zero_columns:
        return data  # Only bins are kept, but their values are known to have had no zeros.
    return data.with_missing(0)


def with_stored_zeros(snapshot: Snapshot, train: Dataset) -> Snapshot:
    """Add the columns in which a further sparse training set stores zeros to `zero_columns`."""
    known = snapshot.zero_columns
    if known is None or not takes_zeros_as_missing(snapshot):
        return snapshot
    if not isinstance(train.features.at_bin_precision(), SparseFeatures):
        return snapshot
    rows = train.aligned_to(snapshot.schema)

    def on_all_workers() -> frozenset[int]:
        own = cell_kinds(rows.features).zero_columns
        return frozenset().union(*rows.targets.shard.communicator.all_gather(own))

    found = rows.derived("stored zeros", None, on_all_workers)
    return snapshot if found <= known else attrs.evolve(snapshot, zero_columns=known | found)


def refuse_if_told_apart(snapshot: Snapshot, columns: Iterable[int], consequence: str) -> None:
    """Raise if a tree treats zero and a missing value differently in one of those columns."""
    if not len(suspects := np.fromiter(columns, np.intp)):
        return
    for member in snapshot.model.members(range(snapshot.model.num_rounds)):
        tree = member.tree
        zero_goes_left, is_categorical = tree.threshold > 0, tree.is_categorical
        first_words = tree.category_words[tree.category_starts[:-1][is_categorical]]
        zero_goes_left[is_categorical] = first_words & 1 == 0
        differs = (zero_goes_left != tree.default_left) & ~tree.zero_is_missing
        told_apart = tree.feature[differs & (tree.left != LEAF)]
        if tree.linear is not None:
            told_apart = np.append(told_apart, tree.linear.features)
        if len(found := np.intersect1d(told_apart, suspects)):
            raise DataError(
                f"The model was trained to tell zeros from missing values in "
                f"{snapshot.schema.describe(int(found[0]))}, so {consequence}"
            )


def to_attributes(snapshot: Snapshot | None, attributes: Mapping[str, str]) -> dict[str, str]:
    """Return the attributes to store: the user's, and the snapshot's `zero_columns`."""
    if snapshot is None or snapshot.zero_columns is None:
        return dict(attributes)
    return {**attributes, _ATTRIBUTE: json.dumps(sorted(snapshot.zero_columns))}


def from_attributes(snapshot: Snapshot, attributes: dict[str, str]) -> Snapshot:
    """Move `zero_columns` out of stored attributes and into the snapshot."""
    columns = range(snapshot.schema.num_features)
    text = attributes.pop(_ATTRIBUTE, None)
    if attributes.pop(_VERSION_1_ATTRIBUTE, None) is not None:
        return attrs.evolve(snapshot, zero_columns=frozenset(columns))
    if text is None:
        return snapshot
    try:
        listed = frozenset(columns[column] for column in json.loads(text))
    except (ValueError, TypeError, IndexError, RecursionError):
        raise ModelFileError(f"The model's attribute {_ATTRIBUTE!r} is damaged.") from None
    return attrs.evolve(snapshot, zero_columns=listed)


def _scan(features: Features) -> CellKinds:
    cells, width = features.at_bin_precision(), features.num_columns
    has_absent_cells = has_missing = False
    if isinstance(cells, SparseFeatures):
        matrix = cells.matrix
        has_absent_cells = math.isnan(cells.absent) and matrix.nnz < cells.num_rows * width
        has_missing = has_absent_cells or bool(np.isnan(matrix.data).any())
        columns = np.unique(matrix.indices[matrix.data == 0])
    else:
        has_zero, step = np.zeros(width, np.bool_), _CELLS_IN_CACHE // max(1, width) + 1
        for start in range(0, cells.num_rows, step):
            block = cells.read(slice(start, start + step))
            has_missing = has_missing or bool(np.isnan(block).any())
            if (is_zero := block == 0).any():
                has_zero |= is_zero.any(axis=0)
        # A bin does not tell whether its values were zeros.
        columns = np.flatnonzero(has_zero | (cells is not features))
    is_sparse = isinstance(cells, SparseFeatures)
    return CellKinds(is_sparse, has_absent_cells, has_missing, frozenset(columns.tolist()))
