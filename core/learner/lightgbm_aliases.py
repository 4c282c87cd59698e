"""LightGBM's names among a Learner's own parameters.

One that means exactly what one of ours does is an alias. For any other, the error says what does.
"""

import contextlib
from collections.abc import Mapping
from typing import Any

from graftboost.core.base.errors import ParameterError
from graftboost.core.base.parameters import parameters_of
from graftboost.core.learner import lightgbm_names as names
from graftboost.core.learner import registries
from graftboost.core.learner.lightgbm_params import Given, loss_parameters, metric_parameters
from graftboost.plugins.errors import PluginError
from graftboost.plugins.hooks import PROJECT

# Our name for each of LightGBM's parameters that means the same
_OURS = {
    **{name: ours for name, (ours, _) in names.SAME.items()},
    **{name: name for name in names.SAME_DEFAULT},
    **{name: name for name in ("objective", "seed", "num_class", "is_unbalance", "enable_bundle")},
    **{name: name for name in ("pos_bagging_fraction", "neg_bagging_fraction")},
    "metric": "eval_metric",
    "num_threads": "nthread",
    "device_type": "device",
    "lambdarank_truncation_level": "lambdarank_num_pair_per_sample",
}
# LightGBM's aliases that our components declare themselves
_DECLARED = """eta lambda random_state n_jobs min_child_samples extra_tree linear_trees
    pos_subsample neg_subsample feature_contrib feature_penalty
    monotone_splits_penalty ms_penalty mc_penalty"""
_ALIASES = {
    alias: _OURS[name]
    for alias, name in names.PARAMETERS.items()
    if name in _OURS and alias not in (_OURS[name], *_DECLARED.split())
}

_WHOLE_SET = "params_from_lightgbm translates a whole set of LightGBM's parameters."
_EQUIVALENTS = {
    "num_iterations": "Pass num_rounds to fit, or n_estimators to an estimator.",
    "early_stopping_round": "Pass it to fit, or to an estimator, as early_stopping_rounds.",
    "early_stopping_min_delta": "Pass EarlyStopping(rounds, min_delta=...) among the callbacks.",
    "first_metric_only": "Early stopping watches the last of 'eval_metric'.",
    "categorical_feature": "Give the Dataset columns of categories, or feature_types with 'c' for "
    "them. An estimator takes categorical_features.",
    "class_weight": "Give the Dataset a weight for each row. GraftClassifier takes class_weight.",
    "num_leaves": "Use 'max_leaves', with grow_policy='lossguide' and max_depth=0.",
    "boosting": "Use booster='gbtree' for gbdt, booster='rf', row_sampler='goss', or for dart "
    "booster='dart', rate_drop=0.1, skip_drop=0.5, max_drop=50, drop_rounds=True, "
    "sample_type='weighted', normalize_type='original'.",
    "data_sample_strategy": "Use row_sampler='goss', or 'subsample' for bagging.",
    "bagging_fraction": "Use 'subsample', which unlike LightGBM's needs no 'bagging_freq'.",
    "drop_rate": "Use 'rate_drop', which unlike LightGBM's turns dart on.",
    "uniform_drop": "Use sample_type='uniform' for true, and 'weighted' for false.",
    "xgboost_dart_mode": "Use normalize_type='tree' for true, and 'original' for false.",
    "forcedbins_filename": "Use 'forced_bins', a dict of the values at which bins begin.",
    "sigmoid": "Divide 'reg_lambda' and 'min_child_weight' by its square and 'reg_alpha' by it, "
    "and multiply 'max_delta_step' by it.",
    "reg_sqrt": "Use an objective such as 'sqrt:squarederror'.",
    "poisson_max_delta_step": "Use 'objective_max_delta_step', with max_delta_step=0.",
    "lambdarank_norm": "Set both 'lambdarank_normalization' and 'lambdarank_score_normalization'.",
    "eval_at": "Name the cutoffs in 'eval_metric', as in ['ndcg@5', 'ndcg@10'].",
    "verbosity": "Use 'verbosity', which is 1 more than LightGBM's: 0 is silent.",
    "silent": "Use verbosity=0.",
    "metric_freq": "Pass PrintScores among the callbacks of fit.",
    "is_provide_training_metric": "Pass the training set among the evals of fit.",
    "gpu_device_id": "Use 'device', as in device='cuda:1'.",
    **dict.fromkeys(
        ["importance_type", "saved_feature_importance_type"], "See Learner.importance."
    ),
    **dict.fromkeys(names.SEEDS, "Use 'seed', from which all draws follow."),
}
_BY_MAIN_NAME = {
    **dict.fromkeys(names.DROPPED, "It only tunes LightGBM's speed, so leave it out."),
    **{name: advice for name, (_, advice) in names.REFUSED.items()},
    **{name: f"Use {ours!r}." for name, ours in _OURS.items()},
    **_EQUIVALENTS,
}
# What to add to the error for an unknown parameter
ADVICE = {
    alias: _BY_MAIN_NAME[name] for alias, name in names.PARAMETERS.items() if name in _BY_MAIN_NAME
}
# Values of our own parameters that only LightGBM takes
_VALUES = {
    ("max_depth", "-1"): "Use 0 for no limit.",
    ("verbosity", "-1"): "Use 0 for silence.",
    **{("booster", name): _EQUIVALENTS["boosting"] for name in ("gbdt", "gbrt", "goss")},
}


