"""Fixing a data set's bins ahead of training, and describing them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from graftboost.core import machine
from graftboost.core.bins.codes import Coder, codes_of
from graftboost.core.bins.fitting import fit_to_weights
from graftboost.core.bins.mappers import BinMappers
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.bins.sample import Sample
from graftboost.core.errors import DataError, ParameterError
from graftboost.core.routing import Router

if TYPE_CHECKING:
    from graftboost.core.data.dataset import Dataset


def mappers_for(data: "Dataset", given: Mapping[str, Any]) -> BinMappers:
    """Return the mappers that training on `data` with those bin parameters would use."""
    if data.mappers is not None and not given:
        return data.mappers
    if data.num_rows == 0:
        raise DataError("The Dataset has no rows to make bins from.")
    router = Router({}, given)
    parameters = router.build(BinParameters)
    if unknown := router.explain_leftovers((), frozenset())[0]:
        raise ParameterError(" ".join(unknown))
    if data.mappers is not None and data.mappers.parameters == parameters:
        return data.mappers
    threads = machine.usable_threads(0)
    return fit_to_weights(
        Sample(data.features, data.schema, data.targets, parameters, threads), data.weight
    )


def describe_bins(data: "Dataset", mappers: BinMappers, rows: int) -> str:
    """Return each feature's edges or categories, then the first rows' codes."""
    schema = data.schema
    lines = [f"{data.num_rows} rows, {data.num_features} features; code 0 is missing"]
    for feature, is_constant in enumerate(mappers.is_constant):
        if is_constant:
            bins = "constant, dropped"
        elif levels := schema.levels.get(feature):
            bins = f"categories {list(levels.names or range(levels.count))}"
        else:
            bins = f"edges [{', '.join(map(str, mappers.edges(feature)))}]"
        lines.append(f"{schema.describe(feature)}: {bins}")
    values = mappers.buckets.applied_to(data.features.at_bin_precision()).read(slice(0, rows))
    codes = codes_of(Coder.of(mappers), np.arange(data.num_features), values)
    lines += [f"row {row}: {' '.join(map(str, of_row))}" for row, of_row in enumerate(codes)]
    return "\n".join(lines)
