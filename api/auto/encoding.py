"""The columns that a model is trained on, made from those that the user gave.

Each of the user's columns keeps its index and name, and derived columns are appended. So
constraints keep their meaning, and a plain Learner refuses the raw table for lack of columns.
"""

import functools
import math
from collections.abc import Callable, Collection, Sequence

import attrs
import numpy as np

from graftboost.auto.arithmetic import Arithmetic
from graftboost.auto.statistics import PseudoResiduals, TargetStatistic
from graftboost.core.base.arrays import Array
from graftboost.core.data.features import DenseFeatures, Features, SparseFeatures
from graftboost.core.data.schema import CATEGORICAL, Levels, Schema
from graftboost.core.dataset import Dataset
from graftboost.core.learner.splitting import Splitter

STATISTICS_FOLDS = 5

_CALENDAR = ("hour", "day of week", "day of month", "day of year")
_MOST_NAMED_SOURCES = 3


@attrs.frozen(eq=False, kw_only=True)
class Encoding:
    """What to derive from the user's columns, which `schema` describes.

    The derived columns are, in this order: four calendar parts for each of `dates`, then the
    `statistics`, then the `arithmetic`. The `replaced` columns are set to zero, so that the model
    sees only their statistics.
    """

    schema: Schema
    missing: float = math.nan
    dates: tuple[int, ...] = ()
    statistics: tuple[TargetStatistic, ...] = ()
    arithmetic: tuple[Arithmetic, ...] = ()
    replaced: tuple[int, ...] = ()

    @property
    def is_plain(self) -> bool:
        """Whether the model takes the user's columns as they are."""
        hides_numbers = any(at not in self.schema.levels for at in self.replaced)
        return not (self.dates or self.statistics or self.arithmetic or hides_numbers)

    def apply(self, raw: Dataset) -> Dataset:
        """Encode new rows."""
        if self.is_plain:
            return raw
        data = self._aligned(raw)
        return self.assemble(data, [table.look_up(data, self.schema) for table in self.statistics])

    def for_training(self, raw: Dataset, gradient: Array, splitter: Splitter) -> Dataset:
        """Encode rows to train further on. `gradient` is theirs before any round.

        They may be the rows that the tables were learnt from, so their statistics are out of fold.
        """
        if not self.statistics:
            return self.apply(raw)
        data, residuals = self._aligned(raw), PseudoResiduals.of(gradient, raw.targets)
        splits = splitter.cover(STATISTICS_FOLDS)
        found = [it.out_of_fold(data, self.schema, residuals, splits) for it in self.statistics]
        return self.assemble(data, found)

    def assemble(self, data: Dataset, statistics: Sequence[Array]) -> Dataset:
        """Encode rows that have the columns and codes of `schema`, given their statistics."""
        if self.is_plain:
            return data
        features, every_row = data.features, slice(None)
        # A record of version 1 has no kinds, and its model was trained on float32 times.
        read_times = features.read_wide if self.schema.kinds else features.read
        derived = [
            *(calendar_parts(read_times(every_row, np.array([at]))[:, 0]) for at in self.dates),
            *statistics,
            *(it.compute(features.read(every_row, np.array(it.columns))) for it in self.arithmetic),
        ]
        if (weights := data.feature_weights) is not None:
            least = [weights[list(sources)].min() for sources, _ in self.derived_columns()]
            weights = np.append(weights, least)
        return data.replace(
            features=with_columns(features, self.replaced, lambda _: np.zeros(1), derived),
            schema=self.encoded_schema,
            feature_weights=weights,
            is_frame=False,
            missing=math.nan,
            mappers=None,
            source=None,
        )

    def derived_columns(self) -> list[tuple[tuple[int, ...], str]]:
        """Return, for each derived column, the user's columns that it comes from and what it is."""
        found: list[tuple[tuple[int, ...], str]]
        found = [((column,), part) for column in self.dates for part in _CALENDAR]
        found += [
            (table.columns, part)
            for table in self.statistics
            for part in ("count", *(f"target {output}" for output in table.outputs))
        ]
        return found + [(it.columns, part) for it in self.arithmetic for part in it.parts]

    def credit(self, values: Array, axis: int = -1, rows: Dataset | None = None) -> Array:
        """Share each derived column's SHAP value or importance among its source columns.

        SHAP values come with their encoded `rows`. Entries after the derived columns, such as the
        bias, are kept.
        """
        if self.is_plain:
            return values
        values, width = np.moveaxis(values, axis, 0), self.schema.num_features
        derived = self.derived_columns()
        results = [(it, result) for it in self.arithmetic for result in range(len(it.parts))]
        credited = np.concatenate([values[:width], values[width + len(derived) :]])
        for index, (sources, _) in enumerate(derived):
            shares = np.full(len(sources), 1 / len(sources))
            if (place := index - len(derived) + len(results)) >= 0:
                cells = None if rows is None else rows.features.read(slice(None), np.array(sources))
                shares = results[place][0].shares(results[place][1], cells).T
            shares = shares.reshape(shares.shape + (1,) * (values.ndim - shares.ndim))
            credited[list(sources)] += values[width + index] * shares
        return np.moveaxis(credited, 0, axis)

    def names(self) -> list[str] | None:
        """Return the names of the user's columns and of the derived ones, if they have any."""
        if (own := self.schema.names) is None:
            return None
        names = dict.fromkeys(own)
        for sources, part in self.derived_columns():
            named = [own[column] for column in sources]
            if len(named) > _MOST_NAMED_SOURCES:
                named[_MOST_NAMED_SOURCES - 1 :] = ["others"]
            name = f"{' & '.join(named)} ({part})"
            while name in names:
                name += "'"
            names[name] = None
        return list(names)

    @functools.cached_property
    def encoded_schema(self) -> Schema:
        """The columns that the Learner takes. It knows categories by their codes."""
        if self.is_plain:
            return self.schema
        own, names = self.schema, self.names()
        width = own.num_features + len(self.derived_columns())
        levels = {at: Levels(it.count) for at, it in own.levels.items() if at not in self.replaced}
        return Schema(
            num_features=width,
            names=None if names is None else tuple(names),
            types=tuple(CATEGORICAL if at in levels else "float" for at in range(width)),
            levels=levels,
            file_options=own.file_options,
        )

    def _aligned(self, raw: Dataset) -> Dataset:
        return aligned(raw.read_as(self.schema).with_missing(self.missing), self.schema)


