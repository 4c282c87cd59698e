"""The registries, each with `names()`, `get(name)`, `register(name)` and `unregister(name)`."""

from graftboost.core.registries import boosters, metrics, objectives, updaters

__all__ = ["boosters", "metrics", "objectives", "updaters"]
