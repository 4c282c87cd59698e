"""The registries, each with `names()`, `get(name)`, `register(name)` and `unregister(name)`."""

from graftboost.core.learner.registries import (
    boosters,
    formats,
    metrics,
    objectives,
    samplers,
    split_rules,
    updaters,
)

__all__ = ["boosters", "formats", "metrics", "objectives", "samplers", "split_rules", "updaters"]
