"""The parameters that shape a data set's bins."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import ParameterError
from graftboost.core.base.parameters import Declaration, Parameter, parameter
from graftboost.core.data.numbers import as_float32
from graftboost.core.data.schema import Schema

BINS_PER_BYTE = 256
MOST_BINS = 65_535

_EDGES = Parameter("", tuple[float, ...], (), Declaration())


def _as_pairs(forced: Any) -> Any:
    """Return `forced_bins` as tuples, which can be compared and which the caller cannot change."""
    if forced is None:
        return None
    try:
        items = dict(forced).items() if isinstance(forced, Mapping | list | tuple) else None
    except (TypeError, ValueError):
        items = None
    if items is None:
        raise ParameterError(f"'forced_bins' must map features to lists of edges; got {forced!r}.")
    return tuple((feature, _EDGES.structure("forced_bins", edges)) for feature, edges in items)


@attrs.frozen(kw_only=True)
class BinParameters:
    """How features are cut into bins."""

    max_bin: int = parameter(
        256, "The most bins for a feature's values.", at_least=2, at_most=MOST_BINS
    )
    max_bin_by_feature: tuple[int, ...] | None = parameter(
        None, "`max_bin` for each feature.", at_least=2, at_most=MOST_BINS
    )
    min_data_in_bin: int = parameter(1, "The least sampled rows in a bin.", at_least=1, below=2**31)
    forced_bins: Any = parameter(
        None, "Values at which a bin must begin: a dict of lists, by feature name or index."
    )
    use_missing: bool = parameter(
        True, "Learn where missing numbers go. Otherwise they count as zero."
    )
    zero_as_missing: bool = parameter(
        False, "Count the number zero as missing, in training and in the model."
    )

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "forced_bins", _as_pairs(self.forced_bins))
        if self.zero_as_missing and not self.use_missing:
            raise ParameterError("'zero_as_missing' cannot be combined with use_missing=False.")

    def bins_by_feature(self, schema: Schema) -> Array:
        """Return how many bins each feature's values may have.

        `schema` describes the features.
        """
        given = self.max_bin_by_feature
        if given is not None and len(given) != schema.num_features:
            raise ParameterError(
                f"'max_bin_by_feature' has {len(given)} items for {schema.num_features} features."
            )
        bins = np.full(schema.num_features, self.max_bin) if given is None else np.array(given)
        # Missing values take one of a byte's 256 bins, and one more is not worth twice the memory.
        return np.where(bins == BINS_PER_BYTE, BINS_PER_BYTE - 1, bins)

    def forced_edges(self, schema: Schema) -> dict[int, Array]:
        """Return the sorted float64 edges that features must have.

        `schema` describes the features.
        """
        found = {}
        for name, given in self.forced_bins or ():
            feature = schema.index_of(name, "forced_bins")
            edges = found[feature] = np.unique(np.array(given, np.float64))
            if feature in schema.levels or not np.isfinite(as_float32(edges)).all():
                raise ParameterError(
                    f"'forced_bins' for {schema.describe(feature)} needs a numeric feature, "
                    "and edges that fit in float32."
                )
        return found
