"""The metric."""

import attrs

import graftboost as gb


@attrs.frozen
class Within(gb.Metric):
    """The share of predictions that are close to their labels."""

    reach: float = gb.parameter(0.5, "The largest error that counts as close.", above=0)

    higher_is_better = True

    def evaluate(self, prediction, targets):
        return float(targets.mean(abs(prediction - targets.label) <= self.reach))
