"""Fixing a Dataset's bins ahead of training (`Dataset.binned`), and describing them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graftboost.core.base import machine
from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.base.routing import Router
from graftboost.core.bins.fitting import fit_to_weights
from graftboost.core.bins.lookup import BinLookup, bins_of
from graftboost.core.bins.mappers import BinMappers
from graftboost.core.bins.parameters import BinParameters
from graftboost.core.bins.sample import Sample
from graftboost.core.data.features import Features
from graftboost.core.data.schema import Schema
from graftboost.core.data.targets import Targets


def mappers_for(
    features: Features,
    schema: Schema,
    targets: Targets,
    fixed: BinMappers | None,
    given: Mapping[str, Any],
) -> BinMappers:
    """Return the mappers for the `given` bin parameters, reusing the `fixed` ones if they match."""
    if fixed is not None and not given:
        return fixed
    if features.num_rows == 0:
        raise DataError("The Dataset has no rows to make bins from.")
    router = Router({}, given)
    parameters = router.build(BinParameters)
    if unknown := router.explain_leftovers((), frozenset())[0]:
        raise ParameterError(" ".join(unknown))
    if fixed is not None and fixed.parameters == parameters:
        return fixed
    threads = machine.usable_threads(0)
    return fit_to_weights(Sample(features, schema, targets, parameters, threads), targets.weight)


def describe_bins(features: Features, schema: Schema, mappers: BinMappers, rows: int) -> str:
    """Return each feature's edges or categories, then the first rows' bin indices."""
    lines = [f"{features.num_rows} rows, {features.num_columns} features; bin 0 is missing"]
    for feature, is_constant in enumerate(mappers.is_constant):
        if is_constant:
            bins = "constant, dropped"
        elif levels := schema.levels.get(feature):
            bins = f"categories {list(levels.names or range(levels.count))}"
        else:
            bins = f"edges [{', '.join(map(str, mappers.edges(feature)))}]"
        lines.append(f"{schema.describe(feature)}: {bins}")
    values = mappers.buckets.applied_to(features.at_bin_precision()).read(slice(0, rows))
    bin_indices = bins_of(BinLookup.of(mappers), np.arange(features.num_columns), values)
    lines += [f"row {row}: {' '.join(map(str, of_row))}" for row, of_row in enumerate(bin_indices)]
    return "\n".join(lines)
