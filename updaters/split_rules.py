"""Which split rule a tree follows, and the built-in ones: LightGBM's options, as it means them."""

from typing import Any

import attrs

from graftboost.core.base.arrays import Array
from graftboost.core.base.errors import DataError, ParameterError
from graftboost.core.compute.jit import inlined
from graftboost.core.contracts.split_rule import SplitRule
from graftboost.core.dataset import Dataset
from graftboost.updaters.scoring import leaf_score
from graftboost.updaters.tree_parameters import GrowthParameters


@attrs.frozen(kw_only=True)
class BuiltInRule(SplitRule):
    """The rule of `extra_trees`, `feature_contri` and `monotone_penalty`."""

    extra_trees: bool
    feature_contri: tuple[float, ...]
    monotone_penalty: float
    gamma: float

    def check_data(self, data: Dataset) -> None:
        if len(self.feature_contri) not in (0, data.num_features):
            raise ParameterError(
                f"'feature_contri' has {len(self.feature_contri)} items for "
                f"{data.num_features} features."
            )

    def gain(self, left: Any, right: Any, parent: Any, feature: Any) -> float:
        return _penalised(self, left.score + right.score - parent.score, 0.0, parent, feature)

    def is_candidate(self, place: int, feature: Any) -> bool:
        return bool(not self.extra_trees or place == int(feature.draw * feature.count))


@attrs.frozen(kw_only=True)
class CostRule(BuiltInRule):
    """The same with `cegb_penalty_split`, which needs the rows counted."""

    counts_rows = True

    row_cost: float

    def gain(self, left: Any, right: Any, parent: Any, feature: Any) -> float:
        gain = left.score + right.score - parent.score
        return _penalised(self, gain, self.row_cost * parent.rows, parent, feature)


@attrs.frozen(kw_only=True)
class SmoothingRule(CostRule):
    """The same with `path_smooth`, which sets the leaves' values too."""

    path_smooth: float

    def leaf_value(self, node: Any) -> float:
        return _smoothed(self, node, node.parent_value) if node.depth else float(node.newton_step)

    def gain(self, left: Any, right: Any, parent: Any, feature: Any) -> float:
        score = parent.score
        if not feature.is_categorical:
            # LightGBM scores the parent as if it were its own only child.
            value, alpha = _smoothed(self, parent, parent.value), parent.reg_alpha
            score = leaf_score(parent.gradient, parent.hessian, parent.reg_lambda, alpha, value)
        gain = left.score + right.score - score
        return _penalised(self, gain, self.row_cost * parent.rows, parent, feature)


@inlined
def _smoothed(rule: Any, node: Any, towards: float) -> float:
    own, pull = node.newton_step * node.rows, towards * rule.path_smooth
    return float((own + pull) / (node.rows + rule.path_smooth))


@inlined
def _penalised(rule: Any, gain: float, cost: float, parent: Any, feature: Any) -> float:
    """Apply the factors and the cost to the part of the gain that exceeds `gamma`."""
    factor = rule.feature_contri[feature.index] if len(rule.feature_contri) else 1.0
    share = 1.0
    if feature.direction != 0 and rule.monotone_penalty > 0:
        penalty = rule.monotone_penalty
        lost = (penalty if penalty <= 1 else 2.0 ** (penalty - 1)) * 0.5**parent.depth
        share = max(1 - lost, 0.0)
    excess = ((gain - rule.gamma) * factor - cost) * share
    return float(rule.gamma + excess) if excess > 0 else 0.0


def rule_of(growth: GrowthParameters) -> SplitRule | None:
    """Return the rule that the parameters ask for, or None for the plain gain."""
    given = growth.rule
    if not given.options:
        return given.split_rule  # type: ignore[no-any-return]
    row_cost = given.cegb_tradeoff * given.cegb_penalty_split
    shared: dict[str, Any] = {
        "extra_trees": given.extra_trees,
        "feature_contri": given.feature_contri,
        "monotone_penalty": given.monotone_penalty,
        "gamma": growth.size.gamma,
    }
    if given.path_smooth:
        return SmoothingRule(path_smooth=given.path_smooth, row_cost=row_cost, **shared)
    return CostRule(row_cost=row_cost, **shared) if row_cost else BuiltInRule(**shared)


def sets_values(rule: SplitRule | None) -> bool:
    """Whether leaves get the rule's own values, and not Newton steps."""
    return rule is not None and type(rule).leaf_value is not SplitRule.leaf_value


def describe_rule(growth: GrowthParameters) -> str:
    """Name what asks for a rule, for an error."""
    if growth.rule.split_rule is not None:
        return f"split rule {type(growth.rule.split_rule).__name__!r}"
    return f"parameter {growth.rule.options[0]!r}"


def refuse_vector_leaves(growth: GrowthParameters, outputs: int) -> None:
    if outputs > 1:
        raise ParameterError(
            f"The {describe_rule(growth)} cannot be combined with "
            "multi_strategy='multi_output_tree'."
        )


def row_fields(rule: SplitRule, data: Dataset) -> tuple[Array, ...]:
    """Return the (rows,) arrays that a rule names in `fields`."""
    targets = data.targets
    found = tuple(targets.label if it == "label" else targets.fields[it] for it in rule.fields)
    for name, values in zip(rule.fields, found, strict=True):
        if values.ndim != 1:
            raise DataError(f"{name!r} must have one column; it has {values.shape[1]}.")
    return found
