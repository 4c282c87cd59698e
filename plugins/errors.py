"""The root of all errors, and those of the registries."""

import difflib
from collections.abc import Iterable

# The exceptions that are caught when a plugin loads, so that it cannot break the others.
FAILURES = (Exception, SystemExit)


class GraftboostError(ValueError):
    """Base class of every error that graftboost raises on purpose."""


class PluginError(GraftboostError):
    """A component is unknown, claimed twice, fails to load or breaks its contract."""


def describe(error: BaseException) -> str:
    """Give the cause of a plugin's failure in one line."""
    return str(error) if isinstance(error, PluginError) else f"{type(error).__name__}: {error}"


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence offering the nearest known name, or nothing if none is near."""
    nearest = difflib.get_close_matches(name.lower(), list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
