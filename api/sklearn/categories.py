"""Making columns of numbers categorical."""

from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from graftboost.auto.encoding import with_columns
from graftboost.core.base.errors import ParameterError
from graftboost.core.data.feature_input import Table, is_frame
from graftboost.core.data.identity import Kind
from graftboost.core.data.schema import CATEGORICAL, Levels
from graftboost.core.dataset import Dataset


def with_categories(X: Any, columns: Any, **fields: Any) -> Table:
    """Read `X`, with each distinct value of some `columns` as a category.

    They are names, indices or a mask. `fields` are a Dataset's `feature_types` and `missing`.
    """
    data = Dataset(X, **fields)
    schema, levels, codes = data.schema, dict(data.schema.levels), {}
    listed = (
        list(columns)
        if isinstance(columns, Iterable) and not isinstance(columns, str)
        else [columns]
    )
    if listed and all(isinstance(each, bool | np.bool_) for each in listed):
        if len(listed) != schema.num_features:
            raise ParameterError(
                f"A mask of 'categorical_features' needs {schema.num_features} values."
            )
        listed = np.flatnonzero(listed).tolist()
    for column in (schema.index_of(each, "categorical_features") for each in listed):
        if column in levels:  # Text that spells numbers is to stay categorical too.
            levels[column] = attrs.evolve(levels[column], are_declared=True)
            continue
        if schema.kinds.get(column, Kind.NUMBERS) != Kind.NUMBERS:
            raise ParameterError(
                f"To be categorical, {schema.describe(column)} must hold numbers or text."
            )
        values = data.features.read_wide(slice(None), np.array([column]))[:, 0]
        exact, is_known = data.features.verbatim(column), ~np.isnan(values)
        names, numbers = np.unique(
            (values if exact is None else exact)[is_known], return_inverse=True
        )
        codes[column] = np.full(len(values), np.nan)
        codes[column][is_known] = numbers
        whole = (
            int(it) if isinstance(it, float) and it.is_integer() else it for it in names.tolist()
        )
        levels[column] = Levels(len(names), tuple(whole))
    types = schema.types or ("float",) * schema.num_features
    schema = attrs.evolve(
        schema,
        levels=levels,
        types=tuple(CATEGORICAL if at in levels else kind for at, kind in enumerate(types)),
        kinds={**schema.kinds, **dict.fromkeys(codes, Kind.CATEGORIES)},
    )
    return Table(with_columns(data.features, codes, codes.__getitem__), schema, is_frame(X))
