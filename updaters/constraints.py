"""Monotone and interaction constraints: reading them, and applying them to a node."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError
from graftboost.core.base.parameters import Declaration, Parameter
from graftboost.core.compute.jit import bookkeeping
from graftboost.core.data.schema import Schema

LOWER, UPPER = 0, 1

_DIRECTIONS = Parameter("", tuple[int, ...], (), Declaration(choices=(-1, 0, 1)))
_GROUPS = Parameter("", tuple[Any, ...], (), Declaration())


def monotone_directions(given: Any, schema: Schema) -> Array:
    """Return -1, 0 or 1 for each feature. A list that is too short is filled with zeros."""
    name, directions = "monotone_constraints", np.zeros(schema.num_features, np.int64)
    if isinstance(given, Mapping):
        directions[_indices(given, schema, name)] = _DIRECTIONS.structure(
            name, list(given.values())
        )
    elif given is not None:
        listed = _DIRECTIONS.structure(name, given)
        if len(listed) > len(directions):
            raise ParameterError(
                f"{name!r} has {len(listed)} items for {len(directions)} features."
            )
        directions[: len(listed)] = listed
    for feature in schema.levels:
        if directions[feature]:
            raise ParameterError(
                f"{name!r} cannot order the categorical {schema.describe(feature)}."
            )
    return directions


def interaction_groups(given: Any, schema: Schema) -> Array:
    """Return a boolean (groups, features) table. No groups means no constraints."""
    name = "interaction_constraints"
    listed = () if given is None else _GROUPS.structure(name, given)
    if not all(isinstance(group, list | tuple | range | np.ndarray) for group in listed):
        raise ParameterError(f"{name!r} must be a list of lists of features; got {given!r}.")
    groups = np.zeros((len(listed), schema.num_features), np.bool_)
    for group, features in zip(groups, listed, strict=True):
        group[_indices(features, schema, name)] = True
    return groups


def _indices(features: Iterable[Any], schema: Schema, parameter: str) -> list[int]:
    try:
        return [schema.index_of(feature, parameter) for feature in features]
    except ParameterError as error:  # Programs written for XGBoost look for the first two words.
        raise ParameterError(f"Constrained features must be the data's: {error}") from None


@bookkeeping
def restrict_to_interactions(allowed: Array, groups: Array, path: Array) -> None:
    """Clear the features of `allowed` that may not follow those on the `path` from the root.

    A feature may follow if it is on the path, or in a group that holds the whole path.
    """
    if len(groups) == 0 or len(path) == 0:
        return
    marks = allowed.view(np.uint8)  # Bit 0 is `allowed`; bit 1 is set for what may follow.
    for feature in path:
        marks[feature] |= 2
    for group in range(len(groups)):
        holds_path = True
        for feature in path:
            holds_path &= groups[group, feature]
        if holds_path:
            for feature in range(len(marks)):
                marks[feature] |= 2 * groups[group, feature]
    for feature in range(len(marks)):
        marks[feature] = marks[feature] == 3


@bookkeeping
def separate_bounds(
    direction: int, left_weight: float, right_weight: float, left: Array, right: Array
) -> None:
    """Under a monotone constraint, bound two siblings' weights at the middle between them.

    `left` and `right` are their (LOWER, UPPER) bounds. Descendants inherit those, and so keep the
    order.
    """
    middle = (left_weight + right_weight) / 2
    if direction > 0:
        left[UPPER] = right[LOWER] = middle
    elif direction < 0:
        left[LOWER] = right[UPPER] = middle
