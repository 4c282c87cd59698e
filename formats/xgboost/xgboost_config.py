"""The training parameters in the configuration of one of XGBoost's memory snapshots."""

from collections.abc import Iterator
from typing import Any

from graftboost.formats.xgboost.objective_blocks import plain_value

_DROPOUT = ("normalize_type", "one_drop", "rate_drop", "sample_type", "skip_drop")
_KEPT = frozenset(
    (
        *_DROPOUT,
        *("eta", "reg_alpha", "reg_lambda", "gamma", "max_delta_step", "min_child_weight"),
        *("max_depth", "max_leaves", "grow_policy", "max_bin", "tree_method", "updater"),
        *("colsample_bylevel", "colsample_bynode", "colsample_bytree"),
        *("subsample", "sampling_method", "num_parallel_tree", "multi_strategy", "refresh_leaf"),
        *("monotone_constraints", "interaction_constraints", "default_direction"),
        *("max_cat_threshold", "max_cat_to_onehot", "feature_selector", "top_k", "tolerance"),
        *("seed", "disable_default_eval_metric"),
    )
)


def training_params(config: dict[str, Any], is_linear: bool) -> dict[str, Any]:
    """Return what shapes further training, and nothing about the writer's machine.

    Each release nests its parameters differently, but their names are the same wherever they are.
    """
    found = dict(leaves(config))
    if is_linear and "learning_rate" in found:
        found["eta"] = found["learning_rate"]
    params: dict[str, Any] = {
        key: plain_value(value)
        for key, value in found.items()
        if key in _KEPT and isinstance(value, str) and value not in ("", "()")
    }
    if not (params.get("rate_drop") or params.get("one_drop")):
        params = {key: value for key, value in params.items() if key not in _DROPOUT}
    if not is_linear:
        if found.get("specified_updater") is True and found.get("process_type") == "default":
            params.pop("tree_method", None)
        else:
            params.pop("updater", None)
    for key in ("tree_method", "updater"):
        if isinstance(params.get(key), str):
            params[key] = params[key].replace("grow_gpu_", "").replace("gpu_", "")
    if isinstance(metrics := found.get("metrics"), list) and metrics:
        params["eval_metric"] = [
            str(metric.get("name") if isinstance(metric, dict) else metric) for metric in metrics
        ]
    return params


def leaves(section: dict[str, Any], depth: int = 8) -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if key == "objective" or depth == 0:
            continue
        if isinstance(value, dict):
            yield from leaves(value, depth - 1)
        elif key == "updater" and isinstance(value, list):
            for updater in value:
                if isinstance(updater, dict):
                    yield from leaves(updater, depth - 1)
        else:
            yield key, value
