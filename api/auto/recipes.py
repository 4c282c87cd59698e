"""Deciding which columns to derive, and carrying the user's constraints over to them."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from graftboost.auto.encoding import Encoding, Recipe
from graftboost.auto.rules import Accepted
from graftboost.auto.statistics import Evidence, Statistic, keys_of
from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError
from graftboost.core.data.identity import DATES
from graftboost.core.data.schema import MAX_CATEGORIES, Schema
from graftboost.core.dataset import Dataset
from graftboost.updaters.constraints import interaction_groups, monotone_directions

_FEW_LEVELS = 8
_MOST_PAIRED_COLUMNS = 12
_MOST_PAIRS = 36
_LEAST_SHARE = 0.005  # Of the variance that a pair's columns leave
_LEAST_SIGMAS = 4


def recipe_for(
    raw: Dataset, evidence: Evidence, params: Mapping[str, Any], accepted: Accepted
) -> Recipe:
    schema = raw.schema
    # A calendar runs in circles, so it would break a monotone constraint on its date.
    directions = monotone_directions(params.get("monotone_constraints"), schema)
    dates = tuple(at for at, kind in schema.kinds.items() if kind in DATES and not directions[at])
    if not schema.levels:
        return Recipe(dates=dates)
    cells, columns = raw.features.read(slice(None)), sorted(schema.levels)
    few = _FEW_LEVELS if accepted.splits_categories else 0
    many = [
        at
        for at in columns
        if len(np.unique(cells[:, at])) > few or schema.levels[at].count > MAX_CATEGORIES
    ]
    groupings: list[tuple[int, ...]] = [(at,) for at in many]
    if len(many) > 1 and "interaction_constraints" not in params:
        groupings += _telling_pairs(cells, many, schema, evidence)
    if accepted.has_category_rules:  # The user's parameters need something to act on.
        many = [at for at in many if schema.levels[at].count > MAX_CATEGORIES]
    return Recipe(dates=dates, groupings=tuple(groupings), replaced=tuple(many))


def check_dates(rows: Dataset, encoding: Encoding, params: Mapping[str, Any]) -> None:
    """Refuse numbers in place of dates, and the reverse, for a record of version 1, without kinds.

    Its dates are the columns that have a calendar, which one under a monotone constraint lacks.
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


def _telling_pairs(
    cells: Array, many: list[int], schema: Schema, evidence: Evidence
) -> list[tuple[int, ...]]:
    """Return the pairs of columns whose statistic says clearly more than their own two do."""

    def statistic(*columns: int) -> Array:
        _, values = Statistic.learn(columns, keys_of(cells, columns, schema), evidence)
        return values[:, 1:] * np.sqrt(evidence.weights)[:, None]

    pulls = evidence.pulls / np.sqrt(evidence.weights)[:, None]
    singles = {at: statistic(at) for at in many}
    strongest = sorted(many, key=lambda at: -_share_explained(pulls, singles[at]))
    shares: dict[tuple[int, ...], float] = {}
    for pair in itertools.combinations(sorted(strongest[:_MOST_PAIRED_COLUMNS]), 2):
        first = singles[pair[0]]
        second = _without(singles[pair[1]], first)
        left, new = (_without(_without(each, first), second) for each in (pulls, statistic(*pair)))
        shares[pair] = _share_explained(left, new)
    least = max(_LEAST_SHARE, _LEAST_SIGMAS**2 / len(cells))
    telling = [pair for pair, share in shares.items() if share > least]
    return sorted(telling, key=lambda pair: -shares[pair])[:_MOST_PAIRS]


def _without(values: Array, known: Array) -> Array:
    """Return what a least-squares multiple of each `known` column leaves of that of `values`."""
    factors = (values * known).sum(axis=0) / np.square(known).sum(axis=0).clip(1e-12)
    return np.asarray(values - factors * known)


def _share_explained(values: Array, guess: Array) -> float:
    """Return the mean squared correlation of two tables' columns; a negative one counts as 0."""
    sizes = np.square(values).sum(axis=0) * np.square(guess).sum(axis=0)
    return float(np.mean((values * guess).sum(axis=0).clip(0) ** 2 / sizes.clip(1e-12)))


def carried_over(params: Mapping[str, Any], encoding: Encoding) -> dict[str, Any]:
    """Return the parameters that speak of every column, with the derived ones added."""
    changed: dict[str, Any] = {}
    sources = [columns[0] for columns, _ in encoding.derived()]
    if sources and (given := params.get("interaction_constraints")) is not None:
        groups = interaction_groups(given, encoding.schema)
        groups = np.concatenate([groups, groups[:, sources]], axis=1)
        # By name where there are names, since a place might be another column's name.
        keys = np.array(encoding.names() or range(groups.shape[1]), object)
        changed["interaction_constraints"] = [keys[group].tolist() for group in groups]
    bins = np.asarray(params.get("max_bin_by_feature", ()))
    if sources and bins.shape == (encoding.schema.num_features,):
        changed["max_bin_by_feature"] = [*bins.tolist(), *bins[sources].tolist()]
    return changed
