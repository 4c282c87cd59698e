"""The rows to plot, aligned to a model's schema: columns, samples, and changed copies."""

from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array, read_only
from graftboost.core.data.features import Features, SparseFeatures
from graftboost.core.data.schema import Levels, Schema
from graftboost.core.data.targets import Targets
from graftboost.core.dataset import Dataset
from graftboost.plot.canvas import limit


@attrs.frozen(eq=False)
class Column:
    """One feature's values: numbers, codes of `categories`, or a date's seconds."""

    values: Array
    categories: Levels | None
    is_date: bool

    def name_of(self, code: float) -> Any:
        """Return what a category is called."""
        levels = self.categories
        if levels is None or np.isnan(code):
            return "(missing)"
        if levels.has_spare and code == levels.count - 1:
            return "(other)"
        return int(code) if levels.names is None else levels.names[int(code)]


@attrs.frozen(eq=False)
class Table:
    """Rows with their columns in the order, and their categories in the codes, of `schema`.

    The model sees the `wide` features unrounded, and the others as float32.
    """

    data: Dataset
    schema: Schema
    dates: frozenset[int]
    wide: frozenset[int]

    @property
    def num_rows(self) -> int:
        return self.data.num_rows

    def column(self, feature: int) -> Column:
        features = self.data.features
        read = features.read_wide if feature in self.wide else features.read
        values = read(slice(None), slice(feature, feature + 1))[:, 0]
        return Column(values, self.schema.levels.get(feature), feature in self.dates)

    def sample(self, max_rows: int | None) -> "Table":
        """Return at most that many of the rows that have any weight, the same ones every time."""
        weight = self.data.weight
        rows = np.arange(self.num_rows) if weight is None else np.flatnonzero(weight)
        count = limit("max_rows", max_rows, len(rows))
        return self.take(np.sort(np.random.default_rng(0).choice(rows, count, replace=False)))

    def take(self, rows: Array) -> "Table":
        """Return some rows, without labels or queries: a sample may cut through those."""
        weight, margin = (
            None if field is None else read_only(field[rows])
            for field in (self.data.weight, self.data.base_margin)
        )
        targets = Targets(num_rows=len(rows), weight=weight, base_margin=margin)
        return self._changed(self.data.features.take(rows), targets)

    def with_value(self, feature: int, value: float) -> "Table":
        """Return the rows with one value in all of a column. A sparse table stays sparse."""
        features = self.data.features
        if not isinstance(features, SparseFeatures):
            return self._changed(_WithValue(features, feature, value), self.data.targets)
        import scipy.sparse

        # Built from its parts, since a stored zero need not mean what an absent cell does.
        cells = np.full(self.num_rows, value, np.float64)
        column = scipy.sparse.csr_array(
            (cells, np.zeros(len(cells), np.int32), np.arange(len(cells) + 1)), (len(cells), 1)
        )
        parts = [features.wide_matrix[:, :feature], column, features.wide_matrix[:, feature + 1 :]]
        matrix = scipy.sparse.hstack(parts, format="csr")
        return self._changed(SparseFeatures(matrix, features.absent), self.data.targets)

    def _changed(self, features: Features, targets: Targets) -> "Table":
        data = self.data.replace(features=features, schema=self.schema, targets=targets)
        return attrs.evolve(self, data=data)


class _WithValue(Features):
    has_wide_values = True

    def __init__(self, source: Features, feature: int, value: float) -> None:
        self.num_rows, self.num_columns = source.num_rows, source.num_columns
        self._source, self._feature, self._value = source, feature, value

    def read(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return read_only(self._changed(self._source.read(rows, columns).copy(), columns))

    def read_wide(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        return self._changed(self._source.read_wide(rows, columns), columns)

    def _changed(self, block: Array, columns: slice | Array) -> Array:
        with np.errstate(over="ignore"):
            block[:, np.arange(self.num_columns)[columns] == self._feature] = self._value
        return block
