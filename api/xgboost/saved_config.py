"""A Learner's parameters in the shape of XGBoost's `save_config`, and back."""

import json
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.errors import ParameterError
from graftboost.core.base.parameters import fields_of
from graftboost.core.learner import Learner
from graftboost.core.learner.configuration import CONFIG_VERSION, from_json
from graftboost.core.learner.wiring import Components
from graftboost.core.model.linear_model import LinearModel
from graftboost.core.model.snapshot import Snapshot
from graftboost.formats.xgboost import objective_blocks
from graftboost.formats.xgboost.fields import as_scores
from graftboost.formats.xgboost.xgboost_config import leaves
from graftboost.xgboost.parameters import ALIASES, OTHER_SPELLING, XGBOOST_RELEASE

# XGBoost's blocks of parameters, with their defaults.
_GENERIC = {"fail_on_invalid_gpu_id": False, "nthread": 0, "seed": 0, "seed_per_iteration": False}
_LEARNER = {"disable_default_eval_metric": False, "multi_strategy": "one_output_per_tree"}
_FOREST = {"process_type": "default", "tree_method": "auto"}
_DROPOUT = {
    **{"normalize_type": "tree", "sample_type": "uniform"},
    **{"one_drop": False, "rate_drop": 0.0, "skip_drop": 0.0},
}
_TREE = {
    **dict.fromkeys(["colsample_bylevel", "colsample_bynode", "colsample_bytree"], 1.0),
    **dict.fromkeys(["min_child_weight", "reg_lambda", "subsample"], 1.0),
    **dict.fromkeys(["gamma", "max_delta_step", "reg_alpha"], 0.0),
    **{"eta": 0.3, "grow_policy": "depthwise", "sampling_method": "uniform"},
    **{"max_bin": 256, "max_depth": 6, "max_leaves": 0, "refresh_leaf": True},
    **{"max_cat_threshold": 64, "max_cat_to_onehot": 4},
    **{"interaction_constraints": "", "monotone_constraints": "()"},
}
_EXACT = {"default_direction": "learn", "opt_dense_col": 1.0}
_HIST_CACHE = {"debug_synchronize": "0", "max_cached_hist_node": str(2**64 - 1)}
_LINEAR = {"eta": 0.5, "feature_selector": "cyclic", "reg_alpha": 0.0, "reg_lambda": 0.0}
_LINEAR_BOOSTER = {"tolerance": 0.0, "updater": "shotgun"}
_SHAPE = {"num_class": 0, "num_parallel_tree": 1}
_TREE_DEFAULTS = {**_GENERIC, **_LEARNER, **_SHAPE, **_FOREST, **_DROPOUT, **_TREE, **_EXACT}
_LINEAR_DEFAULTS = {**_GENERIC, **_LEARNER, **_SHAPE, **_LINEAR, **_LINEAR_BOOSTER, "top_k": 0}
_GROWERS = {"hist": "grow_quantile_histmaker", "approx": "grow_histmaker", "exact": "grow_colmaker"}
_PLACED_APART = ("base_score", "booster", "device", "eval_metric", "objective")


def training_parameters(learner: Learner) -> set[str]:
    """Return the spellings of those parameters that XGBoost's model files leave out."""
    components = learner.components
    names = {*_TREE_DEFAULTS, *_LINEAR_DEFAULTS, "device", "validate_parameters", "verbosity"}
    if hasattr(components.objective, "default_metric"):
        names.add("eval_metric")
    names -= {*_SHAPE, "multi_strategy", *_values_of(components.objective)}
    return names | {ALIASES[name] for name in names & ALIASES.keys()}


