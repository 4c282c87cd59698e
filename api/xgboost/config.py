"""XGBoost's global configuration: per-thread defaults for Boosters."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import attrs

from graftboost.core.base.errors import ParameterError
from graftboost.core.base.parameters import parameter
from graftboost.core.base.routing import Router

__all__ = ["config_context", "get_config", "set_config"]


@attrs.frozen(kw_only=True)
class _Settings:
    nthread: int = parameter(0, at_least=-1)
    verbosity: int = parameter(1, at_least=0, at_most=3)
    # These choose among XGBoost's GPU allocators. They are kept, and change no result.
    use_cuda_async_pool: bool = parameter(False)
    use_rmm: bool = parameter(False)


_DEFAULTS = _Settings()
_current = contextvars.ContextVar("graftboost.xgboost.config", default=_DEFAULTS)


def set_config(**new_config: Any) -> None:
    """Set `verbosity` or `nthread`, in `new_config`, for Boosters that are not given their own."""
    if unknown := sorted(new_config.keys() - get_config().keys()):
        raise ParameterError(f"Unknown global parameters {unknown}; there are {[*get_config()]}.")
    changes = {name: value for name, value in new_config.items() if value is not None}
    _current.set(Router(get_config(), changes).build(_Settings))


def get_config() -> dict[str, Any]:
    """Return this thread's settings."""
    return attrs.asdict(_current.get())


@contextlib.contextmanager
def config_context(**new_config: Any) -> Iterator[None]:
    """Change the settings in `new_config` for the length of a `with` block."""
    earlier = _current.get()
    set_config(**new_config)
    try:
        yield
    finally:
        _current.set(earlier)


def implied_parameters() -> dict[str, int]:
    """Return the settings that have been changed and are a Learner's parameters too."""
    values = {name: getattr(_current.get(), name) for name in ("nthread", "verbosity")}
    return {name: value for name, value in values.items() if value != getattr(_DEFAULTS, name)}
