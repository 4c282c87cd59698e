"""Deciding which columns to derive, and carrying the user's constraints over to them."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from graftboost.auto.encoding import Encoding, Recipe
from graftboost.auto.rules import TreeSettings
from graftboost.auto.statistics import PseudoResiduals, TargetStatistic, keys_of
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.data.identity import DATES
from graftboost.core.data.schema import MAX_CATEGORIES, Schema
from graftboost.core.dataset import Dataset
from graftboost.updaters.constraints import interaction_groups, monotone_directions

_FEW_CATEGORIES = 8
_MOST_PAIRED_COLUMNS = 12
_MOST_PAIRS = 36
# A pair must explain this share of the variance that its two columns leave, and its correlation
# must be this many standard errors above zero.
_LEAST_SHARE, _LEAST_SIGMAS = 0.005, 4


def recipe_for(
    raw: Dataset, residuals: PseudoResiduals, params: Mapping[str, Any], tree_settings: TreeSettings
) -> Recipe:
    """Choose calendar columns for dates, and target statistics for columns of many categories."""
    schema = raw.schema
    # Calendar columns are periodic, so they would break a monotone constraint on their date.
    directions = monotone_directions(params.get("monotone_constraints"), schema)
    dates = tuple(at for at, kind in schema.kinds.items() if kind in DATES and not directions[at])
    if not schema.levels:
        return Recipe(dates=dates)
    cells, columns = raw.features.read(slice(None)), sorted(schema.levels)
    few = _FEW_CATEGORIES if tree_settings.splits_categories else 0
    many = [
        at
        for at in columns
        if len(np.unique(cells[:, at])) > few or schema.levels[at].count > MAX_CATEGORIES
    ]
    groupings: list[tuple[int, ...]] = [(at,) for at in many]
    if len(many) > 1 and "interaction_constraints" not in params:
        groupings += _informative_pairs(cells, many, schema, residuals)
    if tree_settings.sets_category_parameters:  # Keep categories for those to act on.
        many = [at for at in many if schema.levels[at].count > MAX_CATEGORIES]
    return Recipe(dates=dates, groupings=tuple(groupings), replaced=tuple(many))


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


def _informative_pairs(
    cells: Array, many: list[int], schema: Schema, residuals: PseudoResiduals
) -> list[tuple[int, ...]]:
    """Return the pairs of columns whose joint statistic adds clearly to their separate ones."""

    def statistic(*columns: int) -> Array:
        _, values = TargetStatistic.learn(columns, keys_of(cells, columns, schema), residuals)
        return values[:, 1:] * np.sqrt(residuals.weights)[:, None]

    target = residuals.weighted / np.sqrt(residuals.weights)[:, None]
    singles = {at: statistic(at) for at in many}
    strongest = sorted(many, key=lambda at: -_share_explained(target, singles[at]))
    shares: dict[tuple[int, ...], float] = {}
    for pair in itertools.combinations(sorted(strongest[:_MOST_PAIRED_COLUMNS]), 2):
        first = singles[pair[0]]
        second = _without(singles[pair[1]], first)
        left, new = (_without(_without(each, first), second) for each in (target, statistic(*pair)))
        shares[pair] = _share_explained(left, new)
    least = max(_LEAST_SHARE, _LEAST_SIGMAS**2 / len(cells))
    informative = [pair for pair, share in shares.items() if share > least]
    return sorted(informative, key=lambda pair: -shares[pair])[:_MOST_PAIRS]


def _without(values: Array, known: Array) -> Array:
    """Regress each column of `values` on the same column of `known`, and return the residuals."""
    factors = (values * known).sum(axis=0) / np.square(known).sum(axis=0).clip(1e-12)
    return np.asarray(values - factors * known)


def _share_explained(values: Array, guess: Array) -> float:
    """Return the mean squared correlation of two tables' columns; a negative one counts as 0."""
    sizes = np.square(values).sum(axis=0) * np.square(guess).sum(axis=0)
    return float(np.mean((values * guess).sum(axis=0).clip(0) ** 2 / sizes.clip(1e-12)))


def extended_to_derived(params: Mapping[str, Any], encoding: Encoding) -> dict[str, Any]:
    """Return the per-column parameters, extended to the derived columns."""
    changed: dict[str, Any] = {}
    sources = [columns[0] for columns, _ in encoding.derived_columns()]
    if sources and (given := params.get("interaction_constraints")) is not None:
        groups = interaction_groups(given, encoding.schema)
        groups = np.concatenate([groups, groups[:, sources]], axis=1)
        # By name where there are names, since an index might be another column's name.
        keys = np.array(encoding.names() or range(groups.shape[1]), object)
        changed["interaction_constraints"] = [keys[group].tolist() for group in groups]
    bins = np.asarray(params.get("max_bin_by_feature", ()))
    if sources and bins.shape == (encoding.schema.num_features,):
        changed["max_bin_by_feature"] = [*bins.tolist(), *bins[sources].tolist()]
    return changed
