"""Putting two data sets' features side by side."""

import itertools
from collections.abc import Callable

import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.data.schema import Schema

Reader = Callable[[slice | Array, slice | Array], Array]


class _JoinedFeatures(Features):
    def __init__(self, left: Features, right: Features) -> None:
        self.num_rows, self.num_columns = left.num_rows, left.num_columns + right.num_columns
        self._left, self._right, self.folder = left, right, left.folder or right.folder
        self.has_wide_values = left.has_wide_values or right.has_wide_values
        self.shared = left.shared + right.shared

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return read_only(self._joined(self._left.read, self._right.read, rows, columns))

    def read_wide(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return self._joined(self._left.read_wide, self._right.read_wide, rows, columns)

    def _joined(
        self, read_left: Reader, read_right: Reader, rows: slice | Array, columns: slice | Array
    ) -> Array:
        wanted = np.arange(self.num_columns)[columns]
        is_left = wanted < self._left.num_columns
        left = read_left(rows, wanted[is_left])
        block = np.empty((len(left), len(wanted)), left.dtype)
        block[:, is_left] = left
        block[:, ~is_left] = read_right(rows, wanted[~is_left] - self._left.num_columns)
        return block


def join_features(left: Features, right: Features) -> Features:
    """Join two tables; the result is sparse if either is, and they agree on absent cells."""
    absents = {repr(part.absent) for part in (left, right) if isinstance(part, SparseFeatures)}
    if len(absents) != 1:
        return _JoinedFeatures(left, right)
    import scipy.sparse

    absent = float(absents.pop())
    matrices = []
    for part in (left, right):
        if isinstance(part, SparseFeatures):
            matrices.append(part.wide_matrix)
        else:  # With its zeros stored, in case absent cells are missing.
            values = (part.read_wide if part.has_wide_values else part.read)(slice(None))
            matrices.append(scipy.sparse.csr_array(np.ones_like(values)))
            matrices[-1].data = values.flatten()
    return SparseFeatures(scipy.sparse.hstack(matrices, format="csr"), absent)


def join_schemas(left: Schema, right: Schema) -> Schema:
    """A name that is taken becomes D2_name, or D3_name and so on, as in LightGBM."""
    count, names, types = left.num_features, None, None
    if left.names or right.names:
        names = dict.fromkeys(left.names or (f"f{place}" for place in range(count)))
        for name in right.names or (f"f{count + place}" for place in range(right.num_features)):
            options = itertools.chain([name], (f"D{copy}_{name}" for copy in itertools.count(2)))
            names[next(option for option in options if option not in names)] = None
    if left.types or right.types:
        types = (left.types or ("float",) * count) + (
            right.types or ("float",) * right.num_features
        )
    return Schema(
        num_features=count + right.num_features,
        names=None if names is None else tuple(names),
        types=types,
        levels={**left.levels, **{count + at: levels for at, levels in right.levels.items()}},
        kinds={**left.kinds, **{count + at: kind for at, kind in right.kinds.items()}},
        file_options=left.file_options or right.file_options,
    )
