"""Translating a whole set of LightGBM's parameters, with its defaults."""

import json
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from graftboost.core.base.errors import ParameterError
from graftboost.core.base.parameters import Declaration, Parameter
from graftboost.core.learner import lightgbm_names as names
from graftboost.plugins.errors import suggest

_NOT_SMOOTH, _NOT_DOUBLED = {"smooth_loss": False}, {"double_hessian": False}
# For each of LightGBM's objectives: ours, and the parameters that make it take the same steps.
_LOSSES: dict[str, tuple[str, dict[str, Any]]] = {
    "regression": ("reg:squarederror", {}),
    "regression_l1": ("reg:absoluteerror", _NOT_SMOOTH),
    "quantile": ("reg:quantileerror", _NOT_SMOOTH),
    "huber": ("reg:huber", {"adaptive_steps": False}),
    "fair": ("reg:fair", {"adaptive_steps": False}),
    "mape": ("reg:mape", {"mape_floor": 1.0, **_NOT_SMOOTH}),
    "poisson": ("count:poisson", {}),
    "gamma": ("reg:gamma", {}),
    "tweedie": ("reg:tweedie", {}),
    "binary": ("binary:logistic", {}),
    "multiclass": ("multi:softprob", _NOT_DOUBLED),
    "multiclassova": ("multi:ova", {"normalise_probabilities": False}),
    "cross_entropy": ("binary:logistic", {}),
    "cross_entropy_lambda": ("reg:xentlambda", {}),
    "lambdarank": ("rank:ndcg", _NOT_DOUBLED),
    "rank_xendcg": ("rank:xendcg", {}),
}
_WITH_SQRT = ("regression", "regression_l1", "quantile", "fair", "mape")
# The `base_score` that stands for a margin of 0, where that is not 0
_SCORES_AT_ZERO = {
    **dict.fromkeys(["poisson", "gamma", "tweedie"], 1.0),
    **dict.fromkeys(["binary", "cross_entropy"], 0.5),
    "cross_entropy_lambda": math.log(2),
}
# Metrics that have another name here
_METRICS = {
    "l1": "mae",
    "l2": "mse",
    "poisson": "poisson-nloglik",
    "gamma": "gamma-nloglik",
    "gamma_deviance": "gamma-deviance",
    "tweedie": "tweedie-nloglik",
    "binary_logloss": "logloss",
    "cross_entropy": "logloss",
    "binary_error": "error",
    "average_precision": "average-precision",
    "kullback_leibler": "kldiv",
    "cross_entropy_lambda": "xentlambda",
    "multi_logloss": "mlogloss",
    "multi_error": "merror",
    "auc_mu": "auc-mu",
}
# Under `sigmoid=s` our margins are s times LightGBM's. Each of these is multiplied by a power of s.
_POWERS_OF_SIGMOID = {
    **dict.fromkeys(["reg_lambda", "min_child_weight", "cat_l2", "linear_lambda"], -2),
    "reg_alpha": -1,
    "max_delta_step": 1,
}


