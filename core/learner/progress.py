"""Moved to `callbacks`."""

from graftboost.core.learner.callbacks import ProgressBar

__all__ = ["ProgressBar"]
