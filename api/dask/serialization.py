"""Sending components and models to workers, with an error that names whatever a worker lacks.

All is sent as bytes and unpickled inside a task, since a failure outside one stops the worker.
"""

import contextlib
import functools
import importlib.metadata
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import cloudpickle

import graftboost
from graftboost.core.learner import configuration, pickling, registries
from graftboost.core.learner.refusals import named_components, refuse_on_cluster
from graftboost.core.learner.wiring import Components, wire
from graftboost.dask.errors import ClusterError
from graftboost.plugins.errors import PluginError


@attrs.frozen
class SerializedPlugins:
    """The classes in use that `register` added, which workers cannot discover, by kind and name."""

    classes: Mapping[str, Mapping[str, bytes]]

    @classmethod
    def of(cls, components: Components) -> "SerializedPlugins":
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
    def registered(self) -> Iterator[None]:
        """Put the classes in the worker's registries for the duration of the block."""
        with contextlib.ExitStack() as stack:
            for registry in registries.ALL:
                pickled = self.classes[registry.kind].items()
                classes = {
                    name: unpickled(f"plugin {name!r}", content) for name, content in pickled
                }
                stack.enter_context(registry.borrowing(classes))
            yield


@attrs.frozen(eq=False, slots=False)
class SerializedModel:
    """A pickled model and its plugins. `model` unpickles it once on each worker."""

    content: bytes
    plugins: SerializedPlugins

    @classmethod
    def of(cls, model: Any, components: Components) -> "SerializedModel":
        return cls(cloudpickle.dumps(model), SerializedPlugins.of(components))

    @functools.cached_property
    def model(self) -> Any:
        with self.plugins.registered():
            return unpickled("code of the model", self.content)

    def __reduce__(self) -> tuple[Any, ...]:
        return SerializedModel, (self.content, self.plugins)


@attrs.frozen(kw_only=True)
class SerializedComponents:
    """What a worker builds components from. Parameters are pickled singly, to name a bad one."""

    packed: Mapping[str, Any]
    params: Mapping[str, tuple[str, bytes]]
    plugins: SerializedPlugins
    must_match: Mapping[str, Any]

    @classmethod
    def of(cls, components: Components) -> "SerializedComponents":
        refuse_on_cluster(components)
        packed = pickling.pack(components, None)
        params = {
            name: (f"{name} {type(value).__name__}", cloudpickle.dumps(value))
            for name, value in packed.pop("params").items()
        }
        return cls(
            packed=packed,
            params=params,
            plugins=SerializedPlugins.of(components),
            must_match=_must_match(components),
        )

    def build(self, threads: int) -> Components:
        """Return the components, on the worker's `threads` unless the user has chosen."""
        params = {name: unpickled(*value) for name, value in self.params.items()}
        with self.plugins.registered():
            components, _ = pickling.unpack({**self.packed, "params": params, "model": None})
            if components.context_parameters.nthread < 1:
                components = wire({"nthread": threads}, components)
            own = _must_match(components)
        for name, expected in self.must_match.items():
            if own.get(name) != expected:
                raise ClusterError(f"The {name} is {own.get(name)}, but {expected} on the client.")
        return components


def unpickled(subject: str, content: bytes) -> Any:
    """Unpickle an object that may need a module that the worker lacks."""
    try:
        return pickle.loads(content)
    except (ImportError, AttributeError) as error:
        raise PluginError(f"The {subject} is missing: {error}") from error


def _must_match(components: Components) -> dict[str, Any]:
    """Return what must be the same everywhere: versions, and parameters with their defaults."""
    must_match: dict[str, Any] = {"version of graftboost": graftboost.__version__}
    for kind, providers in configuration.providers_of(components).items():
        registry = next(registry for registry in registries.ALL if registry.kind == kind)
        for name, provider in providers.items():
            if not registry.is_registered(name):
                with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # From a hook
                    must_match[f"version of {provider}"] = importlib.metadata.version(provider)
    for *_, part in named_components(components):
        must_match.update(_plain_fields(part))
    return must_match


def _plain_fields(component: Any) -> Iterator[tuple[str, str]]:
    for field in attrs.fields(type(component)) if attrs.has(type(component)) else ():
        value = getattr(component, field.name)
        if isinstance(value, str | int | float | None):
            yield f"parameter {field.name!r} of {type(component).__name__}", repr(value)
        else:
            yield from _plain_fields(value)
