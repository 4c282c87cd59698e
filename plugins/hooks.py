"""The pluggy hooks: for a plugin that offers many components or commands, or watches training."""

from collections.abc import Callable, Mapping
from typing import Any

import pluggy

PROJECT = "graftboost"

# It rises when a change to the contracts would break existing plugins.
PLUGIN_API_VERSION = 1

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def graftboost_components(kind: str) -> Mapping[str, type] | None:
    """Return classes by name for one registry; `kind` is "objectives", "metrics" and so on."""


@hookspec
def graftboost_commands() -> Mapping[str, Callable[..., Any]] | None:
    """Return functions by name, each of which becomes a subcommand of `graftboost`."""


@hookspec
def graftboost_callback() -> Any:
    """Return a Callback to add to the `fit` that is starting, or None."""
