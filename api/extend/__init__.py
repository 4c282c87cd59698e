"""What the author of a plugin needs beyond `graftboost` itself. docs/contracts.md is the guide."""

import importlib

from graftboost.core.learner.pickling import use_public_paths
from graftboost.extend import boosters, data, formats, objectives, updaters
from graftboost.extend.boosters import *  # noqa: F403
from graftboost.extend.data import *  # noqa: F403
from graftboost.extend.formats import *  # noqa: F403
from graftboost.extend.objectives import *  # noqa: F403
from graftboost.extend.updaters import *  # noqa: F403
from graftboost.plugins.hooks import PLUGIN_API_VERSION as PLUGIN_API_VERSION

_NAMES = [name for part in (boosters, data, formats, objectives, updaters) for name in part.__all__]
globals()["__all__"] = sorted(["PLUGIN_API_VERSION", *_NAMES])

use_public_paths(__name__)
_BUILT_IN = boosters.BUILT_IN | updaters.BUILT_IN
globals()["__all__"] += _BUILT_IN


def __getattr__(name: str) -> object:
    """Import a built-in component on first use, since built-in components import this module."""
    if name not in _BUILT_IN:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    kind = getattr(importlib.import_module(_BUILT_IN[name]), name)
    kind.__module__ = __name__  # For pickles, as `use_public_paths` does
    return kind
