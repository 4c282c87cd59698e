"""Having a model predict alike from dense data and from the same numbers as a sparse matrix.

By XGBoost's rules a dense zero is a value, while the cell that a sparse matrix leaves out for it is
missing. So data of the other form than in training is read as training's was. That is possible
unless training had missing values, and zeros as values too. The columns of those zeros are noted
in the model, and there such data is refused.
"""

import functools
import json
import math
import weakref
from collections.abc import Iterable
from typing import NamedTuple

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ModelFileError
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.dataset import Dataset
from graftboost.core.learner import Learner
from graftboost.core.learner.imported import with_absent
from graftboost.core.model.tree import LEAF, Forest
from graftboost.xgboost import native

# Attributes of the Learner, so that files and copies keep them. Booster.attributes leaves them out.
# The first lists the columns that had zeros as values, and is set once training has a missing
# value. The second is all that version 1 noted.
ZERO_COLUMNS, TRAINED_ON_SPARSE = ATTRIBUTES = ("graftboost.zeros", "graftboost.trained_on_sparse")

_CELLS_IN_CACHE = 1 << 17


class Census(NamedTuple):
    """What a table holds. `zero_columns` have zeros as values."""

    is_sparse: bool
    has_absent_cells: bool
    has_missing: bool
    zero_columns: frozenset[int]

    def joined_with(self, other: "Census") -> "Census":
        """Return the census of both tables' rows."""
        return Census(
            self.is_sparse,
            self.has_absent_cells or other.has_absent_cells,
            self.has_missing or other.has_missing,
            self.zero_columns | other.zero_columns,
        )


_censuses: "weakref.WeakKeyDictionary[Features, Census]" = weakref.WeakKeyDictionary()


def census_of(features: Features) -> Census:
    if (found := _censuses.get(features)) is None:
        found = _censuses[features] = _counted(features)
    return found


def keep_census(bins: Features, census: Census) -> None:
    """Remember what a table held before it was binned."""
    _censuses[bins] = census


def has_trees(learner: Learner) -> bool:
    """Whether training has given zeros a meaning. A linear model counts missing values as zeros."""
    model = learner.snapshot().model if native.is_fitted(learner) else None
    return isinstance(model, Forest) and bool(model.rounds or model.unrevised)


def note_training(learner: Learner, census: Census, is_first: bool) -> None:
    """Have a model remember what it is trained on. The first trees decide the form."""
    snapshot, attributes = learner.snapshot(), learner.attributes
    if not isinstance(snapshot.model, Forest):
        return
    columns = census.zero_columns
    if is_first:
        if snapshot.absent_is_missing != census.has_absent_cells:
            learner.restore(attrs.evolve(snapshot, absent_is_missing=census.has_absent_cells))
        attributes.pop(ZERO_COLUMNS, None)
        is_news = census.has_missing
    elif ZERO_COLUMNS in attributes:
        is_news = not columns <= (known := _noted_columns(learner))
        columns = columns | known if is_news else known
    else:
        is_news = census.has_missing and not (census.is_sparse or snapshot.absent_is_missing)
        if is_news:  # The earlier rows may have had zeros anywhere.
            columns = frozenset(range(learner.num_features))
    if is_news:
        attributes[ZERO_COLUMNS] = json.dumps(sorted(columns))


def as_in_training(data: Dataset, learner: Learner) -> Dataset:
    """Return the data with its zeros and absent cells as the model's training had them."""
    snapshot = learner.snapshot()
    if not has_trees(learner) or data.missing == 0:
        return data
    if isinstance(data.features.at_bin_precision(), SparseFeatures):
        return data if snapshot.absent_is_missing else _for_dense_model(data, learner)
    if takes_zeros_as_missing(learner):
        return _for_sparse_model(data, learner)
    if TRAINED_ON_SPARSE in learner.attributes and census_of(data.features).zero_columns:
        raise DataError(
            "The model was trained on a sparse matrix, and its file does not tell whether this "
            "dense data's zeros stand for absent cells. Pass a sparse matrix, or missing=0."
        )
    return data


def takes_zeros_as_missing(learner: Learner) -> bool:
    """Whether dense zeros stand for the absent cells of the model's training set.

    XGBoost's files do not tell whether that was sparse, so their models read data as XGBoost does.
    """
    return ZERO_COLUMNS in learner.attributes and learner.snapshot().absent_is_missing


def _for_dense_model(data: Dataset, learner: Learner) -> Dataset:
    if ZERO_COLUMNS not in learner.attributes:
        return with_absent(data, 0.0)
    # In a column that had no missing values, those go the way zero goes.
    if columns := _noted_columns(learner):
        incomplete = data.derived("incomplete", None, lambda: _incomplete_columns(data.features))
        _refuse_if_told_apart(
            learner,
            [column for column in columns if incomplete[column]],
            "this sparse matrix's absent cells may be either. Pass a dense array, or pass "
            "missing=0 to have them missing.",
        )
    return data


def _for_sparse_model(data: Dataset, learner: Learner) -> Dataset:
    features, columns = data.features, _noted_columns(learner)
    if columns:
        _refuse_if_told_apart(
            learner,
            columns & census_of(features).zero_columns,
            "this dense data's zeros may be stored zeros or absent cells. Pass a sparse matrix, "
            "or pass missing=0 to have them missing.",
        )
    if features is not features.at_bin_precision():
        if census_of(features).zero_columns - columns:
            raise DataError(
                "The model was trained on a sparse matrix, whose zeros were missing, but this "
                "QuantileDMatrix has binned them as values. Pass missing=0, or use a DMatrix."
            )
        return data
    named = {feature for feature, levels in data.schema.levels.items() if levels.names is not None}
    kept = sorted(columns | named)
    return data.derived("zeros missing", kept, lambda: native.with_zeros_missing(data, kept))


def _noted_columns(learner: Learner) -> frozenset[int]:
    return _parsed(learner.attributes[ZERO_COLUMNS], learner.num_features)


@functools.lru_cache(maxsize=16)
def _parsed(text: str, width: int) -> frozenset[int]:
    try:
        return frozenset(range(width)[column] for column in json.loads(text))
    except (ValueError, TypeError, IndexError, RecursionError):
        raise ModelFileError(f"The model's attribute {ZERO_COLUMNS!r} is damaged.") from None


def _refuse_if_told_apart(learner: Learner, columns: Iterable[int], trouble: str) -> None:
    """Raise if, in one of those columns, the model treats zero otherwise than a missing value."""
    snapshot = learner.snapshot()
    if not len(suspects := np.fromiter(columns, np.intp)):
        return
    for member in snapshot.model.members(range(learner.num_rounds)):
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
                f"{snapshot.schema.describe(int(found[0]))}, so {trouble}"
            )


def _incomplete_columns(features: Features) -> Array:
    """Return for each column of a sparse matrix whether a cell of it is absent."""
    cells = features.at_bin_precision()
    assert isinstance(cells, SparseFeatures)
    return np.bincount(cells.matrix.indices, minlength=cells.num_columns) < cells.num_rows


def _counted(features: Features) -> Census:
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
    return Census(is_sparse, has_absent_cells, has_missing, frozenset(columns.tolist()))
