"""Deciding which columns to derive, and encoding the training rows without a leak."""

import itertools
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from graftboost.auto.candidates import Candidate, Fold
from graftboost.auto.cleaning import FEW_CATEGORIES
from graftboost.auto.combining import NumericColumns
from graftboost.auto.constraints import may_combine, monotone_columns
from graftboost.auto.encoding import STATISTICS_FOLDS, Encoding
from graftboost.auto.rules import TreeSettings
from graftboost.auto.statistics import (
    MANY_ROWS,
    PseudoResiduals,
    TargetStatistic,
    codes_in,
    has_keys,
    is_significant,
    share_explained,
)
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.data.identity import DATES
from graftboost.core.data.schema import MAX_CATEGORIES, Schema
from graftboost.core.dataset import Dataset
from graftboost.core.learner.splitting import Split, Splitter

_MOST_CROSSED_COLUMNS, _MOST_CROSSES = 12, 36
_MOST_OUTPUTS = 8  # Of one table of statistics
_AGAINST_ARITHMETIC = ("use_missing", "zero_as_missing")


@attrs.frozen(eq=False, kw_only=True)
class Recipe:
    """An encoding, with the rows that it was learnt from. It encodes those without a leak."""

    encoding: Encoding
    data: Dataset
    residuals: PseudoResiduals
    splitter: Splitter
    numeric: NumericColumns | None = None  # If set, the last arithmetic is its linear fits.
    tree_settings: TreeSettings

    @classmethod
    def of(
        cls,
        data: Dataset,
        residuals: PseudoResiduals,
        splitter: Splitter,
        params: Mapping[str, Any],
        tree_settings: TreeSettings,
    ) -> "Recipe":
        """Derive calendars from dates, and replace many categories with their statistics."""
        schema = data.schema
        # Calendar columns are periodic, so they would break a monotone constraint on their date.
        monotone = monotone_columns(params, schema)
        dates = [at for at, kind in schema.kinds.items() if kind in DATES and at not in monotone]
        few = FEW_CATEGORIES if tree_settings.splits_categories else 0
        counts = {at: len(np.unique(codes_in(data, at))) for at in sorted(schema.levels)}
        many = [at for at in counts if counts[at] > few or _is_too_many(schema, at)]
        tables = [TargetStatistic.learn((at,), data, residuals, splitter.groups) for at in many]
        encoding = Encoding(schema=schema, missing=data.missing, dates=tuple(dates))
        recipe = cls(
            encoding=encoding,
            data=data,
            residuals=residuals,
            splitter=splitter,
            tree_settings=tree_settings,
        )
        if len(many) > 1 and may_combine(params):
            tables += recipe._informative_crosses(tables)
        statistics = tuple(recipe._of_best_outputs(table) for table in tables if len(table.keys))
        recipe = recipe.changed(statistics=statistics, replaced=tuple(many))
        if tree_settings.sets_category_parameters:  # Keep categories for those to act on.
            return recipe.changed(replaced=tuple(at for at in many if _is_too_many(schema, at)))
        return recipe

    def with_categories(self) -> "Recipe":
        """Keep the categories beside their statistics, in columns where they have many rows each.

        A statistic does not show a category that acts only together with another column.
        """

        def are_small(column: int) -> bool:
            counts = np.bincount(codes_in(self.data, column) + 1)
            return bool(np.square(counts).sum() / counts.sum() < MANY_ROWS / 2)

        schema, replaced = self.data.schema, self.encoding.replaced
        still = tuple(
            at
            for at in replaced
            if at not in schema.levels or _is_too_many(schema, at) or are_small(at)
        )
        return (
            self.changed(replaced=still)
            if self.tree_settings.splits_categories and still != replaced
            else self
        )

    def without_time(self, params: Mapping[str, Any]) -> "Recipe":
        """Hide the column that orders the rows in time, but for its calendar.

        Trees carry its latest level into all the future. That suits a trend, but no passing spell.
        """
        column, schema = self.splitter.time_column, self.data.schema
        if column is None or column in schema.levels or column in monotone_columns(params, schema):
            return self
        return self.changed(replaced=(*self.encoding.replaced, column))

    def with_combinations(self, pilot: Candidate, params: Mapping[str, Any]) -> "Recipe":
        """Combine the numeric columns that the `pilot` found the most important.

        Columns of few categories become statistics too, which give random thresholds an order.
        """
        data, schema, encoding = self.data, self.data.schema, self.encoding
        covered = {table.columns[0] for table in encoding.statistics} | set(encoding.replaced)
        few = [
            at
            for at in schema.levels
            if at not in covered and len(np.unique(codes_in(data, at))) > 2
        ]
        recipe = self
        if few and not self.tree_settings.sets_category_parameters:
            tables = (
                TargetStatistic.learn((at,), data, self.residuals, self.splitter.groups)
                for at in few
            )
            more = [self._of_best_outputs(table) for table in tables if len(table.keys)]
            recipe = self.changed(
                statistics=(*encoding.statistics, *more), replaced=(*encoding.replaced, *few)
            )
        if not may_combine(params) or any(name in params for name in _AGAINST_ARITHMETIC):
            return recipe
        # Of a distribution's gains, only the location's have the label's unit. So count splits.
        is_mixed = pilot.learners[0].components.objective.predicts_distribution
        measure = "weight" if is_mixed else "total_gain"
        gains = encoding.credit(np.sum([it.importance(measure) for it in pilot.learners], axis=0))
        gains[[*schema.levels, *(at for at, kind in schema.kinds.items() if kind in DATES)]] = 0
        gains[list(monotone_columns(params, schema))] = 0
        numeric = NumericColumns.of(self.data, gains, self.residuals)
        if numeric is None:
            return recipe
        pairs = numeric.best_pairs(pilot.learners[0].context)
        arithmetic = (*pairs, numeric.principal_components(), numeric.linear_fits())
        return attrs.evolve(recipe.changed(arithmetic=arithmetic), numeric=numeric)

    def all_rows(self) -> Dataset:
        """Encode all rows to train on."""
        return self._encoded(self.encoding, self.splitter.cover(STATISTICS_FOLDS))

    def fold(self, split: Split) -> Fold:
        """Encode both sides of a split, so that no held-out label enters any column."""
        encoding, splits = self.encoding, [split]
        if encoding.statistics:
            for inner in self.splitter.take(split.train).cover(STATISTICS_FOLDS):
                train, valid = np.zeros((2, self.data.num_rows), bool)
                train[split.train], valid[split.train] = inner.train, inner.valid
                splits.append(Split(train, valid))
        if self.numeric is not None:
            fits = self.numeric.linear_fits(split.train)
            encoding = attrs.evolve(encoding, arithmetic=(*encoding.arithmetic[:-1], fits))
        rows = self._encoded(encoding, splits)
        return Fold(rows.subset(split.train), rows.subset(split.valid))

    def _encoded(self, encoding: Encoding, splits: list[Split]) -> Dataset:
        data, tables = self.data, encoding.statistics
        values = [it.out_of_fold(data, data.schema, self.residuals, splits) for it in tables]
        return encoding.assemble(data, values)

    def changed(self, **changes: Any) -> "Recipe":
        """Return the recipe with some fields of its encoding replaced."""
        return attrs.evolve(self, encoding=attrs.evolve(self.encoding, **changes))

    def _guess(self, table: TargetStatistic, splits: list[Split]) -> Array:
        """Return the out-of-fold means, scaled for least squares with the rows' weights."""
        values = table.out_of_fold(self.data, self.data.schema, self.residuals, splits)
        return np.asarray(values[:, 1:] * np.sqrt(self.residuals.weights)[:, None])

    @property
    def _target(self) -> Array:
        return np.asarray(self.residuals.values * np.sqrt(self.residuals.weights)[:, None])

    def _of_best_outputs(self, table: TargetStatistic) -> TargetStatistic:
        """Of many outputs, keep those that the table tells most about, however rare their class."""
        if len(table.outputs) <= _MOST_OUTPUTS:
            return table
        guess = self._guess(table, self.splitter.cover(STATISTICS_FOLDS))
        order = np.argsort(-share_explained(self._target, guess), kind="stable")
        return table.of_outputs(np.sort(order[:_MOST_OUTPUTS]))

    def _informative_crosses(self, singles: list[TargetStatistic]) -> list[TargetStatistic]:
        """Return tables for the pairs of columns that tell clearly more together than apart."""
        data, target, splits = self.data, self._target, self.splitter.cover(STATISTICS_FOLDS)
        guesses = {table.columns[0]: self._guess(table, splits) for table in singles}
        strongest = sorted(guesses, key=lambda at: -share_explained(target, guesses[at]).mean())
        shares = {}
        for pair in itertools.combinations(sorted(strongest[:_MOST_CROSSED_COLUMNS]), 2):
            if not has_keys(pair, data.schema):
                continue
            table = TargetStatistic.learn(pair, data, self.residuals, self.splitter.groups)
            first = guesses[pair[0]]
            second, joint = _without(guesses[pair[1]], first), self._guess(table, splits)
            left, new = (_without(_without(each, first), second) for each in (target, joint))
            if is_significant(share := share_explained(left, new).mean(), data.num_rows):
                shares[table] = share
        return sorted(shares, key=lambda table: -shares[table])[:_MOST_CROSSES]


def _is_too_many(schema: Schema, column: int) -> bool:
    return schema.levels[column].count > MAX_CATEGORIES


def _without(values: Array, known: Array) -> Array:
    """Regress each column of `values` on the same column of `known`, and return the residuals."""
    factors = (values * known).sum(axis=0) / np.square(known).sum(axis=0).clip(1e-12)
    return np.asarray(values - factors * known)


def check_dates(rows: Dataset, encoding: Encoding, params: Mapping[str, Any]) -> None:
    """Refuse numbers in place of dates, and the reverse, for a record of version 1.

    Such a record has no kinds, so its dates are known only by their calendar columns. A date under
    a monotone constraint has none, and cannot be checked.
    """
    schema = encoding.schema
    if schema.kinds or not schema.names or not rows.schema.kinds:
        return
    for at, place in enumerate(schema.locate_in(rows.schema) or range(schema.num_features)):
        kind, was_date = rows.schema.kinds.get(place), at in encoding.dates
        is_known = was_date or not (at in schema.levels or "monotone_constraints" in params)
        if kind and is_known and was_date != (kind in DATES):
            raise DataError(
                f"In training, {schema.describe(at)} held {'dates' if was_date else 'numbers'}, "
                f"but in this data it holds {kind}."
            )
