"""The columns that a model is trained on, made from those that the user gave.

Each of the user's columns keeps its index and name, and derived columns are appended. So
constraints keep their meaning, and a plain Learner refuses the raw table for lack of columns.
"""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from graftboost.auto.statistics import PseudoResiduals, TargetStatistic, keys_of
from graftboost.core.base.arrays import Array
from graftboost.core.data.feature_input import Table
from graftboost.core.data.features import DenseFeatures
from graftboost.core.data.schema import CATEGORICAL, Schema
from graftboost.core.data.target_input import fields_of
from graftboost.core.dataset import Dataset

_CALENDAR = ("hour", "day of week", "day of month", "day of year")


@attrs.frozen(kw_only=True)
class Recipe:
    """Which columns to derive: calendar parts of `dates`, and target statistics of `groupings`.

    The `replaced` columns are set to zero, so that the model sees only their statistics.
    """

    dates: tuple[int, ...] = ()
    groupings: tuple[tuple[int, ...], ...] = ()
    replaced: tuple[int, ...] = ()


@attrs.frozen(eq=False, kw_only=True)
class Encoding:
    """A recipe with its learnt tables. `schema` is that of the user's columns."""

    schema: Schema
    missing: float = math.nan
    dates: tuple[int, ...] = ()
    statistics: tuple[TargetStatistic, ...] = ()
    replaced: tuple[int, ...] = ()

    @classmethod
    def learn(
        cls, recipe: Recipe, raw: Dataset, residuals: PseudoResiduals
    ) -> tuple["Encoding", Dataset]:
        """Return the encoding, and the training rows with out-of-fold statistics."""
        if recipe == Recipe():
            return cls(schema=raw.schema), raw
        cells = raw.features.read(slice(None))
        learnt = [
            TargetStatistic.learn(columns, keys_of(cells, columns, raw.schema), residuals)
            for columns in recipe.groupings
        ]
        tables = tuple(table for table, _ in learnt)
        encoding = cls(
            schema=raw.schema,
            missing=raw.missing,
            dates=recipe.dates,
            statistics=tables,
            replaced=recipe.replaced,
        )
        return encoding, encoding._assemble(raw, cells, [values for _, values in learnt])

    @property
    def is_plain(self) -> bool:
        """Whether the model takes the user's columns as they are."""
        return not (self.dates or self.statistics)

    def apply(self, raw: Dataset) -> Dataset:
        """Encode new rows."""
        if self.is_plain:
            return raw
        raw = raw.read_as(self.schema).with_missing(self.missing).aligned_to(self.schema)
        cells = raw.features.read(slice(None))
        found = [
            table.look_up(keys_of(cells, table.columns, self.schema)) for table in self.statistics
        ]
        return self._assemble(raw, cells, found)

    def derived_columns(self) -> list[tuple[tuple[int, ...], str]]:
        """Return, for each derived column, the user's columns that it comes from and what it is."""
        found = [((column,), part) for column in self.dates for part in _CALENDAR]
        return found + [
            (table.columns, f"target {part - 1}" if part else "count")
            for table in self.statistics
            for part in range(table.values.shape[1])
        ]

    def credit(self, values: Array, axis: int = -1) -> Array:
        """Share each derived column's SHAP value or importance equally among its source columns.

        Entries after the derived columns, such as the bias, are kept.
        """
        if self.is_plain:
            return values
        values, width, derived = (
            np.moveaxis(values, axis, 0),
            self.schema.num_features,
            self.derived_columns(),
        )
        credited = np.concatenate([values[:width], values[width + len(derived) :]])
        for place, (sources, _) in enumerate(derived, width):
            credited[list(sources)] += values[place] / len(sources)
        return np.moveaxis(credited, 0, axis)

    def _assemble(self, raw: Dataset, cells: Array, statistics: Sequence[Array]) -> Dataset:
        # A record of version 1 has no kinds, and its model was trained on float32 times.
        read = raw.features.read_wide if self.schema.kinds else raw.features.read
        calendars = [_calendar(read(slice(None), np.array([at]))[:, 0]) for at in self.dates]
        table = np.concatenate([cells, *calendars, *statistics], axis=1, dtype=np.float32)
        table[:, list(self.replaced)] = 0
        kept = self.schema.levels.keys() - self.replaced
        types = [CATEGORICAL if place in kept else "float" for place in range(table.shape[1])]
        schema = Schema(num_features=table.shape[1], file_options=self.schema.file_options)
        fields: dict[str, Any] = {**fields_of(raw.targets), "feature_names": self.names()}
        if (weights := raw.feature_weights) is not None:
            derived = [weights[list(sources)].min() for sources, _ in self.derived_columns()]
            fields["feature_weights"] = np.append(weights, derived)
        return Dataset(Table(_EncodedFeatures(table, raw), schema), **fields, feature_types=types)

    def names(self) -> list[str] | None:
        """Return the names of the user's columns and of the derived ones, if they have any."""
        if (own := self.schema.names) is None:
            return None
        names = dict.fromkeys(own)
        for sources, part in self.derived_columns():
            name = f"{' & '.join(own[column] for column in sources)} ({part})"
            while name in names:
                name += "'"
            names[name] = None
        return list(names)


class _EncodedFeatures(DenseFeatures):
    """The encoded float32 table. `read_wide` takes the user's numeric columns from `raw`."""

    def __init__(self, table: Array, raw: Dataset) -> None:
        super().__init__(table)
        self._raw, self.has_wide_values = raw.features, raw.features.has_wide_values
        self._numeric = np.setdiff1d(np.arange(raw.num_features), list(raw.schema.levels))

    def read_wide(self, rows: slice | Array, columns: slice | Array = slice(None)) -> Array:
        block, wanted = super().read_wide(rows, columns), np.arange(self.num_columns)[columns]
        if (is_raw := np.isin(wanted, self._numeric)).any():
            block[:, is_raw] = self._raw.read_wide(rows, wanted[is_raw])
        return block


def _calendar(seconds: Array) -> Array:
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
