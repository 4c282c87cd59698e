"""Uplift boosting: the model predicts the effect of a randomised treatment on the label."""

import attrs
import numpy as np

import graftboost as gb
from graftboost.extend import SplitRule


@attrs.frozen
class Uplift(gb.Objective):
    """Takes the effect found so far off the treated rows' labels. The trees find what is left."""

    default_metric = "uplift-error"

    def implied_parameters(self):
        return {"split_rule": "uplift"}

    def check_targets(self, targets):
        treatment = targets.fields["treatment"]
        if not np.isin(treatment, [0, 1]).all():
            raise gb.DataError("The field 'treatment' must be 0 or 1.")

    def intercept(self, targets):
        return [targets.mean(transformed_outcome(targets))]

    @gb.shardwise
    def gradients(self, margin, targets):
        treatment = targets.fields["treatment"].astype(margin.dtype, copy=False)
        return margin * treatment - targets.label, np.ones_like(margin)


@attrs.frozen
class EffectDifference(SplitRule):
    """Splits where the effect differs most, and not where the label does."""

    min_arm_weight: float = gb.parameter(
        20.0, "The least weight of treated rows in a child, and of control rows.", above=0
    )
    fields = ("treatment",)
    sums = ("treated_gradient", "treated")

    def row_sums(self, row):
        return row.gradient * row.treatment, row.hessian * row.treatment

    def leaf_value(self, node):
        # The treated rows' mean residual less the control rows', shrunk by lambda
        control = node.hessian - node.treated
        gap = node.gradient * node.treated - node.treated_gradient * node.hessian
        return gap / max(node.treated * control + node.reg_lambda * node.hessian, 1e-12)

    def gain(self, left, right, parent, feature):
        # The squared difference of the effects, over its variance
        arms = (
            left.treated,
            left.hessian - left.treated,
            right.treated,
            right.hessian - right.treated,
        )
        if min(arms) < self.min_arm_weight:
            return 0.0
        variance = left.hessian / (arms[0] * arms[1]) + right.hessian / (arms[2] * arms[3])
        return (left.value - right.value) ** 2 / variance


@attrs.frozen
class UpliftError(gb.Metric):
    """The mean squared error of the predicted effects, plus a constant."""

    higher_is_better = False

    def evaluate(self, prediction, targets):
        return float(targets.mean((prediction - transformed_outcome(targets)) ** 2))


def transformed_outcome(targets):
    """Return a value for each row whose expectation is the row's effect."""
    treatment = targets.fields["treatment"]
    share = targets.mean(treatment)
    if not 0 < share < 1:
        raise gb.DataError("An effect needs both treated rows and control rows.")
    return (targets.label - targets.mean(targets.label)) * (treatment - share) / (share - share**2)
