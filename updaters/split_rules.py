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
    """The rule of `extra_trees` and `feature_contri`."""

    extra_trees: bool
    feature_contri: tuple[float, ...]
    gamma: float

    def check_data(self, data: Dataset) -> None:
        if len(self.feature_contri) not in (0, data.num_features):
            raise ParameterError(
                f"'feature_contri' has {len(self.feature_contri)} items for "
                f"{data.num_features} features."
            )

    def gain(self, left: Any, right: Any, parent: Any, feature: Any) -> float:
        return _penalised(self, left.score + right.score - parent.score, feature)

    def is_candidate(self, place: int, feature: Any) -> bool:
        return bool(not self.extra_trees or place == int(feature.draw * feature.count))


@attrs.frozen(kw_only=True)
class SmoothingRule(BuiltInRule):
    """The same with `path_smooth`, which needs the rows counted."""

    counts_rows = True

    path_smooth: float

    def leaf_value(self, node: Any) -> float:
        return _smoothed(self, node, node.parent_value) if node.depth else float(node.newton_step)

    def gain(self, left: Any, right: Any, parent: Any, feature: Any) -> float:
        score = parent.score
        if not feature.is_categorical:
            # LightGBM scores the parent as if it were its own only child.
            value, alpha = _smoothed(self, parent, parent.value), parent.reg_alpha
            score = leaf_score(parent.gradient, parent.hessian, parent.reg_lambda, alpha, value)
        return _penalised(self, left.score + right.score - score, feature)


@inlined
def _smoothed(rule: Any, node: Any, towards: float) -> float:
    own, pull = node.newton_step * node.rows, towards * rule.path_smooth
    return float((own + pull) / (node.rows + rule.path_smooth))


@inlined
def _penalised(rule: Any, gain: float, feature: Any) -> float:
    """Apply the feature's factor to the part of the gain that exceeds `gamma`."""
    factor = rule.feature_contri[feature.index] if len(rule.feature_contri) else 1.0
    return float(rule.gamma + (gain - rule.gamma) * factor) if factor > 0 else 0.0


def rule_of(growth: GrowthParameters) -> SplitRule | None:
    """Return the rule that the parameters ask for, or None for the plain gain."""
    given = growth.rule
    options = {
        "extra_trees": given.extra_trees,
        "feature_contri": given.feature_contri,
        "gamma": growth.size.gamma,
    }
    if given.path_smooth:
        return SmoothingRule(path_smooth=given.path_smooth, **options)  # type: ignore[arg-type]
    if given.extra_trees or given.feature_contri:
        return BuiltInRule(**options)  # type: ignore[arg-type]
    return given.split_rule  # type: ignore[no-any-return]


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
