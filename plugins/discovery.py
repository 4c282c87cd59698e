"""Finding what installed distributions offer, without letting a broken one hide the rest."""

import functools
import importlib.metadata
import threading
from collections.abc import Callable
from typing import Any

import attrs
import pluggy

from graftboost.plugins import hooks


@attrs.frozen
class Offer:
    """A name that somebody claims, and how to import the thing behind it."""

    name: str
    provider: str
    load: Callable[[], Any]
    module: str | None = None  # What `load` imports, if anything


class Discovery:
    """The entry points and hook plugins of this process, each read on first use."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self._manager: pluggy.PluginManager | None = None
        self._lock = threading.RLock()

    def offers(self, kind: str) -> list[Offer]:
        """Return all claims on one registry. Only hook plugins get imported for this."""
        found = list(self._entry_points.get(f"{hooks.PROJECT}.{kind}", ()))
        # One at a time: pluggy's own call would stop at the first plugin that raises.
        for plugin in self.manager.hook.graftboost_components.get_hookimpls():
            try:
                components: Any = plugin.function(*[kind][: len(plugin.argnames)])
                found += [
                    Offer(name, plugin.plugin_name, constant(component))
                    for name, component in (components or {}).items()
                ]
            except Exception as error:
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
                    try:
                        self._manager.register(offer.load(), f"{offer.provider} ({offer.name})")
                    except Exception as error:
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
                provider = distribution.name
                if provider in seen:  # Shadowed by a copy earlier on the path.
                    continue
                seen.add(provider)
                for entry in distribution.entry_points:
                    offer = Offer(
                        entry.name, provider, entry.load, entry.value.partition(":")[0].strip()
                    )
                    groups.setdefault(entry.group, []).append(offer)
            except Exception as error:
                self._report(provider, error)
        return groups

    def _report(self, provider: str, error: Exception) -> None:
        problem = f"{provider}: {type(error).__name__}: {error}"
        if problem not in self.problems:
            self.problems.append(problem)


def constant(value: Any) -> Callable[[], Any]:
    """Return a loader for something that is already imported."""
    return lambda: value
