"""Converting components to the JSON parameters of a model file or a configuration, and back.

A file names its components. They are looked up in the registries, and nothing else is imported.
"""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from graftboost.core.base.errors import ModelFileError, ParameterError, keeping_warnings, warn
from graftboost.core.base.parameters import values_of
from graftboost.core.base.routing import Router
from graftboost.core.contracts.metric import OWN_LOSS
from graftboost.core.learner import registries, scorers
from graftboost.core.learner.wiring import Components, metric_name, wire
from graftboost.core.learner.zeros import takes_zeros_as_missing, to_attributes
from graftboost.core.model.named_arrays import NamedArrays
from graftboost.core.model.snapshot import Snapshot
from graftboost.core.model.view import ModelView, snapshot_of, view_of
from graftboost.plugins.errors import PluginError
from graftboost.plugins.hooks import PROJECT
from graftboost.plugins.registry import Registry

Providers = Mapping[str, Mapping[str, Any]]

CONFIG_VERSION = 1

_REGISTRIES: dict[str, Registry[Any]] = {
    "booster": registries.boosters,
    "objective": registries.objectives,
    "eval_metric": registries.metrics,
    "updater": registries.updaters,
    "split_rule": registries.split_rules,
    **dict.fromkeys(["row_sampler", "sampling_method", "column_sampler"], registries.samplers),
}
# These describe the machine, not the model, so model files leave them out.
_LOCAL = ("nthread", "n_jobs", "device", "gpu_id", "fail_on_invalid_gpu_id", "verbosity")


def record(components: Components, snapshot: Snapshot, attributes: Mapping[str, str]) -> ModelView:
    """Describe a model for a file."""
    for key, value in attributes.items():
        if not (isinstance(key, str) and isinstance(value, str)):
            raise ParameterError(f"Attributes must be strings; got {key!r}: {value!r}.")
    objective = components.having_learnt(snapshot).objective
    has = {
        "own prediction": not components.booster.add_margin.__module__.startswith(f"{PROJECT}."),
        "dense zeros as missing": takes_zeros_as_missing(snapshot),
    }
    return view_of(
        snapshot,
        params=_params_to_json(components, without=_LOCAL),
        attributes=to_attributes(snapshot, attributes),
        providers=providers_of(components),
        booster=_name(components, "booster"),
        objective=_name(components, "objective"),
        objective_params=values_of(components.objective),
        predicts_margins=objective.predicts_margins,
        inverse_link=objective.predict,
        learner_traits=frozenset(trait for trait, holds in has.items() if holds),
    )


def restore(saved: ModelView, components: Components) -> tuple[Snapshot, dict[str, str]]:
    """Return a file's model and attributes. An estimator's is cut to the round that it kept."""
    booster, attributes = components.booster, dict(saved.attributes)
    if isinstance(saved.model, NamedArrays):
        kind = type(booster.start(saved.schema.num_features, saved.num_outputs))
        try:
            saved = attrs.evolve(saved, model=saved.model.build(kind))
        except ModelFileError as error:
            raise ModelFileError(
                f"The booster {components.booster_name!r} cannot load the model. {error}"
            ) from error.__cause__
    snapshot = snapshot_of(saved)
    if saved.best_round_mark is None:
        return snapshot, attributes
    # Drop the estimator's mark, or the Learner's own checkpoints would be cut on loading too.
    attributes.pop(saved.best_round_mark, None)
    best = attributes.get("best_iteration", "")
    if best.isdecimal() and float(best) + 1 < snapshot.model.num_rounds:
        rounds = range(int(float(best)) + 1)
        with contextlib.suppress(ParameterError):  # A linear model keeps only its rounds' sum.
            model = booster.select(snapshot.model, rounds)
            snapshot = attrs.evolve(snapshot, model=model, states=snapshot.states.select(rounds))
    return snapshot, attributes


def components_of(saved: ModelView, changes: Mapping[str, Any]) -> Components:
    """Build the components that a file describes, with the caller's changes."""
    params = _params_from_json(
        {k: v for k, v in saved.params.items() if k not in _LOCAL}, saved.providers, changes
    )
    hints = {name: value for name, value in saved.hints.items() if name not in params}

    def wired_with(some: Mapping[str, Any]) -> Components:
        return rewire({**some, **params}, saved.providers, changes, frozenset(some))

    try:
        return wired_with(hints)
    except (ParameterError, PluginError):
        if not hints:
            raise
    # Prediction needs none of another library's training parameters. Keep all that can be used.
    usable: dict[str, Any] = {}
    refusals = []
    for name, value in hints.items():
        try:
            with keeping_warnings():
                wired_with(usable | {name: value})
            usable[name] = value
        except (ParameterError, PluginError) as error:
            refusals.append(f"The file's training parameter {name!r} is left out. {error}")
    components = wired_with(usable)
    for refusal in refusals:
        components.context.warn(refusal)
    return components


def rewire(
    params: Mapping[str, Any],
    providers: Providers,
    changes: Mapping[str, Any],
    optional: frozenset[str] = frozenset(),
) -> Components:
    """Build components from saved parameters. If a plugin is absent, name its distribution."""
    try:
        return wire(
            changes, saved=params, optional=optional | (frozenset(params) if changes else set())
        )
    except PluginError as error:
        for registry in registries.ALL:
            for name in providers.get(registry.kind, {}):
                if repr(name) in str(error) and name not in registry.names():
                    raise _absent(registry, name, providers) from None
        raise


