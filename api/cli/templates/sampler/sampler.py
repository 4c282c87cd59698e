"""The sampler."""

import attrs
import numpy as np

import graftboost as gb
from graftboost.extend import RowSampler


@attrs.frozen
class FewerZeros(RowSampler):
    """Keeps a share of the rows whose label is 0, and weights them up to stay unbiased."""

    zero_share: float = gb.parameter(0.3, "The share of zeros that are kept.", above=0, at_most=1)

    @gb.shardwise  # A row's chance depends on that row alone, so each Dask worker can run it.
    def sample(self, request):
        return request.draw_unbiased(np.where(request.data.label == 0, self.zero_share, 1.0))
