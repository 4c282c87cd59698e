"""Correcting the edges from a float32 sample, by what a census of all rows finds."""

from typing import NamedTuple

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.bins.census import CELL, Census, Known, take_census
from graftboost.core.bins.edges import FoundEdges
from graftboost.core.bins.lookup import policies_of
from graftboost.core.bins.sample import Sample
from graftboost.core.data.numbers import as_float32
from graftboost.core.data.precision import differ

# A value in this share of the rows is *dominant*. The few beyond it, such as a marker of -1 in a
# column of zeros and amounts, would be lost in its bin.
_DOMINANT_SHARE, _LEAST_BINS = 1 / 8, 8


class Corrections(NamedTuple):
    """What a sample's edges lack, under any weighting of its rows."""

    rare: Array  # CELL: values that the sample lacks, and that are to have a bin
    default_shares: Array  # (features,) among all rows, where the sample had one value only
    # (features,) each, as in FoundEdges but among the values that the sample lacks
    lowest: Array
    above_default: Array
    merged: Array  # Features in which one float32 value fills a bin, but stands for several


def find_corrections(sample: Sample, found: FoundEdges, bins: Array, are_wide: bool) -> Corrections:
    """Take a census of the features that need one. All workers must call this."""
    is_numeric, is_constant = sample.is_numeric, found.default_shares == 1
    lists_others = found.has_room & (is_numeric | is_constant) & sample.is_partial
    # Float32 costs nothing where it merges fewer rows than a bin would hold anyway.
    may_merge = is_numeric & (found.has_room | (found.default_shares * bins >= 1))
    may_merge &= sample.has_wide_values and not are_wide
    may_hide = is_numeric & _has_dominant_value(found, bins) & sample.is_partial
    is_lowest = may_hide & (found.lowest == found.default_values)
    is_highest = may_hide & np.isnan(found.above_default)
    is_counted = lists_others | may_merge | is_lowest | is_highest
    lowest, above_default = np.full((2, len(bins)), np.nan, found.lowest.dtype)
    if not is_counted.any():
        no_cells, no_features = np.empty(0, CELL), np.empty(0, np.intp)
        return Corrections(no_cells, found.default_shares, lowest, above_default, no_features)

    features, values = _bin_starts(found, is_counted, with_nan=True)
    default_values = found.default_values.astype(np.float64)
    known = Known(
        starts=np.searchsorted(features, np.arange(len(bins) + 1)),
        values=values.astype(np.float64),
        listed_below=np.select([lists_others, is_lowest], [np.inf, default_values], -np.inf),
        listed_above=np.where(is_highest, default_values, np.inf),
        policies=policies_of(sample.parameters, ~is_numeric),
        rounds=not are_wide,
    )
    census = take_census(sample.source, sample.targets, known, sample.threads)
    default = found.default_values[features]
    is_default = (values == default) | (np.isnan(values) & np.isnan(default))
    # Each other known value that occurs is counted as one row, which is enough to tell a constant.
    other_rows = np.bincount(features, (census.rows > 0) & ~is_default, len(bins))
    other_rows += np.bincount(census.others["feature"], census.others["rows"], len(bins))
    shares = 1 - other_rows / sample.total_rows

    others = census.others[np.lexsort((census.others["value"], census.others["feature"]))]
    is_merged = np.zeros(len(bins), np.bool_)
    are_merged = may_merge[features] & _are_merged(census)
    if (are_merged & ~found.has_room[features]).any():
        known = known._replace(counts_repeats=True)
        rows = take_census(sample.source, sample.targets, known, sample.threads).rows
        are_merged &= found.has_room[features] | (rows * bins[features] >= sample.total_rows)
    is_merged[features[are_merged]] = True
    if not are_wide:
        unrounded = others["value"].copy()
        others["value"] = as_float32(unrounded)
        is_repeat = ~_starts_run(others)[1:] & differ(unrounded[:-1], unrounded[1:])
        is_merged[others["feature"][1:][is_repeat]] = True
    beyond = others[may_hide[others["feature"]]]
    above = beyond[beyond["value"] > default_values[beyond["feature"]]]
    np.fmin.at(lowest, beyond["feature"], beyond["value"])
    np.fmin.at(above_default, above["feature"], above["value"])
    room = bins - found.counts - ~np.isnan(found.lowest)
    return Corrections(
        rare=_chosen(others, room, sample.parameters.min_data_in_bin),
        default_shares=np.where(lists_others & is_constant, shares, found.default_shares),
        lowest=lowest,
        above_default=above_default,
        merged=np.flatnonzero(is_merged & may_merge),
    )


