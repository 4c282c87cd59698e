"""Building on a worker the components that the client has, or saying why that cannot be."""

import contextlib
import functools
import importlib.metadata
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import cloudpickle

import graftboost
from graftboost.core.base.errors import ParameterError
from graftboost.core.contracts.placement import is_shardwise
from graftboost.core.learner import configuration, pickling, registries
from graftboost.core.learner.wiring import Components, wire
from graftboost.dask.errors import ClusterError
from graftboost.plugins.errors import PluginError


@attrs.frozen
class Registered:
    """The classes in use that `register` added, pickled, by kind and name."""

    classes: Mapping[str, Mapping[str, bytes]]

    @classmethod
    def of(cls, components: Components) -> "Registered":
        providers = configuration.providers_of(components)
        classes = {
            registry.kind: {
                name: cloudpickle.dumps(registry.get(name))
                for name in providers.get(registry.kind, ())
                if registry.is_registered(name)
            }
            for registry in registries.ALL
        }
        return cls(classes)

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for registry in registries.ALL:
                pickled = self.classes[registry.kind].items()
                classes = {
                    name: unpickled(f"plugin {name!r}", content) for name, content in pickled
                }
                stack.enter_context(registry.borrowing(classes))
            yield


@attrs.frozen(eq=False, slots=False)
class Parcel:
    """A model that is unpickled inside a task, since a failure outside one stops the worker."""

    content: bytes
    registered: Registered

    @classmethod
    def of(cls, model: Any, components: Components) -> "Parcel":
        return cls(cloudpickle.dumps(model), Registered.of(components))

    @functools.cached_property
    def model(self) -> Any:
        with self.registered.borrowed():
            return unpickled("code of the model", self.content)

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self.content, self.registered)


@attrs.frozen(kw_only=True)
class Recipe:
    """Parameters, each pickled alone so that a missing one can be named."""

    packed: Mapping[str, Any]
    params: Mapping[str, tuple[str, bytes]]
    registered: Registered
    facts: Mapping[str, Any]

    @classmethod
    def of(cls, components: Components) -> "Recipe":
        refuse_what_needs_all_rows(components)
        packed = pickling.pack(components, None)
        params = {
            name: (f"{name} {type(value).__name__}", cloudpickle.dumps(value))
            for name, value in packed.pop("params").items()
        }
        return cls(
            packed=packed,
            params=params,
            registered=Registered.of(components),
            facts=_facts(components),
        )

    def build(self, threads: int) -> Components:
        """Return the components, on the worker's `threads` unless the user has chosen."""
        params = {name: unpickled(*value) for name, value in self.params.items()}
        with self.registered.borrowed():
            components, _ = pickling.unpack({**self.packed, "params": params, "model": None})
            if components.context_parameters.nthread < 1:
                components = wire({"nthread": threads}, components)
            own = _facts(components)
        for name, expected in self.facts.items():
            if own.get(name) != expected:
                raise ClusterError(f"The {name} is {own.get(name)}, but {expected} on the client.")
        return components


def unpickled(subject: str, content: bytes) -> Any:
    """Load what may refer to a module that the worker lacks."""
    try:
        return pickle.loads(content)
    except (ImportError, AttributeError) as error:
        raise PluginError(f"The {subject} is missing: {error}") from error


def refuse_what_needs_all_rows(components: Components) -> None:
    booster = components.booster
    if components.context.device != "cpu":
        raise ParameterError("Training on a cluster needs device='cpu'.")
    methods = {f"booster {components.booster_name!r}": booster.boost}
    for name, updater in zip(booster.updater_names(), components.updaters, strict=True):
        methods[f"updater {name!r}"] = updater.update
    for subject, method in methods.items():
        if not is_shardwise(method):
            raise ParameterError(f"The {subject} needs all rows on one machine, not on a cluster.")


def _facts(components: Components) -> dict[str, Any]:
    """Return what must be the same everywhere: versions, and parameters with their defaults."""
    facts: dict[str, Any] = {"version of graftboost": graftboost.__version__}
    for kind, providers in configuration.providers_of(components).items():
        registry = next(registry for registry in registries.ALL if registry.kind == kind)
        for name, provider in providers.items():
            if not registry.is_registered(name):
                with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # From a hook
                    facts[f"version of {provider}"] = importlib.metadata.version(provider)
    parts = (components.objective, components.booster, *components.updaters)
    for part in (*parts, *components.metrics.values()):
        facts.update(_plain_fields(part))
    return facts


def _plain_fields(component: Any) -> Iterator[tuple[str, str]]:
    for field in attrs.fields(type(component)) if attrs.has(type(component)) else ():
        value = getattr(component, field.name)
        if isinstance(value, str | int | float | None):
            yield f"parameter {field.name!r} of {type(component).__name__}", repr(value)
        else:
            yield from _plain_fields(value)
