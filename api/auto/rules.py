"""The parameters that a table's size suggests."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import attrs
import numpy as np

from graftboost.core.base.parameters import fields_of, parameters_of
from graftboost.core.contracts.updater import TreeUpdater
from graftboost.core.dataset import Dataset
from graftboost.core.learner.wiring import Components
from graftboost.updaters.tree_parameters import CategoryParameters

Effort = Literal["fast", "default", "best"]

_TINY_ROWS = 50
_LARGE_ROWS, _LARGE_WIDTH = 100_000, 2000
_WIDE = 100
_FOLDS, _FOLDS_IN_TIME = 5, 3
_MOST_REPEATS = 5
# If the user sets one parameter of a group that acts together, the others keep their defaults.
_GROUPS = (
    {"max_depth", "max_leaves"},
    {"min_child_weight", "min_data_in_leaf"},
    {"colsample_bytree", "colsample_bylevel", "colsample_bynode"},
    {"subsample", "pos_bagging_fraction", "neg_bagging_fraction"},
    {"max_bin", "max_bin_by_feature", "forced_bins"},
)
_AGAINST_VECTOR_LEAVES = (
    *("extra_trees", "path_smooth", "feature_contri", "monotone_constraints"),
    *("linear_tree", "refit_leaves", "updater", "sampling_method", "min_child_weight", "gamma"),
)


@attrs.frozen
class Style:
    """How a candidate grows its trees. Unlike styles err differently, so averaging helps."""

    leaves: float  # A factor on the leaves that the table's size suggests
    reg_lambda: float
    min_data_in_leaf: int
    subsample: float
    colsample_bynode: float
    max_bin: int = 64
    least_colsample_bytree: float = 0.25  # The wider a table, the nearer it comes to this.
    extra_trees: bool = False
    vector_leaves: bool = False
    # Which recipe's columns it takes: see `Recipe.with_categories` and `with_combinations`.
    columns: Literal["basic", "categories", "combinations"] = "basic"
    rounds: int | None = None  # Its learning rate is one at which the pilot would take so many.


# Large trees suit smooth tables, and small ones noisy tables. Random thresholds make an average
# smoother. Vector leaves learn many classes at a fraction of the cost.
PILOT = Style(1, 5, 8, 0.8, 0.5, max_bin=256)
_CATEGORIES = attrs.evolve(PILOT, columns="categories")
# Among thousands of weak features, such as words, each tree does best with a few.
_FEW_FEATURES = attrs.evolve(PILOT, least_colsample_bytree=0.02)
_LARGE = Style(3, 1, 2, 0.9, 0.4, extra_trees=True, columns="combinations", rounds=130)
_SMALL = Style(0.35, 5, 10, 0.7, 0.5, extra_trees=True, rounds=60)
_VECTOR = Style(2, 1, 4, 0.8, 0.25, vector_leaves=True, columns="combinations", rounds=80)
_FURTHER = (
    Style(1, 5, 8, 0.7, 0.25, max_bin=128, columns="combinations", rounds=150),
    Style(1.5, 1, 2, 0.7, 0.15, max_bin=256, rounds=200),
    Style(0.5, 5, 5, 0.7, 0.5, extra_trees=True, columns="combinations", rounds=80),
)


@attrs.frozen
class TreeSettings:
    """The parameters that a Learner's tree updaters take, and those of them that the user set.

    Both sets hold canonical names, whichever alias the user wrote.
    """

    names: frozenset[str]
    given: frozenset[str]
    is_hist_on_cpu: bool = False

    @classmethod
    def of(cls, components: Components) -> "TreeSettings":
        if not issubclass(components.booster.updater_contract, TreeUpdater):
            return cls(frozenset(), frozenset())
        # An instance that the user made has its parameters already.
        owners = [*components.updaters]
        owners += [components.booster] * isinstance(components.settings.booster, str)
        for role, (_, sampler) in components.samplers.items():
            owners += [sampler] * (components.given.get(role) is not sampler)
        fields = [field for owner in owners for field in parameters_of(type(owner))]
        stated = {*components.given, *components.booster.implied_parameters()}
        given = frozenset(field.name for field in fields if stated.intersection(field.spellings))
        is_hist = components.booster.updater_names()[:1] == ("hist",)
        is_hist_on_cpu = is_hist and components.context.device == "cpu"
        return cls(frozenset(field.name for field in fields), given, is_hist_on_cpu)

    def is_unset(self, name: str) -> bool:
        """Whether the components take the parameter, and the user has left its group unset."""
        group = next((group for group in _GROUPS if name in group), {name})
        return name in self.names and self.given.isdisjoint(group)

    def unset_among(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in params.items() if self.is_unset(name)}

    @property
    def allows_extra_trees(self) -> bool:
        return self.is_hist_on_cpu and self.given.isdisjoint({"split_rule", "multi_strategy"})

    @property
    def allows_vector_leaves(self) -> bool:
        return self.allows_extra_trees and self.given.isdisjoint(_AGAINST_VECTOR_LEAVES)

    @property
    def splits_categories(self) -> bool:
        return "max_cat_to_onehot" in self.names

    @property
    def sets_category_parameters(self) -> bool:
        return any(field.name in self.given for field in fields_of(CategoryParameters))


@attrs.frozen(kw_only=True)
class TableSize:
    """What the rules know of a table. `row_weight` is the weight that counts as one row."""

    rows: int
    features: int
    outputs: int
    row_weight: float

    @classmethod
    def of(cls, data: Dataset, derived: int, outputs: int) -> "TableSize":
        mean = 1.0 if data.weight is None else float(data.weight.mean(dtype=np.float64))
        # A mean from 1 to 5 suggests repeated rows. Any other is an arbitrary scale.
        row_weight = 1.0 if 1 <= mean <= _MOST_REPEATS else mean
        features = data.num_features + derived
        return cls(rows=data.num_rows, features=features, outputs=outputs, row_weight=row_weight)

    @property
    def is_tiny(self) -> bool:
        """Whether a validation set would be too small to choose anything."""
        return self.rows < _TINY_ROWS

    @property
    def is_large(self) -> bool:
        """Whether several folds and candidates would cost more than they are likely to gain."""
        return self.rows > _LARGE_ROWS or self.features * self.outputs > _LARGE_WIDTH

    def may_average(self, effort: Effort) -> bool:
        """Whether to average candidates. On many rows, the best one alone is nearly as good."""
        return effort == "best" or self.rows <= _LARGE_ROWS

    def fraction(self, effort: Effort, are_exchangeable: bool) -> float:
        """Return the share of rows that a fold holds out, unless the user has set one."""
        return 0.1 if effort == "best" and are_exchangeable and not self.is_large else 0.2

    def folds(self, effort: Effort, are_exchangeable: bool) -> int:
        """Return how many folds to train. Those of a table in time serve only to choose."""
        if self.is_large and effort != "best":
            return 1
        if are_exchangeable:
            return 2 * _FOLDS if effort == "best" else _FOLDS
        return _FOLDS_IN_TIME  # One period may be unusual, however many rows it has.

    def styles(self, effort: Effort, may_have_vector_leaves: bool) -> list[Style]:
        """Return the styles to try after the pilot, in order. One that repeats it is skipped."""
        if self.is_large and effort != "best":
            return [_CATEGORIES, _FEW_FEATURES] if effort == "default" else [_CATEGORIES]
        # With a tree for each of many classes, small trees are slow to learn.
        other = _VECTOR if may_have_vector_leaves else _SMALL
        if effort == "fast":
            return [_CATEGORIES, attrs.evolve(other, columns="basic")]
        large = attrs.evolve(_LARGE, rounds=80) if self.outputs > 1 else _LARGE
        further = _FURTHER[: 1 if self.is_large else 3] if effort == "best" else ()
        return [_CATEGORIES, _FEW_FEATURES, large, other, *further]

    @property
    def pilot_rate(self) -> float:
        """The learning rate of the first candidate."""
        rate = _clip(0.15 * (self.rows / 10_000) ** 0.1, 0.12, 0.2)
        # A tree for each output is costly, and averaging makes up for a higher rate.
        return round(rate * (1.4 if self.outputs > 2 and not self.is_large else 1), 2)

    def rate_after(self, pilot_rounds: int, style: Style) -> float:
        """Return a later candidate's learning rate: lower, where that takes few rounds."""
        factor = pilot_rounds / (style.rounds or pilot_rounds)
        most = 1.3 if style.extra_trees and self.outputs <= 2 else 1
        return significant(self.pilot_rate * _clip(factor, 0.25, most))

    @property
    def most_rounds(self) -> int:
        """The most rounds of a candidate."""
        return min(1500, 100 + self.rows // 4)

    def slowdown(self, rounds: int) -> float:
        """Return by how much the final run divides the rate of a pilot that took `rounds`."""
        return _clip(700 / rounds, 1, 2 if self.is_large else 4)

    @property
    def unvalidated_rounds(self) -> int:
        """The rounds to run when no held-out rows can choose them."""
        return 50 if self.is_tiny else 300

    def rate_for(self, rounds: int) -> float:
        """Return a learning rate for a fixed number of rounds: rate * rounds follows the rows."""
        return significant(min(0.3, _clip(math.sqrt(self.rows) / 6, 5, 60) / max(rounds, 1)))


def tree_parameters(size: TableSize, style: Style, tree_settings: TreeSettings) -> dict[str, Any]:
    """Choose the unset parameters, except the learning rate."""
    params: dict[str, Any] = {"min_child_weight": significant(size.row_weight / 100)}
    if size.is_tiny:
        params.update(max_depth=3, reg_lambda=size.row_weight)
    else:
        leaves = round(_clip(math.sqrt(size.rows) / 4, 10, 128) * style.leaves)
        two_features = min(1.0, math.ceil(200 / size.features) / 100)
        params.update(
            max_depth=math.ceil(math.log2(leaves)),
            reg_lambda=significant(style.reg_lambda * size.row_weight),
            min_data_in_leaf=min(style.min_data_in_leaf, size.rows // 20),
            subsample=style.subsample,
            colsample_bynode=max(style.colsample_bynode, two_features),
        )
        if tree_settings.is_unset("max_leaves") and tree_settings.is_unset("grow_policy"):
            params.update(grow_policy="lossguide", max_leaves=leaves)
            params["max_depth"] *= 2
        if size.features > _WIDE:
            share = max(style.least_colsample_bytree, math.sqrt(_WIDE / size.features))
            params["colsample_bytree"] = significant(share)
        if style.max_bin != PILOT.max_bin:
            params["max_bin"] = style.max_bin
        if style.extra_trees and tree_settings.allows_extra_trees:
            params["extra_trees"] = True
        if style.vector_leaves:
            params["multi_strategy"] = "multi_output_tree"
    params = tree_settings.unset_among(params)
    if tree_settings.given & {"max_leaves", "max_depth"} == {"max_leaves"}:
        params["max_depth"] = 0  # The default depth would stop a tree at 64 leaves.
        params.update(tree_settings.unset_among({"grow_policy": "lossguide"}))
    return params


def significant(value: float) -> float:
    """Round to three digits, so that what was chosen is easy to read and to pass on."""
    return float(f"{value:.3g}")


def _clip(value: float, least: float, most: float) -> float:
    return min(max(value, least), most)
