"""How XGBoost's files describe an objective and its intercept."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graftboost import ModelFileError
from graftboost.extend import Array
from graftboost.formats.xgboost import fields

Version = tuple[int, ...]

_EPSILON = np.float32(1e-6)
_UNSET_PAIRS = "4294967295"
_FIRST_TO_SORT_QUANTILES = (3, 4)

_BIASES = {"ti+": "clicked_bias", "tj-": "unclicked_bias"}

_WEIGHTED = {"reg_loss_param": {"scale_pos_weight": "1"}}
_CLASSES = {"softmax_multiclass_param": {"num_class": "0"}}
_RANKING = {
    "lambdarank_param": {
        "lambdarank_bias_norm": "1",
        "lambdarank_normalization": "1",
        "lambdarank_num_pair_per_sample": _UNSET_PAIRS,
        "lambdarank_pair_method": "topk",
        "lambdarank_score_normalization": "1",
        "lambdarank_unbiased": "0",
    }
}
# The blocks of parameters that each of XGBoost's objectives has, with their defaults.
BLOCKS: dict[str, dict[str, dict[str, str]]] = {
    "binary:hinge": {},
    "binary:logistic": _WEIGHTED,
    "binary:logitraw": _WEIGHTED,
    "count:poisson": {"poisson_regression_param": {"max_delta_step": "0.7"}},
    "multi:softmax": _CLASSES,
    "multi:softprob": _CLASSES,
    "rank:map": _RANKING,
    "rank:ndcg": {"lambdarank_param": {**_RANKING["lambdarank_param"], "ndcg_exp_gain": "1"}},
    "rank:pairwise": _RANKING,
    "reg:absoluteerror": {},
    "reg:expectileerror": {"expectile_loss_param": {"expectile_alpha": ""}},
    "reg:gamma": _WEIGHTED,
    "reg:logistic": _WEIGHTED,
    "reg:pseudohubererror": {"pseudo_huber_param": {"huber_slope": "1"}},
    "reg:quantileerror": {"quantile_loss_param": {"quantile_alpha": ""}},
    "reg:squarederror": _WEIGHTED,
    "reg:squaredlogerror": {},
    "reg:tweedie": {"tweedie_regression_param": {"tweedie_variance_power": "1.5"}},
    "survival:aft": {
        "aft_loss_param": {"aft_loss_distribution": "normal", "aft_loss_distribution_scale": "1"}
    },
    "survival:cox": {},
}
_LOGIT = ("binary:logistic", "reg:logistic")
_LOG = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:aft", "survival:cox")


def current_name(name: str) -> str:
    """Return today's name for an objective that XGBoost has renamed."""
    name = name.removeprefix("gpu:")
    return "reg:squarederror" if name == "reg:linear" else name


def read_objective(section: dict[str, Any], outputs: int, version: Version) -> dict[str, Any]:
    """Return an objective's name and those of its parameters that are not at their defaults."""
    name = current_name(fields.field(section, "name", str))
    params: dict[str, Any] = {"objective": name}
    for block_name, defaults in BLOCKS.get(name, {}).items():
        block = fields.field(section, block_name, dict, {})
        for key, default in defaults.items():
            if key.endswith("_alpha"):
                params[key] = [float(str(level)) for level in fields.numbers_in_text(block, key)]
            elif (value := plain_value(fields.field(block, key, str, default))) != plain_value(
                default
            ):
                params[key] = value
    params.pop("num_class", None)  # The model's own count is the one that holds.
    if name.startswith("multi:") and outputs < 2:
        raise ModelFileError(f"Its objective is {name!r}, but it has only one class.")
    if name == "reg:quantileerror" and outputs > 1 and version < _FIRST_TO_SORT_QUANTILES:
        params["sort_quantiles"] = False
    return params


def read_state(section: dict[str, Any]) -> dict[str, Array]:
    """Return the position biases that a ranking objective has estimated."""
    with np.errstate(over="ignore", invalid="ignore"):
        state = {
            ours: fields.reals(section, theirs).astype(np.float32)
            for theirs, ours in _BIASES.items()
            if theirs in section
        }
    if not all(np.isfinite(bias).all() for bias in state.values()):
        raise ModelFileError("Its position biases are not all finite.")
    return state


def write_objective(
    name: str, params: Mapping[str, Any], state: Mapping[str, Array]
) -> dict[str, Any]:
    section: dict[str, Any] = {"name": name}
    for block_name, defaults in BLOCKS.get(name, {}).items():
        section[block_name] = {
            key: _text(key, params.get(key), default) for key, default in defaults.items()
        }
    if params.get("lambdarank_unbiased") and "lambdarank_param" in section:
        for theirs, ours in _BIASES.items():
            section[theirs] = np.asarray(state.get(ours, ()), np.float32)
    return section


def plain_value(text: str) -> int | float | str:
    """Read a parameter's string. XGBoost holds floats as float32, so "0.300000012" is 0.3."""
    try:
        if text.lstrip("-").isdigit():
            return int(text)
        with np.errstate(over="ignore"):
            return float(str(np.float32(text)))
    except ValueError:
        return text


def margin_of(score: Array, name: str, version: Version) -> Array:
    """Return the float32 margin that a release takes a stored base_score for."""
    with np.errstate(all="ignore"):
        if name in _LOGIT or (name == "binary:logitraw" and version <= (1, 3, 0)):
            if version >= (3, 1) and ((score >= 0) & (score <= 1)).all():
                score = np.clip(score, _EPSILON, 1 - _EPSILON)
            return np.asarray(-np.log(1 / score - 1))
        if name in _LOG:
            return np.asarray(np.log(score))
        if name == "reg:expectileerror":
            gaps = np.maximum(np.diff(score) - _EPSILON, _EPSILON)
            return np.append(score[0], gaps + np.log(-np.expm1(-gaps)))
    return score


def score_of(intercept: Array, name: str) -> Array:
    """Return the base_score, of the same dtype, that comes nearest to standing for a margin."""
    margin = intercept.astype(np.float64)
    if name in _LOGIT:
        margin = np.clip(np.exp(-np.logaddexp(0, -margin)), _EPSILON, 1 - _EPSILON)
    elif name in _LOG:
        margin = np.exp(np.clip(margin, -80, 80))
    elif name == "reg:expectileerror":
        margin = np.append(margin[0], _EPSILON + np.logaddexp(0, margin[1:])).cumsum()
    return margin.astype(intercept.dtype)


def _text(key: str, value: Any, default: str) -> str:
    if value is None:
        return default
    if key.endswith("_alpha"):
        return fields.as_text(value)
    return str(int(value) if isinstance(value, bool) else value)
