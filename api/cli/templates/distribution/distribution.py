"""A distribution. graftboost derives its natural gradient, its intercept and its log score."""

import attrs
from scipy import stats

from graftboost import formula as f


@attrs.frozen
class Laplace(f.DistributionObjective):
    """Errors whose size is exponential, so that `loc` is the median."""

    output_names = ("loc", "scale")

    def prediction(self, margin):
        return margin.loc, f.exp(margin.scale)

    def loss(self, margin, label):
        """The negative log density, with its constants."""
        return f.Abs(label - margin.loc) / f.exp(margin.scale) + margin.scale + f.log(2)

    def fisher(self, margin):
        """The covariance of the loss's gradients: its rows, or here only its diagonal."""
        return f.exp(-2 * margin.scale), 1

    def distribution(self, loc, scale):
        return stats.laplace(loc, scale)
