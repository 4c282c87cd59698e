"""The objective. Only its loss is written: graftboost derives the rest."""

import attrs

import graftboost as gb
from graftboost import formula as f


@attrs.frozen
class Asymmetric(f.FormulaObjective):
    """Squared error in which falling short costs more."""

    shortfall_cost: float = gb.parameter(3.0, "The factor on errors below the label.", above=0)

    def loss(self, margin, label):
        return f.where(margin < label, self.shortfall_cost, 1) * (margin - label) ** 2 / 2
