"""Deciding which columns to derive, and carrying the user's constraints over to them."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from graftboost.auto.encoding import Encoding, Recipe
from graftboost.auto.statistics import Evidence, keys_of
from graftboost.core.data.dataset import Dataset
from graftboost.core.data.feature_input import is_frame
from graftboost.core.data.frames import date_columns
from graftboost.updaters.constraints import interaction_groups, monotone_directions

FEW_LEVELS = 8
MOST_PAIRS = 36


def recipe_for(
    given: Any, raw: Dataset, evidence: Evidence, params: Mapping[str, Any], splits_categories: bool
) -> Recipe:
    """`given` is the user's table, of which `raw` was made."""
    directions = monotone_directions(params.get("monotone_constraints"), raw.schema)
    dates = tuple(
        at for at in (date_columns(given) if is_frame(given) else ()) if not directions[at]
    )
    if not raw.schema.levels:
        return Recipe(dates=dates)
    cells = raw.features.read(slice(None))
    sizes = {
        at: len(np.unique(keys_of(cells, (at,), raw.schema))) for at in sorted(raw.schema.levels)
    }
    many = tuple(at for at, size in sizes.items() if size > FEW_LEVELS or not splits_categories)
    groupings = [(at,) for at in many]
    if params.get("interaction_constraints") is None:
        groupings += list(itertools.combinations(many, 2))[:MOST_PAIRS]
    return Recipe(dates=dates, groupings=tuple(groupings), replaced=many)


def carried_over(params: Mapping[str, Any], encoding: Encoding) -> dict[str, Any]:
    """Return the parameters that speak of every column, with the derived ones added."""
    changed: dict[str, Any] = {}
    sources = [columns[0] for columns, _ in encoding.derived()]
    if sources and (given := params.get("interaction_constraints")) is not None:
        groups = interaction_groups(given, encoding.schema)
        groups = np.concatenate([groups, groups[:, sources]], axis=1)
        changed["interaction_constraints"] = [np.flatnonzero(group).tolist() for group in groups]
    bins = params.get("max_bin_by_feature")
    if sources and np.shape(bins) == (encoding.schema.num_features,):
        own = np.asarray(bins)
        changed["max_bin_by_feature"] = [*own.tolist(), *own[sources].tolist()]
    return changed
