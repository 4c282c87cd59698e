"""Minimal variance sampling (Ibragimov and Gusev, 2019)."""

import attrs
import numpy as np

import graftboost as gb
from graftboost.extend import RowSampler, derive_key, uniform_draws

PROBED_ROWS = 20_000  # They only set the size of the sample, which is unbiased at any size.


@attrs.frozen(kw_only=True)
class MinimalVariance(RowSampler):
    """Draws each row in proportion to sqrt(gradient² + mvs_reg * hessian²), and reweights it."""

    subsample: float = gb.parameter(0.5, "The share of rows in a sample.", above=0, at_most=1)
    mvs_reg: float | None = gb.parameter(
        None, "The weight of hessians. Unset, it is the square of a typical step.", at_least=0
    )

    def sample(self, request):
        pairs = probed = request.gradients
        if (rows := request.data.num_rows) > PROBED_ROWS:
            draws = uniform_draws(derive_key(request.key, "probe"), PROBED_ROWS)
            probed = pairs[:, (draws * rows).astype(int)]
        gradient, hessian = np.abs(probed).sum(axis=(0, 1), dtype=np.float64)
        if self.subsample == 1 or not (0 < gradient < np.inf and 0 < hessian < np.inf):
            return None
        reg = (gradient / hessian) ** 2 if self.mvs_reg is None else self.mvs_reg
        # In units of a typical gradient, so that the squares fit in float32.
        scales = np.float32([1, np.sqrt(reg)] / (gradient / probed[..., 0].size))
        limit = threshold(sizes_of(probed, scales), self.subsample)
        return request.draw_unbiased(sizes_of(pairs, scales) / np.float32(limit))


def sizes_of(pairs, scales):
    squares = np.square(pairs[..., 0] * scales[0]) + np.square(pairs[..., 1] * scales[1])
    return np.sqrt(squares.sum(axis=0))


def threshold(sizes, share):
    """Return the size from which rows are always drawn, if `share` of all are to be."""
    sizes = np.sort(sizes[sizes > 0]).astype(np.float64)  # Rows of weight 0 do not count.
    # With the threshold at sizes[i], the rows after i are certain, and the others share the rest.
    left = share * len(sizes) - np.arange(len(sizes))[::-1]
    return (np.cumsum(sizes)[left > 0] / left[left > 0]).min()
