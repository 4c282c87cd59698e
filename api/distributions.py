"""The objectives "dist:...", each of which predicts a whole distribution for every row.

They use public names alone, as a plugin would. Each has parameters that are orthogonal, or nearly
so, and starts from the labels' moments. The closed forms of the CRPS are those collected by Jordan,
Krüger and Lerch (2019), "Evaluating probabilistic forecasts with scoringRules".
"""

from typing import Any

import attrs
import numpy as np

try:
    from scipy import special, stats

    from graftboost import formula as f
except ImportError as error:
    raise ImportError(
        'Distributions need SciPy and SymPy, from the extra "distributions": '
        'pip install ".[distributions]"'
    ) from error

from graftboost import DataError, Targets, shardwise
from graftboost.extend import Array

__all__ = ["Gamma", "LogNormal", "NegativeBinomial", "Normal", "StudentT", "ZeroInflatedPoisson"]

_ITERATIONS = 30  # Of a search for an intercept


@attrs.frozen
class Normal(f.DistributionObjective):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    output_names = ("loc", "scale")

    def prediction(self, margin: Any) -> Any:
        return margin[0], f.exp(margin[1])

    def loss(self, margin: Any, label: Any) -> Any:
        loc, scale = self.prediction(margin)
        return ((label - loc) / scale) ** 2 / 2 + f.log(scale) + f.log(2 * f.pi) / 2

    def fisher(self, margin: Any) -> Any:
        return f.exp(-2 * margin[1]), 2

    def distribution(self, loc: Array, scale: Array) -> Any:
        return stats.norm(loc, scale)

    def mean(self, loc: Array, scale: Array) -> Array:
        return loc

    def crps(self, label: Array, loc: Array, scale: Array) -> Any:
        """Return each row's continuous ranked probability score at its `label`."""
        z = (label - loc) / scale
        return scale * (z * (2 * special.ndtr(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        targets.require_one_column()

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        mean, variance = _moments(targets, _varied_labels(targets))
        return np.array([mean, np.log(variance) / 2])


@attrs.frozen
class LogNormal(Normal):
    """Positive labels, whose logarithm is normal with mean `meanlog` and deviation `sdlog`."""

    output_names = ("meanlog", "sdlog")

    def loss(self, margin: Any, label: Any) -> Any:
        return super().loss(margin, f.log(label)) + f.log(label)

    def distribution(self, meanlog: Array, sdlog: Array) -> Any:
        return stats.lognorm(sdlog, scale=np.exp(meanlog))

    def mean(self, meanlog: Array, sdlog: Array) -> Any:
        return np.exp(meanlog + sdlog**2 / 2)

    def crps(self, label: Array, meanlog: Array, sdlog: Array) -> Any:
        """Return each row's continuous ranked probability score at its `label`."""
        z = (np.log(label) - meanlog) / sdlog
        share = special.ndtr(z - sdlog) - special.ndtr(-sdlog / np.sqrt(2))
        return label * (2 * special.ndtr(z) - 1) - 2 * self.mean(meanlog, sdlog) * share

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        _require_positive(targets)

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        mean, variance = _moments(targets, np.log(_varied_labels(targets)))
        return np.array([mean, np.log(variance) / 2])


@attrs.frozen
class Gamma(f.DistributionObjective):
    """The gamma distribution of positive labels, whose variance is `mean`² / `shape`."""

    output_names = ("mean", "shape")

    def prediction(self, margin: Any) -> Any:
        return f.exp(margin[0]), f.exp(margin[1])

    def loss(self, margin: Any, label: Any) -> Any:
        mean, shape = self.prediction(margin)
        log_ratio = f.log(label) - margin[0]
        return shape * (label / mean - log_ratio - margin[1]) + f.loggamma(shape) + f.log(label)

    def fisher(self, margin: Any) -> Any:
        shape = f.exp(margin[1])
        return shape, shape**2 * f.trigamma(shape) - shape

    def distribution(self, mean: Array, shape: Array) -> Any:
        return stats.gamma(shape, scale=mean / shape)

    def mean(self, mean: Array, shape: Array) -> Array:
        return mean

    def crps(self, label: Array, mean: Array, shape: Array) -> Any:
        """Return each row's continuous ranked probability score at its `label`."""
        below, weighted = (special.gammainc(it, label * shape / mean) for it in (shape, shape + 1))
        spread = mean / (shape * special.beta(0.5, shape))
        return label * (2 * below - 1) - mean * (2 * weighted - 1) - spread

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        _require_positive(targets)

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        label = _varied_labels(targets)
        ratio = label / (mean := targets.mean(label))
        gap = targets.mean(ratio - 1 - np.log(ratio))
        # Within 1.5% of the likeliest shape (Minka, 2002)
        return np.log([mean, (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)])


@attrs.frozen
class StudentT(f.DistributionObjective):
    """Student's t, for heavy tails. Its `df` stays above 2, so that it has a variance.

    It predicts `loc`, `scale` and `df`.
    """

    output_names = ("loc", "scale", "df")

    def prediction(self, margin: Any) -> Any:
        return margin[0], f.exp(margin[1]), 2 + f.exp(margin[2])

    def loss(self, margin: Any, label: Any) -> Any:
        loc, scale, df = self.prediction(margin)
        constant = f.loggamma(df / 2) - f.loggamma((df + 1) / 2) + f.log(f.pi * df) / 2
        return (df + 1) / 2 * f.log(1 + ((label - loc) / scale) ** 2 / df) + margin[1] + constant

    def fisher(self, margin: Any) -> Any:
        _, scale, df = self.prediction(margin)
        by_df = (f.trigamma(df / 2) - f.trigamma((df + 1) / 2)) / 4
        by_df -= (df + 5) / (2 * df * (df + 1) * (df + 3))
        return (df + 1) / (df + 3) / scale**2, 2 * df / (df + 3), (df - 2) ** 2 * by_df

    def distribution(self, loc: Array, scale: Array, df: Array) -> Any:
        return stats.t(df, loc, scale)

    def mean(self, loc: Array, scale: Array, df: Array) -> Array:
        return loc

    def crps(self, label: Array, loc: Array, scale: Array, df: Array) -> Any:
        """Return each row's continuous ranked probability score at its `label`."""
        z = (label - loc) / scale
        spread = np.sqrt(df) * special.beta(0.5, df - 0.5) / special.beta(0.5, df / 2) ** 2
        rest = 2 * (stats.t.pdf(z, df) * (df + z**2) - spread) / (df - 1)
        return scale * (z * (2 * special.stdtr(df, z) - 1) + rest)

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        targets.require_one_column()

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        """Fit by expectation maximisation, at a fixed `df`.

        The labels' own tails say little about those of the errors, and from a huge `df` the trees
        could not come back.
        """
        label, df = _varied_labels(targets), 6
        loc, variance = _moments(targets, label)
        for _ in range(_ITERATIONS):
            trust = (df + 1) / (df + (label - loc) ** 2 / variance)
            loc += float(targets.mean(trust * (label - loc)) / targets.mean(trust))
            variance = float(targets.mean(trust * (label - loc) ** 2))
        return np.array([loc, np.log(variance) / 2, np.log(df - 2)])


@attrs.frozen
class NegativeBinomial(f.DistributionObjective):
    """Counts whose variance is `mean` + `mean`² / `size`."""

    output_names = ("mean", "size")

    def prediction(self, margin: Any) -> Any:
        return f.exp(margin[0]), f.exp(margin[1])

    def loss(self, margin: Any, label: Any) -> Any:
        size, odds = f.exp(margin[1]), margin[0] - margin[1]
        ways = f.loggamma(label + size) - f.loggamma(size) - f.loggamma(label + 1)
        return size * f.softplus(odds) + label * f.softplus(-odds) - ways

    def fisher(self, margin: Any) -> Any:
        # The size's information has no closed form. This is its limit for large sizes.
        chance = f.sigmoid(margin[0] - margin[1])
        return f.exp(margin[1]) * chance, chance**2 / 2

    def distribution(self, mean: Array, size: Array) -> Any:
        return stats.nbinom(size, size / (size + mean))

    def mean(self, mean: Array, size: Array) -> Array:
        return mean

    def crps(self, label: Array, mean: Array, size: Array) -> Any:
        """Return each row's continuous ranked probability score at its `label`."""
        chance = size / (size + mean)
        below, weighted = (stats.nbinom.cdf(label - it, size + it, chance) for it in (0, 1))
        # This is 2F1(size + 1, 1/2; 2; -z), by the trapezoid rule on Euler's integral. SciPy's
        # `hyp2f1` loses all digits for large sizes.
        z, series, step = 4 * mean / (size * chance), 0.0, 0.25
        for tangent in np.exp(np.arange(-40, 8, step)):
            cosine_squared = 1 / (1 + tangent**2)
            fading = np.exp(-(size + 1) * np.log1p(z * tangent**2 * cosine_squared))
            series += 4 / np.pi * step * tangent * cosine_squared**2 * fading
        return label * (2 * below - 1) - mean * (2 * weighted - 1 + series / chance)

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        _require_counts(targets)

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        mean, variance = _moments(targets, _varied_labels(targets))
        # At least a little overdispersion, since the trees could not come back from none
        return np.log([mean, mean**2 / max(variance - mean, mean / 10)])


@attrs.frozen
class ZeroInflatedPoisson(f.DistributionObjective):
    """Counts that are zero with the probability `inflation`, and else Poisson with mean `rate`."""

    output_names = ("rate", "inflation")

    def prediction(self, margin: Any) -> Any:
        return f.exp(margin[0]), f.sigmoid(margin[1])

    def loss(self, margin: Any, label: Any) -> Any:
        rate = f.exp(margin[0])
        poisson = rate - label * margin[0] + f.loggamma(label + 1)
        zero = -margin[1] - f.softplus(-margin[1] - rate)
        return f.softplus(margin[1]) + f.where(f.Eq(label, 0), zero, poisson)

    def fisher(self, margin: Any) -> Any:
        rate, inflation = self.prediction(margin)
        share = f.sigmoid(margin[1] + rate)  # Of the zeros, those that are inflated
        by_rate = (1 - inflation) * rate - inflation * rate**2 * (1 - share)
        return by_rate, inflation * (share - inflation)

    def distribution(self, rate: Array, inflation: Array) -> Any:
        return _InflatedPoisson(name="zero-inflated Poisson")(rate, inflation)

    def mean(self, rate: Array, inflation: Array) -> Any:
        return (1 - inflation) * rate

    def crps(self, label: Array, rate: Array, inflation: Array) -> Any:
        """Return each row's continuous ranked probability score at its `label`."""
        below, at = stats.poisson.cdf(label, rate), stats.poisson.pmf(label, rate)
        error = (label - rate) * (2 * below - 1) + 2 * rate * at
        spread = rate * (special.i0e(2 * rate) + special.i1e(2 * rate))
        kept = 1 - inflation
        return inflation * label + kept * (error - inflation * rate - kept * spread)

    @shardwise
    def check_targets(self, targets: Targets) -> None:
        _require_counts(targets)

    @shardwise
    def intercept(self, targets: Targets) -> Array:
        label = _varied_labels(targets)
        mean = targets.mean(label)
        rate = mean_above_zero = mean / targets.mean(np.sign(label))
        for _ in range(_ITERATIONS):
            rate = -mean_above_zero * np.expm1(-rate)
        # At least a little inflation, since the trees could not come back from none
        inflation = max(float(1 - mean / rate), 0.05)
        return np.array([np.log(mean / (1 - inflation)), special.logit(inflation)])


class _InflatedPoisson(stats.rv_discrete):  # type: ignore[misc]
    def _argcheck(self, rate: Array, inflation: Array) -> Any:
        return (rate >= 0) & (inflation >= 0) & (inflation <= 1)

    @np.errstate(divide="ignore")
    def _logpmf(self, count: Array, rate: Array, inflation: Array) -> Any:
        poisson = np.log1p(-inflation) + stats.poisson.logpmf(count, rate)
        return np.where(count == 0, np.logaddexp(np.log(inflation), poisson), poisson)

    def _pmf(self, count: Array, rate: Array, inflation: Array) -> Any:
        return np.exp(self._logpmf(count, rate, inflation))

    def _cdf(self, count: Array, rate: Array, inflation: Array) -> Any:
        return inflation + (1 - inflation) * stats.poisson.cdf(count, rate)

    def _sf(self, count: Array, rate: Array, inflation: Array) -> Any:
        return (1 - inflation) * stats.poisson.sf(count, rate)

    @np.errstate(divide="ignore")
    def _ppf(self, level: Array, rate: Array, inflation: Array) -> Any:
        beyond = stats.poisson.ppf((level - inflation) / (1 - inflation), rate)
        return np.where(level > inflation, beyond, 0)

    def _stats(self, rate: Array, inflation: Array) -> Any:
        mean = (1 - inflation) * rate
        return mean, mean * (1 + inflation * rate), None, None


def _varied_labels(targets: Targets) -> Array:
    """Return the labels as float64, or raise if they have no spread to learn."""
    label = targets.label.astype(np.float64)
    counted = label if targets.weight is None else label[targets.weight > 0]
    depth, top = targets.shard.maximum([it.max(initial=-np.inf) for it in (-counted, counted)])
    if -depth == top:
        raise DataError(f"A distribution needs labels that differ, but all are {top:g}.")
    return label


def _moments(targets: Targets, values: Array) -> tuple[float, float]:
    mean = float(targets.mean(values))
    return mean, float(targets.mean((values - mean) ** 2))


def _require_positive(targets: Targets) -> None:
    targets.require_one_column()
    targets.require_labels(targets.label > 0, "above 0")


def _require_counts(targets: Targets) -> None:
    targets.require_one_column()
    label = targets.label
    targets.require_labels((label >= 0) & (label == np.floor(label)), "whole numbers from 0 up")