def aligned(data: Dataset, schema: Schema) -> Dataset:
    """Return rows with the columns and codes of `schema`, in memory, and sparse if given so."""
    result, given = data.aligned_to(schema), data.features
    if result.features is given:
        return result
    if not isinstance(given, SparseFeatures):
        return result.replace(features=with_columns(result.features))
    order = schema.locate_in(data.schema)
    features = with_columns(
        given if order is None else given.reordered(order),
        schema.levels,
        lambda at: result.features.read(slice(None), np.array([at]))[:, 0],
    )
    return result.replace(features=features)


def with_columns(
    features: Features,
    changed: Collection[int] = (),
    cells_of: Callable[[int], Array] = np.zeros,
    appended: Sequence[Array] = (),
) -> Features:
    """Copy a table, with `cells_of(column)` in the `changed` columns and with blocks appended."""
    if isinstance(features, SparseFeatures):
        return _sparse_with_columns(features, changed, cells_of, appended)
    table = np.concatenate([features.read(slice(None)), *appended], axis=1, dtype=np.float32)
    for column in changed:
        table[:, column] = cells_of(column)
    return _CopiedFeatures(table, features, changed)


def _sparse_with_columns(
    features: SparseFeatures,
    changed: Collection[int],
    cells_of: Callable[[int], Array],
    appended: Sequence[Array],
) -> SparseFeatures:
    import scipy.sparse

    old, extra = features.wide_matrix.tocoo(), [cells for block in appended for cells in block.T]
    is_kept, width = ~np.isin(old.col, list(changed)), features.num_columns
    parts = [(old.data[is_kept], old.row[is_kept], old.col[is_kept])]
    for column in (*changed, *range(width, width + len(extra))):
        cells = cells_of(column) if column < width else extra[column - width]
        cells = np.broadcast_to(cells.astype(np.float32), features.num_rows)
        rows = np.flatnonzero(~np.isnan(cells) if math.isnan(features.absent) else cells)
        parts.append((cells[rows], rows, np.full(len(rows), column)))
    values, *places = map(np.concatenate, zip(*parts, strict=True))
    shape = (features.num_rows, width + len(extra))
    return SparseFeatures(scipy.sparse.csr_array((values, tuple(places)), shape), features.absent)


class _CopiedFeatures(DenseFeatures):
    """A float32 table. `read_wide` takes the columns that were not changed from their `source`."""

    def __init__(self, table: Array, source: Features, changed: Collection[int]) -> None:
        super().__init__(table)
        self._source, self.has_wide_values = source, source.has_wide_values
        self._is_copied = np.arange(self.num_columns) < source.num_columns
        self._is_copied[list(changed)] = False

    def read_wide(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        block, wanted = super().read_wide(rows, columns), np.arange(self.num_columns)[columns]
        if self.has_wide_values and (is_copied := self._is_copied[wanted]).any():
            block[:, is_copied] = self._source.read_wide(rows, wanted[is_copied])
        return block


def calendar_parts(seconds: Array) -> Array:
    """Turn (rows,) seconds since 1970 into the (rows, 4) parts in _CALENDAR, in UTC."""
    is_known = np.abs(seconds) < 1e15
    known = np.where(is_known, seconds, np.float32(0))
    # Rounding to float32 must not move midnight to the day before.
    hours = (known.astype(np.float64) + np.spacing(np.abs(known)) / 2) // 3600
    days = (hours // 24).astype(np.int64)
    dates = days.astype("M8[D]")
    since = [(dates - dates.astype(f"M8[{unit}]")).astype(np.int64) + 1 for unit in "MY"]
    parts = np.column_stack([hours % 24, (days + 3) % 7, *since])
    return np.where(is_known[:, None], parts, np.nan).astype(np.float32)
