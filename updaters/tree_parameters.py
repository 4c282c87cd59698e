"""Groups of parameters that tree updaters share. core/base/parameters.py says how to add one."""

from typing import Any

import attrs

from graftboost.core.base.errors import ParameterError
from graftboost.core.base.parameters import PerWeight, parameter
from graftboost.core.contracts.split_rule import SplitRule
from graftboost.core.data.schema import PickledByFields


@attrs.frozen(kw_only=True)
class LeafParameters:
    """How a leaf's value follows from its rows' gradients."""

    eta: float = parameter(
        0.3, "The factor on each tree's values.", aliases=["learning_rate"], at_least=0
    )
    reg_lambda: float = parameter(
        PerWeight(1),
        "L2 penalty on leaf values. Unset, it is scaled down for small sample weights.",
        aliases=["lambda"],
        at_least=0,
    )
    reg_alpha: float = parameter(0.0, "L1 penalty on leaf values.", aliases=["alpha"], at_least=0)
    max_delta_step: float = parameter(
        0.0, "The largest size of a leaf's value before `eta`; 0 means no limit.", at_least=0
    )

    @property
    def max_leaf_weight(self) -> float:
        return self.max_delta_step or float("inf")


@attrs.frozen(kw_only=True)
class SizeParameters:
    """When a split is not worth having."""

    gamma: float = parameter(
        0.0, "The least gain that a split must bring.", aliases=["min_split_loss"], at_least=0
    )
    max_depth: int = parameter(
        6, "The most splits from root to leaf; 0 means no limit.", at_least=0, below=2**31
    )


@attrs.frozen(kw_only=True)
class SearchParameters:
    """Which splits are considered."""

    min_child_weight: float = parameter(
        PerWeight(1),
        "The least sum of hessians in a child. Unset, it is scaled down for small sample weights.",
        at_least=0,
    )
    min_data_in_leaf: int = parameter(
        0,
        "The least number of rows in a child, not counting those of weight zero.",
        aliases=["min_child_samples"],
        at_least=0,
        below=2**32,
    )
    monotone_constraints: Any = parameter(
        None, "For each feature 1 (rising), -1 (falling) or 0: a list, or a dict by name or index."
    )
    interaction_constraints: Any = parameter(
        None, "Lists of features, by name or index. A path uses features of one list only."
    )


@attrs.frozen(kw_only=True)
class CategoryParameters:
    """How categorical features are split."""

    max_cat_to_onehot: int = parameter(
        4,
        "With fewer categories than this, a split takes one of them; else any set.",
        at_least=1,
        below=2**32,
    )
    max_cat_threshold: int = parameter(
        64,
        "A split by partition takes fewer categories than this from either end.",
        at_least=1,
        below=2**32,
    )
    cat_smooth: float = parameter(
        0.0,
        "Added to each category's hessian when ordering them; those with fewer rows are not taken.",
        at_least=0,
    )
    cat_l2: float = parameter(0.0, "Further L2 penalty for a split by partition.", at_least=0)
    min_data_per_group: int = parameter(
        0,
        "The least rows on each side of a partition, and between two that are tried.",
        at_least=0,
        below=2**32,
    )


@attrs.frozen(kw_only=True)
class EngineParameters:
    """How histograms are built. These change speed and memory, and never the model."""

    enable_bundle: bool = parameter(
        True, "Let features that are seldom set in the same row share their storage."
    )
    force_row_wise: bool = parameter(False, "Have threads share out a node's rows only.")
    force_col_wise: bool = parameter(False, "Have threads share out the features only.")

    def __attrs_post_init__(self) -> None:
        if self.force_row_wise and self.force_col_wise:
            raise ParameterError("Set at most one of 'force_row_wise' and 'force_col_wise'.")


_RULE_OPTIONS = (
    "extra_trees",
    "path_smooth",
    "feature_contri",
    "monotone_penalty",
    "cegb_penalty_split",
)


@attrs.frozen(kw_only=True)
class RuleParameters:
    """What replaces the plain gain and leaf value. See split_rules.py."""

    split_rule: Any = parameter(None, "A split rule's name, or an instance.")
    extra_trees: bool = parameter(
        False, "Try one random threshold for each feature and node.", aliases=["extra_tree"]
    )
    path_smooth: float = parameter(
        0.0, "Pull each value towards its parent's, with the weight of this many rows.", at_least=0
    )
    feature_contri: tuple[float, ...] = parameter(
        (),
        "For each feature, a factor on the gains of its splits.",
        aliases=["feature_contrib", "feature_penalty"],
        at_least=0,
    )
    monotone_penalty: float = parameter(
        0.0,
        "Lessen the gains of constrained features near the root. 1 bars them from the root, "
        "2 from the next level too, and so on.",
        aliases=["monotone_splits_penalty", "ms_penalty", "mc_penalty"],
        at_least=0,
    )
    cegb_penalty_split: float = parameter(
        0.0, "Taken off a split's gain for each row of the node.", at_least=0
    )
    cegb_tradeoff: float = parameter(1.0, "A factor on `cegb_penalty_split`.", at_least=0)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.split_rule, SplitRule | None):
            raise ParameterError(
                f"An updater's instance needs an instance of SplitRule; got {self.split_rule!r}."
            )
        if self.split_rule is not None and self.options:
            raise ParameterError(f"{self.options[0]!r} cannot be combined with 'split_rule'.")

    @property
    def options(self) -> list[str]:
        """The names of the built-in rule's parameters that are set."""
        return [name for name in _RULE_OPTIONS if getattr(self, name)]


@attrs.frozen(kw_only=True, getstate_setstate=False)
class GrowthParameters(PickledByFields):
    """All the parameters that shape a tree of the histogram method."""

    leaf: LeafParameters = attrs.Factory(LeafParameters)
    size: SizeParameters = attrs.Factory(SizeParameters)
    search: SearchParameters = attrs.Factory(SearchParameters)
    categories: CategoryParameters = attrs.Factory(CategoryParameters)
    rule: RuleParameters = attrs.Factory(RuleParameters)
    grow_policy: str = parameter(
        "depthwise",
        "Split level by level, or the leaf with the highest gain first.",
        choices=["depthwise", "lossguide"],
    )
    max_leaves: int = parameter(
        0, "The most leaves in a tree; 0 means no limit.", at_least=0, below=2**30
    )
