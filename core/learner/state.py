"""Moved to `initialisation`."""

from graftboost.core.learner.initialisation import first_snapshot

__all__ = ["first_snapshot"]