def to_json(components: Components) -> str:
    config = {"params": _params_to_json(components), "providers": providers_of(components)}
    return json.dumps({"config_version": CONFIG_VERSION, **config}, indent=1)


def from_json(text: str | bytes) -> Components:
    try:
        config = json.loads(text)
    except (ValueError, TypeError, RecursionError) as error:
        raise ParameterError(f"A configuration must be JSON: {error}") from None
    match config:
        case {"config_version": int(version), "params": dict(params), "providers": dict(providers)}:
            if version > CONFIG_VERSION:
                raise ParameterError(f"Configuration version {version} needs a newer graftboost.")
            if all(isinstance(names, dict) for names in providers.values()):
                return rewire(_params_from_json(params, providers, {}), providers, {})
    raise ParameterError("This JSON is no configuration that save_config wrote.")


def providers_of(components: Components) -> dict[str, dict[str, str]]:
    """Return the distribution or module that provides each plugin in use, by kind and name."""
    choices = components.settings.eval_metric or list(components.metrics)
    metrics = [
        metric_name(choice) if isinstance(choice, str) else registries.metrics.name_of(type(choice))
        for choice in (choices if isinstance(choices, list | tuple) else [choices])
    ]
    samplers = [registries.samplers.name_of(type(it)) for _, it in components.samplers.values()]
    rules = [type(values_of(updater).get("split_rule")) for updater in components.updaters]
    providers: dict[str, dict[str, str]] = {}
    for registry, names in (
        (registries.boosters, [_name(components, "booster")]),
        (registries.objectives, [_name(components, "objective")]),
        (registries.metrics, metrics),
        (registries.samplers, samplers),
        (registries.split_rules, [registries.split_rules.name_of(rule) for rule in rules]),
        (registries.updaters, components.booster.updater_names()),
    ):
        for name in filter(None, names):
            if (provider := registry.provider(name)) not in (None, PROJECT):
                providers.setdefault(registry.kind, {})[name] = str(provider)
    return providers


def _name(components: Components, role: str) -> str | None:
    """Return the registered name of the booster or the objective."""
    if isinstance(getattr(components.settings, role), str | None):
        return str(getattr(components, f"{role}_name"))
    return _REGISTRIES[role].name_of(type(getattr(components, role)))


def _params_to_json(components: Components, without: tuple[str, ...] = ()) -> dict[str, Any]:
    return {
        name: _to_json_value(name, value)
        for name, value in components.given.items()
        if name not in components.unused and name not in without
    }


def _to_json_value(name: str, value: Any) -> Any:
    """Return a value that JSON can hold. A mapping's keys may be numbers, so it becomes pairs."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple | range):
        return [_to_json_value(name, item) for item in value]
    if isinstance(value, Mapping):
        return {"pairs": _to_json_value(name, list(value.items()))}
    if name not in _REGISTRIES:
        raise ParameterError(f"Parameter {name!r} cannot be saved, being {value!r}.")
    kind = type(value)
    registered = _REGISTRIES[name].name_of(kind)
    if registered is not None and (attrs.has(kind) or not getattr(value, "__dict__", None)):
        try:
            fields = {key: _to_json_value(key, item) for key, item in values_of(value).items()}
            return {"instance_of": registered, "fields": fields}
        except ParameterError:
            pass
    return {"unsaved": kind.__name__}


def _params_from_json(
    params: Mapping[str, Any], providers: Providers, changes: Mapping[str, Any]
) -> dict[str, Any]:
    """Undo `_to_json_value`, for all but what the caller replaces."""
    restored = {}
    for name, value in params.items():
        if name in changes:
            continue
        try:
            restored[name] = _from_json_value(name, value, providers)
        except PluginError as error:
            if name != "eval_metric":
                raise
            warn(f"'eval_metric' is left at its default. {error}")  # Prediction needs none.
    return restored


def _from_json_value(name: str, value: Any, providers: Providers, depth: int = 16) -> Any:
    registry = _REGISTRIES.get(name)
    if depth == 0:
        raise ModelFileError(f"Parameter {name!r} is nested too deep.")
    match value:
        case list():
            return [_from_json_value(name, item, providers, depth - 1) for item in value]
        case str() if registry is registries.metrics and not value.startswith(scorers.PREFIX):
            if metric_name(value) not in (OWN_LOSS, *registry.names()):
                raise _absent(registry, metric_name(value), providers)
        case {"unsaved": kind}:
            raise PluginError(
                f"The model was given an instance of {kind} as its {name}, which a file cannot "
                f"hold. Pass the same {name} again, as in load(path, {name}=...). "
                "An instance of a registered attrs class is saved whole."
            )
        case {"instance_of": str(registered), "fields": dict(fields)} if registry:
            if registered not in registry.names():
                raise _absent(registry, registered, providers)
            fixed = {
                key: _from_json_value(key, item, providers, depth - 1)
                for key, item in fields.items()
            }
            return Router({}, {}).build(registry.get(registered), fixed)
        case {"pairs": list(pairs)}:
            try:
                return dict(_from_json_value(name, pairs, providers, depth - 1))
            except (TypeError, ValueError):
                raise ModelFileError(f"Parameter {name!r} is a damaged mapping.") from None
    return value


def _absent(registry: Registry[Any], name: str, providers: Providers) -> PluginError:
    provider = providers.get(registry.kind, {}).get(name)
    advice = f" It came from {provider}: install that, or import it if it is a module of yours."
    return PluginError(
        f"The model needs {name!r}, which is not among the {registry.kind} here."
        f"{advice if provider else ''}"
    )
