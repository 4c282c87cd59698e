"""Making bin mappers from a sample."""

import numpy as np

from graftboost.core.arrays import Array
from graftboost.core.bins.edges import FoundEdges, find_edges
from graftboost.core.bins.mappers import BinMappers, limits_around
from graftboost.core.bins.sample import Sample, SortedColumns
from graftboost.core.compute.pool import map_tasks
from graftboost.core.data.schema import MAX_CATEGORIES
from graftboost.core.errors import DataError, ParameterError


def fit_to_weights(sample: Sample, weight: Array | None) -> BinMappers:
    """Cut each feature into bins of equal weight."""
    masses = None if weight is None else weight[sample.local_rows].astype(np.float64)
    return fit_mappers(sample, masses)


def fit_mappers(
    sample: Sample,
    masses: Array | None,
    presorted: list[SortedColumns] | None = None,
    threads: int = 1,
) -> BinMappers:
    """Cut each feature into bins of equal float64 `masses`, one for each of `sample.local_rows`.

    A caller that does this again and again keeps the sorted columns, and passes them in.
    """
    masses = masses if masses is None else sample.shard.collect(masses)
    return sample.shard.communicator.from_first(lambda: _fit(sample, masses, presorted, threads))


def _fit(
    sample: Sample, masses: Array | None, presorted: list[SortedColumns] | None, threads: int
) -> BinMappers:
    schema, parameters = sample.schema, sample.parameters
    bins, forced = parameters.bins_by_feature(schema), parameters.forced_edges(schema)
    for feature, edges in forced.items():
        bins[feature] -= len(edges)
        if bins[feature] < 1:
            raise ParameterError(
                f"'forced_bins' has more edges for {schema.describe(feature)} than max_bin allows."
            )

    def find(columns: SortedColumns) -> FoundEdges:
        return find_edges(columns, len(sample.rows), masses, bins, parameters.min_data_in_bin)

    if presorted is None:
        lots = sample.map_sorted(find, with_order=masses is not None)
    else:
        lots = map_tasks(threads, lambda lot: find(presorted[lot]), len(presorted))
    found = FoundEdges(*map(np.concatenate, zip(*lots, strict=True)))

    ends = np.cumsum(found.counts)
    replaced = {
        feature: np.union1d(
            edges, found.edges[ends[feature] - found.counts[feature] : ends[feature]]
        )
        for feature, edges in forced.items()
    }
    for feature, levels in schema.levels.items():
        if levels.count > MAX_CATEGORIES:
            raise DataError(
                f"There are {levels.count} categories in {schema.describe(feature)}; "
                f"the limit is {MAX_CATEGORIES}."
            )
        replaced[feature] = np.arange(1, levels.count)
    starts, limits = limits_around(found.edges, found.counts, replaced)
    return BinMappers(
        parameters=parameters,
        starts=starts,
        limits=limits,
        is_categorical=np.isin(np.arange(schema.num_features), list(schema.levels)),
        usual_values=found.usual_values,
        usual_shares=found.usual_shares,
    )
