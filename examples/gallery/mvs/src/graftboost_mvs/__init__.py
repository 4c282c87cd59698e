"""Minimal variance sampling (Ibragimov and Gusev, 2019)."""

import functools
import math

import attrs
import numpy as np

import graftboost as gb
from graftboost import kernels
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
        threads = request.context.threads
        limit = threshold(sizes_of(probed, reg, 1.0, threads), self.subsample)
        return request.draw_unbiased(sizes_of(pairs, reg, 1 / limit, threads))


def sizes_of(pairs, reg, factor, threads):
    pairs = kernels.read_only(kernels.as_floats(pairs))
    sizes = np.empty(pairs.shape[1], np.float32)
    fill = functools.partial(fill_sizes, pairs, float(reg), float(factor), sizes)
    kernels.map_ranges(threads, fill, len(sizes), 50_000)
    return sizes


@kernels.kernel
def fill_sizes(pairs, reg, factor, sizes, start, stop):
    for row in range(kernels.unsigned(start), kernels.unsigned(stop)):
        square = 0.0
        for output in range(len(pairs)):
            gradient, hessian = np.float64(pairs[output, row, 0]), np.float64(pairs[output, row, 1])
            square += gradient * gradient + reg * hessian * hessian
        sizes[row] = factor * math.sqrt(square)


def threshold(sizes, share):
    """Return the size from which rows are always drawn, if `share` of all are to be."""
    sizes = np.sort(sizes[sizes > 0]).astype(np.float64)  # Rows of weight 0 do not count.
    # With the threshold at sizes[i], the rows after i are certain, and the others share the rest.
    left = share * len(sizes) - np.arange(len(sizes))[::-1]
    return (np.cumsum(sizes)[left > 0] / left[left > 0]).min()
