"""Finding what installed distributions offer, without letting a broken one hide the rest."""

import functools
import importlib
import importlib.metadata
import os
import re
import threading
from collections.abc import Callable
from typing import Any

import attrs
import pluggy

from graftboost.plugins import hooks
from graftboost.plugins.errors import FAILURES, PluginError, describe

# The environment variable that turns plugins off: "1" for all, or names of distributions.
DISABLING = "GRAFTBOOST_DISABLE_PLUGINS"
# The attribute in which a plugin's package declares the plugin API version that it needs.
_DECLARED_VERSION = "GRAFTBOOST_PLUGIN_API"


@attrs.frozen
class Offer:
    """A name that a plugin provides, and how to import the object behind it."""

    name: str
    provider: str
    load: Callable[[], Any]
    module: str | None = None  # What `load` imports, if anything


class Discovery:
    """The entry points and hook plugins of this process, each read on first use.

    `problems` has the provider and the cause of each failure of a plugin as a whole.
    `disabled` has the distributions that the environment turns off.
    """

    def __init__(self) -> None:
        self.problems: list[tuple[str, str]] = []
        self.disabled: list[str] = []
        self._manager: pluggy.PluginManager | None = None
        self._lock = threading.RLock()

    def offers(self, kind: str) -> list[Offer]:
        """Return all offers for one registry. Only hook plugins get imported for this."""
        return self._offers(kind, self.manager.hook.graftboost_components)

    def commands(self) -> list[Offer]:
        """Return all offers of subcommands. Only hook plugins get imported for this."""
        return self._offers("commands", self.manager.hook.graftboost_commands)

    def _offers(self, kind: str, hook: pluggy.HookCaller) -> list[Offer]:
        found = list(self._entry_points.get(f"{hooks.PROJECT}.{kind}", ()))
        # One at a time: pluggy's own call would stop at the first plugin that raises.
        for plugin in hook.get_hookimpls():
            try:
                components: Any = plugin.function(*[kind][: len(plugin.argnames)]) or {}
                if not all(isinstance(name, str) for name in components):
                    raise PluginError(f"{hook.name} must return a dict by name.")
                found += [
                    Offer(name, plugin.plugin_name, constant(component))
                    for name, component in components.items()
                ]
            except FAILURES as error:
                self._report(plugin.plugin_name, error)
        return found

    @property
    def manager(self) -> pluggy.PluginManager:
        """The pluggy manager, holding every hook plugin that loads."""
        with self._lock:
            if self._manager is None:
                # Set before the imports, so that a plugin may use the registries as it loads.
                self._manager = pluggy.PluginManager(hooks.PROJECT)
                self._manager.add_hookspecs(hooks)
                for offer in self._entry_points.get(hooks.PROJECT, ()):
                    name = f"{offer.provider} ({offer.name})"
                    try:
                        self._manager.register(offer.load(), name)
                    except FAILURES as error:
                        self._manager.unregister(name=name)  # Some of its hooks may be in.
                        self._report(offer.provider, error)
            return self._manager

    @functools.cached_property
    def _entry_points(self) -> dict[str, list[Offer]]:
        groups: dict[str, list[Offer]] = {}
        seen: set[str] = set()
        for distribution in importlib.metadata.distributions():
            provider = "a distribution without a name"
            try:
                if hooks.PROJECT not in (distribution.read_text("entry_points.txt") or ""):
                    continue
                provider = distribution.name or provider
                if _normalised(provider) in seen:  # Shadowed by a copy earlier on the path.
                    continue
                seen.add(_normalised(provider))
                if _is_disabled(provider):
                    self.disabled.append(provider)
                    continue
                for entry in distribution.entry_points:
                    module = entry.value.partition(":")[0].strip()
                    load = functools.partial(_load, entry, module)
                    groups.setdefault(entry.group, []).append(
                        Offer(entry.name, provider, load, module)
                    )
            except Exception as error:
                self._report(provider, PluginError(f"Malformed metadata. {describe(error)}"))
        if hooks.PROJECT not in seen:
            raise PluginError(
                "graftboost finds its objectives, boosters and the rest through the entry points "
                "in its package metadata, which is missing. Install it with pip, or put its "
                "dist-info folder beside the package."
            )
        return groups

    def _report(self, provider: str, error: BaseException) -> None:
        if (problem := (provider, describe(error))) not in self.problems:
            self.problems.append(problem)


def constant(value: Any) -> Callable[[], Any]:
    """Return a loader for something that is already imported."""
    return lambda: value


def _load(entry: importlib.metadata.EntryPoint, module: str) -> Any:
    """Import an entry point, checking each parent package's plugin API version first."""
    parts = module.split(".")
    for depth in range(1, len(parts) + 1):
        declared = getattr(
            importlib.import_module(".".join(parts[:depth])), _DECLARED_VERSION, None
        )
        if declared not in (None, hooks.PLUGIN_API_VERSION):
            raise PluginError(
                f"It was written for plugin API {declared!r}, "
                f"and this graftboost has plugin API {hooks.PLUGIN_API_VERSION}."
            )
    return entry.load()


def _is_disabled(provider: str) -> bool:
    listed = {_normalised(name.strip()) for name in os.environ.get(DISABLING, "").split(",")}
    return provider != hooks.PROJECT and bool(listed & {"1", "true", _normalised(provider)})


def _normalised(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()
