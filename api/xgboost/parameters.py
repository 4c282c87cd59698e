"""XGBoost's ways of giving parameters, as changes for a Learner."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from graftboost.core.base.errors import ParameterError
from graftboost.core.base.routing import XGBOOST_INTERNALS
from graftboost.xgboost import config

XGBOOST_RELEASE = (3, 4, 1)

ALIASES = {
    "eta": "learning_rate",
    "gamma": "min_split_loss",
    "nthread": "n_jobs",
    "reg_alpha": "alpha",
    "reg_lambda": "lambda",
    "seed": "random_state",
}
# XGBoost takes these in silence, and they change none of its models. A Booster checks num_feature.
_WITHOUT_EFFECT = (*XGBOOST_INTERNALS, "num_feature", "num_output_group", "updater_seq")
OTHER_SPELLING = ALIASES | {alias: name for name, alias in ALIASES.items()}


def pairs_of(params: Any) -> list[tuple[str, Any]]:
    """Return a mapping or a list of pairs as a list of pairs, leaving out None values."""
    try:
        items: Iterable[Any] = params.items() if isinstance(params, Mapping) else params or ()
        return [(str(name), value) for name, value in items if value is not None]
    except (TypeError, ValueError):
        raise ParameterError(f"params must be a dict or a list of pairs; got {params!r}.") from None


def as_list(metrics: Any) -> list[Any]:
    if isinstance(metrics, list | tuple):
        return list(metrics)
    if isinstance(metrics, set | frozenset):  # Sorted, since early stopping uses the last.
        return sorted(metrics, key=str)
    return [] if metrics is None else [metrics]


def merged(earlier: Mapping[str, Any], params: Any, metrics: Any = None) -> dict[str, Any]:
    """Return the `earlier` changes updated with `params`.

    As in XGBoost, `eval_metric` accumulates: onto the earlier changes, or else onto `metrics`.
    """
    pairs = pairs_of(params)
    replaced = {OTHER_SPELLING.get(name) for name, _ in pairs}
    changes = {name: value for name, value in earlier.items() if name not in replaced}
    for name, value in pairs:
        if any(map(str.isspace, name)):
            raise ParameterError(f"Invalid parameter {name!r}: its name contains whitespace.")
        if name == "eval_metric":
            known = as_list(changes.get(name, metrics))
            value = known + [metric for metric in as_list(value) if metric not in known]
        elif name in ("nthread", "n_jobs") and isinstance(value, numbers.Integral):
            value = max(int(value), -1)
        elif name == "interaction_constraints" and isinstance(value, str) and not value:
            value = None
        changes[name] = value
    return changes


def with_defaults(changes: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Add the global settings that are not overridden, and have unknown parameters only warn."""
    chosen = {name for name, value in {**given, **changes}.items() if value is not None}
    implied = {
        name: value
        for name, value in config.implied_parameters().items()
        if not {name, OTHER_SPELLING.get(name)} & chosen
    }
    changes = {name: value for name, value in changes.items() if name not in _WITHOUT_EFFECT}
    return {**changes, **implied, "validate_parameters": False}
