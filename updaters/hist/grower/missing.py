"""How a missing value finds its side.

Missing values have a bin of their own in each feature, MISSING_BIN. Each split stores a *default
direction* for them, `default_left`, and both partitioning and prediction follow it. The direction
is set by `choose_best_split` in `search.py`:

- If the node has missing values, the search tries every candidate with them on either side, and the
  side that gains more wins. This is XGBoost's sparsity-aware split finding.
- If the feature is never missing in training, they go the way that zero goes. XGBoost takes a
  sparse matrix's absent cells for missing, so it then predicts as we do. `zero_bins` finds
  zero's bin.
- Otherwise they go right at a numeric split, and left at a categorical one.
"""

import numpy as np

from graftboost.core.base.arrays import Array
from graftboost.core.data.features import SparseFeatures
from graftboost.core.dataset import Dataset
from graftboost.core.matrix.binned import BinnedData, features_with_missing

NO_ZERO_BIN = 2**31 - 1  # Above all bin indices

_MOSTLY = 0.75


def zero_bins(bins: BinnedData, data: Dataset, threads: int) -> Array:
    """Return for each feature the bin of zero, or NO_ZERO_BIN if missing values do not follow it.

    They do not if the feature has missing values anywhere in training. Category 0 counts as a zero
    only where a sparse matrix leaves it out, or where most rows have it, as in sparse data.
    """
    mappers = bins.mappers
    policy = (mappers.parameters.use_missing, mappers.parameters.zero_as_missing)
    has_missing = data.derived(
        "has missing", policy, lambda: features_with_missing(bins, data, threads)
    )
    of_zero = np.add.reduceat(mappers.limits <= 0, mappers.starts[:-1], dtype=np.int32)
    is_sparse = isinstance(data.features.at_bin_precision(), SparseFeatures)
    is_mostly_zero = (mappers.default_values == 0) & (mappers.default_shares > _MOSTLY)
    has_zero = ~mappers.is_categorical | is_sparse | is_mostly_zero
    return np.where(has_zero & ~has_missing, of_zero, np.int32(NO_ZERO_BIN))
