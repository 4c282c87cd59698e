"""Making bin mappers from a sample."""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.bins.corrections import (
    Corrections,
    corrected,
    find_corrections,
    with_dominant_values_apart,
)
from graftboost.core.bins.edges import FoundEdges, find_edges
from graftboost.core.bins.mappers import BinMappers, limits_around
from graftboost.core.bins.sample import Sample, SortedColumns
from graftboost.core.compute.pool import map_tasks
from graftboost.core.data.buckets import Buckets, as_wide_thresholds
from graftboost.core.data.numbers import as_float32
from graftboost.core.data.schema import MAX_CATEGORIES


def fit_to_weights(sample: Sample, weight: Array | None) -> BinMappers:
    """Cut each feature into bins of equal weight."""
    masses = None if weight is None else weight[sample.local_rows].astype(np.float64)
    return BinFitter(sample).fit(masses)


class BinFitter:
    """Makes a sample's bins. With `is_reused` it keeps the sorted columns, to fit other masses.

    Edges are found from float32 values. They are found again from the unrounded values for the
    *wide* features: those in which float32 merges values that bins would have kept apart.
    """

    def __init__(self, sample: Sample, is_reused: bool = False) -> None:
        self.sample, self._from_first = sample, sample.shard.communicator.from_first
        schema, parameters = sample.schema, sample.parameters
        self._bins = parameters.bins_by_feature(schema)
        self._forced = parameters.forced_edges(schema)
        for feature, edges in self._forced.items():
            self._bins[feature] -= len(edges)
            if self._bins[feature] < 1:
                raise ParameterError(
                    f"'forced_bins' has more edges for {schema.describe(feature)} "
                    "than max_bin allows."
                )
        for feature, levels in schema.levels.items():
            if levels.count > MAX_CATEGORIES:
                raise DataError(
                    f"There are {levels.count} categories in {schema.describe(feature)}; "
                    f"the limit is {MAX_CATEGORIES}."
                )
        self._sorted: list[SortedColumns] | None = None
        if is_reused and sample.shard.is_first:
            self._sorted = sample.map_sorted(lambda columns: columns, with_order=True)
        self._sorted_wide: list[SortedColumns] = []
        self._corrections: dict[bool, Corrections] = {}
        if is_reused:  # So that the corrections do not depend on which masses come first.
            self.fit(None)

    def fit(self, masses: Array | None) -> BinMappers:
        """Cut each feature into bins of equal float64 `masses`, one for each of `local_rows`."""
        sample, schema = self.sample, self.sample.schema
        masses = masses if masses is None else sample.shard.collect(masses)
        found = self._corrected(self._from_first(lambda: self._find(masses)), are_wide=False)
        replaced: dict[int, Array] = {
            feature: np.union1d(as_float32(edges) + np.float32(0), _edges_of(found, feature))
            for feature, edges in self._forced.items()
        }
        replaced |= {at: np.arange(1, levels.count) for at, levels in schema.levels.items()}
        default_values, default_shares = found.default_values.copy(), found.default_shares.copy()
        buckets = Buckets()
        if len(features := self._corrections[False].merged):
            wide = self._from_first(lambda: self._find_wide(features, masses))
            wide = self._corrected(wide, are_wide=True)
            unrounded = self._from_first(lambda: self._wide_edges(wide))
            buckets = Buckets.at(unrounded)
            default_values[features] = buckets.number_cells(features, wide.default_values[features])
            default_shares[features] = wide.default_shares[features]
            replaced |= {at: buckets.numbers(at, own) for at, own in unrounded.items()}
        starts, limits = limits_around(found.edges, found.counts, replaced)
        return BinMappers(
            parameters=sample.parameters,
            starts=starts,
            limits=limits,
            is_categorical=~sample.is_numeric,
            default_values=default_values,
            default_shares=default_shares,
            buckets=buckets,
        )

    def _corrected(self, found: FoundEdges, are_wide: bool) -> FoundEdges:
        if are_wide not in self._corrections:
            self._corrections[are_wide] = find_corrections(self.sample, found, self._bins, are_wide)
        corrections = self._corrections[are_wide]
        found = corrected(found, corrections)
        if self.sample.parameters.min_data_in_bin > 1:
            return found
        return with_dominant_values_apart(found, corrections, self._bins)

    def _find(self, masses: Array | None, columns: list[SortedColumns] | None = None) -> FoundEdges:
        sample, columns = self.sample, columns or self._sorted

        def find(batch: SortedColumns) -> FoundEdges:
            least_rows = sample.parameters.min_data_in_bin
            return find_edges(batch, len(sample.rows), masses, self._bins, least_rows)

        if columns is None:
            batches = sample.map_sorted(find, with_order=masses is not None)
        else:
            batches = map_tasks(sample.threads, lambda batch: find(columns[batch]), len(columns))
        return FoundEdges(*map(np.concatenate, zip(*batches, strict=True)))

    def _find_wide(self, features: Array, masses: Array | None) -> FoundEdges:
        """Return float64 edges for those features, and none for the others."""
        self._sorted_wide = self._sorted_wide or self.sample.sorted_wide(features)
        found = self._find(masses, self._sorted_wide)

        def spread(values: Array) -> Array:
            result = np.zeros(len(self._bins), values.dtype)
            result[features] = values
            return result

        return FoundEdges(found.edges, *map(spread, found[1:]))

    def _wide_edges(self, found: FoundEdges) -> dict[int, Array]:
        """Return the wide features' edges, using a float32 threshold wherever that splits alike.

        That is where the value before an edge rounds to a lower float32. A model that splits only
        there is an ordinary one, which XGBoost can load.
        """
        result = {}
        for column in self._sorted_wide:
            feature = column.first_feature
            edges = _edges_of(found, feature)
            seen = np.unique(np.concatenate([column.values, edges, [0, found.lowest[feature]]]))
            before, rounded = seen[np.searchsorted(seen, edges) - 1], as_float32(edges)
            edges = np.where(as_float32(before) < rounded, as_wide_thresholds(rounded), edges)
            result[feature] = np.union1d(edges[np.isfinite(edges)], self._forced.get(feature, ()))
        return result


def _edges_of(found: FoundEdges, feature: int) -> Array:
    return found.edges[found.counts[:feature].sum() :][: found.counts[feature]]
