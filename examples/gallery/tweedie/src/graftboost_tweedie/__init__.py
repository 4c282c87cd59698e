"""A Tweedie loss that learns its power, by the method of moments."""

import attrs
import numpy as np

import graftboost as gb

MOST_ROWS = 20_000  # Enough for one number, and a small part of a large table's round


@attrs.frozen(kw_only=True)
class LearntTweedie(gb.registry.objectives.get("reg:tweedie")):
    """The Tweedie likelihood, whose power is estimated before each round.

    A Tweedie amount of mean m has the variance dispersion * m**power. It is the sum of a Poisson
    number of claims, whose mean is m**(2 - power) / (dispersion * (2 - power)). So the residuals
    give the dispersion, and the share of zeros then gives the power.
    """

    learnt = ("tweedie_variance_power",)

    def learn(self, margin, targets):
        targets.require_one_column()
        rows = (
            np.arange(targets.num_rows) if targets.weight is None else targets.weight.nonzero()[0]
        )
        rows = rows[:: -(-len(rows) // MOST_ROWS)]
        weight = None if targets.weight is None else targets.weight[rows]
        label, power = targets.label[rows], self.tweedie_variance_power
        mean = self.inverse_link(margin[rows].astype(np.float64))

        dispersion = np.average((label - mean) ** 2 / mean**power, weights=weight)
        zeros = np.average(label == 0, weights=weight)
        if dispersion == 0 or zeros == 1:
            return {"tweedie_variance_power": power}
        claims = mean ** (2 - power) / (dispersion * (2 - power))
        expected_zeros = np.average(np.exp(-claims), weights=weight)

        # One step towards the power at which the two shares agree. Their logarithms are about
        # minus the number of claims, which is inversely proportional to 2 - power.
        ratio = np.log(max(expected_zeros, 1e-300)) / np.log(zeros) if zeros else 0
        return {"tweedie_variance_power": np.clip(2 - (2 - power) * ratio, 1.01, 1.99)}