def params_from_lightgbm(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return parameters for `Learner.create` or an estimator that mean what LightGBM's do.

    What is unset gets LightGBM's default, except the objective, which an estimator chooses by its
    task. Settings of speed or logging alone are dropped.

    LightGBM's `num_iterations`, `early_stopping_round`, `categorical_feature` and `class_weight`
    are no parameters of a Learner. If they are set, the result has them under an estimator's
    names: `n_estimators`, `early_stopping_rounds`, `categorical_features` and `class_weight`.
    For a Learner, pop them and give them to `fit` and to the Dataset.

    Args:
        params: What `lightgbm.train` takes, or what `get_params()` of its estimators returns. Any
            of LightGBM's aliases will do, and values may be strings.

    Raises:
        ParameterError: For a parameter that LightGBM does not have, or that cannot be honoured.

    Example:
        >>> import graftboost as gb
        >>> params = gb.params_from_lightgbm({"objective": "binary", "num_leaves": 63})
        >>> params["objective"], params["max_leaves"], params["learning_rate"]
        ('binary:logistic', 63, 0.1)
    """
    given = Given(params)
    for name, (neutral, advice) in names.REFUSED.items():
        if given.get(name, neutral) != neutral and not _is_idle(name, given):
            raise given.refusal(name, advice)
    objective = given.choice("objective", names.OBJECTIVES, "")
    result = {**_trees(given), **loss_parameters(objective, given)}
    result.update(_boosting(given, objective))
    if (sigmoid := _sigmoid(given, objective)) != 1:
        for name in _POWERS_OF_SIGMOID.keys() & result.keys():
            result[name] *= sigmoid ** _POWERS_OF_SIGMOID[name]
    if result.get("booster") == "rf":
        del result["learning_rate"]
    if seeds := [_seed(given, name) for name in ("seed", *names.SEEDS) if name in given]:
        result["random_state"] = sum(seeds)  # We have one seed, which each of them should change.
    result.update(_evaluation(given, objective))
    return result | _outside_the_learner(given, result)


def _seed(given: "Given", name: str) -> int:
    """LightGBM's estimators also take NumPy's generators, and draw a seed from them."""
    if isinstance(value := given.raw(name), np.random.RandomState | np.random.Generator):
        return int(value.random() * 2**31)
    return int(given.get(name, 0))


class Given:
    """LightGBM's parameters by their main names, read as LightGBM reads them."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        if not isinstance(params, Mapping):
            raise ParameterError(
                f"LightGBM's parameters must be a dict, not a {type(params).__name__}. "
                "An estimator's get_params() returns one."
            )
        for name in params:
            if name not in names.PARAMETERS:
                hint = suggest(str(name), names.PARAMETERS)
                raise ParameterError(f"LightGBM has no parameter {name!r}.{hint}")
        self._params = {name: value for name, value in params.items() if not _is_empty(value)}
        self._spellings = names.main_names(self._params)

    def __contains__(self, name: str) -> bool:
        return name in self._spellings

    def raw(self, name: str) -> Any:
        return self._params[self._spellings[name]]

    def get(self, name: str, default: Any, **limits: Any) -> Any:
        """Return a value of the default's type; a tuple stands for a list of numbers."""
        if name not in self:
            return default
        if isinstance(default, tuple):
            return self.items(name, float if name not in _OF_INTEGERS else int)
        value = self.raw(name)
        if isinstance(default, str):
            return str(value).strip().lower()
        if isinstance(default, bool) and isinstance(value, str):
            value = {"+": True, "-": False}.get(value.strip(), value.strip())
        return self._as(type(default), name, value, **limits)

    def items(self, name: str, kind: Any) -> list[Any]:
        """Return a list, which may have been written with commas."""
        value = self.raw(name)
        if isinstance(value, str):
            value = [item.strip() for item in value.strip("[] ").split(",")]
        value = sorted(value, key=str) if isinstance(value, set) else value
        return list(self._as(tuple[kind, ...], name, value))

    def choice(self, name: str, choices: Mapping[str, str], default: str) -> str:
        """Return what `choices` has for the value, in any case."""
        if name not in self:
            return default
        if not isinstance(self.raw(name), str):
            raise self.refusal(name, "Only a name can be translated; see graftboost.Objective.")
        return choices[self.checked(name, self.get(name, ""), choices)]

    def checked(self, name: str, value: str, choices: Collection[str]) -> str:
        if value not in choices:
            raise ParameterError(
                f"LightGBM has no {self._spellings[name]} {value!r}.{suggest(value, choices)}"
            )
        return value

    def changed(self, defaults: Mapping[str, Any], **limits: Any) -> dict[str, Any]:
        """Return those of these parameters that differ from their defaults."""
        values = {name: self.get(name, default, **limits) for name, default in defaults.items()}
        return {name: value for name, value in values.items() if value != defaults[name]}

    def refusal(self, name: str, advice: str) -> ParameterError:
        setting = f"{self._spellings[name]}={self.raw(name)!r}"
        return ParameterError(f"LightGBM's {setting} cannot be honoured. {advice}")

    def _as(self, kind: Any, name: str, value: Any, **limits: Any) -> Any:
        field = Parameter(name, kind, None, Declaration(**limits))
        return field.structure(self._spellings[name], value)


_OF_INTEGERS = ("monotone_constraints", "max_bin_by_feature", "eval_at")


def _is_empty(value: Any) -> bool:
    return isinstance(value, str | list | tuple) and not value


def _is_idle(name: str, given: Given) -> bool:
    return name == "monotone_constraints_method" and not any(given.get("monotone_constraints", ()))


def loss_parameters(objective: str, given: Given) -> dict[str, Any]:
    """Return our objective and its parameters, for a main name of LightGBM's, or "" for unset."""
    if objective == "custom":
        raise given.refusal("objective", "Leave it out, and give the Learner an Objective.")
    is_on_roots = given.get("reg_sqrt", False)
    objective = objective or ("regression" if is_on_roots else "")
    ours, fixed = _LOSSES.get(objective, ("", _NOT_DOUBLED))
    if is_on_roots and objective in _WITH_SQRT:
        ours = ours.replace("reg:", "sqrt:")
    result = {"objective": ours, **fixed} if ours else dict(fixed)
    result.update(_shape_of_loss(objective, given))
    if objective == "poisson":  # Unlike ours, it does not limit the leaves.
        result["objective_max_delta_step"] = given.get("poisson_max_delta_step", 0.7, above=0)
        result["max_delta_step"] = max(0.0, given.get("max_delta_step", 0.0))
    if objective in ("binary", "multiclassova", ""):
        weights = given.changed({"is_unbalance": False})
        weights.update(given.changed({"scale_pos_weight": 1.0}, above=0))
        if len(weights) == 2:
            raise given.refusal("is_unbalance", "LightGBM refuses it beside 'scale_pos_weight'.")
        result.update({**weights, "weighted_intercept": False} if weights else {})
    if objective in ("multiclass", "multiclassova"):
        result.update(given.changed({"num_class": 1}))
    elif given.get("num_class", 1) != 1:
        raise given.refusal("num_class", "It needs the objective 'multiclass' or 'multiclassova'.")
    if objective == "lambdarank":
        normalises = given.get("lambdarank_norm", True)
        result.update(
            lambdarank_num_pair_per_sample=given.get("lambdarank_truncation_level", 30, above=0),
            lambdarank_normalization=normalises,
            lambdarank_score_normalization=normalises,
            **given.changed({"label_gain": ()}),
        )
    if not given.get("boost_from_average", True):
        _require_objective("boost_from_average", objective, given)
        result["base_score"] = _SCORES_AT_ZERO.get(objective, 0.0)
    return result


def _shape_of_loss(name: str, given: Given) -> dict[str, Any]:
    """Return the parameters that the objective and the metric of this name share."""
    if name == "quantile":
        return {"quantile_alpha": [given.get("alpha", 0.9, at_least=0, at_most=1)]}
    if name == "huber":
        return {"huber_slope": given.get("alpha", 0.9, above=0, at_most=1e38)}
    if name == "fair":
        return {"fair_c": given.get("fair_c", 1.0, above=0, at_most=1e38)}
    if name == "mape":
        return {"mape_floor": 1.0}
    if name == "tweedie":
        return given.changed({"tweedie_variance_power": 1.5}, at_least=1, below=2)
    return {}


def _require_objective(name: str, objective: str, given: Given) -> None:
    if not objective:
        raise given.refusal(name, "Its meaning depends on the objective, so set that too.")


def _sigmoid(given: Given, objective: str) -> float:
    sigmoid: float = given.get("sigmoid", 1.0, above=0)
    if sigmoid == 1:
        return 1.0
    _require_objective("sigmoid", objective, given)
    if objective == "lambdarank" and given.get("lambdarank_norm", True):
        raise given.refusal("sigmoid", "Under 'lambdarank_norm' it must be 1.")
    return sigmoid if objective in ("binary", "multiclassova", "lambdarank") else 1.0


def _trees(given: Given) -> dict[str, Any]:
    result = {
        "grow_policy": "lossguide",
        "max_leaves": given.get("num_leaves", 31, above=1),
        "max_depth": max(0, given.get("max_depth", -1)),
        **{ours: given.get(name, default) for name, (ours, default) in names.SAME.items()},
        # LightGBM takes up to so many categories, and we take fewer.
        "max_cat_threshold": given.get("max_cat_threshold", 32, above=0) + 1,
        **given.changed(names.SAME_DEFAULT),
    }
    result["max_delta_step"] = max(0.0, result["max_delta_step"])
    if "use_missing" in result:
        result.pop("zero_as_missing", None)
    if "linear_tree" in result:
        result.update(given.changed({"linear_lambda": 0.0}))
    if "interaction_constraints" in given:
        groups = result["interaction_constraints"] = _interaction_groups(given)
        # LightGBM never uses a feature that is in no group.
        result["allowed_features"] = sorted({feature for group in groups for feature in group})
    if "forcedbins_filename" in given:
        result["forced_bins"] = _forced_bins(given)
    return result


def _interaction_groups(given: Given) -> list[list[int]]:
    groups = given.raw("interaction_constraints")
    try:
        if isinstance(groups, str):
            groups = json.loads(groups if groups.lstrip("[ ") == groups[2:] else f"[{groups}]")
        return [[int(str(feature)) for feature in group] for group in groups]
    except (ValueError, TypeError):
        raise given.refusal("interaction_constraints", "It must be lists of indices.") from None


def _forced_bins(given: Given) -> dict[int, list[float]]:
    """LightGBM's file has the values at which bins end, so ours begin just above them."""
    try:
        return {
            int(entry["feature"]): np.nextafter(
                np.array(entry["bin_upper_bound"], np.float32), np.float32("inf")
            ).tolist()
            for entry in json.loads(Path(given.raw("forcedbins_filename")).read_bytes())
        }
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise given.refusal("forcedbins_filename", f"It cannot be read: {error!r}") from None


_BOOSTING = {"gbdt": "gbdt", "gbrt": "gbdt", "dart": "dart", "goss": "goss"}
_BOOSTING |= {"rf": "rf", "random_forest": "rf"}


def _boosting(given: Given, objective: str) -> dict[str, Any]:
    """Return the parameters of the booster and of the row sampler."""
    boosting = given.choice("boosting", _BOOSTING, "gbdt")
    result: dict[str, Any] = {"booster": "rf"} if boosting == "rf" else {}
    if boosting == "dart" and (rate := given.get("drop_rate", 0.1)):
        result.update(
            booster="dart",
            rate_drop=rate,
            skip_drop=given.get("skip_drop", 0.5),
            max_drop=max(0, given.get("max_drop", 50)),
            drop_rounds=True,
            sample_type="uniform" if given.get("uniform_drop", False) else "weighted",
            normalize_type="tree" if given.get("xgboost_dart_mode", False) else "original",
        )
    bagging = given.changed({"bagging_fraction": 1.0})
    bagging = {"subsample": bagging["bagging_fraction"]} if bagging else {}
    if objective in ("binary", ""):
        bagging.update(given.changed({"pos_bagging_fraction": 1.0, "neg_bagging_fraction": 1.0}))
    frequency = given.get("bagging_freq", 0)
    is_bagging = frequency > 0 and bagging
    strategy = given.choice("data_sample_strategy", {"bagging": "", "goss": "goss"}, "")
    if "goss" in (boosting, strategy):
        if is_bagging:
            raise given.refusal("bagging_freq", "LightGBM refuses bagging beside GOSS.")
        rates = given.changed({"top_rate": 0.2, "other_rate": 0.1})
        return {**result, "row_sampler": "goss", **rates}
    result["subsample"] = 1.0  # Else an estimator, and the booster 'rf', would choose a share.
    if is_bagging:
        result.update(bagging, bagging_freq=frequency, **given.changed({"bagging_by_query": False}))
    return result


def metric_parameters(metric: str, given: Given) -> dict[str, Any]:
    """Return our metrics and their parameters, for a main name of LightGBM's."""
    ours, result = [_METRICS.get(metric, metric)], _shape_of_loss(metric, given)
    if metric in ("ndcg", "map"):
        ours = [f"{metric}@{cutoff}" for cutoff in sorted(given.get("eval_at", (1, 2, 3, 4, 5)))]
        result.update(given.changed({"label_gain": ()} if metric == "ndcg" else {}))
    elif metric == "multi_error":
        result.update(given.changed({"multi_error_top_k": 1}))
    elif metric == "auc_mu":
        result.update(given.changed({"auc_mu_weights": ()}))
    return {"eval_metric": ours, **result}


def _evaluation(given: Given, objective: str) -> dict[str, Any]:
    if "metric" in given:
        spelt = [
            it.strip().lower() for item in given.items("metric", str) for it in item.split(",")
        ]
    elif objective:  # Each objective's name is also that of a metric.
        spelt = [given.get("objective", "")]
    else:
        return {}
    result: dict[str, Any] = {}
    metrics: list[str] = []
    for name in spelt:
        if (metric := names.METRICS[given.checked("metric", name, names.METRICS)]) != "custom":
            result.update(metric_parameters(metric, given))
            metrics += [ours for ours in result["eval_metric"] if ours not in metrics]
    if not metrics:
        return {"disable_default_eval_metric": True}
    if given.get("first_metric_only", False):  # Our early stopping watches the last.
        metrics.append(metrics.pop(0))
    return {**result, "eval_metric": metrics}


def _outside_the_learner(given: Given, translated: Mapping[str, Any]) -> dict[str, Any]:
    """Return what is an estimator's parameter, but for a Learner belongs to `fit` or the data."""
    result: dict[str, Any] = {}
    if "num_iterations" in given:
        result["n_estimators"] = given.get("num_iterations", 100, at_least=0)
    patience = given.get("early_stopping_round", 0)
    # LightGBM never stops dart early.
    if patience > 0 and given.choice("boosting", _BOOSTING, "gbdt") != "dart":
        if len(translated.get("eval_metric", ())) > 1 and not given.get("first_metric_only", False):
            raise given.refusal(
                "early_stopping_round",
                f"It would watch all of {translated['eval_metric']}, and we watch one metric. "
                "Set first_metric_only=True.",
            )
        if given.get("early_stopping_min_delta", 0.0):
            advice = "Pass EarlyStopping(rounds, min_delta=...) among the callbacks."
            raise given.refusal("early_stopping_min_delta", advice)
        result["early_stopping_rounds"] = patience
    if "class_weight" in given:
        result["class_weight"] = given.raw("class_weight")
    if "categorical_feature" in given and (columns := _categorical_columns(given)):
        result["categorical_features"] = columns
    return result


def _categorical_columns(given: Given) -> list[Any]:
    """A string has indices, or names after "name:"."""
    columns = given.raw("categorical_feature")
    if not isinstance(columns, str):
        return given.items("categorical_feature", Any)
    if columns.startswith("name:"):
        return list(columns.removeprefix("name:").split(","))
    return [] if columns == "auto" else given.items("categorical_feature", int)
