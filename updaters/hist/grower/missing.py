"""Where missing values go at a split whose node had none in training: the way that zero goes.

XGBoost takes a sparse matrix's absent cells for missing, so it then predicts as we do.
"""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.data.features import SparseFeatures
from graftboost.core.dataset import Dataset
from graftboost.core.matrix.binned import BinnedData, features_with_missing

NO_FALLBACK = 2**31 - 1  # Above all bin indices

_MOSTLY = 0.75


def fallback_bins(bins: BinnedData, data: Dataset, threads: int) -> Array:
    """Return for each feature the code whose side missing values take at a node that has none.

    That is the code of zero, unless the feature has missing values elsewhere. The first category is
    a zero only where a sparse matrix leaves it out, or where most rows have it, as in sparse data.
    """
    mappers = bins.mappers
    policy = (mappers.parameters.use_missing, mappers.parameters.zero_as_missing)
    has_missing = data.derived(
        "has missing", policy, lambda: features_with_missing(bins, data, threads)
    )
    zero_bins = np.add.reduceat(mappers.limits <= 0, mappers.starts[:-1], dtype=np.int32)
    is_sparse = isinstance(data.features.at_bin_precision(), SparseFeatures)
    is_mostly_zero = (mappers.default_values == 0) & (mappers.default_shares > _MOSTLY)
    has_zero = ~mappers.is_categorical | is_sparse | is_mostly_zero
    return np.where(has_zero & ~has_missing, zero_bins, np.int32(NO_FALLBACK))
