"""The subcommands that plugins add. A command's module is imported only when it is asked for."""

import inspect
from typing import Any

import typer

from graftboost.cli.terminal import printable
from graftboost.core.learner.registries import discovery
from graftboost.plugins.discovery import Offer
from graftboost.plugins.errors import PluginError
from graftboost.plugins.registry import Registry

BUILT_IN = ("train", "predict", "eval", "cv", "inspect", "convert", "warmup", "plugins")


class _Commands(Registry[Any]):
    """Functions by name, from the group `graftboost.commands` and the hook of that name."""

    def offers(self) -> list[Offer]:
        return discovery.commands()

    def get(self, name: str) -> Any:
        if name in BUILT_IN:
            raise PluginError(f"{name!r} from {self.provider(name)} is a built-in command's name.")
        return super().get(name)

    def _check(self, component: Any, description: str) -> None:
        if not inspect.isfunction(component):
            raise PluginError(f"{description} must be a function, not {component!r}.")


registry = _Commands("commands", (), discovery)


def add_to(app: typer.Typer, wanted: str) -> None:
    """Add the plugins' commands. All but the `wanted` one are only lines in the help."""
    names = registry.names()
    may_be_lost = (discovery.problems or discovery.disabled) and not wanted.startswith("-")
    if wanted in names or may_be_lost:  # For a lost command, `get` raises with the cause.
        app.command(wanted)(registry.get(wanted))
    for name in names:
        if name not in (*BUILT_IN, wanted):
            source = printable(f"From the plugin {registry.provider(name)}.")
            app.command(printable(name), short_help=source)(lambda: None)