def with_our_names(params: Mapping[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Replace LightGBM's aliases by our names. A name that a plugin has taken is the plugin's."""
    result = dict(params)
    # XGBoost's API turns validation off, and must ignore LightGBM's names as XGBoost does.
    if str({**earlier, **params}.get("validate_parameters")).lower() in ("false", "0"):
        return result
    aliases = [name for name in params if name in _ALIASES]
    taken = _parameters_of_plugins() if aliases else set()
    for alias in (name for name in aliases if name not in taken):
        ours, value = _ALIASES[alias], result.pop(alias)
        if result.get(ours) is None:
            result[ours] = value
        elif value is not None and str(value) != str(result[ours]):
            raise ParameterError(
                f"{alias!r} and {ours!r} are one parameter, but were given as "
                f"{value!r} and {result[ours]!r}."
            )
    for (name, value), advice in _VALUES.items():
        if str(result.get(name)) == value and value not in registries.boosters.names():
            raise ParameterError(f"Parameter {name!r} cannot be {value}, as in LightGBM. {advice}")
    if isinstance(objective := result.get("objective"), str):
        result["objective"] = _our_objective(objective)
    if isinstance(metrics := result.get("eval_metric"), list | tuple):
        result["eval_metric"] = type(metrics)(map(_our_metric, metrics))
    elif isinstance(metrics, str):
        listed = [name.strip() for name in metrics.split(",")]
        is_list = len(listed) > 1 and all(name in names.METRICS for name in listed)
        result["eval_metric"] = list(map(_our_metric, listed)) if is_list else _our_metric(metrics)
    return result


def _our_objective(name: str) -> str:
    if name not in names.OBJECTIVES or name in registries.objectives.names():
        return name
    if names.OBJECTIVES[name] == "custom":
        raise ParameterError(f"For LightGBM's objective {name!r}, give an Objective.")
    return str(_only(name, "objective", loss_parameters(names.OBJECTIVES[name], Given({}))))


def _our_metric(name: Any) -> Any:
    if not isinstance(name, str) or name.lower() not in names.METRICS:
        return name
    if name in registries.metrics.names():
        return name
    if (metric := names.METRICS[name.lower()]) == "custom":
        raise ParameterError(
            f"For LightGBM's metric {name!r}, set disable_default_eval_metric=True."
        )
    return _only(name, "eval_metric", metric_parameters(metric, Given({})))


def _only(name: str, role: str, equivalent: Mapping[str, Any]) -> Any:
    """Return our name for LightGBM's, or raise if it takes more than a name to mean the same."""
    ours = equivalent[role] if isinstance(equivalent[role], list) else [equivalent[role]]
    if len(equivalent) == len(ours) == 1:
        return ours[0]
    settings = ", ".join(f"{key}={value!r}" for key, value in equivalent.items())
    raise ParameterError(f"For LightGBM's {name!r} with its defaults, use {settings}. {_WHOLE_SET}")


def _parameters_of_plugins() -> set[str]:
    taken: set[str] = set()
    for registry in registries.ALL:
        for offer in registry.offers():
            if offer.provider != PROJECT:
                # A broken plugin is reported when it is asked for.
                with contextlib.suppress(PluginError):
                    fields = parameters_of(registry.load(offer))
                    taken.update(name for field in fields for name in field.spellings)
    return taken
