"""Making the releases of XGBoost that would misread a file refuse it.

XGBoost ignores a file's version, and any field that it does not know. So the file is
given a form that only the later releases can parse.
"""

from typing import Any

from graftboost.extend import Forest, ModelView
from graftboost.formats.xgboost.objective_blocks import Version

_ANY_RELEASE = (1, 7)


def first_to_read(
    view: ModelView, objective: str, has_one_score: bool, is_shifted: bool
) -> Version:
    """Return the first release that predicts from a model's trees as we do.

    `is_shifted` says that the first leaves hold a part of the intercept.
    """
    forest: Forest = view.model
    members = forest.members(range(forest.num_rounds))
    vectors = [member for member in members if member.tree.num_outputs > 1]
    names = [name for levels in view.schema.levels.values() for name in levels.names or ()]
    is_misread_before = {
        # A list as base_score is taken for 0.5, and a frame's categories go by its own codes.
        (3, 1): not has_one_score or bool(names),
        # Vector leaves are read without their weights and shift, and categorical splits as numeric.
        (3, 3): any(
            member.weight != 1 or is_shifted or len(member.tree.category_words)
            for member in vectors
        ),
        # Quantiles are not sorted, and the lengths of names are counted in characters. Release 3.3
        # parses whatever 3.4 does, so only the earlier ones can be made to refuse these.
        (3, 4): (objective == "reg:quantileerror" and view.num_outputs > 1)
        or any(isinstance(name, str) and not name.isascii() for name in names),
    }
    return max((key for key, holds in is_misread_before.items() if holds), default=_ANY_RELEASE)


def booster_for(first: Version, gbtree: dict[str, Any], weights: list[float]) -> dict[str, Any]:
    """Return the section of a forest with those weights, for releases from `first` on."""
    trees, is_weighted = gbtree["model"]["trees"], any(weight != 1 for weight in weights)
    if first >= (3, 3) or (first > _ANY_RELEASE and not trees):
        # Before 3.3, dart's weights must stand beside `gbtree`, and not in it.
        if is_weighted:
            gbtree["model"]["weight_drop"] = weights
        return {"gbtree": gbtree, "name": "dart"}
    if first > _ANY_RELEASE:
        # Later releases read the digits alone. The others quote the whole in their error.
        trees[0]["tree_param"]["num_deleted"] += " (this model needs XGBoost 3.1 or later)"
    # In this form, no release can overlook the weights.
    return {"gbtree": gbtree, "name": "dart", "weight_drop": weights} if is_weighted else gbtree
