"""Optional dependencies."""

import importlib.util


def require_extra(package: str, extra: str, purpose: str) -> None:
    """Raise an ImportError that names the extra, unless the package is installed."""
    if importlib.util.find_spec(package) is None:
        raise ImportError(f"{purpose} needs {package}, from graftboost's extra {extra!r}.")
