"""Moved to `evaluation`."""

from graftboost.core.learner.evaluation import scores

__all__ = ["scores"]
