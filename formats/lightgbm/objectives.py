"""Choosing the objective that predicts what one of LightGBM's does."""

import math
from typing import Any, NamedTuple

from graftboost.formats.lightgbm.text import ModelText, Section

_IDENTITY = "link:identity"

# A loss that is not known in full gets its link alone, so that it is never continued as another.
_OBJECTIVES = {
    "regression": "reg:squarederror",
    "regression_l1": "reg:absoluteerror",
    "quantile": "reg:quantileerror",
    "huber": "reg:huber",
    "fair": "reg:fair",
    "mape": "reg:mape",
    "poisson": "count:poisson",
    "gamma": "reg:gamma",
    "tweedie": "reg:tweedie",
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
    "multiclassova": "binary:logistic",
    "cross_entropy": "binary:logistic",
    "xentropy": "binary:logistic",
    "cross_entropy_lambda": "reg:xentlambda",
    "xentlambda": "reg:xentlambda",
    "lambdarank": "rank:ndcg",
    "rank_xendcg": "rank:xendcg",
    "custom": _IDENTITY,
}
_WITHOUT_LINK = (
    _IDENTITY,
    "reg:squarederror",
    "reg:absoluteerror",
    "reg:quantileerror",
    "reg:huber",
    "reg:fair",
    "reg:mape",
    "rank:ndcg",
    "rank:xendcg",
)
_WITH_SQRT = ("regression", "regression_l1", "quantile", "fair", "mape")
_WITH_SIGMOID = ("binary", "multiclassova")
_WITH_CLASSES = ("multiclass", "multiclassova")


class Link(NamedTuple):
    """Under these parameters, `scale` times LightGBM's raw score gives its prediction."""

    params: dict[str, Any]
    scale: float = 1.0


def choose_link(text: ModelText, num_outputs: int) -> Link:
    """Read a line such as `objective=binary sigmoid:2`. A custom objective may have none."""
    header = text.header
    name, *words = header.fields.get("objective", "").split() or ["custom"]
    if name not in _OBJECTIVES:
        raise header.error(f"has the objective {name[:40]!r}, whose link is not known")
    options = Section.of_lines(f"objective {name!r}", (word.replace(":", "=") for word in words))
    if unknown := sorted(set(options.fields) - {"sqrt", "sigmoid", "num_class"}):
        raise options.error(f"has the unknown option {unknown[0][:40]!r}")
    if name in _WITH_CLASSES:
        options.integer("num_class", max(2, num_outputs), num_outputs)
    elif name != "custom" and num_outputs != 1:
        raise options.error(f"has one output, but there are {num_outputs} trees to a round")

    # Up to 2.0.6, the last release to write this field, the Poisson loss had no link.
    if name == "poisson" and any("leaf_parent" in tree.fields for tree in text.trees):
        return Link({"objective": _IDENTITY})
    is_squared = "sqrt" in options.fields and name in _WITH_SQRT
    has_link = is_squared or _OBJECTIVES[name] not in _WITHOUT_LINK
    if has_link and _leaves_are_predictions(text, is_squared):
        return Link({"objective": _IDENTITY})
    params = {"objective": _OBJECTIVES[name], **_loss_parameters(name, text.parameters)}
    if is_squared:
        loss = params["objective"]
        params["objective"] = "link:square" if loss == _IDENTITY else loss.replace("reg:", "sqrt:")
    if name == "multiclass":
        params["num_class"] = num_outputs
    if name not in _WITH_SIGMOID:
        return Link(params)
    (sigmoid,) = options.numbers("sigmoid", 1)
    if not 0 < sigmoid < math.inf:
        raise options.error(f"has a sigmoid of {sigmoid}, which must be above 0")
    return Link(params, float(sigmoid))


def _leaves_are_predictions(text: ModelText, can_be_negative: bool) -> bool:
    """Whether this is a random forest from before release 2.2.3, to which no link was applied."""
    header = text.header
    if "average_output" not in header.fields or text.version != "v2":
        return False
    if text.is_before_2_2:
        return True
    leaves = (tree.numbers("leaf_value", tree.integer("num_leaves", 1)) for tree in text.trees)
    if not can_be_negative and any((values < 0).any() for values in leaves):
        return False
    raise header.error(
        "is that of a random forest from release 2.2, whose leaves may be margins or predictions. "
        "If 2.2.3 or later wrote it, change its version to v3; if not, remove its objective line"
    )


def _loss_parameters(name: str, parameters: Section) -> dict[str, Any]:
    """Return what further training needs in order to go on with the same loss."""

    def stated(key: str, default: float = math.nan) -> float:
        return float(parameters.numbers(key, 1)[0]) if key in parameters.fields else default

    if name == "quantile":
        alpha = stated("alpha")
        return {"quantile_alpha": [alpha]} if 0 <= alpha <= 1 else {"objective": _IDENTITY}
    if name in ("huber", "fair"):
        theirs, ours = ("alpha", "huber_slope") if name == "huber" else ("fair_c", "fair_c")
        if not 0 < (slope := stated(theirs)) <= 1e38:
            return {"objective": _IDENTITY}
        return {ours: slope, "adaptive_steps": False}
    if name == "mape":
        return {"mape_floor": 1.0}
    if name == "tweedie" and 1 <= (power := stated("tweedie_variance_power")) < 2:
        return {"tweedie_variance_power": power}
    if name == "poisson" and 0 < (step := stated("poisson_max_delta_step")) < math.inf:
        return {"max_delta_step": step}
    if name in _WITH_SIGMOID and (weight := stated("scale_pos_weight", 1)) != 1:
        if not 0 < weight < math.inf:
            raise parameters.error(f"has a 'scale_pos_weight' of {weight}, which must be above 0")
        return {"scale_pos_weight": weight}
    return {}