def save(learner: Learner, snapshot: Snapshot | None) -> str:
    """Return the JSON text. Parameters that XGBoost lacks go in a section "graftboost"."""
    components = learner.components
    values = _effective_values(components)
    objective = _objective(components, snapshot)
    sections = {
        "generic_param": {
            **_block(_GENERIC, values),
            "device": learner.context.device,
            "rng_state": _generator_state(learner.context.seed),
            "validate_parameters": "1",
        },
        "gradient_booster": _booster(components, values, snapshot),
        "learner_model_param": _shape(components, snapshot),
        "learner_train_param": {
            **_block(_LEARNER, values),
            "booster": "gblinear" if _is_linear(components) else components.settings.booster,
            "objective": components.objective_name,
        },
        "metrics": [{"name": name} for name in components.metrics],
        "objective": objective,
    }
    config: dict[str, Any] = {"learner": sections, "version": XGBOOST_RELEASE}
    own = json.loads(learner.save_config())
    placed = {key for block in objective.values() if isinstance(block, dict) for key in block}
    placed |= {*_TREE_DEFAULTS, *_LINEAR_DEFAULTS, *OTHER_SPELLING, *_PLACED_APART}
    placed |= {"validate_parameters", "verbosity"}
    if others := {key: value for key, value in own["params"].items() if key not in placed}:
        config["graftboost"] = {"config_version": CONFIG_VERSION, "params": others}
    return json.dumps(config, sort_keys=True, separators=(",", ":"), default=_refuse_instance)


def load(text: str | bytes, learner: Learner) -> dict[str, Any]:
    """Return the parameters that a configuration sets to other than their defaults."""
    snapshot = learner.snapshot() if learner.is_fitted else None
    current_base_score = _shape(learner.components, snapshot)["base_score"]
    try:
        config = json.loads(text)
        params = _read(config["learner"], current_base_score)
        own = config.get("graftboost")
        if own is not None:
            # The native reader checks the version, and needs all parameters to decode some.
            whole = {**own, "params": {**params, **own["params"]}, "providers": {}}
            revived = from_json(json.dumps(whole)).given
            params |= {name: revived[name] for name in own["params"]}
    except (LookupError, TypeError, AttributeError, json.JSONDecodeError) as error:
        raise ParameterError(f"This is no configuration from save_config: {error!r}") from None
    return params


def _read(sections: dict[str, Any], current_base_score: str) -> dict[str, Any]:
    found = dict(leaves(sections))
    booster, shape = sections["learner_train_param"]["booster"], sections["learner_model_param"]
    params = objective_blocks.read_objective(sections["objective"], 2, XGBOOST_RELEASE)
    params |= {"booster": booster, "objective": sections["learner_train_param"]["objective"]}
    for name, default in (_LINEAR_DEFAULTS if booster == "gblinear" else _TREE_DEFAULTS).items():
        # Both spellings are listed, and a program may have edited either.
        for spelling in found.keys() & {name, ALIASES.get(name)}:
            value = objective_blocks.plain_value(str(found[spelling]))
            if value != default:
                params[name] = value
    if str(params.get("monotone_constraints")).startswith("{"):
        by_feature = json.loads(params["monotone_constraints"])
        params["monotone_constraints"] = dict(
            zip(by_feature["features"], by_feature["values"], strict=True)
        )
    if found.get("specified_updater"):
        params["updater"] = sections["gradient_booster"]["gbtree_train_param"]["updater"]
    if found.get("device", "cpu") != "cpu":
        params["device"] = found["device"]
    if shape.get("boost_from_average") == "0" and shape["base_score"] != current_base_score:
        params["base_score"] = shape["base_score"]
    if metrics := [metric["name"] for metric in sections.get("metrics", ())]:
        params["eval_metric"] = metrics
    return params


def _generator_state(seed: int) -> str:
    """Return a newly seeded Mersenne Twister state: XGBoost requires one, and we keep none."""
    state: Any = np.random.RandomState(seed % 2**32).get_state()
    return " ".join(map(str, [*state[1].tolist(), state[2]]))


def _is_linear(components: Components) -> bool:
    return isinstance(components.booster.start(1, 1), LinearModel)


