"""What the author of a plugin needs beyond `graftboost` itself. docs/contracts.md is the guide."""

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
globals()["__all__"] += boosters.BUILT_IN


def __getattr__(name: str) -> object:
    """Import a built-in component on first use, since built-in components import this module."""
    return boosters.built_in(name)
