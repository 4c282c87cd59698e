"""The parameters that a table's size suggests. docs/defaults.md gives the reasons."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.parameters import fields_of, parameters_of
from graftboost.core.contracts.updater import TreeUpdater
from graftboost.core.dataset import Dataset
from graftboost.core.learner.wiring import Components
from graftboost.updaters.tree_parameters import CategoryParameters

# The tree sizes that pilot runs compare. Smaller trees are also regularised more strongly.
SMALL, MEDIUM, LARGE = -1, 0, 1

_TINY_ROWS = 50
_LARGE_ROWS = 100_000
_LARGE_WIDTH = 2000
_WIDE = 100
_ENOUGH_HELD_OUT = 1500
_MOST_FOLDS = 3
_MOST_REPEATS = 5
_SHAPE = ("max_depth", "max_leaves")
_FEATURE_SAMPLING = ("colsample_bytree", "colsample_bylevel", "colsample_bynode")


@attrs.frozen
class TreeSettings:
    """The parameters that a Learner's tree updaters take, and those of them that the user set.

    Both sets hold canonical names, whichever alias the user wrote.
    """

    names: frozenset[str]
    given: frozenset[str]

    @classmethod
    def of(cls, components: Components) -> "TreeSettings":
        if not issubclass(components.booster.updater_contract, TreeUpdater):
            return cls(frozenset(), frozenset())
        owners = list(components.updaters)
        if isinstance(components.settings.booster, str):  # An instance has its parameters already.
            owners.append(components.booster)
        fields = [field for owner in owners for field in parameters_of(type(owner))]
        given = (field.name for field in fields if components.given.keys() & field.spellings)
        return cls(frozenset(field.name for field in fields), frozenset(given))

    def is_unset(self, name: str) -> bool:
        """Whether the components take the parameter, and the user has left it unset."""
        return name in self.names and name not in self.given

    def unset_among(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in params.items() if self.is_unset(name)}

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
    def of(cls, data: Dataset, outputs: int) -> "TableSize":
        mean = 1.0 if data.weight is None else float(data.weight.mean(dtype=np.float64))
        # A mean from 1 to 5 suggests repeated rows. Any other is an arbitrary scale.
        row_weight = 1.0 if 1 <= mean <= _MOST_REPEATS else mean
        return cls(
            rows=data.num_rows, features=data.num_features, outputs=outputs, row_weight=row_weight
        )

    @property
    def is_tiny(self) -> bool:
        """Whether a validation set would be too small to choose anything."""
        return self.rows < _TINY_ROWS

    @property
    def is_large(self) -> bool:
        """Whether several pilot runs would cost more than they are likely to gain."""
        return self.rows > _LARGE_ROWS or self.features * self.outputs > _LARGE_WIDTH

    def folds(self, fraction: float) -> int:
        """Return how many validation folds of that fraction give a reliable score."""
        wanted = math.ceil(_ENOUGH_HELD_OUT / (fraction * self.rows))
        return 1 if self.is_large else min(_MOST_FOLDS, wanted)

    @property
    def pilot_rate(self) -> float:
        """The learning rate of a pilot run."""
        return round(_clip(0.15 * (self.rows / 10_000) ** 0.1, 0.12, 0.2), 2)

    @property
    def pilot_rounds(self) -> int:
        """The most rounds of a pilot run."""
        return min(1500, 60 + self.rows // 4)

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


def tree_parameters(size: TableSize, tree_size: int, tree_settings: TreeSettings) -> dict[str, Any]:
    """Choose the unset parameters, except the learning rate, for SMALL, MEDIUM or LARGE trees."""
    if size.is_tiny:
        fixed = {
            "max_depth": 3,
            "reg_lambda": size.row_weight,
            "min_child_weight": size.row_weight / 100,
        }
        return tree_settings.unset_among(fixed)

    def by_tree_size(*values: float) -> float:
        return values[tree_size - SMALL]

    params: dict[str, Any] = {
        "reg_lambda": significant(by_tree_size(10, 5, 1) * size.row_weight),
        "min_child_weight": significant(size.row_weight / 100),
        "min_data_in_leaf": int(min(by_tree_size(20, 8, 2), size.rows // 20)),
        "subsample": by_tree_size(0.6, 0.8, 0.9),
    }
    # If the user set one parameter of a group that acts together, the others keep their defaults.
    if tree_settings.given.isdisjoint(_SHAPE):
        leaves = round(_clip(math.sqrt(size.rows) / 4, 10, 128) * by_tree_size(0.4, 1, 2))
        params["max_depth"] = math.ceil(math.log2(leaves))
        if tree_settings.is_unset("grow_policy"):
            params.update(grow_policy="lossguide", max_leaves=leaves)
            params["max_depth"] *= 2
    if tree_settings.given.isdisjoint(_FEATURE_SAMPLING):
        two_features = min(1.0, math.ceil(200 / size.features) / 100)
        params["colsample_bynode"] = max(by_tree_size(0.3, 0.5, 0.7), two_features)
        if size.features > _WIDE:
            params["colsample_bytree"] = significant(max(0.25, math.sqrt(_WIDE / size.features)))
    return tree_settings.unset_among(params)


def significant(value: float) -> float:
    """Round to three digits, so that what was chosen is easy to read and to pass on."""
    return float(f"{value:.3g}")


def _clip(value: float, least: float, most: float) -> float:
    return min(max(value, least), most)