def _booster(
    components: Components, values: Mapping[str, Any], snapshot: Snapshot | None
) -> dict[str, Any]:
    if _is_linear(components):
        updater = {"linear_train_param": _block(_LINEAR, values)}
        if "top_k" in values:
            updater["coordinate_param"] = _block({"top_k": 0}, values)
        own = {**_block(_LINEAR_BOOSTER, values), "max_row_perbatch": str(2**64 - 1)}
        return {"gblinear_train_param": own, "name": "gblinear", "updater": updater}
    names = [_GROWERS.get(name, name) for name in components.booster.updater_names()]
    blocks = {
        "grow_colmaker": {"colmaker_train_param": _block(_EXACT, values)},
        "grow_histmaker": {"hist_train_param": _HIST_CACHE},
        "grow_quantile_histmaker": {"hist_train_param": _HIST_CACHE},
    }
    sequence = values.get("updater") or ",".join(names)
    rounds = getattr(snapshot and snapshot.model, "rounds", ())
    return {
        "dart_train_param": _block(_DROPOUT, values),
        "gbtree_model_param": {
            **_block({"num_parallel_tree": 1}, values),
            "num_trees": str(sum(map(len, rounds))),
        },
        "gbtree_train_param": {
            **_block(_FOREST, values),
            **dict.fromkeys(["updater", "updater_seq"], sequence),
        },
        "name": "gbtree",
        "specified_updater": values.get("updater") is not None,
        "tree_train_param": {**_block(_TREE, values), "sparse_threshold": f"{0.2:.17f}"},
        "updater": [{**blocks.get(name, {}), "name": name} for name in names],
    }


def _objective(components: Components, snapshot: Snapshot | None) -> dict[str, Any]:
    values = _values_of(components.objective)
    values["num_class"] = snapshot.num_outputs if snapshot else components.settings.num_class
    learned = snapshot.objective_state if snapshot else {}
    section = objective_blocks.write_objective(components.objective_name, values, learned)
    for block in section.values():
        for key in block if isinstance(block, dict) else ():
            if isinstance(values.get(key), float):
                block[key] = _text(values[key])
    return {
        key: value.tolist() if isinstance(value, np.ndarray) else value
        for key, value in section.items()
    }


def _shape(components: Components, snapshot: Snapshot | None) -> dict[str, str]:
    settings, name = components.settings, components.objective_name
    scores = np.array(settings.base_score or (0.5,), np.float32)
    classes, outputs = settings.num_class, settings.num_target or 1
    if snapshot is not None:
        scores, outputs = objective_blocks.score_of(snapshot.intercept, name), snapshot.num_outputs
        classes = outputs if name.startswith("multi:") else classes
    return {
        "base_score": f"[{','.join(as_scores(scores))}]",
        "boost_from_average": _text(settings.boost_from_average and settings.base_score is None),
        "num_class": str(classes),
        "num_feature": str(snapshot.schema.num_features if snapshot else 0),
        "num_target": str(1 if classes > 1 else outputs),
    }


def _effective_values(components: Components) -> dict[str, Any]:
    """Return each parameter as the components hold it, or else as the user gave it."""
    values = {
        name: components.given[spelling]
        for name in _TREE_DEFAULTS
        for spelling in components.given.keys() & {name, ALIASES.get(name, name)}
    }
    parts = (components.context_parameters, components.settings, components.booster)
    for component in (*parts, *components.updaters):
        values |= _values_of(component)
    return values


def _values_of(component: Any) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for field in fields_of(type(component)):
        value = getattr(component, field.name)
        values |= _values_of(value) if attrs.has(type(value)) else {field.name: value}
    return values


def _block(defaults: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, str]:
    block: dict[str, str] = {}
    for name, default in defaults.items():
        text = _text(default if values.get(name) is None else values[name])
        block |= dict.fromkeys([name, ALIASES.get(name, name)], text)
    if block.get("monotone_constraints", "").startswith("["):
        block["monotone_constraints"] = f"({block['monotone_constraints'][1:-1]})"
    return block


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, float):
        return f"{float(np.float32(value)):.9g}"
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):  # Its keys may be numbers, which JSON's cannot.
        value = {"features": list(value), "values": list(value.values())}
    return json.dumps(value, separators=(",", ":"), default=lambda item: np.asarray(item).tolist())


def _refuse_instance(component: Any) -> str:
    raise ParameterError(f"A configuration holds names, not an instance such as {component!r}.")
