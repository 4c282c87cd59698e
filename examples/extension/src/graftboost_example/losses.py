"""Losses as formulas. graftboost derives their gradients, intercepts and metrics."""

import attrs

import graftboost as gb
from graftboost.formula import FormulaObjective, exp, log, sigmoid


@attrs.frozen
class Focal(FormulaObjective):
    """Log loss that counts rows for less the better they are fitted (Lin et al., 2017)."""

    gamma: float = gb.parameter(2.0, "How fast a row's loss fades; 0 is log loss.", at_least=0)

    def loss(self, margin, label):
        p = sigmoid(margin)
        return -label * (1 - p) ** self.gamma * log(p) - (1 - label) * p**self.gamma * log(1 - p)

    def prediction(self, margin):
        return sigmoid(margin)

    def check_targets(self, targets):
        targets.require_labels((targets.label >= 0) & (targets.label <= 1), "from 0 to 1")


@attrs.frozen
class Gaussian(FormulaObjective):
    """A normal distribution's negative log likelihood; predicts its mean and its scale."""

    output_names = ("mean", "scale")

    def loss(self, margin, label):
        mean, scale = self.prediction(margin)
        return log(scale) + ((label - mean) / scale) ** 2 / 2

    def prediction(self, margin):
        return margin.mean, exp(margin.scale)

    def fisher(self, margin):
        """With this, the model is the same for labels in any unit."""
        return exp(-2 * margin.scale), 2