def corrected(found: FoundEdges, corrections: Corrections) -> FoundEdges:
    """Return the edges with a bin for each rare value."""
    found, rare = found._replace(default_shares=corrections.default_shares), corrections.rare
    if not len(rare):
        return found
    features, values = _bin_starts(found, np.ones(len(found.counts), np.bool_), with_nan=False)
    features = np.append(features, rare["feature"])
    values = np.append(values, rare["value"].astype(values.dtype) + 0)  # Adding turns -0 into 0.
    order = np.lexsort((values, features))
    features, values = features[order], values[order]
    is_first = np.diff(features, prepend=-1) > 0
    lowest = found.lowest.copy()
    lowest[features[is_first]] = values[is_first]
    counts = np.bincount(features[~is_first], minlength=len(lowest))
    return found._replace(edges=values[~is_first], counts=counts, lowest=lowest)


def with_dominant_values_apart(
    found: FoundEdges, corrections: Corrections, bins: Array
) -> FoundEdges:
    """Return edges that part a dominant value in the first or last bin from the values beyond it.

    The feature has no bin to spare, so its middle edge makes way.
    """
    features = np.flatnonzero(_has_dominant_value(found, bins) & (found.counts > 0))
    default, counts = found.default_values[features], found.counts[features]
    starts = np.cumsum(found.counts)[features] - counts
    lowest = np.fmin(found.lowest, corrections.lowest)[features]
    above = np.fmin(found.above_default, corrections.above_default)[features]
    hides_lower = (lowest < default) & (default < found.edges[starts])
    hides_higher = np.isfinite(above) & (default >= found.edges[starts + counts - 1])
    edges = found.edges.copy()
    for at in np.flatnonzero(hides_lower | hides_higher):
        own = edges[starts[at] :][: counts[at]]
        own[len(own) // 2] = default[at] if hides_lower[at] else above[at]
        own.sort()
    return found._replace(edges=edges)


def _has_dominant_value(found: FoundEdges, bins: Array) -> Array:
    is_dominant = (found.default_shares >= _DOMINANT_SHARE) & np.isfinite(found.default_values)
    return np.asarray(is_dominant & ~found.has_room & (bins >= _LEAST_BINS))


def _bin_starts(found: FoundEdges, is_wanted: Array, with_nan: bool) -> tuple[Array, Array]:
    """Return, in order, some features and the least sampled value of each of their bins."""
    every = np.arange(len(found.counts))
    has_values = is_wanted & ~np.isnan(found.lowest)
    ending = every[is_wanted & with_nan]
    features = np.concatenate(
        [every[has_values], np.repeat(every, found.counts * is_wanted), ending]
    )
    edges = found.edges[np.repeat(is_wanted, found.counts)]
    values = np.concatenate([found.lowest[has_values], edges, np.full(len(ending), np.nan, "f4")])
    order = np.argsort(features, kind="stable")
    return features[order], values[order]


def _are_merged(census: Census) -> Array:
    with np.errstate(invalid="ignore"):
        return differ(census.lowest, census.highest) & np.isfinite(as_float32(census.highest))


def _starts_run(cells: Array) -> Array:
    is_new = (np.diff(cells["feature"]) != 0) | (cells["value"][1:] != cells["value"][:-1])
    return np.append(True, is_new)[: len(cells)]


def _chosen(cells: Array, room: Array, least_rows: int) -> Array:
    """Return the distinct values of sorted cells, evenly thinned to each feature's spare bins."""
    starts = np.flatnonzero(_starts_run(cells))
    rows = np.add.reduceat(cells["rows"], starts)
    distinct = cells[starts[(rows >= least_rows) & np.isfinite(cells["value"][starts])]]
    feature = distinct["feature"]
    place = np.arange(len(feature)) - np.searchsorted(feature, feature)
    count = np.bincount(feature)[feature]
    return np.asarray(distinct[place * room[feature] % count < room[feature]])
