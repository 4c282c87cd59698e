"""The objective. Arguments of its loss after the label are the Dataset's fields of those names."""

import attrs

from graftboost import formula as f


@attrs.frozen
class Rate(f.FormulaObjective):
    """The Poisson loss of counts, each made over its own exposure. It predicts their rate."""

    def loss(self, margin, label, exposure):
        return exposure * f.exp(margin) - label * margin

    def prediction(self, margin):
        return f.exp(margin)

    def check_targets(self, targets):
        exposure = targets.fields["exposure"]
        targets.require(exposure > 0, exposure, "The exposure must be positive")
        targets.require_labels(targets.label >= 0, "counts")
