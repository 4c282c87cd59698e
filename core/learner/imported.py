"""Moved to `model_input`."""

from graftboost.core.learner.model_input import with_absent

__all__ = ["with_absent"]
