"""Refusing, by name and before training, a component that cannot run on a cluster or on a GPU."""

import inspect
from collections.abc import Iterator
from typing import Any

from graftboost.core.base.errors import ParameterError
from graftboost.core.base.parameters import values_of
from graftboost.core.contracts.placement import is_shardwise
from graftboost.core.learner import registries
from graftboost.core.learner.wiring import Components
from graftboost.plugins.errors import PluginError
from graftboost.plugins.hooks import PROJECT

_PLACES = {"dask": "on a Dask cluster", "cuda": "on a GPU. Set device='cpu'"}
# These cannot be sent all rows, as an objective or a metric can, so they must be shardwise.
_MAIN_METHODS = {
    "booster": "boost",
    "updater": "update",
    "row sampler": "sample",
    "column sampler": "sample",
}


def named_components(components: Components) -> Iterator[tuple[str, str, Any]]:
    """Yield the kind, name and instance of each component that takes part in training."""
    for role, (name, component) in components.by_role().items():
        yield role.partition(" ")[0].replace("_", " "), name, component
    for name, metric in components.metrics.items():
        yield "metric", name, metric
    for updater in components.updaters:
        if (rule := values_of(updater).get("split_rule")) is not None:
            names = (registry.name_of(type(rule)) for registry in registries.ALL)
            yield "split rule", next(filter(None, names), type(rule).__name__), rule


def refuse_on_gpu(components: Components) -> None:
    """Raise if a GPU is asked for, and a component cannot do without the CPU's engine."""
    if components.context.device != "cpu":
        _refuse_declared(components, "cuda")


def refuse_on_cluster(components: Components) -> None:
    """Raise unless every component can train on a cluster."""
    if components.context.device != "cpu":
        raise ParameterError("Training on a cluster needs device='cpu'.")
    _refuse_declared(components, "dask")
    for kind, name, component in named_components(components):
        if kind in _MAIN_METHODS and (method := _unmarked(type(component), _MAIN_METHODS[kind])):
            raise ParameterError(
                f"The {kind} {name!r} needs all rows on one machine, not on a cluster: "
                f"its method {method!r} is not marked as shardwise."
            )


def _refuse_declared(components: Components, place: str) -> None:
    for kind, name, component in named_components(components):
        # The GPU's kernels know only the built-in rule.
        default = ("cuda",) if kind == "split rule" else ()
        declared = getattr(component, "cannot_run_on", ())
        if not isinstance(declared, tuple | list | set) or {*declared} - {*_PLACES}:
            raise PluginError(
                f"The {kind} {name!r} must have a tuple of 'dask' and 'cuda' as its cannot_run_on; "
                f"got {declared!r}."
            )
        if place in (*declared, *default):
            raise ParameterError(f"The {kind} {name!r} cannot run {_PLACES[place]}.")


def _unmarked(component: type, main: str) -> str | None:
    """Return the name of a method that lacks the mark `shardwise` and needs it.

    An inherited mark on the main method says nothing of the methods that a plugin's subclass has
    replaced since, so each of those needs its own.
    """
    if not is_shardwise(getattr(component, main)):
        return main
    marked = next(base for base in component.__mro__ if main in vars(base))
    for name, method in inspect.getmembers_static(component, inspect.isfunction):
        inherited = getattr(marked, name, method)
        if name.startswith("__") or inherited is method or is_shardwise(method):
            continue
        if method.__module__.partition(".")[0] != PROJECT:
            return name
    return None
