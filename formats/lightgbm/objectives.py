"""Choosing the objective that predicts what one of LightGBM's does."""

import math
from typing import Any, NamedTuple

from graftboost import ParameterError, params_from_lightgbm
from graftboost.formats.lightgbm.text import ModelText, Section

_IDENTITY = "link:identity"

_OF_THE_LOSS = (
    *("alpha", "fair_c", "tweedie_variance_power", "poisson_max_delta_step"),
    *("scale_pos_weight", "is_unbalance", "lambdarank_truncation_level", "lambdarank_norm"),
)
# Without this parameter a loss is not known in full, and so must not be continued.
_NEEDED = {"quantile": "alpha", "huber": "alpha", "fair": "fair_c"}
_WITHOUT_LINK = (
    *("regression", "regression_l1", "quantile", "huber", "fair", "mape"),
    *("lambdarank", "rank_xendcg", "custom"),
)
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
    try:
        params_from_lightgbm({} if name == "custom" else {"objective": name})
    except ParameterError:
        raise header.error(f"has the objective {name[:40]!r}, whose link is not known") from None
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
    params = _loss_parameters(name, "sqrt" in options.fields, text.parameters)
    is_squared = _is_squared(params)
    has_link = is_squared or name not in _WITHOUT_LINK
    if has_link and _leaves_are_predictions(text, is_squared):
        return Link({"objective": _IDENTITY})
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


def _loss_parameters(name: str, is_on_roots: bool, parameters: Section) -> dict[str, Any]:
    """Return the objective, and what further training needs in order to go on with that loss."""
    stated = {key: parameters.fields[key] for key in _OF_THE_LOSS if key in parameters.fields}
    if name == "custom":
        return {"objective": _IDENTITY}
    try:
        params = _beyond_defaults(objective=name, reg_sqrt=is_on_roots, **stated)
    except ParameterError as error:
        if name not in _NEEDED:
            raise parameters.error(f"has an invalid value. {error}".rstrip(".")) from None
        params, stated = _beyond_defaults(objective=name, reg_sqrt=is_on_roots), {}
    if name in _NEEDED and _NEEDED[name] not in stated:
        return {"objective": "link:square" if _is_squared(params) else _IDENTITY}
    if name == "multiclassova":  # The same loss on one-hot labels, which XGBoost can load too
        del params["normalise_probabilities"]
        params["objective"] = "binary:logistic"
    return params


def _beyond_defaults(**theirs: Any) -> dict[str, Any]:
    """Translate parameters, and leave out what would be there for a plain regression too."""
    plain = params_from_lightgbm({"objective": "regression", "metric": "none"})
    ours = params_from_lightgbm({**theirs, "metric": "none"})
    del plain["objective"]
    if "objective_max_delta_step" in ours:  # Poisson's would otherwise limit the leaves too.
        del plain["max_delta_step"]
    return {name: value for name, value in ours.items() if name not in plain}


def _is_squared(params: dict[str, Any]) -> bool:
    return bool(params["objective"].startswith(("sqrt:", "link:square")))
