"""The schema that a table's partitions would have as one frame."""

import functools
from collections.abc import Sequence
from itertools import chain

import attrs

from graftboost.core.base.errors import DataError, blaming
from graftboost.core.data.identity import merged_names
from graftboost.core.data.schema import CATEGORICAL, Levels, Schema


def merged(schemas: Sequence[Schema], sizes: Sequence[int]) -> Schema:
    """Merge the schemas of pieces of those sizes. An empty one may only add declared categories."""
    filled = [schema for schema, size in zip(schemas, sizes, strict=True) if size]
    first = filled[0]
    for place, schema in enumerate(schemas):
        with blaming(f"partition from row {sum(sizes[:place])}"):
            if (schema.names, schema.num_features) != (first.names, first.num_features):
                columns = (it.names or it.num_features for it in (schema, first))
                raise DataError("Its columns are {}, but the first's are {}.".format(*columns))
            if sizes[place]:
                first = first.with_kinds_of(schema)
    levels = {
        feature: _merged_levels(
            [it.levels[feature] for it in schemas if feature in it.levels], first.describe(feature)
        )
        for feature in sorted(set(chain.from_iterable(schema.levels for schema in filled)))
    }
    types = first.types and tuple(
        CATEGORICAL if CATEGORICAL in kinds else kinds[0] if len(set(kinds)) == 1 else "float"
        for kinds in zip(*(schema.types or () for schema in filled), strict=True)
    )
    return attrs.evolve(first, types=types, levels=levels)


def _merged_levels(parts: Sequence[Levels], subject: str) -> Levels:
    if all(part.names is None for part in parts):
        return Levels(max(part.count for part in parts))
    names = list(functools.reduce(merged_names, (part.names or () for part in parts)))
    are_declared = all(part.are_declared for part in parts)
    if not are_declared:  # Dask joins declared categories in the order in which they come.
        try:
            names.sort()
        except TypeError:
            raise DataError(f"The categories of {subject} are of mixed types.") from None
    return Levels(len(names), tuple(names), are_declared=are_declared)
